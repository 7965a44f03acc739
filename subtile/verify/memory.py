"""Operands laid out to catch mistakes: poison in every gap, and not a byte to spare at either end."""

from collections.abc import Sequence
from math import gcd, lcm
from typing import Any

import numpy as np

from subtile.base.rounding import ceil_div, round_up
from subtile.contract.tiled import TiledLayout
from subtile.emulator import SparseMemory
from subtile.runtime.call import Array, Tensor
from subtile.runtime.mx import pack_bits
from subtile.target import ELEMENTS
from subtile.verify.case import SPARSE_BYTES, Spacing

NAN_BYTE = 0xFF  # a NaN in every float type but the FNUZ ones, MX scales included
_STRIDE_LIMIT = 1 << 32
_TILED_GAP = 256  # elements
_FAR_BYTES = 1 << 37  # of one matrix with far rows: half of what the emulator takes, so its batches fit too

Start = Sequence[Any]  # a block's first place on each axis. One axis may have an array of all its places


def poison_byte(element: str) -> int:
    if ELEMENTS[element].is_integer:
        return 0x55
    return 0x80 if element.endswith("fnuz") else NAN_BYTE


def allocate(size: int, fill: int, *, sparse: bool, misalign: int = 0) -> Any:
    """Allocate an array of filled bytes, or else sparse memory: zeros that only the emulator can address."""
    if sparse:
        return SparseMemory(size)
    block = np.full(size + 32, fill, np.uint8)
    start = -block.ctypes.data % 16 + misalign
    return block[start : start + size]


def _scatter(memory: Array | SparseMemory, indices: Array, items: Array) -> None:
    if isinstance(memory, SparseMemory):
        memory.write(indices * items.itemsize, items[..., np.newaxis].view(np.uint8))
    else:
        memory.view(items.dtype)[indices] = items


def _fitted(stride: int, batch: int, bits: int) -> int:
    """Drop a batch stride that does not fit. Batches may overlap when only two corners are run."""
    return stride if stride < _STRIDE_LIMIT and batch * stride * bits // 8 <= SPARSE_BYTES else 0


class Matrices:
    """A batch of strided matrices, indexed (batch, row, position), with the last axis contiguous.

    Each array of a problem gets another `slack`, so that a kernel which confuses two strides is caught.
    """

    def __init__(
        self,
        element: str,
        shape: tuple[int, int, int],
        spacing: Spacing,
        largest_ld: int,
        *,
        sparse: bool,
        slack: int = 1,
        ld_multiple: int = 1,
    ) -> None:
        self._bits = bits = ELEMENTS[element].bits
        self._dtype = np.dtype(ELEMENTS[element].numpy)
        self._poison = poison_byte(element)
        batch, rows, length = shape
        ld, batch_stride, misalign = _spaced(spacing, shape, bits, largest_ld, slack, ld_multiple)
        if batch == 1 or spacing != "far":
            batch_stride = _fitted(batch_stride, batch, bits) if batch > 1 else 0
        row_bytes = ceil_div(length * bits, 8)
        size = ((batch - 1) * batch_stride + (rows - 1) * ld) * bits // 8 + row_bytes if rows * length else 0
        self._bytes = allocate(size, self._poison, sparse=sparse, misalign=misalign * bits // 8)
        self._item = max(1, bits // 8)  # bytes: narrower elements are packed first
        self._shape = batch, rows, row_bytes // self._item
        self._strides = batch_stride * bits // 8, ld * bits // 8, self._item
        self.tensor = Tensor(self._bytes, ld, batch_stride)

    def write(self, start: Start, values: Array) -> None:
        """Write a block. One of packed elements starts on a byte, and ends on one or with the rows."""
        if self._bits < 8:
            items, start = pack_bits(values, self._bits, NAN_BYTE), (*start[:2], start[2] * self._bits // 8)
            items = items[..., : ceil_div(values.shape[2] * self._bits, 8)]
        else:
            items = values.view(f"u{self._item}")
        if isinstance(self._bytes, SparseMemory):
            offsets = self._offsets(start, items.shape)
            runs = np.ascontiguousarray(items).view(np.uint8)
            self._bytes.write(offsets, runs.reshape(*offsets.shape, runs.size // max(offsets.size, 1)))
        else:
            self._items(self._bytes)[_index(start, items.shape)] = items

    def read(self, start: Start, shape: tuple[int, ...]) -> Array:
        if isinstance(self._bytes, SparseMemory):
            offsets = self._offsets(start, shape)
            runs = self._bytes.read(offsets, shape[2] // max(offsets.shape[2], 1) * self._item)
            return runs.view(self._dtype).reshape(shape)
        found: Array = self._items(self._bytes)[_index(start, shape)].copy().view(self._dtype)
        return found

    def _offsets(self, start: Start, shape: tuple[int, ...]) -> Array:
        """Locate a block's runs of bytes: its rows or, if its positions are listed, its items."""
        places = [
            first if isinstance(first, np.ndarray) else np.arange(first, first + size)
            for first, size in zip(start, (*shape[:2], 1), strict=True)
        ]
        batches, rows, positions = np.ix_(*places)
        offsets: Array = batches * self._strides[0] + rows * self._strides[1] + positions * self._item
        return offsets

    def offset(self, place: Start) -> int:
        return int(self._offsets(place, (1, 1, 1)).item(0))

    def damaged_padding(self) -> Array:
        """List the offsets of the bytes between rows and batches that are no longer poison."""
        changed = self._bytes != self._poison
        self._items(changed)[...] = 0
        return np.flatnonzero(changed)

    def _items(self, buffer: Array) -> Array:
        return np.ndarray(self._shape, f"u{self._item}", buffer, strides=self._strides)


def _index(start: Start, shape: tuple[int, ...]) -> tuple[slice | Array, ...]:
    pairs = zip(start, shape, strict=True)
    return tuple(
        first if isinstance(first, np.ndarray) else slice(first, first + size) for first, size in pairs
    )


def _rows(start: Start, count: int) -> Array:
    rows: Array = start[1] if isinstance(start[1], np.ndarray) else np.arange(start[1], start[1] + count)
    return rows[:, np.newaxis]


def _spaced(
    spacing: Spacing, shape: tuple[int, int, int], bits: int, largest_ld: int, slack: int, ld_multiple: int
) -> tuple[int, int, int]:
    """Choose the leading dimension, batch stride and misalignment, in elements."""
    batch, rows, length = shape
    unit, word, wide = (aligned // gcd(aligned, bits) for aligned in (8, 32, 128))
    padded = round_up(length, wide) + slack * wide
    if spacing == "far":
        ld = min(largest_ld, _FAR_BYTES * 8 // bits // max(rows, 1)) // wide * wide - (slack - 1) * wide
        ld = ld if largest_ld else 2 * padded  # with no stated limit, only the batches lie far apart
        ld -= ld % lcm(wide, ld_multiple)
        # Batches start at different places in the gap between rows, so they never collide.
        return ld, (_STRIDE_LIMIT // ld - 1) * ld + padded, 0
    extra = {"word": word, "odd": unit, "skewed": unit}.get(spacing, 0)
    ld = round_up(length if spacing == "dense" else padded + extra, lcm(unit, ld_multiple))
    gap = {"dense": 0, "staggered": wide + unit, "skewed": wide + unit}.get(spacing, wide)
    odd_start = spacing == "skewed" or (spacing == "staggered" and batch == 1)
    return ld, rows * ld + gap, unit if odd_start else word if spacing == "word" else 0


def _tiled_stride(size: int, batch: int, bits: int, spacing: Spacing) -> int:
    """Choose the batch stride of a tiled array, which keeps every matrix aligned."""
    if batch > 1 and spacing == "far":
        return _STRIDE_LIMIT - round_up(size, _TILED_GAP)
    return _fitted(size + _TILED_GAP * (spacing != "dense"), batch, bits) if batch > 1 else 0


class TiledItems:
    """A batch of matrices of scales, in a tiled layout whose padding is poison."""

    def __init__(self, layout: TiledLayout, batch: int, bits: int, spacing: Spacing, *, sparse: bool) -> None:
        self._layout, self._stride = layout, _tiled_stride(layout.size, batch, bits, spacing)
        size = ((batch - 1) * self._stride + layout.size) * bits // 8
        self._bytes, self._item = allocate(size, NAN_BYTE, sparse=sparse), f"u{bits // 8}"
        self.tensor = Tensor(self._bytes, layout.padded_shape[1], self._stride)

    def write(self, start: Start, values: Array) -> None:
        offsets = self._layout.offsets(_rows(start, values.shape[1]), np.arange(values.shape[2]))
        for batch, matrix in enumerate(values.view(self._item), start[0]):
            _scatter(self._bytes, batch * self._stride + offsets, matrix)


class TiledMatrices:
    """A batch of byte matrices in a tiled layout: a pre-tiled operand."""

    def __init__(self, layout: TiledLayout, batch: int, bits: int, spacing: Spacing, *, sparse: bool) -> None:
        self._layout, self._bits = layout, bits
        batch_stride = _tiled_stride(layout.size * 8 // bits, batch, bits, spacing)
        self._batch_bytes = batch_stride * bits // 8
        self._bytes = allocate((batch - 1) * self._batch_bytes + layout.size, 0, sparse=sparse)
        self.tensor = Tensor(self._bytes, layout.padded_shape[1] * 8 // bits, batch_stride)

    def write(self, start: Start, values: Array) -> None:
        packed = pack_bits(values, self._bits)
        offsets = self._layout.offsets(_rows(start, packed.shape[1]), np.arange(packed.shape[2]))
        for batch, matrix in enumerate(packed, start[0]):
            _scatter(self._bytes, batch * self._batch_bytes + offsets, matrix)
