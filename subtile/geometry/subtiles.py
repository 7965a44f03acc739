"""Subtiles: the blocks of MMA tiles in which an operand is read from memory and from LDS.

A global-read subtile is `count` strips that lie `stride` MMA rows apart, each a block of its shape.
With shape 1x2, count 2 and stride 4, an operand of 8x2 MMA tiles has these four subtiles:

    row       0 1 2 3 4 5 6 7
    subtile   0 1 2 3 0 1 2 3

Derived values give each row of waves one strip. Pinned ones make the waves share out `count * stride` rows
at a time. A local-read subtile is a single block, and its shape may differ.
"""

from operator import mod
from typing import NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.keys import spell
from subtile.contract.tuning import STRIDED
from subtile.geometry.infeasible import Infeasible


class Subtiles(NamedTuple):
    tag: str  # names its template
    shape: tuple[int, int]
    mma_grid: tuple[int, int]  # MMA tiles of the whole operand
    mma_tile_bytes: int
    strips: int = 1
    stride: int = 0

    @property
    def grid(self) -> tuple[float, float]:
        """Blocks in the operand. It is fractional where the operand is narrower than a TLU1 block."""
        return self.mma_grid[0] / self.shape[0], self.mma_grid[1] / self.shape[1]

    @property
    def strip_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.mma_tile_bytes

    @property
    def round_rows(self) -> int:
        """MMA rows that the waves share out before they move on to the next ones."""
        return self.strips * self.stride or self.mma_grid[0]

    def containing(self, row: int, column: int) -> tuple[int, int]:
        """Find the subtile that holds an MMA tile."""
        stride = self.stride or self.mma_grid[0]
        per_round = ceil_div(stride, self.shape[0])
        return row // self.round_rows * per_round + row % stride // self.shape[0], column // self.shape[1]


def choose_shape(key: str, pinned: str | None, derived: str, grid: tuple[int, int], whose: str) -> str:
    """Take the pinned shape if it divides `grid`. `derived` is legal, and tells whether K is contiguous."""
    if pinned in (None, derived):
        return derived
    if pinned == STRIDED:
        raise Infeasible(key, f"{pinned} is for an operand whose K is not contiguous in this layout", derived)
    if any(map(mod, grid, sides_of(pinned))):
        raise Infeasible(key, f"{pinned} blocks must divide {whose} {spell(grid)} MMA tiles", derived)
    return pinned


def sides_of(shape: str) -> tuple[int, int]:
    """Count the MMA tiles of a block, along the rows and along K."""
    rows, _, columns = ("8x1" if shape == STRIDED else shape).partition("x")
    return int(rows), int(columns)


def one_strip(name: str, blocks: Subtiles, count: int | None, stride: int | None) -> Subtiles:
    for key, pinned, only in (("count", count, 1), ("stride", stride, 0)):
        if pinned not in (None, only):
            rule = "where K is not contiguous, a subtile is one contiguous strip"
            raise Infeasible(f"subtile_{key}_{name}", rule, str(only))
    return blocks


def spread_strips(name: str, blocks: Subtiles, waves: int, count: int | None, stride: int | None) -> Subtiles:
    """Give `blocks` a count and stride: the pinned ones, and the wave group's for the rest."""
    rows = blocks.mma_grid[0]
    if count is None and stride is None:
        return blocks._replace(strips=waves, stride=rows // waves)
    if count is None:
        count = waves
    if count < 1 or rows % count:
        raise Infeasible(f"subtile_count_{name}", f"it must divide the operand's {rows} MMA rows", str(waves))
    if stride is None:
        stride = rows // count
    if (stride == 0 and count > 1) or rows % (count * stride or 1) or stride % blocks.shape[0]:
        rule = f"{count} strips of whole blocks, this far apart, must divide {rows} MMA rows"
        raise Infeasible(f"subtile_stride_{name}", rule, str(rows // count))
    return blocks._replace(strips=count, stride=stride)
