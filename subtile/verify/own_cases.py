"""Bring a problem within the limits that an entry states for its source kernel."""

from math import lcm

from subtile.base.rounding import round_up
from subtile.contract.kernel import KernelInfo
from subtile.contract.launch import launch_plan
from subtile.contract.own_kernel import FIXED_VALUES
from subtile.contract.own_launch import own_limits
from subtile.contract.schedules import TileSchedule
from subtile.runtime.problem import Problem, broken_limit
from subtile.target import ELEMENTS
from subtile.verify.case import SPARSE_BYTES, Case

_DENSE_ROW = 2048  # bytes. With no far rows, only long ones take an operand past 4 GiB
_PADDING = 256  # elements: more than any spacing but `far` adds to a row


def is_own_design(info: KernelInfo) -> bool:
    """Tell a source kernel that may have its own limits and order of tiles. Other schedules fix both."""
    return bool(info.solution.own.source) and launch_plan(info).schedule == TileSchedule.name


def within_limits(info: KernelInfo, case: Case) -> Case:
    """Round a case's sizes up to the kernel's multiples, and shrink a huge one until the kernel admits it."""
    solution, own = info.solution, own_limits(info.solution)
    fixed = {name: only for name, only in FIXED_VALUES.items() if getattr(own, name) is not None}
    if case.corners and any("batch_stride" in x and not x.isidentifier() for _, x in solution.own.arguments):
        fixed["batch"] = 1  # a multiple of so far a stride would not fit its argument
    side = own.ld_multiple if own.dense else 1
    steps = [lcm(each, side) for each in (info.limits.m_multiple, own.n_multiple, info.limits.k_multiple)]
    long_k = _DENSE_ROW * 8 // min(ELEMENTS[x].bits for x in solution.problem[:2])
    least_k = max(own.min_k, long_k if case.corners and set(own.dense) & {"a", "b"} else 0)
    m, n, k = map(round_up, (case.m, case.n, max(case.k, least_k)), steps)
    case = case._replace(m=m, n=n, k=k, **fixed)  # type: ignore[arg-type]
    while case.corners and not _is_admitted(info, case):
        if case.batch > 1:
            case = case._replace(batch=case.batch // 2)
        elif case.m >= max(case.n, 2 * steps[0]):
            case = case._replace(m=max(case.m * 31 // 32 // steps[0], 1) * steps[0])
        elif case.n > steps[1]:
            case = case._replace(n=max(case.n * 31 // 32 // steps[1], 1) * steps[1])
        else:
            break
    return case


def _is_admitted(info: KernelInfo, case: Case) -> bool:
    own, dense = own_limits(info.solution), Problem.dense(info.solution.problem, *case[1:5])
    a, b, d = (
        ld if name in own.dense else round_up(ld + _PADDING, own.ld_multiple)
        for name, ld in zip("abd", (dense.ld_a, dense.ld_b, dense.ld_d), strict=True)
    )
    padded = dense._replace(ld_a=a, ld_b=b, ld_d=d)
    # Several tiles at each end are run, so the batch's results must not overlap.
    stride, item = padded.ld_d * (case.n + 1), ELEMENTS[info.solution.problem.d].bits // 8
    inputs = max(case.m, case.n) * case.k * max(ELEMENTS[x].bits for x in info.solution.problem[:2]) // 8
    fits = max(case.batch * stride * item, inputs) <= SPARSE_BYTES and (case.batch == 1 or stride < 1 << 32)
    return fits and not broken_limit(info, padded)
