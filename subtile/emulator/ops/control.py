"""Branches and other instructions that steer a wave."""

from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import F32_DENORMAL_SHIFT, FP16_OVERFLOW, KEEP_DENORMALS, SCC, U32
from subtile.emulator.operation import Operation, Role, Trait, Unit
from subtile.emulator.ops import scalar as scalar_alu
from subtile.emulator.ops.issue_modes import set_mode
from subtile.emulator.records import EMPTY, build, scalar
from subtile.emulator.syntax import Statement, in_registers

_HW_REG_MODE, _HW_REG_SCHED_MODE = 1, 26
_DEPENDENCY_MODE, _EXPERT = 3, 2  # of SCHED_MODE, whose other bits change only the timing
_CLUSTER_ID = 28 | 6 << 6 | 3 << 11  # four bits of IB_STS2
_CDNA5_MODE_BITS = 0xFF << 12 | 7 << 24  # the MSBs, and switches for prefetch, replay and scratch

_HINTS = (
    "s_setprio",
    "s_sleep",
    "s_icache_inv",
    "s_delay_alu",
    "s_clause",
    "s_set_inst_prefetch_distance",
    "s_setprio_inc_wg",
    "s_prefetch_inst",
    "s_prefetch_inst_pc_rel",
    "s_prefetch_data",
)
"""These change only timing."""

# Whether the branch is taken when the register in its name is zero.
_CONDITIONS = {"scc0": True, "scc1": False, "vccz": True, "vccnz": False, "execz": True, "execnz": False}


def _branch(statement: Statement) -> Operation:
    condition, architecture = statement.mnemonic.removeprefix("s_cbranch_"), statement.architecture
    tested = {"scc": (SCC,), "vcc": architecture.vcc, "exe": architecture.exec}.get(condition[:3])
    offset, slots = 4 * statement.signed_immediate, [scalar(in_registers(*tested)) if tested else EMPTY]
    fields = offset & U32, _CONDITIONS.get(condition, True)
    operation = build(statement, Unit.CONTROL, "branch", slots, fields, Trait.BRANCH)
    operation.branch_offset = offset
    return operation


def _program_counter(statement: Statement) -> Operation:
    """`s_getpc_b64` saves the next instruction's address, `s_setpc_b64` jumps, `s_swappc_b64` does both."""
    operands, jumps = statement.operands, statement.mnemonic != "s_getpc_b64"
    if any(len(operand.registers) != 2 for operand in operands):
        raise Unmodelled("this kind of operand")
    saved = EMPTY if statement.mnemonic == "s_setpc_b64" else scalar(operands[0], "u64", Role.WRITE)
    slots = saved, scalar(operands[-1], "u64") if jumps else EMPTY
    return build(statement, Unit.SALU, "program_counter", slots, (), Trait.BRANCH * jumps)


def _set_register(statement: Statement) -> Operation:
    """Bind `s_setreg_imm32_b32`, for the fields that are modelled."""
    bits, literal = statement.immediate, int.from_bytes(statement.encoding[4:], "little")
    register, shift, size = bits & 63, bits >> 6 & 31, (bits >> 11) + 1
    field = (1 << size) - 1 << shift & U32
    value, msbs = literal << shift & field, None
    if statement.architecture.is_cdna5 and register == _HW_REG_SCHED_MODE:
        return _set_scheduling(statement, field & _DEPENDENCY_MODE, value & _DEPENDENCY_MODE)
    if statement.architecture.is_cdna5:  # whatever the field, the literal's bits 19:12 become the MSBs
        value, msbs = value & ~_CDNA5_MODE_BITS, literal >> 14 & 63 | (literal >> 12 & 3) << 6
    if register != _HW_REG_MODE or value & ~(KEEP_DENORMALS | FP16_OVERFLOW):
        raise Unmodelled("this hardware register field")
    return set_mode(statement, field, value, msbs)


def _set_scheduling(statement: Statement, field: int, value: int) -> Operation:
    if value not in (0, _EXPERT):
        raise Unmodelled("a scheduling mode other than 0 and 2")
    operation = _hint(statement)
    operation.is_expert_mode = bool(value) if field & _EXPERT else None
    return operation


def _get_register(statement: Statement) -> Operation:
    """Bind the `s_getreg_b32` by which CDNA5's compilers ask for the cluster's number. There is none."""
    if not statement.architecture.is_cdna5 or statement.immediate != _CLUSTER_ID:
        raise Unmodelled("this hardware register field")
    result = statement.text.partition(" ")[2].partition(",")[0]
    move = Statement(f"s_mov_b32 {result}, 0", statement.encoding, statement.architecture)
    move.text, move.spelling = statement.text, statement.spelling
    return scalar_alu.binders()["s_mov_b32"](move)


def _set_denormals(statement: Statement) -> Operation:
    return set_mode(statement, KEEP_DENORMALS, statement.immediate << F32_DENORMAL_SHIFT & KEEP_DENORMALS)


def _hint(statement: Statement) -> Operation:
    statement.modifiers.clear()
    return build(statement, Unit.CONTROL, "nothing")


def _nop(statement: Statement) -> Operation:
    operation = _hint(statement)
    operation.wait_states = (statement.immediate & 15) + 1
    return operation


def _message(statement: Statement) -> Operation:
    if "MSG_DEALLOC_VGPRS" not in statement.text:
        raise Unmodelled("this message")
    return _hint(statement)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **dict.fromkeys(("s_branch", *(f"s_cbranch_{name}" for name in _CONDITIONS)), _branch),
    **dict.fromkeys(("s_getpc_b64", "s_setpc_b64", "s_swappc_b64"), _program_counter),
    **dict.fromkeys(_HINTS, _hint),
    "v_nop": lambda statement: build(statement, Unit.VALU, "nothing"),
    "s_sendmsg": _message,
    "s_denorm_mode": _set_denormals,
    "s_setreg_imm32_b32": _set_register,
    "s_getreg_b32": _get_register,
    "s_nop": _nop,
}
