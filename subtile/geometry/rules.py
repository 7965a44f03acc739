"""Rules on a solution's keys that hold whatever its tile looks like: types, sizes, epilogue and schedule."""

from functools import cache
from math import prod

from subtile.contract import signature
from subtile.contract.abi import abi_of
from subtile.contract.arguments import Use
from subtile.contract.epilogue import conflicts, operations_for
from subtile.contract.formats import format_conflicts
from subtile.contract.keys import spell
from subtile.contract.operations.own import Own
from subtile.contract.pointer_array import pointer_array_conflicts
from subtile.contract.problem_type import ProblemType
from subtile.contract.schedules import SCHEDULES, schedule_of
from subtile.contract.signature import epilogue_arguments
from subtile.contract.solution import Solution, changes_result
from subtile.contract.tuning import MAX_SPLIT_K, MAX_WAVES_K
from subtile.geometry.formats.converted import conversion_of
from subtile.geometry.infeasible import Infeasible
from subtile.target import INTEGER_OUTPUTS, TARGETS

MAX_TILE = 4096
_OTHER_FLAVOUR = {"fp8": "fp8_fnuz", "bf8": "bf8_fnuz", "fp8_fnuz": "fp8", "bf8_fnuz": "bf8"}
MOST_ARGUMENT_BYTES = 128  # what the scalar registers hold beside those of C and D


def check_rules(solution: Solution) -> None:
    _check_types(solution)
    for conflict in (*format_conflicts(solution), *pointer_array_conflicts(solution)):
        raise Infeasible(*conflict)
    _check_epilogue(solution)
    tuning, most = solution.tuning, check_waves(solution)
    room = min(MAX_WAVES_K, most // prod(tuning.waves))
    if not 1 <= tuning.waves_k <= room:
        raise Infeasible("waves_k", f"{spell(tuning.waves)} waves leave room for 1 to {room} along K", "1")
    if min(tuning.tile) < 1 or max(tuning.tile) > MAX_TILE:
        nearest = tuple(min(max(size, 16), 256) for size in tuning.tile)
        raise Infeasible("tile", f"each side of a tile is 1 to {MAX_TILE}", spell(nearest))
    if not 1 <= tuning.split_k <= MAX_SPLIT_K:
        raise Infeasible("split_k", f"K splits into 1 to {MAX_SPLIT_K} parts", str(MAX_SPLIT_K))
    _check_schedule(solution)


def check_waves(solution: Solution) -> int:
    """Check the size of the wave group, and give the most waves that a workgroup can have."""
    target, waves = TARGETS[solution.target], solution.tuning.waves
    most = target.max_threads // target.wave_size
    if min(waves) < 1 or prod(waves) > most:
        raise Infeasible("waves", f"a workgroup has 1 to {most} waves", "2x2")
    return most


def _check_types(solution: Solution) -> None:
    problem, elements = solution.problem, TARGETS[solution.target].elements
    a, d, compute = problem.a, problem.d, problem.compute
    for axis, (key, wanted) in enumerate(zip("ab", problem.compute_types, strict=True)):
        if compute != "none" and wanted not in elements:
            raise Infeasible("compute", f"{solution.target} has no {wanted}", _OTHER_FLAVOUR.get(compute))
        if conversion_of(solution, axis):
            continue
        if (name := solution.key(key)) not in elements:
            if not any(name in each.elements for each in TARGETS.values()) and wanted == name:
                raise Infeasible("b", f"{name} goes with a 16-bit float, or with `compute: bf16`", "bf16")
            raise Infeasible(key, f"{solution.target} has no {name}", _OTHER_FLAVOUR.get(name))
        if compute != "none" and name != wanted:
            raise Infeasible("compute", f"no loop converts {name} to {wanted}", "none")
    if d not in elements:
        raise Infeasible("d", f"{solution.target} has no {d}", _OTHER_FLAVOUR.get(d))
    if (d == "f64") != (a == "f64"):
        raise Infeasible("d", "f64 inputs, and only they, give f64 results", "f64" if a == "f64" else "f32")
    if d in INTEGER_OUTPUTS and problem.compute_types != ("i8", "i8"):
        raise Infeasible("d", f"only i8 inputs give {d} results", "f32")


def _check_epilogue(solution: Solution) -> None:
    _check_problem(solution.problem, solution.target)
    if solution.problem.d == "f64" and changes_result(solution.fragments):
        raise Infeasible("fragments", "an epilogue fragment works on 32-bit values")
    if obstacle := abi_of(solution).obstacle(solution):
        raise Infeasible("abi", obstacle.rule, "native")


@cache
def _check_problem(problem: ProblemType, target: str) -> None:
    epilogue, elements = problem.epilogue, TARGETS[target].elements
    for conflict in conflicts(problem):
        raise Infeasible(*conflict)
    if epilogue.aux not in ("none", *elements):
        raise Infeasible("aux", f"{target} has no {epilogue.aux}", "f32")
    if epilogue.bias_gradient in ("a", "b") and problem.key(epilogue.bias_gradient) not in elements:
        raise Infeasible("bias_gradient", "it sums a plain matrix of floats", "none")
    declared = operations_for(epilogue, problem.d, True)
    size = sum(each.size for each in epilogue_arguments(declared) if each.use is Use.EPILOGUE)
    size += 4 * sum(each.sgprs for each in declared)
    if size > MOST_ARGUMENT_BYTES:
        rule = (
            f"these operations take {size} bytes of arguments and SGPRs, and there are {MOST_ARGUMENT_BYTES}"
        )
        raise Infeasible("fragments" if Own.keys.keys() & epilogue.keys_in_use else "scale", rule)


def _check_schedule(solution: Solution) -> None:
    schedule = schedule_of(solution)
    for other in SCHEDULES.values():
        if other.key not in ("", schedule.key) and other.takes(solution):
            rule = f"it cannot go with `{other.key}`: each divides the work its own way"
            raise Infeasible(schedule.key, rule)
    for conflict in schedule.conflicts(solution, signature.arguments(solution)):
        raise Infeasible(*conflict)
