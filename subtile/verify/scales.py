"""An operand's scales in one case: their memory, and the values that the operand then stands for."""

import zlib

import numpy as np

from subtile.contract.formats import (
    GROUP_SHIFT,
    GROUPS_A,
    LARGE_GROUP,
    ScaleArray,
    group_words,
    pack_u4,
    row_major,
)
from subtile.contract.solution import Solution
from subtile.runtime.call import Array
from subtile.target import ELEMENTS
from subtile.verify.case import Case
from subtile.verify.memory import Matrices, TiledItems

_EXACT = np.array([0.5, 1, 2])
_GROUPS = (32, 64, 128, 32, 256)


class Scales:
    def __init__(self, array: ScaleArray, case: Case, batch: int, rows: int, solution: Solution) -> None:
        self._array, self._case, self._wide = array, case, ELEMENTS[solution.b].numpy
        self._rounds_weights = not solution.large_groups
        self._seed = zlib.crc32(f"{case.name} {array.name} {case.seed}".encode())
        self.numbers, self._group = dict[str, float](), array.k_per_item
        if array == GROUPS_A:
            groups = [each for each in _GROUPS if each >= LARGE_GROUP or not solution.large_groups]
            self._group = groups[self._seed % len(groups)]
            self.numbers[GROUP_SHIFT] = self._group.bit_length() - 1
        layout = array.layout(rows, case.k, self._group)
        self._items = layout.shape[1]
        self.storage: Matrices | TiledItems
        if array.order is row_major:
            element = "f32" if array.bits == 32 else "mxfp8"  # any type of that width will do
            shape, dense = (batch, layout.shape[0], self._items), case.spacing_b == "dense"
            self.storage = Matrices(element, shape, "dense" if dense else "odd", 0, sparse=case.corners)
        else:
            self.storage = TiledItems(layout, batch, array.bits, sparse=case.corners)
        self.tensor = self.storage.tensor

    def stored(self, elements: Array) -> Array:
        """The operand's elements, in the order that memory has them, one in each byte if narrower."""
        if self._array != GROUPS_A:
            return elements
        packed = pack_u4(elements)
        return np.stack([packed & 0xF, packed >> 4], axis=-1).reshape(elements.shape)

    def apply(self, values: Array, batches: range, rows: range) -> Array:
        """Writes the scales of these (batch, row, K) values, and gives the values with them."""
        array, each = self._array, self._array.rows_per_item
        own = range(rows.start // each, (rows.stop - 1) // each + 1)
        factors = self._factors(batches, own).astype(self._wide if array == GROUPS_A else array.numpy)

        def spread(items: Array) -> Array:
            by_row = items[:, np.array(rows) // each - own.start].astype(np.float64)
            return by_row[..., np.arange(self._case.k) // self._group]

        if array != GROUPS_A:
            self.storage.write((batches.start, own.start, 0), factors)
            return values * spread(factors)
        zeros = self._draws(batches, own, 1) % 24
        self.storage.write((batches.start, own.start, 0), group_words(factors, zeros))
        weights: Array = (values - spread(zeros)) * spread(factors)
        return weights.astype(self._wide).astype(np.float64) if self._rounds_weights else weights

    def _factors(self, batches: range, rows: range) -> Array:
        draws = self._draws(batches, rows, 0)
        if self._case.random and self._array.bits == 32:
            size = 0.25 if self._array == GROUPS_A else 1
            return np.asarray((draws % 1000 / 1000 + 0.5) * size * np.where(draws % 7, 1, -1))
        return np.take(_EXACT, draws % len(_EXACT))

    def _draws(self, batches: range, rows: range, salt: int) -> Array:
        """A hash of each item's place, since windows and a gate's halves may share an item."""
        places = np.ix_(
            np.array(batches) * bool(self.tensor.batch_stride), np.array(rows), np.arange(self._items)
        )
        mixed = np.full((1, 1, 1), self._seed + salt, np.uint64)
        for place in places:
            mixed = (mixed + place.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        return (mixed >> np.uint64(40)).astype(np.int64)
