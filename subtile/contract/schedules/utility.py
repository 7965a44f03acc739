"""The schedule of a kernel that is no GEMM."""

from collections.abc import Iterator

from subtile.base.branchless import Value, minimum
from subtile.contract.schedules.one_tile import Grid, TileSchedule
from subtile.contract.solution import Solution
from subtile.contract.unit import Sizes
from subtile.contract.utilities import Utility


class UtilitySchedule(TileSchedule):
    """One workgroup takes one tile of one matrix."""

    def __init__(self, utility: Utility) -> None:
        self.name, self._utility = utility.name, utility

    def takes(self, solution: Solution) -> bool:
        return solution.problem.kernel == self.name

    def tiles(self, grid: Grid, sizes: Sizes) -> Value:
        if (own := self._utility.workgroups(sizes)) is not None:
            return own
        return grid.tiles(sizes._replace(n=1) if self._utility.whole_rows else sizes)

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        yield sizes.batch > 1, f"{self.name} is for one matrix, not a batch"
        yield minimum(sizes.m, sizes.n) < 1, f"{self.name} needs a matrix that is not empty"
        yield from self._utility.refusals(sizes)
