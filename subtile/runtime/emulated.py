"""The emulator as a device."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from subtile.base.errors import lacking
from subtile.runtime.call import Array, DeviceMemory, Launch, Memory, Resident, Scratch, Table, Within
from subtile.runtime.problem import InvalidArgument

_NOT_A_GPU = 'the emulator takes NumPy arrays; GPU arrays need device="hip"'
_STEPS = 1_000_000
_STEPS_PER_K = 1000  # beyond what any tile needs, yet a kernel that hangs still stops

Probes = Callable[[Launch], dict[str, Any]]  # gives a launch's `breakpoints` or its `watch`


class EmulatedDevice:
    def __init__(
        self,
        *,
        unchecked: Collection[str] = (),
        cross_4gib: bool = False,
        workgroups: Callable[[Launch], Sequence[int]] | None = None,
        order: str = "ascending",
        resident: int | None = None,
        preload: bool = True,
        probes: Probes = lambda _: {},
    ) -> None:
        self.instructions, self._probes = 0, probes
        self._unchecked, self._cross_4gib, self._preload = unchecked, cross_4gib, preload
        self._workgroups, self._order, self._resident = workgroups, order, resident

    def keep(self, memory: Resident, stream: int) -> None:
        """Do nothing, since the emulator reads the host's memory."""

    def allocate(self, size: int, stream: int, zeroed: bool = False) -> DeviceMemory:
        raise InvalidArgument(_NOT_A_GPU)

    def download(self, outline: Array, stream: int) -> Array:
        raise InvalidArgument(_NOT_A_GPU)

    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        try:
            from subtile import emulator
        except ModuleNotFoundError as error:
            raise lacking("the emulator", str(error.name)) from error

        scratch: dict[Scratch, Array] = {}
        for launch in launches:
            self.instructions += emulator.launch(
                code_object,
                launch.kernel,
                launch.grid,
                (launch.threads, 1, 1),
                [_argument(emulator, value, scratch) for value in launch.arguments],
                workgroups=self._workgroups(launch) if self._workgroups else None,
                order=self._order,
                resident=self._resident,
                cross_4gib=self._cross_4gib,
                preload=self._preload,
                unchecked=self._unchecked,
                hidden_arguments=True,
                max_steps=_STEPS + _STEPS_PER_K * launch.k,
                **self._probes(launch),
            )


def _argument(emulator: Any, value: bytes | Memory, scratch: dict[Scratch, Array]) -> Any:
    if isinstance(value, Within):
        return emulator.Pointer(_argument(emulator, value.memory, scratch).array, value.offset)
    if isinstance(value, Table):
        return emulator.Table([_argument(emulator, entry, scratch) for entry in value.entries])
    if isinstance(value, DeviceMemory):
        raise InvalidArgument(_NOT_A_GPU)
    if isinstance(value, Scratch):
        if value not in scratch:
            scratch[value] = np.full(value.size, 0 if value.zeroed else 0xFF, np.uint8)
        value = scratch[value]
    if isinstance(value, Resident):
        value = value.array
    return value if isinstance(value, bytes) else emulator.Pointer(value)
