"""What an instruction asks of the compute unit."""

from enum import IntEnum
from typing import NamedTuple

from subtile.cycles import constants
from subtile.cycles.constants import PIPELINES, SLOT
from subtile.emulator.operation import Instruction, Trait, Unit
from subtile.emulator.ops.mfma import Mfma


class Kind(IntEnum):
    MFMA = 0
    VALU = 1
    LDS = 2
    MEMORY = 3
    SALU = 4
    SCALAR_LOAD = 5
    BRANCH = 6
    WAIT = 7
    BARRIER = 8
    NOP = 9
    PRIORITY = 10
    END = 11


class Operation(NamedTuple):
    address: int
    text: str
    kind: Kind
    cycles: int = SLOT  # for which it holds its wave or, if an MFMA, the matrix unit
    blocks_valu: int = 0  # cycles after an MFMA's issue in which no vector instruction issues
    blocks_memory: int = 0  # the same for LDS and memory instructions
    needs_idle_matrix_unit: bool = False
    vmcnt: int | None = None
    lgkmcnt: int | None = None
    priority: int = 0
    branch_target: int | None = None


_BY_MNEMONIC = {
    "s_waitcnt": Kind.WAIT,
    "s_barrier": Kind.BARRIER,
    "s_nop": Kind.NOP,
    "s_setprio": Kind.PRIORITY,
    "s_endpgm": Kind.END,
}
_BY_UNIT = {
    Unit.MFMA: Kind.MFMA,
    Unit.VALU: Kind.VALU,
    Unit.LDS: Kind.LDS,
    Unit.VMEM: Kind.MEMORY,
    Unit.SMEM: Kind.SCALAR_LOAD,
}
_WIDE_FACTOR = 8  # registers; only the 8-bit inputs of f8f6f4 take so many


def operation(target: str, instruction: Instruction) -> Operation:
    decoded = instruction.operation
    kind = _BY_MNEMONIC.get(decoded.mnemonic, _BY_UNIT.get(decoded.unit, Kind.SALU))
    plain = Operation(instruction.address, decoded.text, kind)
    if decoded.mfma:
        return _matrix(target, plain, decoded.mfma)
    if decoded.jump:
        return plain._replace(kind=Kind.BRANCH, branch_target=instruction.branch_target)
    if decoded.waits:
        return plain._replace(vmcnt=decoded.waits[0], lgkmcnt=decoded.waits[1])
    if kind is Kind.PRIORITY:
        return plain._replace(priority=instruction.encoding[0])
    if decoded.traits & Trait.TRANSCENDENTAL:
        return plain._replace(cycles=constants.TRANSCENDENTAL)
    if decoded.traits & Trait.SWAP:
        return plain._replace(cycles=constants.LANE_SWAP)
    packed = bool(decoded.traits & Trait.PACKED_F32)
    return plain._replace(cycles=SLOT * decoded.wait_states, needs_idle_matrix_unit=packed)


def _matrix(target: str, plain: Operation, mfma: Mfma) -> Operation:
    pipelines, cycles = PIPELINES[target], mfma.passes * SLOT
    delay = min(pipelines.mfma_delay, cycles - SLOT)
    if not mfma.is_xdl:
        blocks_valu = cycles  # f32 instructions run on the vector ALU
    elif _WIDE_FACTOR in (len(mfma.a.registers), len(mfma.b.registers)):
        blocks_valu = pipelines.wide_mfma_delay
    else:
        blocks_valu = delay
    return plain._replace(cycles=cycles, blocks_valu=blocks_valu, blocks_memory=delay)
