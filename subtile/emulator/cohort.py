"""Runs workgroups that pass their barriers together: each group of waves to its next, then the barrier."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from subtile.emulator.checks import coherence
from subtile.emulator.checks.global_log import Released
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import EXEC
from subtile.emulator.observer import Access, Observer, Step, Workgroup
from subtile.emulator.operation import Instruction, Trait
from subtile.emulator.program import Block, Program
from subtile.emulator.tasks import execute
from subtile.emulator.waves import IssueMode, Waves


@dataclass
class Run:
    """What the cohorts of a launch share."""

    program: Program
    waves_per_workgroup: int
    max_steps: int
    observer: Observer | None
    workgroups: list[Workgroup]
    """Those dispatched so far, in order."""
    executed: int = 0

    def identify(self, wave: int) -> tuple[Workgroup, int]:
        """From a wave's number in the launch to its workgroup, and its number in that."""
        index, wave = divmod(wave, self.waves_per_workgroup)
        return self.workgroups[index], wave


class Cohort:
    def __init__(self, run: Run, groups: list[Waves], workgroups: range) -> None:
        self._run = run
        self.workgroups = workgroups
        """Their numbers in the order of dispatch."""
        self._environment, self._log = groups[0].environment, groups[0].lds_log
        self._ready = groups
        self._at_barrier: list[Waves] = []
        self.stalled: list[Waves] = []
        """Those that poll memory for another workgroup's write."""

    def advance(self) -> None:
        """Runs until all waves have ended, or until those that have not are stalled or at a barrier."""
        for stalled in self.stalled:
            stalled.stalled_at = None
        self._ready, self.stalled = self._ready + self.stalled, []
        while self._ready or (self._at_barrier and not self.stalled):
            waves = self._ready.pop() if self._ready else None
            try:
                if waves:
                    self._advance(waves)
                if not self._ready and not self.stalled:
                    self._leave_barrier()
            except Violation as violation:
                raise self._placed(self._root_cause(violation), waves) from None

    def _leave_barrier(self) -> None:
        self._ready, self._at_barrier = self._at_barrier, []
        if self._log:
            self._log.barrier()
        if self._ready and (log := self._environment.global_log):
            log.events.append(Released(self.workgroups))

    def _advance(self, waves: Waves) -> None:
        """Runs until the waves end, stall, reach a barrier or go different ways."""
        run, environment = self._run, self._environment
        checks, log = environment.checks, environment.global_log
        while True:
            block = run.program.block_at(waves.pc, waves.issue_mode)
            if "bug" in checks:
                block.check_bugs()
            if "hazard" in checks:
                waves.hazards = block.check_hazards(waves.hazards)
            if run.observer:
                self._execute_observed(waves, block, run.observer)
            else:
                execute(waves, block.tasks)
            if log:
                coherence.limit_memory(log, environment.kernel, run.waves_per_workgroup)
            waves.at, waves.pc, last = block.last, block.end, block.last.operation
            waves.steps += len(block.instructions)
            run.executed += len(block.instructions) * waves.count
            if waves.steps > run.max_steps:
                cause = f"the wave has not ended within the step limit of {run.max_steps} instructions"
                raise Violation("steps", cause)
            if last.jump:
                places = [(block.end if pc is None else pc, waves.issue_mode) for pc in last.jump(waves)]
            elif last.traits & Trait.SWITCH:
                places = [(block.end, mode) for mode in waves.next_modes]
            else:
                if last.traits & Trait.BARRIER:
                    self._at_barrier.append(waves)
                return
            if places.count(places[0]) < len(places):
                self._split(waves, places)
                return
            waves.pc, waves.issue_mode = places[0]
            if waves.stalled_at:
                self.stalled.append(waves)
                return

    def _split(self, waves: Waves, places: Sequence[tuple[int, IssueMode]]) -> None:
        for place in dict.fromkeys(reversed(places)):
            part = waves.select([row for row, other in enumerate(places) if other == place])
            part.pc, part.issue_mode = place
            part.stalled_at = None
            self._ready.append(part)

    def by_workgroup(self) -> list[Cohort]:
        """A cohort for each workgroup that has not ended, so that none waits for another's barrier."""
        if len(self.workgroups) == 1:
            return [self]
        size, first = self._run.waves_per_workgroup, self.workgroups[0]
        parts: dict[int, list[tuple[Waves, bool]]] = {}
        for waves in self.stalled + self._at_barrier:
            owners = (waves.ids // size).tolist()
            for owner in dict.fromkeys(owners):
                part = waves.select([row for row, other in enumerate(owners) if other == owner])
                parts.setdefault(owner, []).append((part, waves in self.stalled))
        try:
            logs = self._log.by_workgroup() if self._log else {}
        except Violation as race:
            raise self._placed(race, None) from None
        cohorts = []
        for owner, members in sorted(parts.items()):
            for part, _ in members:
                part.lds_log = logs.get(owner)
            cohort = Cohort(self._run, [part for part, _ in members], range(first + owner, first + owner + 1))
            cohort._ready = []
            for part, is_stalled in members:
                (cohort.stalled if is_stalled else cohort._at_barrier).append(part)
            cohorts.append(cohort)
        return cohorts

    def state(self) -> Hashable:
        """Equal for two stalls if no wave's registers or place have changed in between."""
        groups = self.stalled + self._at_barrier
        return frozenset(
            (each.pc, hash(tuple(map(tuple, each.s))), zlib.crc32(each.v.data)) for each in groups
        )

    def _execute_observed(self, waves: Waves, block: Block, observer: Observer) -> None:
        seen: dict[Instruction, tuple[list[int], list[int], list[Access]]] = {}
        for task in block.tasks:
            waves.accesses = []
            high = waves.s[EXEC + 1] if waves.wave_size == 64 else [0] * waves.count
            seen.update(dict.fromkeys(task.issues, (waves.s[EXEC], high, waves.accesses)))
            execute(waves, [task])
        waves.at = block.last
        jump = block.last.operation.jump
        targets = jump(waves) if jump else [None] * waves.count
        for row, target in enumerate(targets):
            steps = [
                Step(
                    instruction,
                    low[row] | high[row] << 32,
                    tuple([_one_wave(access, row) for access in accesses]) if accesses else (),
                    taken=target is not None and instruction is block.last,
                )
                for instruction, (low, high, accesses) in seen.items()
            ]
            observer(*self._run.identify(int(waves.numbers[row])), steps)

    def _root_cause(self, violation: Violation) -> Violation:
        """Races are judged at barriers, so one that has not been reported yet may explain this violation."""
        if self._log and violation.kind in ("uninitialised", "bounds"):
            while self._ready:
                with contextlib.suppress(Violation):
                    self._advance(self._ready.pop())
            try:
                self._log.barrier()
            except Violation as race:
                return race
        return violation

    def _placed(self, violation: Violation, waves: Waves | None) -> Violation:
        """Fills in the instruction, and makes `wave` a number in the launch."""
        if violation.wave is None:
            assert waves
            violation.wave = int(waves.numbers[violation.row])
            violation.instruction = violation.instruction or waves.at
        elif not isinstance(violation, coherence.Race):
            violation.wave += self._environment.first_wave
        return violation


def _one_wave(access: Access, row: int) -> Access:
    space, is_write, size, addresses, active = access
    return Access(space, is_write, size, addresses[row], None if active is None else active[row])
