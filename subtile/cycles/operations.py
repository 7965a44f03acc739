"""What an instruction asks of the compute unit."""

from enum import IntEnum
from typing import NamedTuple

from subtile.emulator.operation import Instruction, Matrix, Trait, Unit
from subtile.target import timing
from subtile.target.timing import PASS, PIPELINES


class IssueKind(IntEnum):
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


class TimedInstruction(NamedTuple):
    address: int
    text: str
    kind: IssueKind
    pipelines: timing.Pipelines
    cycles: int  # for which it holds its wave or, if an MFMA, the matrix unit
    blocks_valu: int = 0  # cycles after an MFMA's issue in which no vector instruction issues
    blocks_memory: int = 0  # the same for LDS and memory instructions
    needs_idle_matrix_unit: bool = False
    vmcnt: int | None = None
    lgkmcnt: int | None = None  # of LDS accesses
    awaits_scalars: bool = False
    copy_counter: str = ""  # of an asynchronous or tensor instruction
    copy_counts: tuple[tuple[str, int], ...] = ()  # that a wait asks of those counters
    priority: int = 0
    branch_target: int | None = None


_BY_MNEMONIC = {
    "s_barrier_wait": IssueKind.BARRIER,  # its signal is taken to stand just before it
    "s_barrier": IssueKind.BARRIER,
    "s_nop": IssueKind.NOP,
    "s_setprio": IssueKind.PRIORITY,
    "s_endpgm": IssueKind.END,
}
_BY_UNIT = {
    Unit.MFMA: IssueKind.MFMA,
    Unit.VALU: IssueKind.VALU,
    Unit.LDS: IssueKind.LDS,
    Unit.VMEM: IssueKind.MEMORY,
    Unit.SMEM: IssueKind.SCALAR_LOAD,
}
_WIDE_FACTOR = 8  # registers; only the 8-bit inputs of f8f6f4 take so many


def operation(target: str, instruction: Instruction) -> TimedInstruction:
    decoded = instruction.operation
    kind = _BY_MNEMONIC.get(decoded.mnemonic, _BY_UNIT.get(decoded.unit, IssueKind.SALU))
    pipelines = PIPELINES[target]
    plain = TimedInstruction(instruction.address, decoded.text, kind, pipelines, pipelines.slot)
    if decoded.mfma:
        return _matrix(plain, decoded.mfma)
    if decoded.traits & Trait.BRANCH:
        return plain._replace(kind=IssueKind.BRANCH, branch_target=instruction.branch_target)
    if (counts := decoded.waits) is not None:
        return plain._replace(
            kind=IssueKind.WAIT,
            vmcnt=counts.get("vmcnt", counts.get("loadcnt")),
            lgkmcnt=counts.get("lgkmcnt", counts.get("dscnt")),
            awaits_scalars=counts.get("lgkmcnt", counts.get("kmcnt")) == 0,  # they return out of order
            copy_counts=tuple((name, counts[name]) for name in ("asynccnt", "tensorcnt") if name in counts),
        )
    if decoded.traits & Trait.COPY:
        return plain._replace(
            copy_counter="tensorcnt" if decoded.mnemonic.startswith("tensor") else "asynccnt"
        )
    if kind is IssueKind.PRIORITY:
        return plain._replace(priority=instruction.encoding[0])
    if decoded.traits & Trait.TRANSCENDENTAL:
        return plain._replace(cycles=pipelines.transcendental_slots * pipelines.slot)
    if decoded.traits & Trait.SWAP:
        return plain._replace(cycles=timing.LANE_SWAP)
    packed = bool(decoded.traits & Trait.PACKED_F32)
    return plain._replace(cycles=pipelines.slot * decoded.wait_states, needs_idle_matrix_unit=packed)


def _matrix(plain: TimedInstruction, mfma: Matrix) -> TimedInstruction:
    pipelines, cycles = plain.pipelines, mfma.passes * PASS
    delay = min(pipelines.mfma_delay, cycles - PASS)
    if mfma.pipeline in ("f32", "f64") or pipelines.matrix_is_vector_alu:
        blocks_valu = cycles  # f32 instructions, and RDNA's, run on the vector ALU
    elif _WIDE_FACTOR in (len(mfma.a), len(mfma.b)):
        blocks_valu = pipelines.wide_mfma_delay
    else:
        blocks_valu = delay
    return plain._replace(cycles=cycles, blocks_valu=blocks_valu, blocks_memory=delay)
