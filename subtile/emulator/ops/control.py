"""Branches and other instructions that steer a wave."""

import functools
from collections.abc import Callable

from subtile.emulator import taint
from subtile.emulator.action import Action, Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import F32_DENORMAL_SHIFT, FP16_OVERFLOW, KEEP_DENORMALS, MODE, SCC, U32
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves

_HW_REG_MODE = 1
_CODE_BASE = 0x7FFF_0000_0000
"""Where the ELF image is taken to be loaded."""

_HINTS = ("s_setprio", "s_sleep", "s_icache_inv", "s_delay_alu", "s_clause", "s_set_inst_prefetch_distance")
"""These change only timing."""

# Whether the branch is taken when the register in its name is zero.
_CONDITIONS = {"scc0": True, "scc1": False, "vccz": True, "vccnz": False, "execz": True, "execnz": False}


def _refuse_garbage(registers: tuple[int, ...]) -> Action:
    return functools.partial(taint.require_clean, registers=registers, use="a branch")


def _branch(statement: Statement) -> Runnable:
    condition, architecture = statement.mnemonic.removeprefix("s_cbranch_"), statement.architecture
    tested = {"scc": (SCC,), "vcc": architecture.vcc, "exe": architecture.exec}.get(condition[:3], ())
    if_zero = _CONDITIONS.get(condition)
    offset = 4 * statement.signed_immediate

    def jump(waves: Waves) -> list[int | None]:
        target = waves.at.branch_target
        if not tested:
            return [target] * waves.count
        pairs = zip(waves.s[tested[0]], waves.s[tested[-1]], strict=True)
        return [target if (low | high == 0) == if_zero else None for low, high in pairs]

    return Runnable(
        Unit.CONTROL,
        run_tainted=_refuse_garbage(tested),
        jump=jump,
        reads=tested,
        traits=Trait.BRANCH,
        branch_offset=offset,
    )


def _entry_address(waves: Waves) -> int:
    return _CODE_BASE + waves.environment.kernel.entry_address


def _program_counter(statement: Statement) -> Runnable:
    """`s_getpc_b64` saves the next instruction's address, `s_setpc_b64` jumps, `s_swappc_b64` does both."""
    operands = [operand.registers for operand in statement.operands]
    saved = () if statement.mnemonic == "s_setpc_b64" else operands[0]
    source = () if statement.mnemonic == "s_getpc_b64" else operands[-1]

    def save(waves: Waves) -> None:
        address = _entry_address(waves) + waves.at.address + waves.at.size
        for register, word in zip(saved, (address & U32, address >> 32), strict=False):
            waves.s[register] = [word] * waves.count

    def run(waves: Waves) -> None:
        if source:
            pairs = zip(waves.s[source[0]], waves.s[source[1]], strict=True)
            waves.computed_targets = [(low | high << 32) - _entry_address(waves) for low, high in pairs]
        save(waves)

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, source, "a branch")
        taint.clear_active(waves, saved)
        run(waves)

    jump = (lambda waves: waves.computed_targets) if source else None
    return Runnable(
        Unit.SALU, run, run_tainted, jump, reads=source, writes=saved, traits=Trait.BRANCH if jump else 0
    )


def _set_mode(statement: Statement) -> Runnable:
    """`s_setreg_imm32_b32`, for the fields of MODE that are modelled."""
    register, shift, size = (
        statement.immediate & 63,
        statement.immediate >> 6 & 31,
        (statement.immediate >> 11) + 1,
    )
    field = (1 << size) - 1 << shift
    value = int.from_bytes(statement.encoding[4:], "little") << shift & field
    if register != _HW_REG_MODE or value & ~(KEEP_DENORMALS | FP16_OVERFLOW):
        raise Unmodelled("this hardware register field")

    def run(waves: Waves) -> None:
        waves.mode = waves.mode & ~field | value

    return Runnable(Unit.SALU, run, writes=(MODE,))


def _nop(statement: Statement) -> Runnable:
    return Runnable(Unit.CONTROL, wait_states=(statement.immediate & 15) + 1)


def _set_denormals(statement: Statement) -> Runnable:
    value = statement.immediate << F32_DENORMAL_SHIFT & KEEP_DENORMALS

    def run(waves: Waves) -> None:
        waves.mode = waves.mode & ~KEEP_DENORMALS | value

    return Runnable(Unit.SALU, run, writes=(MODE,))


def _message(statement: Statement) -> Runnable:
    if "MSG_DEALLOC_VGPRS" not in statement.text:
        raise Unmodelled("this message")
    return Runnable(Unit.CONTROL)


def _hint(statement: Statement) -> Runnable:
    statement.modifiers.clear()
    return Runnable(Unit.CONTROL)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **dict.fromkeys(("s_branch", *(f"s_cbranch_{name}" for name in _CONDITIONS)), _branch),
    **dict.fromkeys(("s_getpc_b64", "s_setpc_b64", "s_swappc_b64"), _program_counter),
    **dict.fromkeys(_HINTS, _hint),
    "v_nop": lambda statement: Runnable(Unit.VALU),
    "s_sendmsg": _message,
    "s_denorm_mode": _set_denormals,
    "s_setreg_imm32_b32": _set_mode,
    "s_nop": _nop,
}
