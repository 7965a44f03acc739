"""Global memory: the caller's arrays, used in place, each far from the others in the address space."""

import bisect
import math
import mmap
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import DTypeLike

from subtile.base.errors import SubtileError
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array

# Each region has a slot of the 48-bit address space to itself, so an address names its region.
_SLOT_BITS = 39
_SLOTS = 1 << 47 - _SLOT_BITS
_LARGEST_REGION = 1 << _SLOT_BITS - 1
_FOUR_GIB_BOUNDARY = 1 << _SLOT_BITS - 2
_USUAL_START = _FOUR_GIB_BOUNDARY + (1 << 28)
_KEPT_ALIGNMENT = 16
_MAP_NORESERVE = 0x4000


def sparse_zeros(shape: int | Sequence[int], dtype: DTypeLike, order: Literal["C", "F"] = "C") -> Array:
    """An array of zeros that takes memory only for the pages that are written."""
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    except (OSError, OverflowError) as error:
        raise SubtileError(f"cannot reserve {size} bytes of address space: {error}") from None
    return np.ndarray(shape, dtype, pages, order=order)


def largest(values: Array) -> int:
    """Several times faster than `max` on a small array."""
    return int(values.item(values.argmax()))


class Windows(dict[int, Array]):
    """Views of some bytes by item size, in which item `i` starts at byte `i` whatever its alignment."""

    def __init__(self, data: Array) -> None:
        self._data = data

    def __missing__(self, size: int) -> Array:
        count = max(len(self._data) - size + 1, 0)
        view = self[size] = np.ndarray((count,), f"V{size}", self._data, strides=(1,))
        return view


class Region:
    """The host bytes under one array, or under several that overlap."""

    def __init__(self, arrays: list[Array], slot: int, cross_4gib: bool) -> None:
        bounds = [byte_bounds(array) for array in arrays]
        self.host = min(low for low, _ in bounds)
        self.size = max(high for _, high in bounds) - self.host
        if self.size > _LARGEST_REGION:
            raise SubtileError(f"an array spans {self.size} bytes; the emulator's limit is {_LARGEST_REGION}")
        half = self.size // 2 // _KEPT_ALIGNMENT * _KEPT_ALIGNMENT or _KEPT_ALIGNMENT
        start = _FOUR_GIB_BOUNDARY - half if cross_4gib else _USUAL_START
        self.base = (slot << _SLOT_BITS) + start + self.host % _KEPT_ALIGNMENT
        self.writable = [
            (low - self.host, high - self.host)
            for array, (low, high) in zip(arrays, bounds, strict=True)
            if array.flags.writeable
        ]
        self.undeclared: Array | None = None
        self.is_written = False
        self._arrays = arrays  # keeps the bytes alive
        interface = {"version": 3, "shape": (self.size,), "typestr": "|u1", "data": (self.host, False)}
        self.windows = Windows(np.asarray(SimpleNamespace(__array_interface__=interface)))

    def read_only(self, offsets: Array, size: int) -> Array | None:
        """Which accesses lie in no writable array; None if there is none such."""
        if (0, self.size) in self.writable:
            return None
        refused = np.ones(offsets.shape, bool)
        for low, high in self.writable:
            refused &= (offsets < low) | (offsets + size > high)
        return refused if refused.any() else None


class Piece(NamedTuple):
    """The part of an access that lies in one region."""

    region: Region
    offsets: Array
    lanes: Array | None
    """Those that `offsets` belong to, in order; None if it is (wave, lane) and has them all."""


class GlobalMemory:
    """Accesses take byte addresses as (wave, lane), and the lanes that are active or None for all."""

    def __init__(
        self, arrays: Sequence[Array], cross_4gib: bool = False, placed: Mapping[int, Array] | None = None
    ) -> None:
        """`placed` are arrays at addresses of the caller's choice, above the slots of the others."""
        self._regions: dict[int, Region] = {}
        self._addresses: dict[int, int] = {}
        for group in _overlapping([array for array in arrays if array.size]):
            self._map(group, cross_4gib)
        self._placed: list[Region] = []
        for address, array in sorted((placed or {}).items()):
            self._placed.append(Region([array], 0, cross_4gib=False))
            self._placed[-1].base = address

    def add(self, array: Array, undeclared: Array | None = None) -> int:
        """Maps an array that shares no bytes with the others, and returns its address.

        For the argument segment, `undeclared` is non-zero at the bytes that may not be loaded.
        """
        self._map([array], cross_4gib=False).undeclared = undeclared
        return self.address_of(array)

    def address_of(self, array: Array) -> int:
        # An empty array has an address that is not null, with nothing behind it.
        return self._addresses.get(id(array), _USUAL_START)

    def _map(self, arrays: list[Array], cross_4gib: bool) -> Region:
        slot = len(self._regions) + 1
        if slot >= _SLOTS:
            raise SubtileError(f"a launch can take at most {_SLOTS - 3} separate arrays")
        region = self._regions[slot] = Region(arrays, slot, cross_4gib)
        for array in arrays:
            self._addresses[id(array)] = region.base + array.ctypes.data - region.host
        return region

    def read(self, pieces: list[Piece], shape: tuple[int, ...], size: int, may_overread: bool) -> Array:
        for region, offsets, _ in pieces:
            if region.undeclared is not None and not may_overread:
                _require_declared(region.undeclared, offsets, size)
        if len(pieces) == 1 and pieces[0][2] is None:
            region, offsets, _ = pieces[0]
            return region.windows[size][offsets]
        items = np.zeros(shape, f"V{size}")
        for region, offsets, lanes in pieces:
            items[lanes] = region.windows[size][offsets]
        return items

    def write(self, pieces: list[Piece], items: Array) -> None:
        for region, offsets, lanes in pieces:
            region.windows[items.itemsize][offsets] = items if lanes is None else items[lanes]

    def locate(self, addresses: Array, active: Array | None, size: int, is_write: bool) -> list[Piece]:
        pieces = self._locate(addresses, active, size, "store" if is_write else "load")
        for region, offsets, lanes in pieces if is_write else ():
            if (refused := region.read_only(offsets, size)) is not None:
                row, lane = _position(refused, lanes)
                raise Violation("bounds", f"lane {lane} stores to a read-only array", row=row)
            region.is_written = True
        return pieces

    def _locate(self, addresses: Array, active: Array | None, size: int, verb: str) -> list[Piece]:
        chosen = addresses if active is None else addresses[active]
        if not chosen.size:
            return []
        if region := self._region_near(chosen.item(0)):
            offsets = chosen - region.base
            if largest(offsets.view(np.uint64)) + size <= region.size:  # a negative offset looks huge
                return [Piece(region, offsets, active)]
        stray = np.ones(addresses.shape, bool) if active is None else active.copy()
        pieces = []
        for region in (*self._regions.values(), *self._placed):
            inside = stray & (addresses >= region.base) & (addresses <= region.base + region.size - size)
            if inside.any():
                pieces.append(Piece(region, addresses[inside] - region.base, inside))
                stray &= ~inside
        if stray.any():
            row, lane = _position(stray, None)
            where = self._describe(int(addresses[row, lane]))
            cause = f"a {size}-byte {verb} by lane {lane} is outside every array: {where}"
            raise Violation("bounds", cause, row=row)
        return pieces

    def _region_near(self, address: int) -> Region | None:
        if region := self._regions.get(address >> _SLOT_BITS):
            return region
        following = bisect.bisect(self._placed, address, key=lambda region: region.base)
        return self._placed[following - 1] if following else None

    def _describe(self, address: int) -> str:
        if region := self._region_near(address):
            return f"offset {address - region.base} in an array of {region.size} bytes"
        return f"address {address % (1 << 64):#x}"


def _require_declared(undeclared: Array, offsets: Array, size: int) -> None:
    loaded = offsets[..., None] + np.arange(size)
    if (strays := loaded[undeclared[loaded] != 0]).size:
        raise Violation("argument", f"byte {strays[0]} is not part of an argument that the metadata declares")


def _overlapping(arrays: list[Array]) -> list[list[Array]]:
    """Groups of arrays that share bytes, in argument order so that addresses do not depend on the host's."""
    groups: list[list[int]] = []
    end = 0
    for (low, high), index in sorted((byte_bounds(array), index) for index, array in enumerate(arrays)):
        if low >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, high)
    return [[arrays[index] for index in group] for group in sorted(groups, key=min)]


def _position(found: Array, lanes: Array | None) -> tuple[int, int]:
    """The wave and lane of the first true entry of `found`, which has one entry per lane in `lanes`."""
    row, lane = np.argwhere(found)[0] if lanes is None else np.argwhere(lanes)[found][0]
    return int(row), int(lane)
