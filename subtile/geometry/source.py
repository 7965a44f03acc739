"""The plan of a kernel that a user supplies: what its entry says. The build adds what its code says."""

from collections.abc import Callable, Iterator
from math import lcm, prod
from typing import NamedTuple

from subtile.contract.abi import HIPBLASLT, abi_of
from subtile.contract.formats import scale_arrays
from subtile.contract.kernel import KernelInfo, Limits, Resources, Tiling
from subtile.contract.launch import units
from subtile.contract.operation import Conflict
from subtile.contract.own_kernel import OWN_KEYS, OwnKernel
from subtile.contract.own_launch import launch_conflicts, own_limits
from subtile.contract.schedules import TileSchedule, schedule_of
from subtile.contract.solution import Solution
from subtile.contract.utilities import GEMM
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.rules import check_rules
from subtile.target import ELEMENTS, TARGETS

_PIPELINE_DEPTH = 4  # assumed, to choose the verifier's problems


class SourcePlan(NamedTuple):
    solution: Solution
    info: KernelInfo  # with no registers, LDS or speed


def plan_source(solution: Solution, generated: Callable[[Solution], KernelInfo]) -> SourcePlan:
    """Take limits, tilings and workspace from the entry, or else from the generated kernel with its keys."""
    for conflict in _conflicts(solution):
        raise Infeasible(*conflict)
    own, stated = solution.own, own_limits(solution)
    tilings = {f"tiling_{x}": Tiling(*order) for x in "ab" if (order := solution.key(f"tiling_{x}"))}
    lacks_tiling = any(solution.key(f"tiled_{x}") and f"tiling_{x}" not in tilings for x in "ab")
    needs_generated = lacks_tiling or not _is_plain(solution)
    info = plain = _from_tile(solution)
    try:
        if needs_generated or not own.arguments:
            info = generated(solution._replace(own=OwnKernel()))
    except Infeasible:
        if needs_generated:
            raise
    limits = Limits(
        lcm(info.limits.k_multiple, stated.k_multiple),
        stated.span_a or max(info.limits.span_a, plain.limits.span_a),
        stated.span_b or max(info.limits.span_b, plain.limits.span_b),
        stated.span_d or max(info.limits.span_d, plain.limits.span_d),
        lcm(info.limits.m_multiple, stated.m_multiple),
    )
    resources = Resources(info.resources.threads, 0, 0, 0, 1)
    info = info._replace(solution=solution, limits=limits, resources=resources, iteration=None)
    info = info._replace(serves_hipblaslt=abi_of(solution) is HIPBLASLT)
    return SourcePlan(solution, info._replace(**tilings))  # type: ignore[arg-type]


def _is_plain(solution: Solution) -> bool:
    return type(schedule_of(solution)) is TileSchedule and len(units(solution)) == 1


def _conflicts(solution: Solution) -> Iterator[Conflict]:
    own = solution.own
    for key in () if own.source else OWN_KEYS:
        if solution.key(key):
            yield Conflict(key, "it describes a kernel of your own, so it needs `source`")
    for key in ("fragments", "templates"):
        if solution.key(key):
            yield Conflict(key, "a `source` is built as written, so nothing can be added to it")
    if solution.problem.kernel == GEMM:
        check_rules(solution)
    for name in "ab":
        if order := solution.key(f"tiling_{name}"):
            if not solution.key(f"tiled_{name}"):
                yield Conflict(f"tiling_{name}", f"it needs `tiled_{name}: true`")
            if order[2] * ELEMENTS[solution.key(name)].bits % 8:
                yield Conflict(f"tiling_{name}", "a run must be whole bytes")
    for key in ("arguments", "grid", "limits"):
        if solution.key(key) and not _is_plain(solution):
            yield Conflict(key, "it is for a GEMM of one launch, in which each workgroup has one tile")
    yield from launch_conflicts(solution)


def _from_tile(solution: Solution) -> KernelInfo:
    """Describe a kernel by its keys alone. One descriptor must reach a whole tile of each matrix."""
    tuning, layout = solution.tuning, solution.problem.layout
    m, n, k = tuning.tile
    scales = [array.k_per_item for array in scale_arrays(solution) if array]
    spans = (rows + 1 for rows in (m if layout[0] == "T" else k, n if layout[1] == "N" else k, n))
    return KernelInfo(
        solution,
        Limits(lcm(*scales), *spans),
        Resources(prod(tuning.wave_group) * TARGETS[solution.target].wave_size, 0, 0, 0, 1),
        instruction=tuning.mfma if isinstance(tuning.mfma, tuple) else (1, 1, 1),
        instruction_cycles=1,
        pipeline_depth=_PIPELINE_DEPTH,
        unroll=1,
        tiling_b=None,
        workspace_per_tile=0,
    )
