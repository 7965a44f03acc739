"""A mixture of experts: the batch's matrices of A each take their own stretch of the N columns."""

from collections.abc import Iterable, Iterator

from subtile.base.branchless import Value, maximum, minimum
from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, Use, argument
from subtile.contract.epilogue import operations_for
from subtile.contract.formats import row_major, scale_arrays
from subtile.contract.keys import ANY
from subtile.contract.operation import Conflict
from subtile.contract.operations.scales import SCALES
from subtile.contract.schedules.one_tile import Grid, TileSchedule
from subtile.contract.solution import DEFAULTS, Solution
from subtile.contract.unit import Sizes


class Experts(TileSchedule):
    """`offsets` has the end of each stretch. Column t is B's row `gather[t]`, and D's column `scatter[t]`.

    The host never reads those, so it launches enough workgroups for any. The surplus ones end at once.
    """

    name, key = "experts", "grouped"
    is_indexed = True
    last_arguments = (
        argument("offsets", "pointer", use=Use.NEVER),
        argument("gather", "pointer", Source.OPTIONAL, use=Use.NEVER),
        argument("scatter", "pointer", Source.OPTIONAL),
        argument("rows_of_b", "u32", use=Use.NEVER),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.problem.grouped == "experts"

    def conflicts(self, solution: Solution, arguments: Iterable[Argument]) -> Iterator[Conflict]:
        problem, scales = solution.problem, scale_arrays(solution)[1]
        declared = operations_for(problem.epilogue, problem.d, True)
        if any(x.reduction for each in declared for x in each.parameters):
            yield Conflict("grouped", "a reduction along rows or columns needs one GEMM, or a batch", "none")
        if (layout := problem.layout)[1] != "N":
            yield Conflict("layout", "only rows of B that are contiguous can be gathered", layout[0] + "N")
        if scales and scales.order is not row_major:
            yield Conflict("plain_scales", "B's scales are gathered with its rows", "true")
        if problem.epilogue.scale in SCALES:
            yield Conflict("scale", "each expert has scales of its own", ANY)
        for key in ("tiled_b", "amax", "bias_gradient"):
            if solution.key(key) != DEFAULTS[key]:
                yield Conflict(key, "it cannot go with `grouped: experts`")

    def tiles(self, grid: Grid, sizes: Sizes) -> Value:
        """Count the most tiles: each expert that has a column may end in a tile that holds only that one."""
        spare = minimum(sizes.batch, sizes.n) * (grid.tile[1] - 1)
        across = (sizes.n + spare) // grid.tile[1] * minimum(sizes.batch, 1)
        return ceil_div(sizes.m, grid.tile[0]) * across

    def as_batch(self, sizes: Sizes) -> Sizes:
        """Spread the columns evenly over the experts."""
        busy = maximum(minimum(sizes.batch, sizes.n), 1)
        return sizes._replace(n=ceil_div(sizes.n, busy), batch=busy)
