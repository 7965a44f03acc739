"""Which matrix element each lane's registers hold, and what its bits mean.

Operands arrive as (tuple, register, wave, lane). Matrices are (tuple, wave, block, row, k), where a
"row" of B is its column.
"""

import functools
from dataclasses import dataclass

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.ops import formats
from subtile.emulator.ops.formats import Minifloat

InputFormat = str | Minifloat
"""f64, f32, xf32, f16, bf16, i8, u8, i4 or u4, or a narrow float."""

SCALE_BLOCK = 32
_XF32_BITS = np.uint32(0xFFFFE000)
_NUMPY_TYPES = {"f32": np.float32, "i8": np.int8, "u8": np.uint8}


@dataclass(frozen=True)
class MatrixLayout:
    size: int
    """Rows of A, and columns of B."""
    depth: int
    blocks: int
    a: InputFormat
    b: InputFormat
    result: str
    """f32, i32, f64, f16 or bf16."""
    wave_size: int = 64
    copies: int = 1
    """How many times the wave holds A and B."""
    result_run: int = 4
    """The consecutive rows of D that a lane holds."""
    result_half: int | None = None
    """For a 16-bit result, the half of a register that it takes; None if a register holds two."""
    flushes: bool = False
    """Whether denormal inputs count as zero whatever the MODE."""
    saturates: bool = False
    scaled: bool = False
    a_lanes: tuple[int, ...] | None = None
    """With a broadcast, the lane from which each lane takes A."""
    b_lanes: tuple[int, ...] | None = None

    @property
    def groups(self) -> int:
        """Lanes that share a row, each holding part of k."""
        return self.wave_size // (self.size * self.blocks * self.copies)


shared_layout = functools.cache(MatrixLayout)
"""Equal arguments give the same object, which is quick to compare."""


def rows_of(words: Array, shape: MatrixLayout, form: InputFormat, lanes: tuple[int, ...] | None) -> Array:
    """The dwords of each row, in k order."""
    words = words[..., lanes] if lanes else words[..., : shape.wave_size // shape.copies]
    tuples, registers, waves, _ = words.shape
    # A lane holds one run of k, or two that are half the depth apart: 8-bit f8f6f4 and RDNA4's 16-bit types.
    is_split = registers == 8 if isinstance(form, Minifloat) else shape.wave_size == 32 and registers == 4
    runs = 2 if is_split and shape.groups > 1 else 1
    split = words.reshape(tuples, runs, registers // runs, waves, shape.groups, shape.blocks * shape.size)
    rows = np.ascontiguousarray(split.transpose(0, 3, 5, 1, 4, 2))
    return rows.reshape(tuples, waves, shape.blocks, shape.size, -1)


@functools.cache
def _pairs(form: Minifloat) -> Array:
    """Both values of each pair of neighbouring codes, as one 64-bit item."""
    high, low = np.divmod(np.arange(1 << 2 * form.bits), 1 << form.bits)
    return np.stack([form.values[low], form.values[high]], axis=1).view(np.uint64)[:, 0]


@functools.cache
def _f16_values() -> Array:
    """A look-up is several times faster than NumPy's conversion."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def values_of(rows: Array, form: InputFormat) -> Array:
    """The items of `rows_of` as f32, which holds every format but f64 exactly."""
    if isinstance(form, Minifloat):
        if form.bits == 8:
            return form.values.take(rows.view(np.uint8))
        codes = rows.view(np.uint8)
        if form.bits == 6:
            first, second, third = (codes[..., index::3].astype(np.uint16) for index in range(3))
            pairs = np.stack([first | (second & 15) << 8, second >> 4 | third << 4], axis=-1)
            codes = pairs.reshape(*rows.shape[:-1], -1)
        return _pairs(form).take(codes).view(np.float32)
    if form == "bf16":
        return formats.from_bf16(rows.view(np.uint16))
    if form == "f16":
        return _f16_values().take(rows.view(np.uint16))
    if form == "f64":
        return rows.view(np.float64)
    if form == "xf32":
        return (rows & _XF32_BITS).view(np.float32)
    if form in ("i4", "u4"):
        both = rows.view(np.int8 if form == "i4" else np.uint8)
        return np.stack([both << 4 >> 4, both >> 4], axis=-1).reshape(*rows.shape[:-1], -1).astype(np.float32)
    return rows.view(_NUMPY_TYPES[form]).astype(np.float32, copy=False)


def scale_bytes(words: Array, selects: Array, shape: MatrixLayout) -> Array:
    """From (tuple, wave, lane) to each row's byte for each 32 of k. Lane `row + size * j` gives block j."""
    chosen = words >> 8 * selects[:, None, None] & 0xFF
    by_row: Array = chosen.reshape(len(words), -1, 1, shape.groups, shape.size).swapaxes(3, 4)
    return by_row


def to_registers(products: Array, shape: MatrixLayout) -> Array:
    """From (tuple, wave, block, row, column) to (tuple, run, item, wave, lane group, column).

    With the last two axes joined as the lane, and the two before the wave as the item, this is C and D.
    """
    tuples, waves = products.shape[:2]
    if shape.result == "f64" and shape.blocks > 1:  # here the row, not the block, picks the 16 lanes
        products = products.swapaxes(2, 3)
    split = products.reshape(tuples, waves, -1, shape.wave_size // shape.size, shape.result_run, shape.size)
    return split.transpose(0, 2, 4, 1, 3, 5)


def result_items(words: Array, shape: MatrixLayout) -> Array:
    """From C's (tuple, register, wave, lane) to the bits of (tuple, item, wave, lane)."""
    if shape.result == "f64":
        pairs: Array = words[:, 1::2].astype(np.uint64) << 32 | words[:, ::2]
        return pairs
    if shape.result in ("f32", "i32"):
        return words
    if shape.result_half is not None:
        return words >> 16 * shape.result_half & 0xFFFF
    return np.stack([words & 0xFFFF, words >> 16], axis=2).reshape(len(words), -1, *words.shape[2:])


def result_words(items: Array, old: Array, shape: MatrixLayout) -> Array:
    """The inverse, given what D's registers held before."""
    if shape.result == "f64":
        return np.stack([items, items >> 32], axis=2).astype(np.uint32).reshape(old.shape)
    if shape.result in ("f32", "i32"):
        return items
    words: Array
    if shape.result_half is None:
        words = items[:, ::2] | items[:, 1::2] << 16
    else:
        words = items << 16 | old & 0xFFFF if shape.result_half else items | old & 0xFFFF0000
    return words
