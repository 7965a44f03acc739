"""A catalog of kernels on one device: every call chooses and loads its kernel here."""

from functools import cached_property, lru_cache, partial

from subtile.base.errors import Unsupported
from subtile.contract.kernel import KernelInfo
from subtile.contract.utilities import GEMM
from subtile.index import Entry, InvalidIndex
from subtile.runtime.call import Device
from subtile.runtime.catalog import BuiltSolution, Catalog, Choose, How
from subtile.runtime.emulated import EmulatedDevice
from subtile.runtime.hip import HipDevice
from subtile.runtime.linear.runner import LinearRunner
from subtile.runtime.linear.utility_runner import UtilityRunner
from subtile.runtime.queries import select
from subtile.runtime.selection import REMEMBERED


class Dispatcher:
    def __init__(self, catalog: Catalog, device: Device) -> None:
        self.device = device
        self._use(catalog)

    def named(self, name: str) -> KernelInfo:
        return self.catalog.selector_for(name).named(name).info

    @cached_property
    def built(self) -> list[BuiltSolution]:
        index = self.catalog.built.index
        paths = {file: index.path.parent / file for file in index.code_objects}
        return [
            BuiltSolution(name, paths[files.at(row)])
            for table in index.tables
            for files in [table.column("code_object")]
            for row, name in enumerate(table.names)
        ]

    def load(self, choose: Choose[How], name: str | None, stream: int) -> tuple[How, Entry, bytes]:
        """Choose a solution and read its code object. If a build has replaced that, follow the new index."""
        while True:
            catalog = self.catalog
            how, choice = catalog.choose(choose, name)
            problem = choice.problem
            if problem.kind.kernel == GEMM and not problem.m * problem.n * problem.batch:
                return how, choice.entry, b""  # nothing is launched
            try:
                code_object = catalog.code_object(choice.entry, partial(self._refuse_capture, stream))
            except InvalidIndex:
                if (rebuilt := catalog.built.index.successor()) is None:
                    raise
                self._use(catalog.with_built(catalog.built.for_index(rebuilt)))
            else:
                catalog.note(choice, name is not None)
                return how, choice.entry, code_object

    def reopened(self, device: str) -> tuple[Catalog, Device]:
        """Put the same kernels on the emulator, or on the GPU that is now current."""
        own, built = self.device, self.catalog.built
        if device == "emulator":
            return self.catalog, EmulatedDevice() if isinstance(own, HipDevice) else own
        if isinstance(own, HipDevice) and own.is_current():
            return self.catalog, own
        gpu = HipDevice(built.index.target)
        return self.catalog.with_built(built.for_index(built.index, gpu.compute_units)), gpu

    def _use(self, catalog: Catalog) -> None:
        """Forget all that was chosen from another catalog."""
        self.catalog, self.compute_units = catalog, catalog.built.compute_units
        self.linear = LinearRunner(self.device, catalog.built)
        self.utilities = UtilityRunner(self.device, catalog.built.index.target)
        self.select = lru_cache(REMEMBERED)(partial(select, catalog))  # no cycle, so a drop frees at once
        vars(self).pop("built", None)

    def _refuse_capture(self, stream: int) -> None:
        if isinstance(self.device, HipDevice) and self.device.begin(stream).capture is not None:
            raise Unsupported(
                "the stream is being captured, and this call's kernel is not made yet: "
                "make the same call once before the capture"
            )
