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


class Grid(NamedTuple):
    """The numbers of one kernel that its schedule's rule needs."""

    tile: Shape
    parts: int  # workgroups for one output tile
    workspace_per_tile: int  # bytes

    def tiles(self, sizes: Sizes) -> int:
        return ceil_div(sizes.m, self.tile[0]) * ceil_div(sizes.n, self.tile[1]) * sizes.batch


class Role(NamedTuple):
    """One of a solution's kernels."""

    name: str  # picks its template and its code
    suffix: str  # of its symbol
    grid: str  # which of the launch's values counts its workgroups
    arguments: tuple[Argument, ...] = ()  # unless they are the first kernel's


class TileSchedule:
    """One workgroup computes one tile. The other schedules say how they differ."""

    name = "one_tile"
    last_arguments: tuple[Argument, ...] = ()
    followers: tuple[Role, ...] = ()  # kernels that run after the first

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
    last_arguments = (
        *SplitK.last_arguments,
        argument("arrivals", "pointer", Source.OPTIONAL, use=Use.NEVER),
        argument("arrivals_mode", "u32", Source.CONSTANT),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.split_k > 1 and hipblaslt_could_launch(solution)


SCHEDULES = {schedule.name: schedule for schedule in (SplitKEitherWay(), SplitK(), TileSchedule())}


def schedule_of(solution: Solution) -> TileSchedule:
    return next(schedule for schedule in SCHEDULES.values() if schedule.takes(solution))
