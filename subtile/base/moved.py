"""Keeps the import paths of earlier releases working after their modules have moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# A package's row covers the modules in it that no earlier row names. A row is never removed.
MOVED = {
    "subtile.abi": "subtile.contract.abi",
    "subtile.assembly": "subtile.contract.assembly",
    "subtile.codegen.fragments.activations": "subtile.codegen.epilogue.activations",
    "subtile.codegen.fragments.batches": "subtile.codegen.epilogue.portions",
    "subtile.codegen.fragments.conversions": "subtile.codegen.conversions",
    "subtile.codegen.fragments.direct_reads": "subtile.codegen.mainloop.direct_reads",
    "subtile.codegen.fragments.fused": "subtile.codegen.epilogue.driver",
    "subtile.codegen.fragments.global_reads": "subtile.codegen.mainloop.global_reads",
    "subtile.codegen.fragments.guarded_loop": "subtile.codegen.mainloop.guarded_loop",
    "subtile.codegen.fragments.inputs": "subtile.codegen.mainloop.inputs",
    "subtile.codegen.fragments.launch": "subtile.codegen.tiles.order",
    "subtile.codegen.fragments.local_reads": "subtile.codegen.mainloop.local_reads",
    "subtile.codegen.fragments.main_loop": "subtile.codegen.mainloop.main_loop",
    "subtile.codegen.fragments.memory": "subtile.codegen.memory",
    "subtile.codegen.fragments.multiply": "subtile.codegen.mainloop.multiply",
    "subtile.codegen.fragments.partial_sums": "subtile.codegen.tiles.partial_sums",
    "subtile.codegen.fragments.results": "subtile.codegen.epilogue.matrix",
    "subtile.codegen.fragments.trip": "subtile.codegen.mainloop.trip",
    "subtile.codegen.fragments.whole_tile": "subtile.codegen.epilogue.whole_tile",
    "subtile.codegen.fragments": "subtile.codegen",
    "subtile.codegen.schedule": "subtile.codegen.mainloop.schedule",
    "subtile.emulator.cycles.constants": "subtile.target.timing",
    "subtile.emulator.cycles": "subtile.cycles",
    "subtile.errors": "subtile.base.errors",
    "subtile.kernel": "subtile.contract.kernel",
    "subtile.rounding": "subtile.base.rounding",
    "subtile.solution": "subtile.contract.solution",
    "subtile.tiled": "subtile.contract.tiled",
    "subtile.version": "subtile.base.version",
}


def _present_name(name: str) -> str | None:
    for old, new in MOVED.items():
        if name == old or name.startswith(f"{old}."):
            return new + name.removeprefix(old)
    return None


class MovedModules:
    """An import hook. An old name gives the very module that the new one does, so classes stay one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        present = _present_name(name)
        return ModuleSpec(name, self, loader_state=present) if present else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = import_module(module.__spec__.loader_state)
