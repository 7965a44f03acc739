"""CDNA5's replay. Until its address is translated, a memory instruction may run again and reread its sources.

`xcnt` counts such instructions. The ISA guide says little more, so the rules are those of LLVM's
SIInsertWaitcnts.cpp and SIMemoryLegalizer.cpp, as Triton 3.9 has them. They leave out copies to and from LDS.
"""

from collections.abc import Mapping, Sequence

from subtile.emulator.faults import Violation
from subtile.emulator.hardware import EXEC_MASK, first_name
from subtile.emulator.operation import Instruction, Operation, Trait, Unit

Untranslated = tuple[Instruction, ...]
"""Oldest first. All are scalar or all are vector, as the hardware waits where one kind follows the other."""

_MOST = 63
_DRAINS = ("s_barrier_", "s_setreg", "s_getreg", "s_sendmsg", "s_wait_idle", "s_set_vgpr_msb")


def _sources(operation: Operation) -> int:
    return operation.read_mask | (EXEC_MASK if operation.unit is Unit.VMEM else 0)


def _after_wait(pending: list[Instruction], waits: Mapping[str, int]) -> list[Instruction]:
    """An instruction that has completed has been translated, and so have the vector ones before it."""
    if pending[0].operation.unit is Unit.SMEM:
        return [] if 0 in (waits.get("xcnt"), waits.get("kmcnt")) else pending
    first = len(pending) - waits.get("xcnt", _MOST)
    for name, count in waits.items():
        counted = [place for place, each in enumerate(pending) if _counter(each.operation) == name]
        if len(counted) > count:
            first = max(first, counted[-count - 1] + 1)
    return pending[max(first, 0) :]


def _counter(operation: Operation) -> str:
    return "storecnt" if operation.traits & Trait.STORE and not operation.write_mask else "loadcnt"


def _is_atomic(operation: Operation) -> bool:
    """LLVM does not guard a buffer's atomics."""
    return bool(operation.traits & Trait.ATOMIC) and not operation.mnemonic.startswith("buffer_")


def _after_write(pending: list[Instruction], instruction: Instruction) -> list[Instruction]:
    operation = instruction.operation
    for age, earlier in enumerate(reversed(pending)):
        if not (clash := operation.write_mask & _sources(earlier.operation)):
            continue
        if operation.unit is Unit.VMEM:  # LLVM takes the earlier one as translated, as they go in order
            return pending[len(pending) - age :]
        count = age if earlier.operation.unit is Unit.VMEM else 0
        cause = (
            f"hazard on {first_name(clash)}: it is overwritten while a memory instruction that reads it "
            f"may still be replayed, which needs s_wait_xcnt {count}"
        )
        raise Violation("hazard", cause, earlier=earlier, instruction=instruction)
    return pending


def check(before: Untranslated, block: Sequence[Instruction]) -> Untranslated:
    pending = list(before)
    for instruction in block:
        operation = instruction.operation
        is_counted = operation.unit in (Unit.SMEM, Unit.VMEM) and not operation.traits & Trait.COPY
        if pending:
            if operation.traits & Trait.BRANCH or operation.mnemonic.startswith(_DRAINS):
                pending = []
            elif operation.waits:
                pending = _after_wait(pending, operation.waits)
            elif is_counted and operation.unit is not pending[0].operation.unit:
                pending = []
            elif _is_atomic(operation) and not all(_is_atomic(each.operation) for each in pending):
                cause = "hazard: replaying an earlier access would repeat this atomic; it needs s_wait_xcnt 0"
                raise Violation("hazard", cause, earlier=pending[-1], instruction=instruction)
            elif operation.write_mask:
                pending = _after_write(pending, instruction)
        if is_counted and operation.read_mask:
            pending = [*pending[1 - _MOST :], instruction]
    return tuple(pending)
