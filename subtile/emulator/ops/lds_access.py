"""Reads and writes of LDS. They take byte addresses as (wave, lane), and happen in the lanes that are on."""

import numpy as np

from subtile.emulator.checks.races import LdsAccess
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array
from subtile.emulator.memory import largest
from subtile.emulator.observer import Access
from subtile.emulator.waves import Waves


def read(waves: Waves, addresses: Array, size: int) -> tuple[Array, Array | None]:
    """Items of `size` bytes, and their uninitialised bits if any. Lanes that are off get zero."""
    lds = waves.environment.lds
    places, lanes = _locate(waves, addresses, size, None, is_dma=False)
    items, taint = lds.data[size][places], lds.taint[size][places]
    is_clean = taint.tobytes() == bytes(taint.nbytes)
    if lanes is not None:
        items, taint = _spread(items, lanes), _spread(taint, lanes)
    return items, None if is_clean else taint


def write(
    waves: Waves, addresses: Array, items: Array, taint: Array | None = None, is_dma: bool = False
) -> None:
    lds, size = waves.environment.lds, items.itemsize
    places, lanes = _locate(waves, addresses, size, items, is_dma)
    if lanes is not None:
        items = items[lanes]
        taint = None if taint is None else taint[lanes]
    lds.data[size][places] = items
    lds.taint[size][places] = np.zeros((), items.dtype) if taint is None else taint


def _locate(
    waves: Waves, addresses: Array, size: int, items: Array | None, is_dma: bool
) -> tuple[Array, Array | None]:
    """Checks and records an access. Returns offsets into the batch's bytes, and the lanes that have them."""
    lds, lanes = waves.environment.lds, waves.lanes
    if lanes is not None:
        addresses = addresses * lanes
    if largest(addresses) + size > lds.size and (lanes is None or lanes.any()):
        lanes = _inside(waves, addresses, size, "reads" if items is None else "writes")
        addresses = addresses * lanes
    if waves.accesses is not None:
        waves.accesses.append(Access("lds", items is not None, size, addresses, lanes))
    places: Array = addresses.astype(np.intp) + waves.lds_base
    if log := waves.lds_log:
        access = LdsAccess(waves.at, waves.ids, places, lanes, size, items, is_dma, waves.in_flight.clock)
        log.record(access)
        waves.in_flight.attach(access)
    return places if lanes is None else places[lanes], lanes


def _inside(waves: Waves, addresses: Array, size: int, verb: str) -> Array:
    """The lanes within the allocation. Beyond it, the hardware reads zero and drops a write."""
    limit = waves.environment.lds.size
    active = np.ones(addresses.shape, bool) if waves.lanes is None else waves.lanes
    outside = active & (addresses.astype(np.int64) + size > limit)
    if "bounds" in waves.environment.checks:
        row, lane = np.argwhere(outside)[0].tolist()
        cause = (
            f"lane {lane} {verb} {size} bytes at LDS address {addresses[row, lane]}, "
            f"outside the allocation of {limit} bytes"
        )
        raise Violation("bounds", cause, row=row)
    inside: Array = active & ~outside
    return inside


def _spread(items: Array, lanes: Array) -> Array:
    spread = np.zeros(lanes.shape, items.dtype)
    spread[lanes] = items
    return spread
