"""A mixture of experts: the batch's matrices of A each take their own stretch of the N columns."""

from subtile.base.branchless import Value, maximum, minimum
from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Source, Use, argument
from subtile.contract.schedules.one_tile import Grid, TileSchedule
from subtile.contract.solution import Solution
from subtile.contract.unit import Sizes


class Experts(TileSchedule):
    """`offsets` has the end of each stretch. Column t is B's row `gather[t]`, and D's column `scatter[t]`.

    The host never reads those, so it launches enough workgroups for any. The surplus ones end at once.
    """

    name = "experts"
    is_indexed = True
    last_arguments = (
        argument("offsets", "pointer", use=Use.NEVER),
        argument("gather", "pointer", Source.OPTIONAL, use=Use.NEVER),
        argument("scatter", "pointer", Source.OPTIONAL),
        argument("rows_of_b", "u32", use=Use.NEVER),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.problem.grouped == "experts"

    def tiles(self, grid: Grid, sizes: Sizes) -> Value:
        """Count the most tiles: each expert that has a column may end in a tile that holds only that one."""
        spare = minimum(sizes.batch, sizes.n) * (grid.tile[1] - 1)
        across = (sizes.n + spare) // grid.tile[1] * minimum(sizes.batch, 1)
        return ceil_div(sizes.m, grid.tile[0]) * across

    def as_batch(self, sizes: Sizes) -> Sizes:
        """Spread the columns evenly over the experts."""
        busy = maximum(minimum(sizes.batch, sizes.n), 1)
        return sizes._replace(n=ceil_div(sizes.n, busy), batch=busy)
