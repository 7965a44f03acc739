"""Stream-K: which tiles its workgroups share."""

from collections.abc import Mapping
from typing import NamedTuple

from subtile.base.branchless import maximum, minimum, where
from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, Use, argument
from subtile.contract.schedules.one_tile import Grid, TileSchedule, WorkEstimate
from subtile.contract.solution import Solution
from subtile.contract.unit import Sizes


class Sharing(NamedTuple):
    """How Stream-K divides a launch. A kernel is right for any such numbers."""

    workgroups: int
    sharers: int  # the last workgroups. After their whole tiles, they share the iterations equally
    shared_tiles: int  # the last output tiles. The others go round the workgroups, whole


def _unread(name: str, source: Source = Source.CONSTANT) -> Argument:
    return argument(name, "u32", source, use=Use.NEVER)


class StreamK(TileSchedule):
    """Stream-K: the resident workgroups share the tiles that would leave the device half idle.

    The arguments are those that hipBLASLt gives a custom Stream-K kernel. It has all workgroups share.
    """

    LEAST_K = 256  # of one part. Handing sums over takes about as long as twice this K
    MOST_PARTS = 16  # of one output tile, since one workgroup adds them all
    MOST_ITERATIONS = 1 << 31  # of all shared tiles
    MOST_SHARED = 1 << 16  # there are fewer sharers, and fewer shared tiles

    name = key = "stream_k"
    adds_parts = True
    after_pointers = (
        argument("workspace", "pointer", Source.LAUNCH),
        argument("arrivals", "pointer", Source.LAUNCH, use=Use.NEVER),
    )
    after_scalars = (
        *map(_unread, ("trips", "all_trips", "trips_per_workgroup")),
        _unread("sharing", Source.LAUNCH),  # sharers * MOST_SHARED + shared tiles
        _unread("extra_trips"),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.tuning.stream_k

    def copies_of_sums(self, solution: Solution) -> int:
        return 1

    def values(self, grid: Grid, sizes: Sizes) -> Mapping[str, int]:
        return self.values_for(self.sharing(grid, sizes), grid, sizes)

    def values_for(self, sharing: Sharing, grid: Grid, sizes: Sizes) -> Mapping[str, int]:
        """Sharer s keeps its sums of shared tile t in slot s + t."""
        slots = sharing.sharers + sharing.shared_tiles
        memory = {"workspace": slots * grid.workspace_per_tile, "arrivals": slots * grid.waves * 4}
        packed = sharing.sharers * self.MOST_SHARED + sharing.shared_tiles
        return {"tiles": grid.tiles(sizes), **sharing._asdict(), "sharing": packed, **memory}

    def sharing(self, grid: Grid, sizes: Sizes) -> Sharing:
        """Share the tiles of the last round, with one more for each sharer if there was a round before.

        That cuts each into at most two parts, so a large tile is not held up by adding many.
        """
        tiles, units = grid.tiles(sizes), sizes.compute_units
        resident = units * maximum(minimum(tiles // units, grid.occupancy), 1)
        left_over, has_a_round = tiles % resident, minimum(tiles // resident, 1)
        sharers = minimum(left_over * minimum(sizes.k // self.LEAST_K, self.MOST_PARTS), resident)
        pays = sizes.k * (sharers - left_over) > 2 * self.LEAST_K * sharers
        most = sharers + left_over
        shares = where(
            pays & (most < self.MOST_SHARED) & (most * grid.iterations(sizes) < self.MOST_ITERATIONS), 1, 0
        )
        workgroups = maximum(minimum(tiles, resident), shares * sharers)
        return Sharing(workgroups, shares * sharers, shares * (has_a_round * sharers + left_over))

    def work(self, grid: Grid, sizes: Sizes) -> WorkEstimate:
        workgroups, sharers, shared = self.sharing(grid, sizes)
        whole, iterations = grid.tiles(sizes) - shared, grid.iterations(sizes)
        first_rounds, last_rounds = ceil_div(whole, maximum(workgroups, 1)), whole // maximum(workgroups, 1)
        run = ceil_div(shared * iterations, maximum(sharers, 1))
        cuts_tiles, straddles = run % iterations > 0, iterations % maximum(run, 1) > 0
        pieces = ceil_div(run, iterations) + where(cuts_tiles & straddles & (run < iterations), 1, 0)
        return WorkEstimate(
            workgroups,
            maximum(first_rounds, last_rounds + pieces),
            maximum(first_rounds * iterations, last_rounds * iterations + run),
            where(cuts_tiles, maximum(ceil_div(iterations, maximum(run, 1)), 2), 1),
            where(cuts_tiles, sharers, 0) * grid.workspace_per_tile,
        )
