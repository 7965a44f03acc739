"""CDNA5's expert scheduling mode, in which the kernel must order the vector ALU and memory instructions.

`va_vdst` counts unfinished ALU instructions, and `vm_vsrc` memory instructions that have not read their
VGPRs. Each sums several queues that are in order only within themselves, so a wait for N proves an
instruction done only if N others follow it in its own queue. The ISA guide does not describe the mode. The
rules are those of LLVM's SIInsertWaitcnts.cpp and TensileLite's InsertWaitAluPass.cpp.
"""

from collections.abc import Container, Mapping, Sequence

from subtile.emulator.faults import Violation
from subtile.emulator.hardware import VECTOR_MASK, first_name
from subtile.emulator.operation import Instruction, Operation, Trait, Unit

Queue = tuple[tuple[Instruction, int], ...]
"""Unfinished instructions, newest first, each with its registers that the ALU has not rewritten."""

_CORE, _F64, _TRANSCENDENTAL, _MATRIX, _LDS, _GLOBAL = range(6)
_EMPTY: tuple[Queue, ...] = ((),) * 6
_FIELDS = 4 * (("va_vdst", 15),) + 2 * (("vm_vsrc", 7),)  # by queue, with the count that waits for nothing
_LONGEST = 64  # no wait counts further


def _queue_of(operation: Operation) -> int | None:
    if operation.unit is Unit.LDS:
        return _LDS
    if operation.unit is Unit.VMEM:
        return None if operation.mnemonic.startswith("tensor_") else _GLOBAL
    if operation.unit not in (Unit.VALU, Unit.MFMA) or operation.mnemonic == "v_nop":
        return None
    if operation.traits & Trait.DOT or (operation.mfma and not operation.mnemonic.endswith("x4_f32")):
        return _MATRIX
    if operation.traits & Trait.TRANSCENDENTAL:
        return _TRANSCENDENTAL
    return _F64 if "f64" in operation.mnemonic else _CORE


def _counter(operation: Operation) -> str:
    if operation.unit is Unit.LDS:
        return "dscnt"
    if operation.traits & Trait.COPY:
        return "asynccnt"
    return "loadcnt" if operation.write_mask else "storecnt" if operation.traits & Trait.STORE else ""


def _after_wait(number: int, queue: Queue, waits: Mapping[str, int]) -> Queue:
    """A memory instruction that has completed has read its sources, and so have those before it."""
    field, no_wait = _FIELDS[number]
    if (count := waits.get(field, no_wait)) < no_wait:
        queue = queue[:count]
    for name, count in waits.items() if number >= _LDS else ():
        counted = [age for age, (each, _) in enumerate(queue) if _counter(each.operation) == name]
        queue = queue[: counted[count]] if len(counted) > count else queue
    return queue


def _judge(instruction: Instruction, number: int, queue: Queue, rules: Container[str]) -> None:
    writes = instruction.operation.write_mask & VECTOR_MASK
    touches = writes | instruction.operation.read_mask & VECTOR_MASK
    for age, (earlier, kept) in enumerate(queue):
        clash, rule = kept & earlier.operation.read_mask & writes, "expert-mode-waits"
        if number >= _LDS:
            what = "a memory instruction's source is overwritten"
        elif result := kept & earlier.operation.write_mask & touches:
            clash, what = result, "a memory instruction uses an ALU result"
        else:  # LLVM waits for this only since July 2026, after wrong results on silicon
            what, rule = "a load overwrites an ALU source", "expert-mode-load-overwrites"
        if clash and rule in rules:
            field, no_wait = _FIELDS[number]
            cause = (
                f"hazard on {first_name(clash)}: {what}, which in expert scheduling mode needs "
                f"s_wait_alu depctr_{field}({min(age, no_wait - 1)}) ({rule})"
            )
            raise Violation("hazard", cause, earlier=earlier, instruction=instruction)


def check(
    before: tuple[Queue, ...], block: Sequence[Instruction], rules: Container[str]
) -> tuple[Queue, ...]:
    """Judge a block. Outside the mode there are no queues."""
    queues = list(before)
    for instruction in block:
        operation = instruction.operation
        if operation.is_expert_mode is not None:
            queues = list(queues or _EMPTY) if operation.is_expert_mode else []
        elif queues and operation.waits:
            queues = [_after_wait(*each, operation.waits) for each in enumerate(queues)]
        elif queues and (own := _queue_of(operation)) is not None:
            for number, queue in enumerate(queues):
                if number >= _LDS or own >= _LDS:
                    _judge(instruction, number, queue, rules)
                elif number != own:  # the ALU still orders its own writes
                    queues[number] = tuple((each, kept & ~operation.write_mask) for each, kept in queue)
            issues = 1 + operation.mnemonic.startswith("v_wmma_scale")  # its scales load by themselves
            queues[own] = ((instruction, operation.read_mask | operation.write_mask),) * issues + queues[own]
    # A loop that never waits must come back to a state that it has had.
    return tuple((*queue[:_LONGEST], *dict.fromkeys(queue[_LONGEST:])) for queue in queues)
