"""Where each lane of a buffer, global or flat instruction goes in memory."""

import functools
from typing import Any, NamedTuple, Protocol

import numpy as np

from subtile.emulator import taint
from subtile.emulator.faults import SOFFSET_RANGE, Unmodelled, Violation
from subtile.emulator.hardware import VGPR, Array
from subtile.emulator.ops.scalar import reader
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.targets import RDNA3, Architecture
from subtile.emulator.waves import Waves

_ADD_THREAD_ID_OR_TYPE = 1 << 23 | 3 << 30
_RAW, _STRUCTURED = 3, 0
"""Two of RDNA's range-check modes. The other two ask only that the buffer is not empty."""
_UNLIMITED = 1 << 40


class Located(NamedTuple):
    addresses: Array
    active: Array | None
    """The lanes whose whole access happens, or None for all."""
    dwords: list[Array] | None = None
    """Only if some lane's access is cut short by the buffer's end: the lanes in which each dword happens."""


class Addressing(Protocol):
    registers: tuple[int, ...]
    immediate: int

    def locate(self, waves: Waves, size: int) -> Located: ...

    def require_clean(self, waves: Waves) -> None: ...


@functools.lru_cache(maxsize=256)
def _buffers(descriptors: tuple[tuple[int, ...], ...], architecture: Architecture) -> tuple[Any, Any, Any]:
    """From each wave's descriptor and soffset: the base plus soffset, and two readings of the limit.

    The first leaves soffset out of the range check, and the second counts it.
    """
    rows: list[tuple[int, int, int]] = []
    for low, high, size, flags, soffset in descriptors:
        if high >> (30 if architecture.is_rdna else 31) or flags & _ADD_THREAD_ID_OR_TYPE:
            cause = "the emulator does not model swizzled, per-thread or image descriptors"
            raise Violation("unmodelled", cause, row=len(rows))
        limits = _limits(architecture, high >> 16 & 0x3FFF, size, flags, soffset)
        rows.append((low + ((high & 0xFFFF) << 32) + soffset, *limits))
    wave_size = architecture.wave_size
    bases, sizes, rooms = (_per_lane(column, wave_size) for column in zip(*rows, strict=True))
    return bases, sizes, rooms


def _limits(architecture: Architecture, stride: int, size: int, flags: int, soffset: int) -> tuple[int, int]:
    data_format = flags >> 12 & 63 if architecture.is_rdna else flags >> 15 & 15
    if not data_format or not size:  # a descriptor with no format is unbound
        return 0, 0
    mode = flags >> 28 & 3 if architecture.is_rdna else _RAW
    if mode != _RAW:
        return (stride, stride) if mode == _STRUCTURED else (_UNLIMITED, _UNLIMITED)
    return size - soffset * (architecture.name == RDNA3.name), size - soffset  # only its guide counts it


def _per_lane(values: tuple[int, ...], wave_size: int) -> Any:
    """One number if the waves agree, or else a whole (wave, lane) array: NumPy broadcasts a column slowly."""
    if values.count(values[0]) == len(values):
        return np.int64(values[0])
    return np.array(values).repeat(wave_size).reshape(-1, wave_size)


class BufferAddressing:
    """A raw buffer: a descriptor's base, an offset per lane, a scalar offset, and a range check."""

    def __init__(self, statement: Statement, offset: Operand, descriptor: Operand, soffset: Operand) -> None:
        self.immediate = statement.number("offset")
        self._offset = offset.registers if statement.flag("offen") else ()
        self._architecture = statement.architecture
        self._descriptor = slice(descriptor.registers[0], descriptor.registers[-1] + 1)
        self._read_soffset = reader(soffset)
        self._scalars = descriptor.registers + soffset.registers
        self.registers = self._offset + self._scalars

    def _per_wave(self, waves: Waves) -> tuple[Any, Any, Any]:
        descriptors = zip(*waves.s[self._descriptor], self._read_soffset(waves), strict=True)
        return _buffers(tuple(descriptors), self._architecture)

    def locate(self, waves: Waves, size: int) -> Located:
        base, limit, room = self._per_wave(waves)
        if SOFFSET_RANGE not in waves.environment.checks:
            limit = room
        if self._offset:
            words = waves.v[self._offset[0] - VGPR]
            offsets = (words + np.uint32(self.immediate) if self.immediate else words).astype(np.int64)
        else:
            offsets = np.full(waves.shape, self.immediate)
        addresses, whole = base + offsets, offsets <= room - size
        if waves.lanes is None and False not in whole.tobytes():
            return Located(addresses, None)
        started = offsets < limit
        if waves.lanes is not None:
            whole &= waves.lanes
            started &= waves.lanes
        if started.tobytes() == whole.tobytes():
            return Located(addresses, whole)
        dwords = [
            _dword_in_range(waves, offsets + start, min(size, 4), started, limit, room)
            for start in range(0, size, 4)
        ]
        return Located(addresses, whole, dwords if size > 4 else None)

    def require_clean(self, waves: Waves) -> None:
        lanes = np.ones(waves.shape, bool) if waves.lanes is None else waves.lanes
        taint.require_clean(waves, self._scalars, "a buffer descriptor or offset", lanes)
        for register in self._offset:
            if waves.tainted >> register & 1:
                # A lane whose known bits already put it out of range goes nowhere.
                smallest = waves.v[register - VGPR] & ~taint.bits_of(waves, register)
                taint.require_clean(
                    waves, [register], "an address", lanes & (smallest < self._per_wave(waves)[1])
                )


class IndexedAddressing(BufferAddressing):
    """A structured buffer: each lane names a record, and the range check counts records."""

    def __init__(self, statement: Statement, vector: Operand, descriptor: Operand, soffset: Operand) -> None:
        if statement.architecture.is_rdna:
            raise Unmodelled("idxen on RDNA")
        super().__init__(statement, Operand(vector.registers[1:]), descriptor, soffset)
        self._index = vector.registers[0]
        self.registers = (self._index, *self.registers)

    def locate(self, waves: Waves, size: int) -> Located:
        base, records, _ = self._per_wave(waves)
        strides = [high >> 16 & 0x3FFF for high in waves.s[self._descriptor][1]]
        if not all(strides):
            raise Violation("unmodelled", "the emulator does not model idxen on a buffer with no stride")
        index = waves.v[self._index - VGPR]
        offsets = index * np.array(strides, np.uint32)[:, None] + np.uint32(self.immediate)
        if self._offset:
            offsets += waves.v[self._offset[0] - VGPR]
        return Located(
            base + offsets, index < records if waves.lanes is None else waves.lanes & (index < records)
        )

    def require_clean(self, waves: Waves) -> None:
        taint.require_clean(waves, self.registers, "an address", waves.lanes)


def _dword_in_range(
    waves: Waves, offsets: Array, size: int, lanes: Array, limit: Array, room: Array
) -> Array:
    """The lanes in which a piece is in range. It is uncertain where the sources' two rules differ."""
    strict, loose = lanes & (offsets + size <= room), lanes & (offsets < limit)
    if (doubtful := strict != loose).any():
        row, lane = np.argwhere(doubtful)[0].tolist()
        offset, records, left = (np.broadcast_to(x, offsets.shape)[row, lane] for x in (offsets, limit, room))
        soffset = records - left
        if offset < left:
            what = f"{size} bytes at offset {offset + soffset} straddle the buffer's limit of {records}"
        else:
            what = f"offset {offset} is below {records} only if soffset {soffset} is not range-checked"
        waves.uncertain(f"the result in lane {lane} is uncertain: {what}", row)
    return strict


class GlobalAddressing:
    """A 64-bit address per lane, or a scalar base and a 32-bit offset per lane."""

    def __init__(self, statement: Statement, vector: Operand, base: Operand) -> None:
        if not vector.registers:
            raise Unmodelled("a global access without a vector address")
        self.immediate = statement.number("offset")
        self._vector = vector
        self._read_base = reader(base, "i64") if base.registers else None
        self.registers = vector.registers + base.registers

    def locate(self, waves: Waves, size: int) -> Located:
        words = waves.v[self._vector.rows].astype(np.int64)
        high = np.array(self._read_base(waves))[:, None] if self._read_base else words[1] << 32
        return Located(high + words[0] + self.immediate, waves.lanes)

    def require_clean(self, waves: Waves) -> None:
        taint.require_clean(waves, self.registers, "an address", waves.lanes)
