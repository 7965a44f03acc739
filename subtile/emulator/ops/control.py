"""Branches, waits and other instructions that steer a wave."""

import functools
from collections.abc import Callable

from subtile.emulator import taint
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import EXEC, FP16_OVERFLOW, KEEP_DENORMALS, MODE, SCC, U32, VCC
from subtile.emulator.operation import Action, Operation, Unit
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves

_HW_REG_MODE = 1
_CODE_BASE = 0x7FFF_0000_0000
"""Where the ELF image is taken to be loaded."""

# The registers tested, and whether the branch is taken when they are zero.
_CONDITIONS = {
    "s_cbranch_scc0": ((SCC,), True),
    "s_cbranch_scc1": ((SCC,), False),
    "s_cbranch_vccz": ((VCC, VCC + 1), True),
    "s_cbranch_vccnz": ((VCC, VCC + 1), False),
    "s_cbranch_execz": ((EXEC, EXEC + 1), True),
    "s_cbranch_execnz": ((EXEC, EXEC + 1), False),
    "s_branch": ((), True),
}


def _refuse_garbage(registers: tuple[int, ...]) -> Action:
    return functools.partial(taint.require_clean, registers=registers, use="a branch")


def _branch(statement: Statement) -> Operation:
    tested, if_zero = _CONDITIONS[statement.mnemonic]
    offset = 4 * statement.signed_immediate

    def jump(waves: Waves) -> list[int | None]:
        target = waves.at.branch_target
        if not tested:
            return [target] * waves.count
        pairs = zip(waves.s[tested[0]], waves.s[tested[-1]], strict=True)
        return [target if (low | high == 0) == if_zero else None for low, high in pairs]

    return Operation(
        Unit.CONTROL, run_tainted=_refuse_garbage(tested), reads=tested, jump=jump, branch_offset=offset
    )


def _entry_address(waves: Waves) -> int:
    return _CODE_BASE + waves.environment.kernel.entry_address


def _program_counter(statement: Statement) -> Operation:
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
    return Operation(Unit.SALU, run, run_tainted, reads=source, writes=saved, jump=jump)


def _set_mode(statement: Statement) -> Operation:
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

    return Operation(Unit.SALU, run, writes=(MODE,))


def _waitcnt(statement: Statement) -> Operation:
    statement.modifiers.clear()
    bits = statement.immediate
    vmcnt, lgkmcnt = bits & 15 | bits >> 14 << 4, bits >> 8 & 15
    return Operation(Unit.CONTROL, lambda waves: waves.counters.wait(vmcnt, lgkmcnt), waits=(vmcnt, lgkmcnt))


def _nop(statement: Statement) -> Operation:
    return Operation(Unit.CONTROL, wait_states=(statement.immediate & 15) + 1)


def _end(statement: Statement) -> Operation:
    # The hardware waits for everything that is outstanding before it ends a wave.
    return Operation(Unit.CONTROL, lambda waves: waves.counters.wait(0, 0))


def _no_effect_on_state(statement: Statement) -> Operation:
    return Operation(Unit.CONTROL)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **dict.fromkeys(_CONDITIONS, _branch),
    **dict.fromkeys(("s_getpc_b64", "s_setpc_b64", "s_swappc_b64"), _program_counter),
    # The scheduler acts on a barrier. The others change only timing, or caches that are not modelled.
    **dict.fromkeys(("s_barrier", "s_setprio", "s_sleep", "s_icache_inv", "v_nop"), _no_effect_on_state),
    "s_setreg_imm32_b32": _set_mode,
    "s_waitcnt": _waitcnt,
    "s_nop": _nop,
    "s_endpgm": _end,
}
