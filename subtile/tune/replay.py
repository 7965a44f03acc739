"""The speed model's terms of a kernel that has no plan, from the cycle model's replay of its code.

Each is the difference between a long K and a short one, so the kernel's loops may have any form.
"""

from itertools import zip_longest
from math import lcm
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.formats import scale_arrays
from subtile.contract.kernel import IterationTime, KernelInfo
from subtile.contract.own_launch import own_limits
from subtile.cycles import Recording
from subtile.cycles.loops import main_loop
from subtile.cycles.operations import IssueKind
from subtile.cycles.schedule import Step
from subtile.target import ELEMENTS, timing
from subtile.tune.profiling import record_kernel

_SHORT, _MORE = 8, 12  # iterations; the second is whole passes of a loop that is unrolled 1 to 4 or 6 times
_MOST_COPIES = 4
_MOST_UNROLLED = 8
_NEVER = 1e9  # cycles


class _Totals(NamedTuple):
    matrix: float  # cycles, as a mean over the SIMDs
    alone: float  # cycles, if every load hit the cache
    shared: float
    fetched: float  # bytes
    latencies: float  # of memory, that a wave waits out one after another
    passes: float  # of the main loop


def replayed(info: KernelInfo, code_object: bytes) -> tuple[KernelInfo, str | None]:
    """Add the kernel's time for a K iteration. One that cannot be replayed is ranked last, with a warning."""
    solution, (m, n, depth) = info.solution, info.solution.tuning.tile
    step = lcm(depth, info.limits.k_multiple, own_limits(solution).ld_multiple) * solution.tuning.split_k
    short = round_up(max(_SHORT * step, own_limits(solution).min_k), step)
    a, b = _stored(info, 0), _stored(info, 1)
    try:
        before, after = (
            _totals(record_kernel(info, code_object, k)[0]) for k in (short, short + _MORE * step)
        )
    except SubtileError as fault:
        never = IterationTime(_NEVER, 0, _NEVER, _NEVER, a, b, a, b, 1)
        return info._replace(
            iteration=never
        ), f"it is ranked last, as the cycle model cannot replay it: {fault}"
    iterations = _MORE * step / (depth * solution.tuning.split_k)
    each = _Totals(*(max(y - x, 0) / iterations for x, y in zip(before, after, strict=True)))
    waste = max(each.fetched / (m * a + n * b), 1)
    ahead = 1 / max(each.latencies, 1 / _MOST_UNROLLED)
    iteration = IterationTime(each.matrix, 0, each.shared, each.alone, a * waste, b * waste, a, b, ahead)
    unroll = min(round(1 / each.passes), _MOST_UNROLLED) if each.passes else 1
    return info._replace(iteration=iteration, unroll=max(unroll, info.unroll)), None


def _stored(info: KernelInfo, axis: int) -> float:
    """Count the bytes of one row of an operand's tile, with its scales."""
    solution, scales = info.solution, scale_arrays(info.solution)[axis]
    depth, halves = solution.tuning.tile[2], 1 if axis else solution.epilogue.halves
    for_scales = scales.usual_layout(1024, 1024).size * scales.bits / 1024**2 if scales else 0
    return halves * depth * (ELEMENTS[solution.problem[axis]].bits + for_scales) / 8  # type: ignore[index]


def _totals(recording: Recording) -> _Totals:
    steps = [step for wave in recording.waves for step in wave]
    cached = recording._replace(waves=[list(map(_cached, wave)) for wave in recording.waves])
    copies, alone = min(recording.occupancy, _MOST_COPIES), cached.cycles(1)
    multiplier = IssueKind.MFMA if any(x.operation.kind is IssueKind.MFMA for x in steps) else IssueKind.VALU
    loop = main_loop(recording.waves[0])
    return _Totals(
        matrix=sum(x.operation.cycles for x in steps if x.operation.kind is multiplier) / timing.SIMDS,
        alone=alone,
        shared=cached.cycles(copies) / copies if copies > 1 else alone,
        fetched=_misses(recording) * timing.LINE_BYTES,
        latencies=max(map(_latencies, recording.waves)),
        passes=len(loop.heads) if loop else 0,
    )


def _cached(step: Step) -> Step:
    """Make a load hit the cache, since the speed model has terms of its own for memory."""
    is_memory = step.operation.kind is IssueKind.MEMORY
    return step._replace(access=step.access._replace(lines=())) if is_memory else step


def _misses(recording: Recording) -> int:
    """Count the lines that are fetched, with the waves in step. A workgroup can rely on half of the cache."""
    held: dict[int, None] = {}
    loads = (
        [x.access.lines for x in wave if x.operation.kind is IssueKind.MEMORY] for wave in recording.waves
    )
    misses = 0
    for line in (line for turn in zip_longest(*loads, fillvalue=()) for lines in turn for line in lines):
        if line not in held:
            held[line], misses = None, misses + 1
            if len(held) > timing.L1_LINES // 2:
                del held[next(iter(held))]
    return misses


def _latencies(steps: list[Step]) -> int:
    """Time a wave on a machine whose loads take 1, and whose other instructions take no time."""
    now, arrivals = 0, []
    for operation, _ in steps:
        if operation.kind is IssueKind.MEMORY:
            arrivals.append(now + 1)
        elif operation.vmcnt is not None and operation.vmcnt < len(arrivals):
            now = max(now, arrivals[-1 - operation.vmcnt])
    return now
