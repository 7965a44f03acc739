"""CDNA5's gaps. A WMMA or a transcendental runs beside later vector ALU instructions, and nothing interlocks.

A gap counts VALU instructions and WMMAs, so `v_nop` fills one and `s_nop` does not. The sources are 5.7.2
and 7.12.1 of the ISA guide, and GCNHazardRecognizer.cpp of LLVM 23.

Triton's kernels, which are tested on silicon, are laxer than the guide in two ways, and so is this check: a
copy to or from LDS fills a gap, and a dual instruction may overwrite a transcendental's source.
"""

from collections.abc import Sequence

from subtile.emulator.faults import Violation
from subtile.emulator.hardware import MODE, VECTOR_MASK, first_name
from subtile.emulator.operation import Instruction, Operation, Trait, Unit

Running = tuple[tuple[int, Instruction], ...]
"""The instructions that may still be running, each after the gap that has followed it."""

_GAPS = {1: 1, 2: 4, 4: 8}
"""Before a VALU instruction, by the WMMA's passes. Another WMMA needs one more."""


def _reach(operation: Operation) -> int:
    if not operation.mfma:
        return bool(operation.traits & Trait.TRANSCENDENTAL)
    return 0 if operation.mnemonic.endswith("x4_f32") else _GAPS[operation.mfma.passes] + 1


def _clash(first: Operation, second: Operation) -> tuple[int, int, str]:
    """Give the registers over which two instructions meet, the gap that they then need, and why."""
    if not first.mfma:
        overwritten = 0 if second.mnemonic.startswith("v_dual") else first.read_mask & second.write_mask
        registers = first.write_mask & second.read_mask | overwritten
        is_in_turn = second.traits & Trait.TRANSCENDENTAL
        return 0 if is_in_turn else registers, 1, "a transcendental's result is read or its source written"
    gap = _GAPS[first.mfma.passes]
    if second.mfma:
        return first.write_mask & _factors(second), gap + 1, "a WMMA's result is another's A or B"
    registers = (
        first.write_mask & (second.read_mask | second.write_mask) | _factors(first) & second.write_mask
    )
    return registers & VECTOR_MASK, gap, "a WMMA's result is used, or its A or B overwritten"


def _factors(operation: Operation) -> int:
    return operation.slots[0].read_mask | operation.slots[1].read_mask


def check(before: Running, block: Sequence[Instruction]) -> Running:
    now, running = 0, [(-gap, _reach(each.operation) - gap, each) for gap, each in before]
    previous = block[0]
    for instruction in block:
        operation = instruction.operation
        if (
            operation.mnemonic == "s_set_vgpr_msb"
            and previous.operation.write_mask >> MODE & 1
            and previous.mnemonic.startswith("s_setreg")
        ):
            cause = "hazard on MODE: s_set_vgpr_msb is lost straight after a write of it, and needs s_nop"
            raise Violation("hazard", cause, earlier=previous, instruction=instruction)
        previous = instruction
        if operation.unit is not Unit.VALU and operation.unit is not Unit.MFMA:
            now += bool(operation.traits & Trait.COPY)
            continue
        for since, _, earlier in running:
            registers, needed, what = _clash(earlier.operation, operation)
            if registers and now - since < needed:
                cause = (
                    f"hazard on {first_name(registers)}: {what}, which needs {needed} v_nop or other "
                    f"VALU instruction{'s' * (needed > 1)} in between and has {now - since}"
                )
                raise Violation("hazard", cause, earlier=earlier, instruction=instruction)
        now += 1
        running = [each for each in running if each[1] > now]
        if reach := _reach(operation):
            running.append((now, now + reach, instruction))
    return tuple((now - since, instruction) for since, until, instruction in running if until > now)
