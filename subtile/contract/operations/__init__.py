"""The epilogue's operations. Each module here declares some, and needs no other registration."""

from importlib import import_module
from pkgutil import iter_modules

from subtile.contract.operation import OperationKind

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

OPERATIONS = tuple(kind() for kind in sorted(OperationKind.__subclasses__(), key=lambda kind: kind.order))
