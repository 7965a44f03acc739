"""Which memory instructions are still in flight, by the rules of the architecture's counters.

The emulator completes a load at once, and remembers that hardware might not have: until a wait
covers the load, its destination may be neither read nor written.
"""

import copy
from collections import deque
from collections.abc import Mapping

from subtile.emulator.checks.global_log import Progress
from subtile.emulator.checks.races import LdsAccess, LdsLog
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import first_name
from subtile.emulator.operation import Instruction, Operation, Trait, Unit
from subtile.emulator.targets import Architecture, Counter

_Pending = tuple[Instruction, list[LdsAccess], int]
"""With the LDS accesses that complete with it, and its value of the clock."""
_HALVES = Trait.LOW_HALF | Trait.HIGH_HALF


def _uses_only_the_other_half(load: Operation, later: Operation) -> bool:
    register = load.writes[0]
    is_other = (load.traits ^ later.traits) & _HALVES == _HALVES
    return is_other and later.reads.count(register) == later.data.count(register)


class InFlight:
    """The outstanding memory instructions of waves that run in step."""

    def __init__(self, architecture: Architecture, checks: frozenset[str]) -> None:
        self._counters = architecture.counters
        self._loads_write_in_order = architecture.loads_write_in_order
        self._is_tracked = not checks.isdisjoint(("wait", "race", "coherence"))
        self._guarded = -1 if "wait" in checks else 0
        self._queues: dict[str, deque[_Pending]] = {counter.name: deque() for counter in self._counters}
        """By counter, the instructions that complete in order, oldest first."""
        self._unordered: dict[Instruction, str] = {}
        """Scalar loads and the LDS half of flat accesses, which complete in any order, with their counter."""
        self._oldest_scalar = 0
        self._latest: list[LdsAccess] = []
        self.registers = 0
        """Those that an outstanding load will write."""
        self.clock = 0
        """Counts memory instructions, to order one wave's accesses."""
        self.has_signalled = False
        """Whether the waves are between `s_barrier_signal` and `s_barrier_wait`."""

    def issue_vector(self, instruction: Instruction) -> None:
        if self._is_tracked:
            self._issue(self._counter_of(instruction), instruction)
            if instruction.operation.traits & Trait.FLAT:
                self._unordered[instruction] = self._counters.lds.name

    def issue_lds(self, instruction: Instruction) -> None:
        if self._is_tracked:
            self._issue(self._counters.lds, instruction)

    def issue_scalar(self, instruction: Instruction) -> None:
        if self._is_tracked:
            self.clock += 1
            self._oldest_scalar = self._oldest_scalar or self.clock
            self._unordered[instruction] = self._counters.scalar.name
            self.registers |= instruction.operation.write_mask & self._guarded

    def attach(self, access: LdsAccess) -> None:
        """Ties an LDS access to the instruction just issued, with which it completes."""
        self._latest.append(access)

    def _counter_of(self, instruction: Instruction) -> Counter:
        operation = instruction.operation
        if operation.unit is Unit.VMEM:
            is_store = operation.traits & Trait.STORE and not operation.writes
            return self._counters.stores if is_store else self._counters.loads
        return self._counters.lds if operation.unit is Unit.LDS else self._counters.scalar

    def _issue(self, counter: Counter, instruction: Instruction) -> None:
        queue = self._queues[counter.name]
        if len(queue) == counter.most:
            self._retire(queue, counter.most - 1)
        self.clock += 1
        self._latest = []
        queue.append((instruction, self._latest, self.clock))
        self.registers |= instruction.operation.write_mask & self._guarded

    def wait(self, counts: Mapping[str, int]) -> None:
        for name, count in counts.items():
            if self._unordered and name in self._unordered.values():
                if count:
                    continue
                self._unordered = {load: other for load, other in self._unordered.items() if other != name}
                self._recount()
                if name == self._counters.scalar.name:
                    self._oldest_scalar = 0
            self._retire(self._queues[name], count)

    def progress(self) -> Progress:
        clock, loads, stores = self.clock, *(self._queues[counter.name] for counter in self._counters[:2])
        scalar = self._oldest_scalar - 1 if self._oldest_scalar else clock
        return Progress(
            clock, loads[0][2] - 1 if loads else clock, stores[0][2] - 1 if stores else clock, scalar
        )

    def drain(self) -> None:
        self.wait(dict.fromkeys(self._queues, 0))

    def _retire(self, queue: deque[_Pending], left: int) -> None:
        freed = 0
        while len(queue) > left:
            instruction, accesses, _ = queue.popleft()
            freed |= instruction.operation.write_mask
            for access in accesses:
                access.completed, access.after_signal = self.clock, self.has_signalled
        if freed:
            self._recount()

    def _outstanding(self) -> list[Instruction]:
        return [pending[0] for queue in self._queues.values() for pending in queue] + list(self._unordered)

    def _recount(self) -> None:
        registers = 0
        for instruction in self._outstanding():
            registers |= instruction.operation.write_mask
        self.registers = registers & self._guarded

    def check(self, instruction: Instruction) -> None:
        """Judges an instruction that names one of `registers`."""
        operation = instruction.operation
        for load in reversed(self._outstanding()):
            earlier = load.operation
            if earlier.merges and _uses_only_the_other_half(earlier, operation):
                continue
            if clash := earlier.write_mask & operation.read_mask:
                verb = "read"
            elif clash := earlier.write_mask & operation.write_mask:
                verb = "overwritten"
                if self._may_overwrite(earlier, operation):
                    continue
            else:
                continue
            cause = (
                f"{first_name(clash)} is {verb} while its load may still be in flight; "
                f"it needs {self._needed_wait(load)}"
            )
            raise Violation("wait", cause, earlier=load, instruction=instruction)

    def _may_overwrite(self, load: Operation, later: Operation) -> bool:
        if load.unit is not later.unit or load.unit is Unit.SMEM or (load.traits | later.traits) & Trait.FLAT:
            return False
        return load.unit is Unit.LDS or self._loads_write_in_order

    def _needed_wait(self, load: Instruction) -> str:
        counter = self._counter_of(load)
        if load.operation.traits & Trait.FLAT:
            return f"{counter.wait.format(0)} and {self._counters.lds.wait.format(0)}"
        if counter.name in self._unordered.values():
            return f"{counter.wait.format(0)}, as scalar loads return out of order"
        newest_first = [pending[0] for pending in reversed(self._queues[counter.name])]
        return counter.wait.format(newest_first.index(load))

    def select(self, rows: list[int], log: LdsLog | None) -> "InFlight":
        """A copy for some of the waves, which from now on complete their accesses by themselves."""
        part = copy.copy(self)
        part._queues = {
            name: deque(
                (instruction, [log.hand_over(access, rows) for access in accesses] if log else [], issued)
                for instruction, accesses, issued in queue
            )
            for name, queue in self._queues.items()
        }
        part._unordered = dict(self._unordered)
        return part
