"""The instructions of the epilogue's operations. A module here needs no other registration."""

from importlib import import_module
from pkgutil import iter_modules

from subtile.codegen.epilogue.operation import EpilogueOp

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

OPS = EpilogueOp.by_name
