"""The order in which workgroups take the tiles of D, as arithmetic that never branches.

Workgroups go round the dies, and each die has an L2 of its own. So each die gets a stretch of neighbouring
tiles, and walks it in bands of columns. With 2 dies and bands of 2, the workgroups of 4x3 tiles are:

    0   2   5
    4   6   7
    8  10   9
    1   3  11

`codegen/tiles/order.py` has the same in instructions. Columns count through all matrices of a batch.
"""

from typing import NamedTuple

from subtile.base.branchless import Value, ceil, maximum, minimum, where
from subtile.contract.solution import Solution
from subtile.target import TARGETS


class TileOrder(NamedTuple):
    dies: Value
    band: Value  # columns of tiles

    def place(self, workgroup: Value, down: Value, columns: Value) -> tuple[Value, Value]:
        """Find the row and column of a workgroup's tile."""
        stretch = down * columns // self.dies
        regrouped = workgroup % self.dies * stretch + workgroup // self.dies
        number = where(workgroup < stretch * self.dies, regrouped, workgroup)
        first = number // (down * self.band) * self.band
        width, in_band = minimum(self.band, columns - first), number - first * down
        return in_band // width, first + in_band % width

    def panels(self, tiles: Value, down: Value, columns: Value) -> tuple[Value, Value]:
        """Count the rows and the columns that a stretch of tiles covers, if it starts with a band."""
        width = minimum(self.band, columns)
        bands = ceil(tiles / (down * width))
        return minimum(ceil(tiles / width), down), minimum(maximum(bands, 1) * width, columns, tiles)


def order_of(solution: Solution) -> TileOrder:
    return TileOrder(solution.tuning.dies or TARGETS[solution.target].xcds, solution.tuning.tile_band)
