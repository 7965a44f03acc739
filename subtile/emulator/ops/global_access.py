"""Reads and writes of global memory, at byte addresses as (wave, lane), in some lanes or (None) in all."""

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.memory import Piece
from subtile.emulator.operation import Trait
from subtile.emulator.waves import Waves

_LARGEST_FLAG = 8


def locate(
    waves: Waves, addresses: Array, active: Array | None, size: int, items: Array | None = None
) -> list[Piece]:
    """Checks and records an access. `items` are what a store will write."""
    is_write = bool(waves.at.operation.traits & Trait.STORE)
    pieces = waves.environment.memory.locate(addresses, active, size, is_write)
    if waves.environment.global_log:
        for piece in pieces:
            if piece.region.writable:
                waves.log(piece, size, items)
    return pieces


def read(
    waves: Waves, addresses: Array, active: Array | None, size: int, may_overread: bool = False
) -> Array:
    """Items of `size` bytes, zero in inactive lanes. `may_overread` allows undeclared argument bytes."""
    pieces = locate(waves, addresses, active, size)
    items = waves.environment.memory.read(pieces, addresses.shape, size, may_overread)
    if waves.at.operation.traits & Trait.COHERENT and size <= _LARGEST_FLAG:
        note_poll(waves, addresses, active, items)
    return items


def write(waves: Waves, addresses: Array, active: Array | None, items: Array) -> None:
    waves.environment.memory.write(locate(waves, addresses, active, items.itemsize, items), items)


def note_poll(waves: Waves, addresses: Array, active: Array | None, items: Array) -> None:
    """Waves that read the same values from the same places again are probably waiting for a flag."""
    if active is None or active.any():
        seen = (addresses if active is None else np.where(active, addresses, 0)).tobytes() + items.tobytes()
        if waves.polls.get(waves.at) == seen:
            waves.stalled_at = waves.at
        waves.polls[waves.at] = seen
