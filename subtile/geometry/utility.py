"""The plan of a kernel that is no GEMM, which its declaration settles."""

from math import prod
from typing import NamedTuple

from subtile.contract.kernel import KernelInfo, Limits, Resources
from subtile.contract.keys import spell
from subtile.contract.solution import DEFAULTS, Solution
from subtile.contract.utilities import UTILITIES
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.rules import check_waves
from subtile.target import TARGETS

_FREE = ("kernel", "label", "templates")


class UtilityPlan(NamedTuple):
    solution: Solution
    info: KernelInfo


def plan_utility(solution: Solution) -> UtilityPlan:
    problem, tuning, target = solution.problem, solution.tuning, TARGETS[solution.target]
    utility = UTILITIES[problem.kernel]
    allowed = {
        **{key: [default] for key, default in DEFAULTS.items() if key not in _FREE},
        "a": [name for name in utility.inputs if name in target.elements],
        "b": [x for x in utility.second_types if x in target.elements or "fnuz" not in x] or [problem.a],
        "d": [name for name in utility.outputs if name in target.elements] or [problem.a],
        "layout": ["NN"],
        "tile": [(tuning.tile[0], 1 if utility.whole_rows else tuning.tile[1], 1)],
    }
    for key, values in allowed.items():
        if solution.key(key) not in values:
            words = [spell(value) for value in values if value not in (None, ())]
            rule = f"takes {' or '.join(words)}" if words else "does not take this"
            raise Infeasible(key, f"{utility.name} on {target.name} {rule}", words[0] if words else None)
    check_waves(solution)
    waves = prod(tuning.waves)
    threads = waves * target.wave_size
    for conflict in utility.conflicts(tuning, threads):
        raise Infeasible(*conflict)
    occupancy = target.max_waves_per_simd * target.simds // waves
    has_matrix_d = any(x.extent == "matrix" for x in utility.operation(problem).parameters if x.name != "a")
    info = KernelInfo(
        solution,
        Limits(k_multiple=1, span_a=utility.span, span_b=1, span_d=utility.span if has_matrix_d else 1),
        Resources(threads, utility.vgprs, 0, 4 * utility.lds_words * threads, occupancy),
        instruction=(1, 1, 1),
        instruction_cycles=1,
        pipeline_depth=1,
        unroll=1,
        tiling_b=None,
        workspace_per_tile=0,
    )
    return UtilityPlan(solution, info)
