"""Branches, waits and other instructions that steer a wave."""

import functools
from collections.abc import Callable

from subtile.emulator import taint
from subtile.emulator.action import Action, Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import FP16_OVERFLOW, KEEP_DENORMALS, MODE, SCC, U32
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves

_HW_REG_MODE = 1
_CODE_BASE = 0x7FFF_0000_0000
"""Where the ELF image is taken to be loaded."""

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


def _waitcnt(statement: Statement) -> Runnable:
    statement.modifiers.clear()
    bits = statement.immediate
    counts = {"vmcnt": bits & 15 | bits >> 14 << 4, "lgkmcnt": bits >> 8 & 15}
    return Runnable(Unit.CONTROL, lambda waves: waves.in_flight.wait(counts), waits=counts)


def _nop(statement: Statement) -> Runnable:
    return Runnable(Unit.CONTROL, wait_states=(statement.immediate & 15) + 1)


def _end(statement: Statement) -> Runnable:
    # The hardware waits for everything that is outstanding before it ends a wave.
    return Runnable(Unit.CONTROL, lambda waves: waves.in_flight.drain(), traits=Trait.END)


def _barrier(statement: Statement) -> Runnable:
    """The scheduler holds the waves here."""
    return Runnable(Unit.CONTROL, traits=Trait.BARRIER)


def _no_effect_on_state(statement: Statement) -> Runnable:
    return Runnable(Unit.CONTROL)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **dict.fromkeys(("s_branch", *(f"s_cbranch_{name}" for name in _CONDITIONS)), _branch),
    **dict.fromkeys(("s_getpc_b64", "s_setpc_b64", "s_swappc_b64"), _program_counter),
    # These change only timing, or caches that are not modelled.
    **dict.fromkeys(("s_setprio", "s_sleep", "s_icache_inv", "v_nop"), _no_effect_on_state),
    "s_setreg_imm32_b32": _set_mode,
    "s_waitcnt": _waitcnt,
    "s_nop": _nop,
    "s_barrier": _barrier,
    "s_endpgm": _end,
}
