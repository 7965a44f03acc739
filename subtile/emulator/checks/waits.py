"""What is still in flight, by the rules of `vmcnt` and `lgkmcnt`.

The emulator completes a load at once, and remembers that hardware might not have: until a wait
covers the load, its destination may be neither read nor written.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from subtile.emulator.faults import Violation
from subtile.emulator.hardware import MAX_LGKMCNT, MAX_VMCNT, first_name
from subtile.emulator.operation import Instruction, Trait, Unit

if TYPE_CHECKING:
    from subtile.emulator.checks.races import LdsAccess, LdsLog

_Pending = tuple[Instruction, list["LdsAccess"]]


class Counters:
    """The outstanding memory instructions of waves that run in step, oldest first."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._vector: deque[_Pending] = deque()
        self._lds: deque[_Pending] = deque()
        self._unordered: dict[Instruction, None] = {}
        """Scalar and flat accesses, which count in lgkmcnt and return in any order."""
        self._latest: list[LdsAccess] = []
        self.in_flight = 0
        """The registers that an outstanding load will write."""
        self.clock = 0
        """Counts memory instructions, to order one wave's LDS accesses."""

    def issue_vector(self, instruction: Instruction) -> None:
        if self._enabled:
            self._issue(self._vector, instruction, MAX_VMCNT)
            if instruction.operation.traits & Trait.FLAT:
                self._unordered[instruction] = None

    def issue_lds(self, instruction: Instruction) -> None:
        if self._enabled:
            self._issue(self._lds, instruction, MAX_LGKMCNT)

    def issue_scalar(self, instruction: Instruction) -> None:
        if self._enabled:
            self._unordered[instruction] = None
            self.in_flight |= instruction.operation.write_mask

    def attach(self, access: LdsAccess) -> None:
        """Ties an LDS access to the instruction just issued, with which it completes."""
        self._latest.append(access)

    def _issue(self, queue: deque[_Pending], instruction: Instruction, capacity: int) -> None:
        if len(queue) == capacity:  # a full counter holds the next instruction back
            self._retire(queue, capacity - 1)
        self.clock += 1
        self._latest = []
        queue.append((instruction, self._latest))
        self.in_flight |= instruction.operation.write_mask

    def wait(self, vmcnt: int, lgkmcnt: int) -> None:
        self._retire(self._vector, vmcnt)
        if self._unordered and lgkmcnt == 0:
            self._unordered = {}
            self._recount()
        if not self._unordered:
            self._retire(self._lds, lgkmcnt)

    def _retire(self, queue: deque[_Pending], left: int) -> None:
        freed = 0
        while len(queue) > left:
            instruction, accesses = queue.popleft()
            freed |= instruction.operation.write_mask
            for access in accesses:
                access.completed = self.clock
        if freed:
            self._recount()

    def _outstanding(self) -> list[Instruction]:
        return [pending[0] for pending in (*self._vector, *self._lds)] + list(self._unordered)

    def _recount(self) -> None:
        in_flight = 0
        for instruction in self._outstanding():
            in_flight |= instruction.operation.write_mask
        self.in_flight = in_flight

    def check(self, instruction: Instruction) -> None:
        """Judges an instruction that names a register in `in_flight`."""
        operation = instruction.operation
        for load in reversed(self._outstanding()):
            earlier = load.operation
            if clash := earlier.write_mask & operation.read_mask:
                verb = "read"
            elif clash := earlier.write_mask & operation.write_mask:
                verb = "overwritten"
                in_order = earlier.unit is operation.unit is not Unit.SMEM
                if in_order and not (earlier.traits | operation.traits) & Trait.FLAT:
                    continue
            else:
                continue
            cause = (
                f"{first_name(clash)} is {verb} while its load may still be in flight; "
                f"it needs s_waitcnt {self._needed_wait(load)}"
            )
            raise Violation("wait", cause, earlier=load, instruction=instruction)

    def _needed_wait(self, load: Instruction) -> str:
        if load.operation.traits & Trait.FLAT:
            return "vmcnt(0) lgkmcnt(0)"
        is_vector = load.operation.unit is Unit.VMEM
        if not is_vector and self._unordered:
            return "lgkmcnt(0), as scalar loads return out of order"
        newest_first = [pending[0] for pending in reversed(self._vector if is_vector else self._lds)]
        return f"{'vmcnt' if is_vector else 'lgkmcnt'}({newest_first.index(load)})"

    def select(self, rows: list[int], log: LdsLog | None) -> Counters:
        """The counters of some of the waves, which from now on complete their accesses by themselves."""
        part = Counters(self._enabled)
        if log:
            for mine, theirs in ((self._vector, part._vector), (self._lds, part._lds)):
                for instruction, accesses in mine:
                    theirs.append((instruction, [log.hand_over(access, rows) for access in accesses]))
        part._unordered = dict(self._unordered)
        part.in_flight = self.in_flight
        part.clock = self.clock
        return part
