"""The speed model's terms of a kernel that has no plan, from the cycle model's replay of its code.

Each is the difference between a long K and a short one, so the kernel's loops may have any form.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from math import lcm
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.formats import scale_arrays
from subtile.contract.kernel import IterationTime, KernelInfo, TileTime
from subtile.contract.own_launch import own_limits
from subtile.contract.speed_terms import cycles_per_result
from subtile.cycles import Recording
from subtile.cycles.loops import main_loop
from subtile.cycles.operations import IssueKind
from subtile.cycles.schedule import Step, replay
from subtile.target import ELEMENTS, TARGETS, Target, timing
from subtile.tune.profiling import CallOptions, record_kernel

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
    prologue: float  # cycles until the first multiply


class Replayed(NamedTuple):
    iteration: IterationTime
    tile_time: TileTime
    unroll: int


def replayed(info: KernelInfo, code_object: bytes) -> tuple[KernelInfo, str | None]:
    """Add the kernel's times. One that cannot be replayed is ranked last, with a warning."""
    solution, (_, _, depth) = info.solution, info.solution.tuning.tile
    step = lcm(depth, info.limits.k_multiple, own_limits(solution).ld_multiple) * solution.tuning.split_k
    short = round_up(max(_SHORT * step, own_limits(solution).min_k), step)
    stored, plain = (_stored(info, 0), _stored(info, 1)), CallOptions(epilogue="none")
    try:
        recordings = {
            k // (depth * solution.tuning.split_k): record_kernel(info, code_object, k, options=plain)[0]
            for k in (short, short + _MORE * step)
        }
    except SubtileError as fault:
        never = IterationTime(_NEVER, 0, _NEVER, _NEVER, *stored, *stored, 1)
        warning = f"it is ranked last, as the cycle model cannot replay it: {fault}"
        return info._replace(iteration=never), warning
    found = compared(recordings, solution.tuning.tile[:2], stored, TARGETS[solution.target])
    return info._replace(**found._replace(unroll=max(found.unroll, info.unroll))._asdict()), None


def compared(
    recordings: Mapping[int, Recording], sides: tuple[int, int], stored: tuple[float, float], target: Target
) -> Replayed:
    """Find a kernel's times from two recordings of one tile, by their numbers of K iterations."""
    (few, before), (more, after) = ((count, _totals(each)) for count, each in sorted(recordings.items()))
    each = _Totals(*(max(y - x, 0) / (more - few) for x, y in zip(before, after, strict=True)))
    (m, n), (a, b) = sides, stored
    waste, ahead = max(each.fetched / (m * a + n * b), 1), 1 / max(each.latencies, 1 / _MOST_UNROLLED)
    ends = before.alone - few * each.alone - timing.MEMORY_LATENCY  # the speed model has the last store's own
    return Replayed(
        IterationTime(each.matrix, 0, each.shared, each.alone, a * waste, b * waste, a, b, ahead),
        TileTime(before.prologue, max(ends - before.prologue, 0), cycles_per_result(target, m * n)),
        min(round(1 / each.passes), _MOST_UNROLLED) if each.passes else 1,
    )


def _stored(info: KernelInfo, axis: int) -> float:
    """Count the bytes of one row of an operand's tile, with its scales."""
    solution, scales = info.solution, scale_arrays(info.solution)[axis]
    depth, halves = solution.tuning.tile[2], 1 if axis else solution.epilogue.halves
    for_scales = scales.usual_layout(1024, 1024).size * scales.bits / 1024**2 if scales else 0
    return halves * depth * (ELEMENTS[solution.problem[axis]].bits + for_scales) / 8  # type: ignore[index]


def _totals(recording: Recording) -> _Totals:
    steps = [step for wave in recording.waves for step in wave]
    cached = recording._replace(waves=[list(map(_cached, wave)) for wave in recording.waves])
    copies, waves = min(recording.occupancy, _MOST_COPIES), replay(cached.waves)
    alone, timed = (
        max(x.end for x in waves),
        (x for wave in waves for x in zip(wave.issued, wave.steps, strict=True)),
    )
    multiplier = IssueKind.MFMA if any(x.operation.kind is IssueKind.MFMA for x in steps) else IssueKind.VALU
    loop = main_loop(recording.waves[0])
    return _Totals(
        matrix=sum(x.operation.cycles for x in steps if x.operation.kind is multiplier) / timing.SIMDS,
        alone=alone,
        shared=cached.cycles(copies) / copies if copies > 1 else alone,
        fetched=_misses(recording) * timing.LINE_BYTES,
        latencies=max(map(_latencies, recording.waves)),
        passes=len(loop.heads) if loop else 0,
        prologue=min((time for time, step in timed if step.operation.kind is multiplier), default=0),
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
    now, arrivals = 0, defaultdict[str, list[int]](list)  # by counter
    for operation, _ in steps:
        if operation.kind is IssueKind.MEMORY:
            arrivals[operation.copy_counter].append(now + 1)
        for counter, left in (("", operation.vmcnt), *operation.copy_counts):
            if left is not None and left < len(arrivals[counter]):
                now = max(now, arrivals[counter][-1 - left])
    return now
