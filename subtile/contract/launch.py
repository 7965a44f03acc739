"""How a solution is launched, as data: its kernels, their grids and their arguments."""

from collections.abc import Container, Mapping
from functools import lru_cache
from typing import NamedTuple

from subtile.base.expressions import evaluate
from subtile.contract import signature
from subtile.contract.arguments import Argument
from subtile.contract.kernel import WORK_ITEM_LIMIT, KernelInfo
from subtile.contract.operation import LaunchValue
from subtile.contract.own_launch import own_arguments
from subtile.contract.schedules import SCHEDULES, Grid, schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.contract.unit import KernelUnit, Sizes
from subtile.target import TARGETS

ZEROED = ("synchronizer", "arrivals")  # memory that must hold zeros at a launch, and does again after it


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
    for_operations: tuple[LaunchValue, ...] = ()
    own_grid: tuple[str, ...] = ()  # expressions for X, Y and Z, in place of the schedule's one axis

    def values(self, sizes: Sizes, arrays: Container[str] = ()) -> Mapping[str, int]:
        """Work out each step's grid, and each argument that the launch supplies: for a pointer, its bytes.

        `arrays` names the call's pointers that are not null.
        """
        wave_tile = self.grid.wave_tile
        asked = {name: rule(sizes, wave_tile) if x in arrays else 0 for name, x, rule in self.for_operations}
        values = {**asked, **SCHEDULES[self.schedule].values(self.grid, sizes)}
        if self.own_grid:
            x, y, z = (evaluate(side, sizes._asdict()) for side in self.own_grid)
            values |= {"workgroups": x * y * z, "grid_y": y, "grid_z": z}
        return values


def units(solution: Solution) -> tuple[KernelUnit, ...]:
    """List the solution's kernels, in the order in which they are launched."""
    schedule = schedule_of(solution)
    finishing = (unit for operation in operations(solution) for unit in operation.followers)
    return KernelUnit(schedule.name, "", "workgroups"), *schedule.followers, *dict.fromkeys(finishing)


@lru_cache(maxsize=4096)
def launch_plan(info: KernelInfo) -> LaunchPlan:
    solution, threads, arguments = info.solution, info.resources.threads, signature.arguments(info.solution)
    if solution.own.arguments:
        arguments = own_arguments(solution, info.argument_bytes)
    steps = [
        LaunchStep(solution.name + unit.suffix, threads, unit.grid, unit.arguments or arguments)
        for unit in units(solution)
    ]
    asked = tuple(each for operation in operations(solution) for each in operation.launch_values)
    return LaunchPlan(schedule_of(solution).name, grid_of(info), tuple(steps), asked, solution.own.grid)


def most_tiles(info: KernelInfo) -> int:
    return most_tiles_on(info, launch_plan(info).grid)


def most_tiles_on(info: KernelInfo, grid: Grid) -> int:
    return (WORK_ITEM_LIMIT - 1) // (info.resources.threads * grid.parts)


def grid_of(info: KernelInfo) -> Grid:
    tuning, resources = info.solution.tuning, info.resources
    waves = resources.threads // TARGETS[info.solution.target].wave_size
    wave_tile = tuning.tile[0] // tuning.waves[0], tuning.tile[1] // tuning.waves[1]
    return Grid(tuning.tile, tuning.split_k, info.workspace_per_tile, waves, resources.occupancy, wave_tile)
