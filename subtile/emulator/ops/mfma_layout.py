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
"""f32, xf32, f16, bf16 or i8, or a narrow float."""

SCALE_BLOCK = 32
_XF32_BITS = np.uint32(0xFFFFE000)


@dataclass(frozen=True)
class MatrixLayout:
    size: int
    """Rows of A, and columns of B."""
    depth: int
    blocks: int
    a: InputFormat
    b: InputFormat
    scaled: bool = False
    a_lanes: tuple[int, ...] | None = None
    """With a broadcast, the lane from which each lane takes A."""
    b_lanes: tuple[int, ...] | None = None

    @property
    def groups(self) -> int:
        """Lanes that share a row, each holding part of k."""
        return 64 // (self.size * self.blocks)


def rows_of(words: Array, shape: MatrixLayout, form: InputFormat, lanes: tuple[int, ...] | None) -> Array:
    """The dwords of each row, in k order."""
    if lanes:
        words = words[..., lanes]
    tuples, registers, waves, _ = words.shape
    # A lane holds one run of k, except that 8-bit items of f8f6f4 make two runs, half the depth apart.
    runs = 2 if registers == 8 and isinstance(form, Minifloat) else 1
    split = words.reshape(tuples, runs, registers // runs, waves, shape.groups, shape.blocks * shape.size)
    rows = np.ascontiguousarray(split.transpose(0, 3, 5, 1, 4, 2))
    return rows.reshape(tuples, waves, shape.blocks, shape.size, -1)


@functools.cache
def _pairs(form: Minifloat) -> Array:
    """Both values of each pair of neighbouring codes, as one 64-bit item."""
    high, low = np.divmod(np.arange(1 << 2 * form.bits), 1 << form.bits)
    return np.stack([form.values[low], form.values[high]], axis=1).view(np.uint64)[:, 0]


def values_of(rows: Array, form: InputFormat) -> Array:
    """The items of `rows_of` as f32, which holds every format exactly."""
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
    if form == "xf32":
        return (rows & _XF32_BITS).view(np.float32)
    return rows.view({"f32": np.float32, "f16": np.float16, "i8": np.int8}[form]).astype(
        np.float32, copy=False
    )


def scale_bytes(words: Array, selects: Array, shape: MatrixLayout) -> Array:
    """From (tuple, wave, lane) to each row's byte for each 32 of k. Lane `row + size * j` gives block j."""
    chosen = words >> 8 * selects[:, None, None] & 0xFF
    by_row: Array = chosen.reshape(len(words), -1, 1, shape.groups, shape.size).swapaxes(3, 4)
    return by_row


def to_registers(products: Array, shape: MatrixLayout) -> Array:
    """From (tuple, wave, block, row, column) to a view as (tuple, run, item, wave, lane group, column).

    A lane holds runs of four rows. With the last two axes joined as the lane, and the two before the
    wave as the register, this is C and D.
    """
    tuples, waves = products.shape[:2]
    lane_groups = 64 // shape.size
    return products.reshape(tuples, waves, -1, lane_groups, 4, shape.size).transpose(0, 2, 4, 1, 3, 5)
