"""Rules on a solution's types and sizes that hold whatever its tile looks like."""

from math import prod

from subtile.contract.formats import format_conflicts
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
    for conflict in format_conflicts(solution):
        raise Infeasible(*conflict)
    check_epilogue(solution)
    target, tuning = TARGETS[solution.target], solution.tuning
    most = target.max_threads // target.wave_size
    if min(tuning.waves) < 1 or prod(tuning.waves) > most:
        raise Infeasible("waves", f"a workgroup has 1 to {most} waves", "2x2")
    room = min(MAX_WAVES_K, most // prod(tuning.waves))
    if not 1 <= tuning.waves_k <= room:
        raise Infeasible("waves_k", f"{spell(tuning.waves)} waves leave room for 1 to {room} along K", "1")
    if min(tuning.tile) < 1 or max(tuning.tile) > MAX_TILE:
        nearest = tuple(min(max(size, 16), 256) for size in tuning.tile)
        raise Infeasible("tile", f"each side of a tile is 1 to {MAX_TILE}", spell(nearest))
    if not 1 <= tuning.split_k <= MAX_SPLIT_K:
        raise Infeasible("split_k", f"K splits into 1 to {MAX_SPLIT_K} parts", str(MAX_SPLIT_K))
    check_schedule(solution)


def _check_types(solution: Solution) -> None:
    a, b, d = solution.problem[:3]
    for key, name in zip("abd", (a, b, d), strict=True):
        if name in TARGETS[solution.target].elements or (key != "d" and widening_of(solution, key)):
            continue
        if not any(name in each.elements for each in TARGETS.values()):
            raise Infeasible("b", f"{name} weights go with a 16-bit float", "bf16")
        raise Infeasible(key, f"{solution.target} has no {name}", _OTHER_FLAVOUR.get(name))
    if (d == "f64") != (a == "f64"):
        raise Infeasible("d", "f64 inputs, and only they, give f64 results", "f64" if a == "f64" else "f32")
    if d in INTEGER_OUTPUTS and not (ELEMENTS[a].is_integer and ELEMENTS[b].is_integer):
        raise Infeasible("d", f"only i8 inputs give {d} results", "f32")
