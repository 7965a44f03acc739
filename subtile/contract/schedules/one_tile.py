"""The base of all schedules. Their rules never branch on a size, so that the index can store them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from subtile.base.branchless import Value, ceil, maximum
from subtile.contract.arguments import Argument
from subtile.contract.keys import Shape
from subtile.contract.operation import Conflict
from subtile.contract.solution import Solution
from subtile.contract.unit import KernelUnit, Sizes


class Grid(NamedTuple):
    """The numbers of one kernel that its schedule's rule needs."""

    tile: Shape
    parts: int  # workgroups for one output tile
    workspace_per_tile: int  # bytes
    waves: int = 1  # of one workgroup
    occupancy: int = 1  # workgroups that fit one compute unit
    wave_tile: tuple[int, int] = (1, 1)  # the rows and columns of D that one wave has

    def tiles(self, sizes: Sizes) -> int:
        # On arrays, this is many times faster than `//`.
        tiles: int = ceil(sizes.m / self.tile[0]) * ceil(sizes.n / self.tile[1]) * sizes.batch
        return tiles

    def iterations(self, sizes: Sizes) -> Value:
        """Count the K iterations of one output tile. An empty K counts as one."""
        return maximum(ceil(sizes.k / self.tile[2]), 1)


class WorkEstimate(NamedTuple):
    """What a launch asks of its busiest workgroup, for the speed model."""

    workgroups: int
    tiles: int  # output tiles that it starts
    iterations: int  # tiles of K, over all of those
    parts: int  # of one output tile, which go through memory if there are several
    partial_bytes: int  # that the whole launch stores, and loads again


class TileSchedule:
    """One workgroup computes one tile. The other schedules say how they differ."""

    MOST_PARTS = 1  # into which a launch may cut a tile's K, besides the grid's own parts

    name = "one_tile"
    key = ""  # of a spec, which chooses it
    # Its arguments, at the three places where hipBLASLt has some.
    after_pointers: tuple[Argument, ...] = ()
    after_scalars: tuple[Argument, ...] = ()
    last_arguments: tuple[Argument, ...] = ()
    followers: tuple[KernelUnit, ...] = ()  # kernels that run after the first
    adds_parts = False  # its first kernel loads partial sums, and needs registers for them
    adds_in_memory = False  # with atomics, as other libraries' timed kernels do and none of ours
    prefetches_vectors = True  # of the epilogue, before the loops
    is_indexed = False  # arrays of indices may place B's rows and D's columns, which the whole batch shares

    def takes(self, solution: Solution) -> bool:
        return True

    def conflicts(self, solution: Solution, arguments: Iterable[Argument]) -> Iterator[Conflict]:
        """List what it cannot go with, in a solution that it takes and whose kernel has these arguments."""
        return iter(())

    def copies_of_sums(self, solution: Solution) -> int:
        """Count the copies of a tile's accumulators that the workspace holds."""
        return 0

    def tiles(self, grid: Grid, sizes: Sizes) -> Value:
        """Count the most tiles that a launch can have."""
        return grid.tiles(sizes)

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        """List what the schedule cannot take: whether these sizes are that, and the reason."""
        return iter(())

    def as_batch(self, sizes: Sizes) -> Sizes:
        """Give a batch of plain GEMMs that costs the same, for `work` to take."""
        return sizes

    def values(self, grid: Grid, sizes: Sizes) -> Mapping[str, int]:
        """Grids, arguments and bytes of memory, by name."""
        tiles = self.tiles(grid, sizes)
        return {
            "tiles": tiles,
            "workgroups": tiles * grid.parts,
            "workspace": tiles * grid.workspace_per_tile,
        }

    def work(self, grid: Grid, sizes: Sizes) -> WorkEstimate:
        tiles, iterations = grid.tiles(sizes), ceil(grid.iterations(sizes) / grid.parts)
        return WorkEstimate(tiles * grid.parts, 1, iterations, grid.parts, tiles * grid.workspace_per_tile)
