"""How a solution is launched, as data: its kernels, their grids and their arguments."""

from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract import abi
from subtile.contract.arguments import Argument
from subtile.contract.epilogue import SUMMED_ROWS, operations
from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import SCHEDULES, Grid, Role, Sizes, schedule_of
from subtile.contract.solution import Solution
from subtile.target import TARGETS

ZEROED = ("synchronizer", "arrivals")  # memory that must hold zeros at a launch, and does again after it

# What operations ask of a launch, by name: the array without which it is 0, and otherwise its value.
_FOR_OPERATIONS: dict[str, tuple[str, Callable[[Sizes], int]]] = {
    "synchronizer": ("amax", lambda sizes: 8),
    "copy_of_d": ("bias", lambda sizes: 4 * sizes.m * sizes.n),
    "ld_copy_of_d": ("bias", lambda sizes: sizes.m),
    "row_groups": ("bias", lambda sizes: ceil_div(sizes.m, SUMMED_ROWS)),
}


class LaunchStep(NamedTuple):
    """One launch. It is left out if its grid is empty."""

    kernel: str
    threads: int
    grid: str  # which of the plan's values counts its workgroups
    arguments: tuple[Argument, ...]


class LaunchPlan(NamedTuple):
    schedule: str
    grid: Grid
    steps: tuple[LaunchStep, ...]

    def values(self, sizes: Sizes, arrays: Container[str] = ()) -> Mapping[str, int]:
        """Each step's grid, and each argument whose source is the launch: for a pointer, its bytes.

        `arrays` names the call's pointers that are not null.
        """
        asked = {
            name: rule(sizes) if array in arrays else 0 for name, (array, rule) in _FOR_OPERATIONS.items()
        }
        return {**asked, **SCHEDULES[self.schedule].values(self.grid, sizes)}


def roles(solution: Solution) -> tuple[Role, ...]:
    """The solution's kernels, in the order in which they are launched."""
    schedule = schedule_of(solution)
    finishing = (role for operation in operations(solution) for role in operation.followers)
    return Role(schedule.name, "", "workgroups"), *schedule.followers, *finishing


@lru_cache(maxsize=4096)
def launch_plan(info: KernelInfo) -> LaunchPlan:
    solution, threads, arguments = info.solution, info.resources.threads, abi.arguments(info.solution)
    steps = [
        LaunchStep(solution.name + role.suffix, threads, role.grid, role.arguments or arguments)
        for role in roles(solution)
    ]
    return LaunchPlan(schedule_of(solution).name, grid_of(info), tuple(steps))


def grid_of(info: KernelInfo) -> Grid:
    solution = info.solution
    waves = info.resources.threads // TARGETS[solution.target].wave_size
    return Grid(solution.tile, solution.split_k, info.workspace_per_tile, waves, info.resources.occupancy)
