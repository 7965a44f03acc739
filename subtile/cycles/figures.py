"""From issue times to figures: each cycle of each SIMD is either matrix work or a stall with one cause."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from subtile.cycles import loops
from subtile.cycles.accesses import LdsAccess
from subtile.cycles.loops import Loop, LoopCounts
from subtile.cycles.operations import IssueKind, TimedInstruction
from subtile.cycles.schedule import Cause, Step, Wave, replay
from subtile.target.timing import SIMDS

_CAUSE_WHILE_RUNNING = {
    IssueKind.NOP: Cause.NOP,
    IssueKind.BRANCH: Cause.BRANCH,
    IssueKind.BARRIER: Cause.BARRIER,
}


class Phase(NamedTuple):
    """A stretch of time. The matrix cycles and the stalls are means over the SIMDs, and sum to `cycles`."""

    cycles: int
    matrix_cycles: float
    stalls: dict[Cause, float]

    @property
    def utilisation(self) -> float:
        return self.matrix_cycles / self.cycles if self.cycles else 0.0


class Event(NamedTuple):
    """An instruction of the first wave, timed from the start of its pass."""

    operation: TimedInstruction
    issued: int
    held: int  # cycles that it waited to issue
    cause: Cause
    lds: LdsAccess | None


class LoopProfile(NamedTuple):
    steady: Phase  # the passes after the pipeline has filled and before it drains
    passes: float  # that `steady` covers, as a mean over all waves
    counts: LoopCounts  # of the wave that has the most other instructions
    conflict_cycles: int  # lost to LDS bank conflicts by one workgroup in one pass
    timeline: tuple[Event, ...]  # one steady pass
    timeline_cycles: int


class Stalls(NamedTuple):
    """One instruction over a whole run, as a mean over the waves."""

    runs: float
    held: int  # cycles, other than for a busy matrix unit or an issue slot
    cause: str  # of most of them
    conflicts: int  # cycles in LDS banks


class Profile(NamedTuple):
    workgroups: int  # side by side on the compute unit
    whole: Phase
    prologue: Phase
    loop: Phase
    epilogue: Phase  # with any tail of K
    main_loop: LoopProfile | None  # None if no loop made a whole pass
    waves: list[Wave]

    @property
    def stalls(self) -> dict[int, Stalls]:
        """What held each instruction that ran, by its address."""
        runs, conflicts, held = Counter[int](), Counter[int](), defaultdict[int, Counter[str]](Counter)
        for wave in self.waves:
            for at, (operation, access) in enumerate(wave.steps):
                runs[operation.address] += 1
                if operation.kind is IssueKind.LDS:
                    conflicts[operation.address] += access.conflict_cycles
                if operation.kind is IssueKind.NOP:
                    held[operation.address][Cause.NOP] += operation.cycles
                elif wave.causes[at] not in (Cause.MATRIX_UNIT, Cause.ISSUE):
                    held[operation.address][wave.causes[at]] += wave.issued[at] - wave.ready[at]
        count, found = len(self.waves), {}
        for address, total in runs.items():
            cycles = round(held[address].total() / count)
            cause = str(held[address].most_common(1)[0][0]) if cycles else ""
            found[address] = Stalls(round(total / count, 2), cycles, cause, -(-conflicts[address] // count))
        return found


class _Span(NamedTuple):
    start: int
    stop: int
    cause: Cause  # MATRIX_UNIT where it is working


def profile_steps(workgroup: Sequence[Sequence[Step]], copies: int = 1) -> Profile:
    waves = replay(workgroup, copies)
    end = max(wave.end for wave in waves)
    spans = [
        span for simd in range(SIMDS) for span in _spans([wave for wave in waves if wave.simd == simd], end)
    ]
    found = [loops.main_loop(steps) for steps in workgroup]
    looping = [(wave, loop) for wave, loop in zip(waves, found * copies, strict=True) if loop]
    enter = min((wave.ready[loop.start] for wave, loop in looping), default=end)
    leave = max((wave.ready[loop.stop] for wave, loop in looping), default=end)
    return Profile(
        workgroups=copies,
        whole=_phase(spans, 0, end),
        prologue=_phase(spans, 0, enter),
        loop=_phase(spans, enter, leave),
        epilogue=_phase(spans, leave, end),
        main_loop=_loop_profile(spans, looping) if looping else None,
        waves=waves,
    )


def _loop_profile(spans: list[_Span], looping: list[tuple[Wave, Loop]]) -> LoopProfile:
    passes = [[wave.steps[at] for at in loop.typical_pass] for wave, loop in looping if wave.workgroup == 0]
    counts = [loops.count(steps) for steps in passes]
    busiest = max(counts, key=lambda counted: counted.others)
    wave, loop = looping[0]
    steady, typical = loop.steady_passes, loop.typical_pass
    start, stop, origin = wave.ready[steady.start], wave.ready[steady.stop], wave.ready[typical.start]
    return LoopProfile(
        steady=_phase(spans, start, stop),
        passes=fmean(_passes_between(*member, start, stop) for member in looping),
        counts=busiest._replace(longest_run=max(counted.longest_run for counted in counts)),
        conflict_cycles=sum(
            step.access.conflict_cycles
            for steps in passes
            for step in steps
            if step.operation.kind is IssueKind.LDS
        ),
        timeline=tuple(_event(wave, at, origin) for at in typical),
        timeline_cycles=wave.ready[typical.stop] - origin,
    )


def _passes_between(wave: Wave, loop: Loop, start: int, stop: int) -> float:
    first, last = (bisect_left(wave.ready, time, loop.start, loop.stop) for time in (start, stop))
    return (last - first) / len(loop.typical_pass)


def _event(wave: Wave, at: int, origin: int) -> Event:
    operation, access = wave.steps[at]
    lds = access if operation.kind is IssueKind.LDS else None
    return Event(operation, wave.issued[at] - origin, wave.issued[at] - wave.ready[at], wave.causes[at], lds)


def _phase(spans: list[_Span], start: int, stop: int) -> Phase:
    cycles: Counter[Cause] = Counter()
    for span in spans:
        if span.stop > start and span.start < stop:
            cycles[span.cause] += min(span.stop, stop) - max(span.start, start)
    matrix_cycles = cycles.pop(Cause.MATRIX_UNIT, 0) / SIMDS
    stalls = {cause: total / SIMDS for cause, total in cycles.most_common() if total}
    return Phase(stop - start, matrix_cycles, stalls)


def _spans(waves: list[Wave], end: int) -> Iterator[_Span]:
    """All of one SIMD's time. Its matrix unit idles for the reasons of the wave that uses it next."""
    mfmas = sorted(
        (time, step.operation.cycles, index)
        for index, wave in enumerate(waves)
        for time, step in zip(wave.issued, wave.steps, strict=True)
        if step.operation.kind is IssueKind.MFMA
    )
    working_since = idle_since = 0
    for time, cycles, index in mfmas:
        if time > idle_since:
            yield _Span(working_since, idle_since, Cause.MATRIX_UNIT)
            yield from _explain(waves[index], idle_since, time)
            working_since = time
        idle_since = time + cycles
    yield _Span(working_since, min(idle_since, end), Cause.MATRIX_UNIT)
    if waves:
        last = max(waves, key=lambda wave: wave.end)
        yield from _explain(last, idle_since, last.end)
        idle_since = max(idle_since, last.end)
    if idle_since < end:
        yield _Span(idle_since, end, Cause.NO_WAVE)


def _explain(wave: Wave, start: int, stop: int) -> Iterator[_Span]:
    """What a wave did between two times in which its SIMD's matrix unit was idle."""
    at = bisect_right(wave.ready, start) - 1
    while start < stop:
        held = Cause.ISSUE if wave.causes[at] is Cause.MATRIX_UNIT else wave.causes[at]
        running = _CAUSE_WHILE_RUNNING.get(wave.steps[at].operation.kind, Cause.ISSUE)
        for until, cause in ((wave.issued[at], held), (wave.ready[at + 1], running)):
            if (until := min(until, stop)) > start:
                yield _Span(start, until, cause)
                start = until
        at += 1
