"""An MMA atom: one multiplying instruction, and which lane holds which of its inputs and results.

Layouts are data. A coordinate is a sum of digits of the lane's number, or of an item's within the lane.
A 16x16 MFMA gives each lane four neighbouring rows of one column:

    lane_row = (Digit(step=16, extent=4, weight=4),)    # lane // 16 % 4 * 4
    item_row = (Digit(step=1, extent=4, weight=1),)     # + item % 4

Lane bits that no digit of an input reads are lanes that repeat it.
"""

from functools import cache
from typing import Any, NamedTuple

from subtile.target.elements import Element

PASS_CYCLES = 4


class Digit(NamedTuple):
    step: int
    extent: int
    weight: int = 1


Digits = tuple[Digit, ...]


def coordinate(digits: Digits, number: Any) -> Any:
    """Sum the digits of `number`, which may be an integer, an array or a symbolic value."""
    return sum(number // step % extent * weight for step, extent, weight in digits)


@cache
def _span(digits: Digits) -> int:
    return max((step * extent for step, extent, _ in digits), default=1)


class Lanes(NamedTuple):
    """One input: each lane holds `runs` runs of `run` elements along K, of one row."""

    rows: int
    lane_row: Digits
    groups: int  # of `rows` lanes each, that hold different K
    run: int
    runs: int
    register_bits: int  # per element

    def row(self, lane: Any) -> Any:
        return coordinate(self.lane_row, lane)

    def k(self, lane: Any, run_index: int = 0) -> Any:
        """Find where one of the lane's runs starts."""
        return (run_index * self.groups + lane // self.rows % self.groups) * self.run

    @property
    def step_k(self) -> int:
        return self.runs * self.groups * self.run

    @property
    def registers(self) -> int:
        return self.runs * self.run * self.register_bits // 32


class ResultLayout(NamedTuple):
    """Where the results of one MMA tile are. An *item* is one of a lane's results, in register order."""

    shape: tuple[int, int]
    item_registers: int  # 2 for f64
    lane_row: Digits
    lane_column: Digits
    item_row: Digits
    item_column: Digits
    summed_lanes: tuple[int, ...] = ()  # lanes whose numbers differ in these bits hold parts of one sum

    @property
    def items(self) -> int:
        return _span(self.item_row + self.item_column)

    @property
    def registers(self) -> int:
        return self.items * self.item_registers

    @property
    def splits_k_over_lanes(self) -> bool:
        return bool(self.summed_lanes)

    def lane_position(self, lane: Any) -> tuple[Any, Any]:
        """Find the row and column of a lane's first item."""
        return coordinate(self.lane_row, lane), coordinate(self.lane_column, lane)

    def item_position(self, item: int) -> tuple[int, int]:
        """Find how far an item lies from the lane's first."""
        return coordinate(self.item_row, item), coordinate(self.item_column, item)

    def transposed(self) -> "ResultLayout":
        return self._replace(
            shape=(self.shape[1], self.shape[0]),
            lane_row=self.lane_column,
            lane_column=self.lane_row,
            item_row=self.item_column,
            item_column=self.item_row,
        )


class MmaAtom(NamedTuple):
    """An instruction that is written `mnemonic d, first, second, d modifiers`, unless fields say not."""

    mnemonic: str
    modifiers: str
    cycles: int
    accumulator: Element
    first: Lanes
    second: Lanes
    result: ResultLayout
    on_matrix_unit: bool = True
    adds_in_place: bool = False  # the accumulators are not named a second time
    # Scales for each input follow the accumulators. `modifiers` then has places for the two bits that select
    # among them: {0} and {1} for the low bit of the first and second input, {2} and {3} for the high.
    takes_scales: bool = False
    scales_by_row: bool = False  # one lane has all the scales of a row, and not just that of its own K

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.m, self.n, self.k

    @property
    def m(self) -> int:
        return self.first.rows

    @property
    def n(self) -> int:
        return self.second.rows

    @property
    def k(self) -> int:
        return self.first.step_k

    @property
    def side(self) -> int:
        """Rows and columns of one block. A 4x4 MFMA has 16 blocks, and the other instructions one."""
        return min(self.m, self.n)


class TransposedRead(NamedTuple):
    """An LDS read that hands each of 16 lanes some neighbouring K of its row.

    The lanes read 16 neighbouring rows of one K after another, in the order of their `place`.
    """

    bits: int  # of an element
    width: int  # bytes for each lane
    place: Digits = ()  # of a lane, unless that is its number


def plain_lanes(rows: int, groups: int, k: int, bits: int, runs: int = 1) -> Lanes:
    """Lay out an input in which lane i of each group holds row i."""
    return Lanes(rows, (Digit(1, rows),), groups, k // groups // runs, runs, bits)
