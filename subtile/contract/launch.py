"""How a solution is launched, as data: its kernels, their grids and their arguments."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from subtile.contract import abi
from subtile.contract.arguments import Argument
from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import SCHEDULES, Grid, Sizes, roles, schedule_of


class LaunchStep(NamedTuple):
    """One launch."""

    kernel: str
    threads: int
    grid: str  # which of the plan's values counts its workgroups
    arguments: tuple[Argument, ...]


class LaunchPlan(NamedTuple):
    schedule: str
    grid: Grid
    steps: tuple[LaunchStep, ...]

    def values(self, sizes: Sizes) -> Mapping[str, int]:
        """Each step's grid, and each argument whose source is the launch: for a pointer, its bytes."""
        return SCHEDULES[self.schedule].values(self.grid, sizes)


@lru_cache(maxsize=4096)
def launch_plan(info: KernelInfo) -> LaunchPlan:
    solution, schedule = info.solution, schedule_of(info.solution)
    threads, arguments = info.resources.threads, abi.arguments(solution)
    steps = [
        LaunchStep(solution.name + role.suffix, threads, role.grid, arguments) for role in roles(solution)
    ]
    grid = Grid(solution.tile, solution.split_k, info.workspace_per_tile)
    return LaunchPlan(schedule.name, grid, tuple(steps))
