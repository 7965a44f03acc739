"""Replay recorded waves on one compute unit, and find when each instruction issues and why no sooner."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from subtile.cycles.operations import IssueKind, TimedInstruction
from subtile.cycles.units import Lds, TensorMover, VectorMemory
from subtile.target import timing
from subtile.target.timing import SIMDS


class Step(NamedTuple):
    """One instruction as one wave ran it."""

    operation: TimedInstruction
    access: Any = None  # an LdsAccess or a MemoryAccess, by the operation's kind


class Cause(StrEnum):
    MATRIX_UNIT = "matrix unit"
    ISSUE = "other instructions"
    NOP = "s_nop"
    BRANCH = "branches"
    MEMORY_WAIT = "memory wait"
    MEMORY_QUEUE = "memory queue"
    LDS_WAIT = "LDS wait"
    LDS_QUEUE = "LDS queue"
    SCALAR_WAIT = "scalar load wait"
    BARRIER = "barrier"
    NO_WAVE = "no wave"


_QUEUES = (Cause.LDS_QUEUE, Cause.MEMORY_QUEUE)


class Wave:
    """A wave's progress. The three lists grow by an entry for each step that it issues."""

    def __init__(self, steps: Sequence[Step], workgroup: int, simd: int) -> None:
        self.steps, self.workgroup, self.simd = steps, workgroup, simd
        self.ready = [0]  # when the wave reached the step; one entry ahead of the others
        self.issued: list[int] = []
        self.causes: list[Cause] = []  # what held the step longest between those two times
        self.priority = 0
        self.longest_hold = (0, Cause.ISSUE)
        self.memory_done: list[int] = []  # completion times, in order of issue
        self.lds_done: list[int] = []
        self.copies_done: dict[str, list[int]] = defaultdict(list)  # by their counter
        self.scalar_done = self.stores_done = 0  # stores only where they have a counter of their own

    @property
    def end(self) -> int:
        return self.ready[-1]


class _Simd:
    """When each kind of instruction may next issue, from any of the SIMD's waves."""

    def __init__(self) -> None:
        self.free = [0] * len(IssueKind)
        self.matrix_free = 0


def replay(workgroup: Sequence[Sequence[Step]], copies: int = 1) -> list[Wave]:
    """Run `copies` of a workgroup side by side. Waves go to the SIMDs in turn."""
    return _ComputeUnit(workgroup, copies).run()


class _ComputeUnit:
    def __init__(self, workgroup: Sequence[Sequence[Step]], copies: int) -> None:
        self._waves = [
            Wave(steps, copy, index % SIMDS)
            for copy in range(copies)
            for index, steps in enumerate(workgroup, start=copy * len(workgroup))
        ]
        self._simds = [_Simd() for _ in range(SIMDS)]
        self._pipelines = workgroup[0][0].operation.pipelines
        self._slot, halves = self._pipelines.slot, self._pipelines.halves
        units = [(Lds(), VectorMemory()) for _ in range(halves)]
        self._units = [units[simd * halves // SIMDS] for simd in range(SIMDS)]
        self._mover = TensorMover()
        self._running = [len(workgroup)] * copies
        self._at_barrier: list[list[int]] = [[] for _ in range(copies)]
        self._turns = [(0, 0, 0, index) for index in range(len(self._waves))]

    def run(self) -> list[Wave]:
        while self._turns:
            now, _, _, index = heapq.heappop(self._turns)
            wave = self._waves[index]
            step = wave.steps[len(wave.issued)]
            earliest, cause = self._earliest(wave, step.operation)
            if earliest > now:
                wave.longest_hold = max(wave.longest_hold, (earliest - now, cause))
                self._wake(index, earliest, queueing=cause in _QUEUES)
            elif step.operation.kind is IssueKind.BARRIER:
                self._at_barrier[wave.workgroup].append(index)
                self._open_barrier(wave.workgroup, now)
            elif step.operation.kind is IssueKind.END:
                self._advance(wave, now, self._slot)
                self._running[wave.workgroup] -= 1
                self._open_barrier(wave.workgroup, now)
            else:
                self._advance(wave, now, self._issue(wave, step, now))
                self._wake(index, wave.ready[-1])
        return self._waves

    def _earliest(self, wave: Wave, operation: TimedInstruction) -> tuple[int, Cause]:
        simd, kind, (lds, memory) = self._simds[wave.simd], operation.kind, self._units[wave.simd]
        if kind is IssueKind.MFMA or operation.needs_idle_matrix_unit:
            return max((simd.matrix_free, Cause.MATRIX_UNIT), (simd.free[IssueKind.VALU], Cause.ISSUE))
        if kind is IssueKind.LDS:
            return max((simd.free[kind], Cause.ISSUE), (lds.has_room_at(wave.simd), Cause.LDS_QUEUE))
        if kind is IssueKind.MEMORY:
            return max((simd.free[kind], Cause.ISSUE), (memory.has_room_at(), Cause.MEMORY_QUEUE))
        if kind is IssueKind.WAIT:
            copies = (_all_but(wave.copies_done[name], count) for name, count in operation.copy_counts)
            others = _counters_reach(wave, operation.vmcnt, operation.lgkmcnt, operation.awaits_scalars)
            return max([others, *((time, Cause.MEMORY_WAIT) for time in copies)])
        if kind is IssueKind.END:
            return max(_counters_reach(wave, 0, 0, True), (wave.stores_done, Cause.MEMORY_WAIT))
        return simd.free[kind], Cause.ISSUE

    def _issue(self, wave: Wave, step: Step, now: int) -> int:
        """Claim what the step uses, and say for how long it holds its wave."""
        simd, operation, (lds, memory) = self._simds[wave.simd], step.operation, self._units[wave.simd]
        match operation.kind:
            case IssueKind.MFMA:
                simd.matrix_free = now + operation.cycles
                simd.free[IssueKind.VALU] = now + operation.blocks_valu
                simd.free[IssueKind.LDS] = simd.free[IssueKind.MEMORY] = now + operation.blocks_memory
                return self._slot
            case IssueKind.LDS:
                wave.lds_done.append(lds.serve(now, wave.simd, step.access))
            case IssueKind.MEMORY if operation.copy_counter == "tensorcnt":
                wave.copies_done["tensorcnt"].append(self._mover.serve(now, step.access))
            case IssueKind.MEMORY:
                done = memory.serve(now, wave.workgroup, step.access)
                counted = (
                    wave.copies_done[operation.copy_counter] if operation.copy_counter else wave.memory_done
                )
                if step.access.is_store and not self._pipelines.counts_stores:
                    wave.stores_done = done
                if operation.copy_counter or not step.access.is_store or self._pipelines.counts_stores:
                    counted.append(max([done, *counted[-1:]]))  # they retire in order
                lds.fill(now, step.access.lds_cycles)
            case IssueKind.SCALAR_LOAD:
                wave.scalar_done = now + timing.SCALAR_LATENCY
            case IssueKind.BRANCH:
                taken = wave.steps[len(wave.issued) + 1].operation.address == operation.branch_target
                return timing.TAKEN_BRANCH if taken else self._slot
            case IssueKind.PRIORITY:
                wave.priority = operation.priority
                return self._slot
            case IssueKind.WAIT | IssueKind.NOP:
                return operation.cycles
        simd.free[operation.kind] = now + operation.cycles
        return operation.cycles

    def _open_barrier(self, workgroup: int, now: int) -> None:
        """Let the waves at a barrier go, once every wave has arrived or ended."""
        waiting = self._at_barrier[workgroup]
        if len(waiting) < self._running[workgroup]:
            return
        for index in waiting:
            wave = self._waves[index]
            wave.longest_hold = (0, Cause.BARRIER)
            self._advance(wave, now + timing.BARRIER - self._slot, self._slot)
            self._wake(index, wave.ready[-1])
        waiting.clear()

    @staticmethod
    def _advance(wave: Wave, now: int, cycles: int) -> None:
        wave.issued.append(now)
        wave.causes.append(wave.longest_hold[1])
        wave.ready.append(now + cycles)
        wave.longest_hold = (0, Cause.ISSUE)

    def _wake(self, index: int, time: int, queueing: bool = False) -> None:
        """Within a slot, priority wins; then the longest wait for a shared queue; then the oldest wave."""
        wave, slot = self._waves[index], time + -time % self._slot
        heapq.heappush(self._turns, (slot, -wave.priority, wave.ready[-1] if queueing else slot, index))


def _counters_reach(wave: Wave, vmcnt: int | None, lgkmcnt: int | None, scalars: bool) -> tuple[int, Cause]:
    return max(
        (_all_but(wave.memory_done, vmcnt), Cause.MEMORY_WAIT),
        (_all_but(wave.lds_done, lgkmcnt), Cause.LDS_WAIT),
        (wave.scalar_done if scalars else 0, Cause.SCALAR_WAIT),
    )


def _all_but(done: list[int], outstanding: int | None) -> int:
    """When at most `outstanding` instructions are still in flight."""
    return 0 if outstanding is None or outstanding >= len(done) else done[-1 - outstanding]
