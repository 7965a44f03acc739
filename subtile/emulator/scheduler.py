"""Runs a batch of workgroups: every group of waves as far as its next barrier, then the barrier."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from subtile.emulator.faults import Fault, Violation
from subtile.emulator.hardware import EXEC
from subtile.emulator.observer import Access, Observer, Step, Workgroup
from subtile.emulator.operation import Instruction, Trait
from subtile.emulator.program import Block, Program
from subtile.emulator.tasks import execute
from subtile.emulator.waves import Waves


class Scheduler:
    def __init__(
        self,
        program: Program,
        waves: Waves,
        workgroups: Sequence[Workgroup],
        max_steps: int,
        observer: Observer | None,
    ) -> None:
        self._program = program
        self._environment = waves.environment
        self._workgroups = workgroups
        self._checks = waves.environment.checks
        self._max_steps = max_steps
        self._observer = observer
        self._ready = [waves]
        self._at_barrier: list[Waves] = []
        self._executed = 0

    def run(self) -> int:
        """Returns the number of instructions executed, summed over waves."""
        log = self._environment.lds.log
        while self._ready:
            waves = self._ready.pop()
            try:
                self._advance(waves)
                if not self._ready:
                    self._ready, self._at_barrier = self._at_barrier, []
                    if log:
                        log.barrier()
            except Violation as violation:
                raise self._fault(self._root_cause(violation), waves) from None
        return self._executed

    def _advance(self, waves: Waves) -> None:
        """Runs until the waves end, reach a barrier or branch to different places."""
        while True:
            block = self._program.block_at(waves.pc)
            if "bug" in self._checks:
                block.check_bugs()
            if "hazard" in self._checks:
                waves.hazards = block.check_hazards(waves.hazards)
            if self._observer:
                self._execute_observed(waves, block, self._observer)
            else:
                execute(waves, block.tasks)
            waves.at = block.last
            waves.steps += len(block.instructions)
            self._executed += len(block.instructions) * waves.count
            if waves.steps > self._max_steps:
                cause = f"the wave has not ended within the step limit of {self._max_steps} instructions"
                raise Violation("steps", cause)
            waves.pc = block.end
            jump = block.last.operation.jump
            if jump is None:
                if block.last.operation.traits & Trait.BARRIER:
                    self._at_barrier.append(waves)
                return
            targets = [block.end if target is None else target for target in jump(waves)]
            if targets.count(targets[0]) < len(targets):
                self._split(waves, targets)
                return
            waves.pc = targets[0]

    def _split(self, waves: Waves, targets: list[int]) -> None:
        for target in dict.fromkeys(reversed(targets)):
            part = waves.select([row for row, other in enumerate(targets) if other == target])
            part.pc = target
            self._ready.append(part)

    def _execute_observed(self, waves: Waves, block: Block, observer: Observer) -> None:
        seen: dict[Instruction, tuple[list[int], list[int], list[Access]]] = {}
        for task in block.tasks:
            waves.accesses = []
            seen.update(dict.fromkeys(task.issues, (waves.s[EXEC], waves.s[EXEC + 1], waves.accesses)))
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
            observer(*self._identify(int(waves.ids[row])), steps)

    def _identify(self, wave: int) -> tuple[Workgroup, int]:
        index, wave = divmod(wave, self._environment.waves_per_workgroup)
        return self._workgroups[index], wave

    def _root_cause(self, violation: Violation) -> Violation:
        """Races are judged at barriers, so one that has not been reported yet may explain this violation."""
        log = self._environment.lds.log
        if log and violation.kind in ("uninitialised", "bounds"):
            while self._ready:
                with contextlib.suppress(Violation):
                    self._advance(self._ready.pop())
            try:
                log.barrier()
            except Violation as race:
                return race
        return violation

    def _fault(self, violation: Violation, waves: Waves) -> Fault:
        wave = int(waves.ids[violation.row]) if violation.wave is None else violation.wave
        instruction = violation.instruction or waves.at
        earlier = str(violation.earlier) if violation.earlier else None
        name = self._program.kernel.name
        return Fault(violation.kind, violation.cause, name, *self._identify(wave), str(instruction), earlier)


def _one_wave(access: Access, row: int) -> Access:
    space, is_write, size, addresses, active = access
    return Access(space, is_write, size, addresses[row], None if active is None else active[row])
