"""An operand's scales in one case: their memory, and the values that the operand then stands for."""

from math import ceil, floor, log2

import numpy as np

from subtile.contract import formats
from subtile.contract.formats import ScaleArray, formats_of, row_major
from subtile.contract.scale_range import scale_range
from subtile.contract.solution import Solution
from subtile.runtime.call import Array
from subtile.target import ELEMENTS, MX
from subtile.target.narrowing import LARGEST_FP8_ZERO_POINT
from subtile.verify.case import Case, Spacing
from subtile.verify.memory import Matrices, TiledItems
from subtile.verify.operands import end_shift, signed_zero
from subtile.verify.values import POOL, Exponents, Values

_STRIDES = np.array([7919, 251, 1])  # through the table, for a batch, a row and an item


def _zero_points(solution: Solution) -> int:
    problem = solution.problem
    if problem.large_groups and ELEMENTS[problem.b].largest:
        return LARGEST_FP8_ZERO_POINT + 1
    return 24 if problem.a == "u4" else 256


class Scales:
    def __init__(
        self,
        array: ScaleArray,
        name: str,
        values: Values,
        case: Case,
        batch: int,
        rows: int,
        solution: Solution,
    ) -> None:
        self._array, self._case, self._solution = array, case, solution
        self.numbers, self._group = dict[str, float](), array.k_per_item
        self._name, own = name, formats_of(solution.problem)["ab".index(name)]
        assert own
        self._rounds_weights = own.rounds_weights
        if array.k_shift:
            self._group = own.test_groups[case.variant % len(own.test_groups)]
            self.numbers[array.k_shift] = self._group.bit_length() - 1
        layout = array.layout(rows, case.k, self._group)
        self._items = layout.shape[1]
        self.storage: Matrices | TiledItems
        spacing: Spacing = getattr(case, f"spacing_{name}")
        if array.order is row_major:
            element = "f32" if array.bits == 32 else "mxfp8"  # any type of that width will do
            shape = batch, layout.shape[0], self._items
            spacing = spacing if spacing in ("dense", "far") else "odd"
            self.storage = Matrices(element, shape, spacing, 0, sparse=case.corners, slack=1 + (name == "b"))
        else:
            self.storage = TiledItems(layout, batch, array.bits, spacing, sparse=case.corners)
        self.tensor = self.storage.tensor
        # An item's place picks it from these, since windows and a gate's halves may share the item.
        self._factors = self._drawn_factors(values)
        self._zeros = values.drawn("normal", "i8", (POOL,))

    def stored(self, elements: Array) -> Array:
        """Put the operand's elements in the order that memory has them, one in each byte if narrower."""
        if self._solution.key(self._name) != "u4":
            return elements
        packed = formats.pack_u4(elements)
        return np.stack([packed & 0xF, packed >> 4], axis=-1).reshape(elements.shape)

    def apply(self, values: Array, batches: range, rows: range) -> Array:
        """Write the scales of these (batch, row, K) values, and give the values with them."""
        array, case, solution, each = self._array, self._case, self._solution, self._array.rows_per_item
        own = range(rows.start // each, (rows.stop - 1) // each + 1)
        first = batches.start if self.tensor.batch_stride else 0
        places = np.ogrid[first : first + len(batches), own.start : own.stop, : self._items]
        picks = sum(place * stride for place, stride in zip(places, _STRIDES, strict=True)) % POOL
        factors = self._factors[picks]
        if case.nan_first and array.bits == 8:
            factors[..., 0] = np.nan
        if case.values == "all-bits" and array.bits == 8:
            factors[..., [0, -1]] = 2.0 ** end_shift(solution, self._name)
        factors = factors.astype(
            ELEMENTS[solution.problem.compute_types[0]].numpy if array.k_shift else array.numpy
        )

        def spread(items: Array) -> Array:
            by_row = items[:, np.arange(rows.start, rows.stop) // each - own.start].astype(values.dtype)
            return by_row.repeat(self._group, axis=-1)[..., : case.k]

        if array.k_shift:
            needs_zeros = case.values in ("range-b", "all-bits")  # whose codes are set for one zero point
            drawn = self._zeros[picks].astype(int) % _zero_points(solution)
            zeros = np.full_like(picks, signed_zero(solution.problem.a)) if needs_zeros else drawn
            self.storage.write((batches.start, own.start, 0), formats.group_words(factors, zeros))
            values = values - spread(zeros)
        else:
            self.storage.write((batches.start, own.start, 0), factors)
        scaled: Array = values * spread(factors)
        if (wide := solution.problem.wide_type) and case.values != "small" and self._rounds_weights:
            return scaled.astype(np.float32).astype(ELEMENTS[wide].numpy).astype(values.dtype)
        return scaled

    def _drawn_factors(self, values: Values) -> Array:
        kind, is_power = self._case.values, self._array.numpy == MX.numpy
        if kind == "all-bits":
            return np.ones(POOL, np.float32)
        if kind == "small" or (kind == "normal" and is_power):
            return np.array([0.5, 1, 2], np.float32).take(values.drawn("normal", "i8", (POOL,)) % 3)
        exponents = (
            self._exponents() if self._case.is_ranged else (-3, -2) if self._array.k_shift else (-1, 0)
        )
        factors = values.drawn("ranged", "f32", (POOL,), exponents)
        if is_power:
            factors = np.ldexp(np.float32(0.5), np.frexp(factors)[1])
        if self._array.k_shift or self._array.rows_per_item > 1:
            return factors
        if not self._solution.problem.wide_type:  # a matrix instruction's scales have no sign
            factors = np.abs(factors)
        factors = values.with_specials(factors, self._items)  # one scale spoils its whole row
        return np.where(np.isfinite(factors), factors, np.float32(np.nan))

    def _exponents(self) -> Exponents:
        """Find the range of scales for which the format promises exact weights."""
        low, high = self._array.test_exponents
        if not (wide := self._solution.problem.wide_type):
            return low, high
        least, greatest = scale_range(self._solution.key(self._name), wide, self._solution.target)
        return max(low, ceil(log2(least))), min(high, floor(log2(greatest)) - (self._array.numpy != MX.numpy))
