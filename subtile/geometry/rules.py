"""Rules on a solution's types and sizes that hold whatever its tile looks like."""

from subtile.contract.keys import spell
from subtile.contract.solution import Solution
from subtile.contract.tuning import MAX_SPLIT_K, MAX_WAVES_K
from subtile.geometry.epilogue_rules import check_epilogue
from subtile.geometry.formats.converted import widening_of
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.schedule_rules import check_schedule
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, TARGETS

MAX_TILE = 4096
_OTHER_FLAVOUR = {"fp8": "fp8_fnuz", "bf8": "bf8_fnuz", "fp8_fnuz": "fp8", "bf8_fnuz": "bf8"}


def check_rules(solution: Solution) -> None:
    _check_types(solution)
    check_epilogue(solution)
    target = TARGETS[solution.target]
    most = target.max_threads // target.wave_size
    if min(solution.tuning.waves) < 1 or solution.tuning.waves[0] * solution.tuning.waves[1] > most:
        raise Infeasible("waves", f"a workgroup has 1 to {most} waves", "2x2")
    room = min(MAX_WAVES_K, most // (solution.tuning.waves[0] * solution.tuning.waves[1]))
    if not 1 <= solution.tuning.waves_k <= room:
        raise Infeasible(
            "waves_k", f"{spell(solution.tuning.waves)} waves leave room for 1 to {room} along K", "1"
        )
    if min(solution.tuning.tile) < 1 or max(solution.tuning.tile) > MAX_TILE:
        nearest = tuple(min(max(size, 16), 256) for size in solution.tuning.tile)
        raise Infeasible("tile", f"each side of a tile is 1 to {MAX_TILE}", spell(nearest))
    if not 1 <= solution.tuning.split_k <= MAX_SPLIT_K:
        raise Infeasible("split_k", f"K splits into 1 to {MAX_SPLIT_K} parts", str(MAX_SPLIT_K))
    check_schedule(solution)


def _check_types(solution: Solution) -> None:
    for key in "abd":
        name = solution.key(key)
        if key != "d" and widening_of(solution, key):
            continue
        if name == "u4":
            raise Infeasible("b", "u4 weights go with a 16-bit float", "bf16")
        if name not in TARGETS[solution.target].elements:
            raise Infeasible(key, f"{solution.target} has no {name}", _OTHER_FLAVOUR.get(name))
    if solution.problem.large_groups and solution.problem.a != "u4":
        raise Infeasible("large_groups", "it is for u4 weights", "false")
    if solution.problem.plain_scales and not ELEMENTS[solution.problem.b].is_mx:
        raise Infeasible("plain_scales", "it is for a B of an MX type", "false")
    if (solution.problem.d == "f64") != (solution.problem.a == "f64"):
        raise Infeasible(
            "d",
            "f64 inputs, and only they, give f64 results",
            "f64" if solution.problem.a == "f64" else "f32",
        )
    if solution.problem.d in INTEGER_OUTPUTS and not all(
        ELEMENTS[x].is_integer for x in (solution.problem.a, solution.problem.b)
    ):
        raise Infeasible("d", f"only i8 inputs give {solution.problem.d} results", "f32")
