"""Wait states that the program must supply, because the hardware does not interlock.

They depend only on the path taken, so each run of instructions is judged once, and each way into it once.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from subtile.emulator.faults import Violation
from subtile.emulator.hardware import (
    EXEC_MASK,
    M0,
    MODE,
    SCALAR_MASK,
    VECTOR_MASK,
    Target,
    first_name,
    mask_of,
)
from subtile.emulator.operation import Instruction, Operation, Trait, Unit
from subtile.emulator.ops.mfma import Mfma

Recent = tuple[Instruction, ...]
"""The last instructions executed, as far back as any rule reaches."""

_Need = tuple[int, int, str]
"""Wait states, the registers concerned, and what happens to them."""

LONGEST_WAIT = 20
_M0_MASK, _MODE_MASK = 1 << M0, 1 << MODE
_REPLAY_WINDOW = 5
"""How far back LLVM, the only source of that rule, is sure to apply it."""
_MEMORY_UNITS = (Unit.SMEM, Unit.VMEM)


def _result_latency(mfma: Mfma, target: Target) -> int:
    if not mfma.is_xdl:
        return mfma.passes + 2
    return mfma.passes + (4 if target.name == "gfx950" and mfma.passes > 2 else 3)


def _accumulator_latency(first: Mfma, second: Mfma, target: Target) -> int:
    if (first.opcode, first.passes, first.d) == (second.opcode, second.passes, second.c):
        return 2 if first.passes == 2 else 0
    if not first.is_xdl:
        return first.passes
    one_more = target.name == "gfx950" and (second.is_xdl or first.passes > 2)
    return first.passes + 1 + one_more


def _after_mfma(first: Operation, mfma: Mfma, second: Operation, target: Target) -> Iterator[_Need]:
    latency = _result_latency(mfma, target)
    if second.mfma:
        yield latency, first.write_mask & second.mfma.factor_mask, "an MFMA's result is an MFMA's input"
        if overlap := first.write_mask & second.mfma.c_mask:
            yield _accumulator_latency(mfma, second.mfma, target), overlap, "an MFMA's result is accumulated"
        return
    yield latency, first.write_mask & second.read_mask, "an MFMA's result is read"
    yield latency, first.write_mask & second.write_mask, "an MFMA's result is overwritten"
    if mfma.is_xdl:
        yield mfma.passes - 1, mfma.c_mask & second.write_mask, "an MFMA's C input is overwritten"


def _after_scalar_result(first: Operation, second: Operation) -> Iterator[_Need]:
    used = first.write_mask & second.read_mask & SCALAR_MASK
    if second.unit is Unit.VMEM:
        yield 5, used, "a scalar that the VALU wrote is used by a memory instruction"
    elif second.unit is Unit.VALU:
        yield 2, used, "a scalar that the VALU wrote is read by the VALU"
        if second.traits & (Trait.READ_LANE | Trait.WRITE_LANE):
            yield 4, used & mask_of(second.data), "a scalar that the VALU wrote selects a lane"
    if changed := first.write_mask & EXEC_MASK:
        if second.unit is Unit.VMEM or second.traits & Trait.DPP:
            yield 5, changed, "the VALU wrote EXEC"
        elif second.mfma or second.traits & (Trait.SWAP | Trait.READ_LANE | Trait.WRITE_LANE):
            yield 4, changed, "the VALU wrote EXEC"


def _after_valu(first: Operation, second: Operation) -> Iterator[_Need]:
    if first.write_mask & SCALAR_MASK:
        yield from _after_scalar_result(first, second)
    written = first.write_mask & VECTOR_MASK
    read = written & second.read_mask
    if first.traits & Trait.DOT:
        if first.mnemonic != second.mnemonic:
            yield 3, written & (second.read_mask | second.write_mask), "a dot product's result is used"
        elif second.reads.count(first.writes[0]) > second.data.count(first.writes[0]):
            yield 3, read, "a dot product's result is multiplied"
    if second.mfma:
        yield 2, read, "a VALU result is an MFMA's input"
    if second.unit is not Unit.VALU:
        return
    if second.traits & Trait.READ_LANE:
        yield 1, read, "a lane of a VALU result is read"
    if second.traits & (Trait.DPP | Trait.SWAP):
        yield 2, read, "a VALU result is moved across lanes"
    if first.traits & Trait.TRANSCENDENTAL and not second.traits & Trait.TRANSCENDENTAL:
        yield 1, read, "a transcendental's result is read"
    if first.traits & Trait.PARTIAL_WRITE:
        # LLVM fills a register by a low convert and a high one back to back, and that runs on hardware.
        fills_the_rest = first.traits & Trait.LOW_CONVERT and first.mnemonic == second.mnemonic
        yield 1, read if fills_the_rest else written & second.input_mask, "a partly written register is used"
    if first.traits & Trait.PACKED_F32:
        yield 1, read, "a packed f32 result is read"


def _needs(first: Operation, second: Operation, target: Target) -> Iterator[_Need]:
    if first.mfma:
        yield from _after_mfma(first, first.mfma, second, target)
    elif first.unit is Unit.VALU:
        yield from _after_valu(first, second)
    elif first.unit is Unit.SALU:
        yield 2, first.write_mask & second.write_mask & _MODE_MASK, "a hardware register is set again"
        if second.traits & Trait.LDS_DMA:
            yield 1, first.write_mask & _M0_MASK, "a load to LDS follows a write of M0"
    elif second.unit in (Unit.VALU, Unit.MFMA):
        yield 2, mask_of(first.data) & second.write_mask, "the data of a wide store is overwritten"


def _reach(operation: Operation, target: Target) -> tuple[int, int]:
    """For how many wait states an instruction can endanger later ones, and through which registers."""
    if operation.mfma:
        return _result_latency(operation.mfma, target), operation.write_mask | operation.mfma.c_mask
    if operation.unit is Unit.VALU:
        if operation.write_mask & SCALAR_MASK:
            return 5, -1 if operation.write_mask & EXEC_MASK else operation.write_mask
        return 3 if operation.traits & Trait.DOT else 2, operation.write_mask
    if operation.unit is Unit.SALU and (special := operation.write_mask & (_M0_MASK | _MODE_MASK)):
        return 2, special
    if operation.unit is Unit.VMEM and len(operation.data) > 2:
        return 2, mask_of(operation.data)
    return 0, 0


def check_wait_states(path: Sequence[Instruction], target: Target) -> None:
    """Raises at the first instruction of `path` that comes too soon after another."""
    now = 0
    dangers: list[tuple[int, int, int, Instruction]] = []
    for instruction in path:
        operation = instruction.operation
        touched = operation.read_mask | operation.write_mask
        if dangers and dangers[0][0] <= now:
            dangers = [danger for danger in dangers if danger[0] > now]
        for _, registers, since, earlier in dangers:
            if registers & touched:
                _judge(earlier, instruction, now - since, target)
        if operation.mfma:  # its result takes the place of any earlier MFMA's in the same registers
            dangers = [
                (
                    until,
                    registers & ~operation.write_mask if earlier.operation.mfma else registers,
                    since,
                    earlier,
                )
                for until, registers, since, earlier in dangers
            ]
        now += operation.wait_states
        reach, registers = _reach(operation, target)
        if reach:
            dangers.append((now + reach, registers, now, instruction))


def _judge(earlier: Instruction, later: Instruction, between: int, target: Target) -> None:
    for needed, registers, what in _needs(earlier.operation, later.operation, target):
        if registers and between < needed:
            cause = (
                f"hazard on {first_name(registers)}: {what}, "
                f"which needs {needed} wait state{'s' * (needed > 1)} and has {between}"
            )
            raise Violation("hazard", cause, earlier=earlier, instruction=later)


def check_replay(path: Sequence[Instruction]) -> None:
    """With xnack, a run of memory instructions may be repeated, so it must not overwrite its own inputs."""
    run: deque[Instruction] = deque(maxlen=_REPLAY_WINDOW)
    for instruction in path:
        operation = instruction.operation
        if run and operation.unit is not run[0].operation.unit:
            run.clear()
        if operation.unit not in _MEMORY_UNITS:
            continue
        reads, writes = operation.read_mask, 0
        for earlier in run:
            reads |= earlier.operation.read_mask
            writes |= earlier.operation.write_mask
        # Stores alone leave nothing to replay.
        if writes and (clash := reads & (writes | operation.write_mask)):
            involved = (
                other for other in run if (other.operation.read_mask | other.operation.write_mask) & clash
            )
            cause = (
                f"hazard on {first_name(clash)}: a run of memory instructions overwrites its own input, so "
                "xnack cannot replay it; it needs 1 wait state, or an xnack- target"
            )
            raise Violation("hazard", cause, earlier=next(involved, run[-1]), instruction=instruction)
        run.append(instruction)


def most_recent(path: Sequence[Instruction]) -> Recent:
    """The end of `path` that can still endanger what follows."""
    elapsed = 0
    for start in range(len(path) - 1, -1, -1):
        elapsed += path[start].operation.wait_states
        if elapsed > LONGEST_WAIT:
            return tuple(path[start:])
    return tuple(path)
