"""Global memory: the caller's arrays, used in place, each far from the others in the address space."""

import bisect
import math
import mmap
import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import DTypeLike

from subtile.base.errors import SubtileError
from subtile.emulator.faults import Fault
from subtile.emulator.hardware import Array
from subtile.emulator.native import allocated, core

# Each region has a slot of the 48-bit address space to itself, so an address names its region.
_SLOT_BITS = 39
_SLOTS = 1 << 47 - _SLOT_BITS
_LARGEST_REGION = 1 << _SLOT_BITS - 1
_FOUR_GIB_BOUNDARY = 1 << _SLOT_BITS - 2
_USUAL_START = _FOUR_GIB_BOUNDARY + (1 << 28)
_KEPT_ALIGNMENT = 16
_MAP_NORESERVE = 0x4000
_REGION_WORDS = 10


def sparse_zeros(shape: int | Sequence[int], dtype: DTypeLike, order: Literal["C", "F"] = "C") -> Array:
    """An array of zeros that takes memory only for the pages that are written."""
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    except (OSError, OverflowError) as error:
        raise SubtileError(f"cannot reserve {size} bytes of address space: {error}") from None
    return np.ndarray(shape, dtype, pages, order=order)


class SparseMemory:
    """Zeros that take neither memory nor address space until they are written. Pass it in a `Pointer`."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.pages = allocated(core().sparse_new())
        weakref.finalize(self, core().sparse_free, self.pages)

    def read(self, offsets: Array, length: int) -> Array:
        """Read `length` bytes from each offset, into a new last axis."""
        starts, runs = self._starts(offsets, length), np.empty((*offsets.shape, length), np.uint8)
        core().sparse_read(self.pages, starts.ctypes.data, starts.size, length, runs.ctypes.data)
        return runs

    def write(self, offsets: Array, runs: Array) -> None:
        """Write the bytes of the last axis of `runs` at each offset."""
        length = runs.shape[-1]
        starts = self._starts(offsets, length)
        runs = np.ascontiguousarray(np.broadcast_to(runs, (*offsets.shape, length)), np.uint8)
        allocated(core().sparse_write(self.pages, starts.ctypes.data, starts.size, length, runs.ctypes.data))

    def _starts(self, offsets: Array, length: int) -> Array:
        if offsets.size and length and not 0 <= offsets.min() <= offsets.max() <= self.size - length:
            raise IndexError(f"a run of {length} bytes lies outside the {self.size} of a sparse memory")
        return np.ascontiguousarray(offsets, np.uint64)


class Initcheck(NamedTuple):
    """Asks a launch to report its first read of placed memory that nothing has written."""

    initialised: Mapping[int, Array]
    """By an array's address: for each byte, whether it has been written. The launch updates these."""
    dirty_bytes: int
    """How many bytes of a new array are 0xFF. The rest are zero; any other value has been written."""
    report: Callable[[Fault], None]


class Watch(NamedTuple):
    """Asks a launch for the last store to one byte of an argument, at each breakpoint and at its end."""

    array: Array | SparseMemory
    offset: int
    report: Callable[[Fault], None]


@dataclass(slots=True)
class _Region:
    """The host bytes under one array, or under several that overlap."""

    base: int
    size: int
    host: int
    writable: list[int]
    """The start and end of each range that may be stored to."""
    sparse: int = 0
    undeclared: int = 0
    initialised: int = 0


class _Span(NamedTuple):
    low: int
    high: int
    position: int
    array: Array


class GlobalMemory:
    def __init__(
        self,
        arrays: Sequence[Array | SparseMemory],
        cross_4gib: bool = False,
        placed: Mapping[int, Array] | None = None,
        initcheck: Initcheck | None = None,
    ) -> None:
        """`placed` are arrays at addresses of the caller's choice, above the slots of the others."""
        self._regions: list[_Region] = []
        self._addresses: dict[int, int] = {}
        self._kept: list[object] = [arrays, placed, initcheck]  # so that their bytes stay
        self._dirty_bytes = initcheck.dirty_bytes if initcheck else 0
        for group in _overlapping([each for each in arrays if isinstance(each, np.ndarray) and each.size]):
            self._map(group, cross_4gib)
        for each in arrays:
            if isinstance(each, SparseMemory) and each.size and id(each) not in self._addresses:
                region = _Region(0, each.size, 0, [0, each.size], sparse=each.pages)
                self._addresses[id(each)] = self._give_slot(region, cross_4gib)
        self._placed = []
        for address, array in sorted((placed or {}).items()):
            region = _region_under([_span(0, array)])
            region.base = address
            if initcheck and (initialised := initcheck.initialised.get(address)) is not None:
                if initialised.nbytes != region.size or not initialised.flags.carray:
                    raise SubtileError(
                        f"the record of what is written at {address:#x} does not fit its array"
                    )
                region.initialised = initialised.ctypes.data
            self._placed.append(region)

    def add(self, array: Array, undeclared: Array | None = None) -> int:
        """Map an array that shares no bytes with the others, and return its address.

        For the argument segment, `undeclared` is non-zero at the bytes that may not be loaded.
        """
        self._kept += array, undeclared
        region = self._map([_span(0, array)], cross_4gib=False)
        region.undeclared = 0 if undeclared is None else undeclared.ctypes.data
        return region.base

    def address_of(self, array: Array | SparseMemory) -> int:
        # An empty array has an address that is not null, with nothing behind it.
        return self._addresses.get(id(array), _USUAL_START)

    def table(self) -> tuple[int, int]:
        """Lay out the `Region`s of core/machine.h, and give their address and number."""
        regions = sorted(self._regions + self._placed, key=lambda region: region.base)
        table = np.empty(sum(_REGION_WORDS + len(region.writable) for region in regions), np.uint64)
        address, words, ranges = table.ctypes.data, [], list[int]()
        for each in regions:
            writable = address + 8 * (_REGION_WORDS * len(regions) + len(ranges))
            words += [each.base, each.size, each.host, each.sparse, writable, len(each.writable) // 2]
            words += [each.undeclared, each.initialised, self._dirty_bytes, False]
            ranges += each.writable
        struct.pack_into(f"<{table.size}Q", table.data, 0, *words, *ranges)
        self._kept.append(table)
        return address, len(regions)

    def describe(self, address: int) -> str:
        slot, following = (
            address >> _SLOT_BITS,
            bisect.bisect(self._placed, address, key=lambda each: each.base),
        )
        if 0 < slot <= len(self._regions):
            region = self._regions[slot - 1]
        elif following:
            region = self._placed[following - 1]
        else:
            return f"address {address:#x}"
        return f"offset {address - region.base} in an array of {region.size} bytes"

    def _map(self, spans: list[_Span], cross_4gib: bool) -> _Region:
        region = _region_under(spans)
        base = self._give_slot(region, cross_4gib)
        for span in spans:
            first = span.low if span.array.flags.c_contiguous else span.array.ctypes.data
            self._addresses[id(span.array)] = base + first - region.host
        return region

    def _give_slot(self, region: _Region, cross_4gib: bool) -> int:
        if region.size > _LARGEST_REGION:
            raise SubtileError(
                f"an array spans {region.size} bytes; the emulator's limit is {_LARGEST_REGION}"
            )
        if len(self._regions) + 1 >= _SLOTS:
            raise SubtileError(f"a launch can take at most {_SLOTS - 3} separate arrays")
        self._regions.append(region)
        half = region.size // 2 // _KEPT_ALIGNMENT * _KEPT_ALIGNMENT or _KEPT_ALIGNMENT
        start = _FOUR_GIB_BOUNDARY - half if cross_4gib else _USUAL_START
        region.base = (len(self._regions) << _SLOT_BITS) + start + region.host % _KEPT_ALIGNMENT
        return region.base


def _span(position: int, array: Array) -> _Span:
    if array.flags.c_contiguous:  # as nearly all are, and `byte_bounds` is slow
        return _Span(low := array.ctypes.data, low + array.nbytes, position, array)
    return _Span(*byte_bounds(array), position, array)


def _region_under(spans: list[_Span]) -> _Region:
    """Make the region of arrays that are sorted by address."""
    host = spans[0].low
    writable = [end - host for span in spans if span.array.flags.writeable for end in span[:2]]
    return _Region(0, max(span.high for span in spans) - host, host, writable)


def _overlapping(arrays: list[Array]) -> list[list[_Span]]:
    """Group the arrays that share bytes, in argument order so that addresses do not depend on the host's."""
    groups: list[list[_Span]] = []
    end = 0
    for span in sorted(starmap(_span, enumerate(arrays))):
        if span.low >= end:
            groups.append([])
        groups[-1].append(span)
        end = max(end, span.high)
    return sorted(groups, key=lambda group: min(span.position for span in group))
