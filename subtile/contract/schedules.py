"""What each tile schedule asks of the host. `codegen.tiles` has the code that follows it."""

from collections.abc import Mapping
from typing import NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, Use, argument
from subtile.contract.hipblaslt import hipblaslt_could_launch
from subtile.contract.solution import Shape, Solution


class Sizes(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1
    compute_units: int = 1  # of the device


class Grid(NamedTuple):
    """The numbers of one kernel that its schedule's rule needs."""

    tile: Shape
    parts: int  # workgroups for one output tile
    workspace_per_tile: int  # bytes
    waves: int = 1  # of one workgroup
    occupancy: int = 1  # workgroups that fit one compute unit

    def tiles(self, sizes: Sizes) -> int:
        return ceil_div(sizes.m, self.tile[0]) * ceil_div(sizes.n, self.tile[1]) * sizes.batch

    def trips(self, sizes: Sizes) -> int:
        """The tiles of K of one output tile. An empty K counts as one."""
        return max(ceil_div(sizes.k, self.tile[2]), 1)


class Effort(NamedTuple):
    """What a launch asks of its busiest workgroup, for the speed model."""

    workgroups: int
    tiles: int  # output tiles that it starts
    trips: int  # tiles of K, over all of those
    parts: int  # of one output tile, which go through memory if there are several
    partial_bytes: int  # that the whole launch stores, and loads again


class Role(NamedTuple):
    """One of a solution's kernels."""

    name: str  # picks its template and its code
    suffix: str  # of its symbol
    grid: str  # which of the launch's values counts its workgroups
    arguments: tuple[Argument, ...] = ()  # unless they are the first kernel's


class TileSchedule:
    """One workgroup computes one tile. The other schedules say how they differ."""

    name = "one_tile"
    # Its arguments, at the three places where hipBLASLt has some.
    after_pointers: tuple[Argument, ...] = ()
    after_scalars: tuple[Argument, ...] = ()
    last_arguments: tuple[Argument, ...] = ()
    followers: tuple[Role, ...] = ()  # kernels that run after the first
    adds_parts = False  # its first kernel loads partial sums, and needs registers for them

    def takes(self, solution: Solution) -> bool:
        return True

    def copies_of_sums(self, solution: Solution) -> int:
        """How many of a tile's sums the workspace holds."""
        return 0

    def values(self, grid: Grid, sizes: Sizes) -> Mapping[str, int]:
        """Grids, arguments and bytes of memory, by name."""
        tiles = grid.tiles(sizes)
        return {
            "tiles": tiles,
            "workgroups": tiles * grid.parts,
            "workspace": tiles * grid.workspace_per_tile,
        }

    def effort(self, grid: Grid, sizes: Sizes) -> Effort:
        tiles, trips = grid.tiles(sizes), ceil_div(grid.trips(sizes), grid.parts)
        return Effort(tiles * grid.parts, 1, trips, grid.parts, tiles * grid.workspace_per_tile)


class SplitK(TileSchedule):
    """Each tile's K is cut into parts, whose sums a second kernel adds."""

    name = "split_k"
    last_arguments: tuple[Argument, ...] = (argument("workspace", "pointer", Source.LAUNCH),)
    followers = (Role("reducer", "_reduce", "tiles"),)

    def takes(self, solution: Solution) -> bool:
        return solution.split_k > 1

    def copies_of_sums(self, solution: Solution) -> int:
        return solution.split_k


class SplitKEitherWay(SplitK):
    """The first kernel can also add the parts itself, as hipBLASLt needs: it launches no reducer of ours.

    It does so if `arrivals` is not null. As hipBLASLt packs them, `d` is then the workspace and `workspace`
    is D. `arrivals` has a u32 for each wave of each tile, which must be 0 and is left so.
    """

    name = "split_k_either_way"
    adds_parts = True
    last_arguments = (
        *SplitK.last_arguments,
        argument("arrivals", "pointer", Source.OPTIONAL, use=Use.NEVER),
        argument("arrivals_mode", "u32", Source.CONSTANT),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.split_k > 1 and hipblaslt_could_launch(solution)


class Sharing(NamedTuple):
    """How Stream-K divides a launch. A kernel is right for any such numbers."""

    workgroups: int
    sharers: int  # the last workgroups. After their whole tiles, they take equal runs of the shared trips
    shared_tiles: int  # the last output tiles. The others go round the workgroups, whole


def _unread(name: str, source: Source = Source.CONSTANT) -> Argument:
    return argument(name, "u32", source, use=Use.NEVER)


class StreamK(TileSchedule):
    """As many workgroups as the device runs at once, which share the tiles that would leave it half idle.

    The arguments are those of hipBLASLt's Stream-K, which always has all workgroups share.
    """

    LEAST_K = 256  # of one part. Handing sums over takes about as long as twice this K
    MOST_PARTS = 16  # of one output tile, since one workgroup adds them all
    MOST_TRIPS = 1 << 31  # of all shared tiles

    name = "stream_k"
    adds_parts = True
    after_pointers = (
        argument("workspace", "pointer", Source.LAUNCH),
        argument("arrivals", "pointer", Source.LAUNCH, use=Use.NEVER),
    )
    after_scalars = (
        *map(_unread, ("trips", "trips_reciprocal", "trips_shift", "all_trips", "trips_per_workgroup")),
        *(_unread(name, Source.LAUNCH) for name in ("sharers", "shared_tiles")),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.stream_k

    def copies_of_sums(self, solution: Solution) -> int:
        return 1

    def values(self, grid: Grid, sizes: Sizes) -> Mapping[str, int]:
        return self.values_for(self.sharing(grid, sizes), grid, sizes)

    def values_for(self, sharing: Sharing, grid: Grid, sizes: Sizes) -> Mapping[str, int]:
        """Sharer s keeps its sums of shared tile t in slot s + t."""
        slots = sharing.sharers + sharing.shared_tiles
        memory = {"workspace": slots * grid.workspace_per_tile, "arrivals": slots * grid.waves * 4}
        return {"tiles": grid.tiles(sizes), **sharing._asdict(), **memory}

    def sharing(self, grid: Grid, sizes: Sizes) -> Sharing:
        """The tiles of the last round are shared, with one more for each sharer if there was a round before.

        That cuts each into at most two parts, so a large tile is not held up by adding many.
        """
        tiles, units = grid.tiles(sizes), sizes.compute_units
        resident = units * max(min(tiles // units, grid.occupancy), 1)
        left_over, has_a_round = tiles % resident, min(tiles // resident, 1)
        sharers = min(left_over * min(sizes.k // self.LEAST_K, self.MOST_PARTS), resident)
        pays = sizes.k * (sharers - left_over) > 2 * self.LEAST_K * sharers
        shares = pays * ((sharers + left_over) * grid.trips(sizes) < self.MOST_TRIPS)
        workgroups = max(min(tiles, resident), shares * sharers)
        return Sharing(workgroups, shares * sharers, shares * (has_a_round * sharers + left_over))

    def effort(self, grid: Grid, sizes: Sizes) -> Effort:
        workgroups, sharers, shared = self.sharing(grid, sizes)
        whole, trips, count = grid.tiles(sizes) - shared, grid.trips(sizes), max(workgroups, 1)
        run = ceil_div(shared * trips, max(sharers, 1))
        first_rounds, rounds = ceil_div(whole, count), whole // count  # of the first workgroup, and the last
        cut = min(run % trips, 1)
        return Effort(
            workgroups,
            max(first_rounds, rounds + ceil_div(run, trips) + cut * min(trips % max(run, 1), 1) * (run < trips)),
            max(first_rounds * trips, rounds * trips + run),
            1 + cut * max(ceil_div(trips, max(run, 1)) - 1, 1),
            cut * (sharers + shared) * grid.workspace_per_tile,
        )


SCHEDULES = {each.name: each for each in (StreamK(), SplitKEitherWay(), SplitK(), TileSchedule())}


def schedule_of(solution: Solution) -> TileSchedule:
    return next(schedule for schedule in SCHEDULES.values() if schedule.takes(solution))
