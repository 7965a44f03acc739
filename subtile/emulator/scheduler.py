"""Dispatches batches of workgroups, and takes turns among those that wait for one another."""

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator

from subtile.emulator.checks import coherence
from subtile.emulator.checks.global_log import GlobalLog
from subtile.emulator.cohort import Cohort, Run
from subtile.emulator.faults import Fault, Violation
from subtile.emulator.observer import Workgroup
from subtile.emulator.waves import Waves

_LANES_PER_BATCH = 2048

Start = Callable[[list[Workgroup], int], Waves]
"""Makes a batch's waves, given its workgroups and the number in the launch of its first wave."""


def run_all(
    run: Run, pending: Iterator[Workgroup], start: Start, resident: int | None, log: GlobalLog | None
) -> None:
    """A batch runs to its end unless it stalls. It then stays resident while later ones are dispatched."""
    try:
        _take_turns(run, pending, start, resident)
        if log:
            coherence.check(log, run.program.kernel, run.waves_per_workgroup)
    except Violation as violation:
        raise _fault(run, violation) from None


def _take_turns(run: Run, pending: Iterator[Workgroup], start: Start, resident: int | None) -> None:
    size = run.waves_per_workgroup
    most = _LANES_PER_BATCH // run.program.kernel.architecture.wave_size // size
    waiting: deque[tuple[Cohort, Hashable]] = deque()
    fruitless_turns = 0
    while True:
        room = most if resident is None else min(most, resident - len(waiting))
        if batch := list(itertools.islice(pending, room)):
            first = len(run.workgroups)
            run.workgroups += batch
            cohort, before = Cohort(run, [start(batch, first * size)], range(first, first + len(batch))), None
        elif waiting:
            cohort, before = waiting.popleft()
        else:
            return
        cohort.advance()
        parts = [(part, part.state()) for part in cohort.by_workgroup()] if cohort.stalled else []
        waiting += parts
        fruitless_turns = fruitless_turns + 1 if [state for _, state in parts] == [before] else 0
        if fruitless_turns > len(waiting):
            raise _hang(
                min((each for each, _ in waiting), key=lambda each: each.workgroups[0]), pending, resident
            )


def _hang(cohort: Cohort, pending: Iterator[Workgroup], resident: int | None) -> Violation:
    cause = "the wave waits for a value in memory that no running workgroup will write"
    if following := next(pending, None):
        cause += f"; workgroup {following} cannot start, as only {resident} may be resident"
    waves = cohort.stalled[0]
    return Violation("hang", cause, instruction=waves.stalled_at, wave=int(waves.numbers[0]))


def _fault(run: Run, violation: Violation) -> Fault:
    assert violation.wave is not None
    cause, earlier = violation.cause, str(violation.earlier) if violation.earlier else None
    if isinstance(violation, coherence.Race):
        cause = cause.format("workgroup {}, wave {}".format(*run.identify(violation.other_wave)))
    place = run.identify(violation.wave)
    return Fault(violation.kind, cause, run.program.kernel.name, *place, str(violation.instruction), earlier)
