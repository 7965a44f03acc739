"""The local data share of a batch of workgroups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from subtile.emulator.checks.races import LdsAccess, LdsLog
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array
from subtile.emulator.memory import Windows, largest
from subtile.emulator.observer import Access

if TYPE_CHECKING:
    from subtile.emulator.waves import Waves


class Lds:
    """Accesses take byte addresses as (wave, lane), and happen in the lanes that are on."""

    def __init__(self, size: int, workgroups: int, waves_per_workgroup: int, check: bool) -> None:
        self.size = size
        self.stride = size + -size % 16 + 16
        self._data = Windows(np.zeros(workgroups * self.stride, np.uint8))
        self._taint = Windows(np.full(workgroups * self.stride, 0xFF, np.uint8))
        self.log = LdsLog(self.stride, workgroups, waves_per_workgroup) if check else None

    def read(self, waves: Waves, addresses: Array, size: int) -> tuple[Array, Array | None]:
        """Items of `size` bytes, and their uninitialised bits if any. Lanes that are off get zero."""
        places = self._places(waves, addresses, size, None, is_dma=False)
        items, taint = self._data[size][places], self._taint[size][places]
        is_clean = taint.tobytes() == bytes(taint.nbytes)
        if waves.lanes is not None:
            items, taint = _spread(items, waves.lanes), _spread(taint, waves.lanes)
        return items, None if is_clean else taint

    def write(
        self, waves: Waves, addresses: Array, items: Array, taint: Array | None = None, is_dma: bool = False
    ) -> None:
        size = items.itemsize
        places = self._places(waves, addresses, size, items, is_dma)
        if waves.lanes is not None:
            items = items[waves.lanes]
            taint = None if taint is None else taint[waves.lanes]
        self._data[size][places] = items
        self._taint[size][places] = np.zeros((), items.dtype) if taint is None else taint

    def _places(self, waves: Waves, addresses: Array, size: int, items: Array | None, is_dma: bool) -> Array:
        """Checks and records an access. Returns the active lanes' offsets into the batch's bytes."""
        lanes = waves.lanes
        if lanes is not None:
            addresses = addresses * lanes
        if largest(addresses) + size > self.size and (lanes is None or lanes.any()):
            outside = addresses.astype(np.int64) + size > self.size
            row, lane = np.argwhere(outside if lanes is None else outside & lanes)[0].tolist()
            cause = (
                f"lane {lane} {'reads' if items is None else 'writes'} {size} bytes at LDS address "
                f"{addresses[row, lane]}, outside the allocation of {self.size} bytes"
            )
            raise Violation("bounds", cause, row=row)
        if waves.accesses is not None:
            waves.accesses.append(Access("lds", items is not None, size, addresses, lanes))
        places: Array = addresses.astype(np.intp) + waves.lds_base
        if self.log:
            access = LdsAccess(waves.at, waves.ids, places, lanes, size, items, is_dma, waves.counters.clock)
            self.log.record(access)
            waves.counters.attach(access)
        return places if lanes is None else places[lanes]


def _spread(items: Array, lanes: Array) -> Array:
    spread = np.zeros(lanes.shape, items.dtype)
    spread[lanes] = items
    return spread
