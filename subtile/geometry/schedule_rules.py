"""Which keys each tile schedule goes with."""

from subtile.contract import signature
from subtile.contract.arguments import Use
from subtile.contract.formats import MX_B, scale_arrays
from subtile.contract.keys import ANY
from subtile.contract.operations.scales import SCALES
from subtile.contract.schedules import schedule_of
from subtile.contract.schedules.problems import USER_OFFSETS, ZERO_FOR_USERS
from subtile.contract.solution import DEFAULTS, Solution
from subtile.geometry.infeasible import Infeasible


def check_schedule(solution: Solution) -> None:
    keys = [key for key in ("split_k", "stream_k", "grouped") if solution.key(key) != DEFAULTS[key]]
    if len(keys) > 1:
        raise Infeasible(keys[1], f"it cannot go with `{keys[0]}`: each divides the work its own way")
    if solution.problem.grouped == "problems":
        _check_records(solution)
    if schedule_of(solution).is_indexed:
        _check_indexed(solution)


def _check_indexed(solution: Solution) -> None:
    if solution.problem.layout[1] != "N":
        raise Infeasible(
            "layout", "only rows of B that are contiguous can be gathered", solution.problem.layout[0] + "N"
        )
    if scale_arrays(solution)[1] == MX_B:
        raise Infeasible("plain_scales", "B's scales are gathered with its rows", "true")
    if solution.epilogue.scale in SCALES:
        raise Infeasible("scale", "each expert has scales of its own", ANY)
    for key in ("tiled_b", "amax", "bias_gradient"):
        if solution.key(key) != DEFAULTS[key]:
            raise Infeasible(key, f"it cannot go with `grouped: {solution.problem.grouped}`")


def _check_records(solution: Solution) -> None:
    used = (each.name for each in signature.arguments(solution) if each.use is not Use.NEVER)
    lacking = [name for name in used if name not in (*USER_OFFSETS, *ZERO_FOR_USERS)]
    if lacking:
        raise Infeasible(
            "grouped", f"hipBLASLt's records of problems have no place for `{lacking[0]}`", "none"
        )
