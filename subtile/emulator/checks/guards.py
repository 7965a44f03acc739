"""RDNA's hazards. Time alone does not cure them: each needs a guard, a certain instruction in between.

"Guide" is the RDNA3 or RDNA4 ISA guide. "LLVM" is GCNHazardRecognizer.cpp and AMDGPUWaitSGPRHazards.cpp.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from subtile.emulator.checks.hazard_rules import Side, factors, read, regardless, written
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import EXEC_MASK, M0, VCC, VECTOR_MASK, first_name
from subtile.emulator.operation import Instruction, Operation, Trait, Unit
from subtile.emulator.targets import Target

_VCC = 3 << VCC
_SGPRS = (1 << M0) - 1 & ~_VCC
_EVEN = int("01" * (M0 // 2), 2)
_VALU, _WMMA = (Unit.VALU,), (Unit.MFMA,)
_SALU = (Unit.SALU, Unit.CONTROL)


class Guard(NamedTuple):
    what: str
    first: Side
    second: Side
    needs: str
    is_guard: Callable[[Operation], object]
    source: str
    applies: Callable[[Target], bool]
    lasts: tuple[int, int] | None = None
    """If given, the danger also ends after this many VALU instructions, or this many transcendentals."""
    only_once_read: bool = False
    """Whether it concerns only SGPRs of an aligned pair that the VALU has read at some earlier time."""


def _is_valu(operation: Operation) -> bool:
    return operation.unit is Unit.VALU or operation.unit is Unit.MFMA


def _waits_for(counter: str, operation: Operation) -> bool:
    return bool(operation.waits and operation.waits.get(counter) == 0)


def _commits_scalars(counter: str, by_salu_read_of: int = 0) -> Callable[[Operation], object]:
    """Besides the wait, LLVM counts a buffer or scalar memory instruction, and some reads by the SALU."""
    return lambda operation: (
        _waits_for(counter, operation)
        or operation.unit is Unit.SMEM
        or operation.mnemonic.startswith("buffer_")
        or (operation.unit in _SALU and operation.read_mask & by_salu_read_of)
    )


def _has_sgpr_hazard(target: Target) -> bool:
    return "valu-read-sgpr-hazard" in target.bugs


# fmt: off
GUARDS = (
    Guard("a WMMA's result is the next WMMA's A or B", Side(_WMMA, written()), Side(_WMMA, factors),
          "v_nop or another VALU instruction", _is_valu, "guide, WMMA", lambda target: True),
    Guard("v_permlane follows a compare into EXEC",
          Side(_VALU, written(EXEC_MASK)), Side(_VALU, regardless, Trait.SWAP),
          "a VALU instruction other than v_nop", lambda op: _is_valu(op) and op.mnemonic != "v_nop",
          "LLVM", lambda target: "vcmpx-permlane-hazard" in target.bugs),
    Guard("a transcendental's result is read",
          Side(_VALU, written(VECTOR_MASK), Trait.TRANSCENDENTAL), Side(_VALU + _WMMA, read),
          "s_waitcnt_depctr 0xfff", lambda op: _waits_for("va_vdst", op) or op.unit in (Unit.LDS, Unit.VMEM),
          "LLVM", lambda target: "valu-trans-use-hazard" in target.bugs, lasts=(6, 2)),
    Guard("a scalar that the SALU wrote is read",
          Side((Unit.SALU,), written(_SGPRS | _VCC)), Side(_SALU + _VALU, read),
          "s_wait_alu 0xfffe", _commits_scalars("sa_sdst"),
          "guide, 5.7", _has_sgpr_hazard, only_once_read=True),
    Guard("a scalar that the VALU wrote is read by the VALU", Side(_VALU, written(_SGPRS)), Side(_VALU, read),
          "s_wait_alu 0xf1ff", _commits_scalars("va_sdst", _SGPRS),
          "guide, 5.7", _has_sgpr_hazard, only_once_read=True),
    Guard("VCC that the VALU wrote is read by the VALU", Side(_VALU, written(_VCC)), Side(_VALU, read),
          "s_wait_alu 0xfffd", _commits_scalars("va_vcc", _VCC),
          "guide, 5.7", _has_sgpr_hazard, only_once_read=True),
)
# fmt: on


class _Danger(NamedTuple):
    guard: int
    """An index into `GUARDS`."""
    registers: int
    instruction: Instruction
    valus: int = 0
    transcendentals: int = 0


class State(NamedTuple):
    once_read: int = 0
    """The SGPR pairs that the VALU has read."""
    dangers: tuple[_Danger, ...] = ()


@functools.cache
def _guards_after(target: Target, unit: Unit, traits: int) -> list[tuple[int, Guard]]:
    return [row for row in enumerate(GUARDS) if row[1].applies(target) and row[1].first.matches(unit, traits)]


@functools.lru_cache(maxsize=1 << 15)
def _effects(operation: Operation, target: Target) -> tuple[int, tuple[tuple[int, int, bool], ...]]:
    """Give the SGPR pairs that an instruction makes once read, and the dangers that it may start."""
    scalars = (
        operation.read_mask & (_SGPRS | _VCC)
        if operation.unit is Unit.VALU and _has_sgpr_hazard(target)
        else 0
    )
    guards = _guards_after(target, operation.unit, operation.traits)
    started = ((index, guard.first.registers(operation), guard.only_once_read) for index, guard in guards)
    return ((scalars | scalars >> 1) & _EVEN) * 3, tuple(each for each in started if each[1])


def check(before: State, block: Sequence[Instruction], target: Target) -> State:
    once_read, dangers = before
    for instruction in block:
        if dangers:
            dangers = tuple(filter(None, [_past(danger, instruction) for danger in dangers]))
        pairs, started = _effects(instruction.operation, target)
        once_read |= pairs
        for index, written_registers, only_once_read in started:
            if registers := written_registers & once_read if only_once_read else written_registers:
                dangers += (_Danger(index, registers, instruction),)
    return State(once_read, dangers)


def _past(danger: _Danger, instruction: Instruction) -> _Danger | None:
    """Give what is left of a danger after `instruction`, or raise if that is the one endangered."""
    guard, operation = GUARDS[danger.guard], instruction.operation
    clash = danger.registers & guard.second.registers(operation) if _is_second(guard, operation) else 0
    if clash:
        cause = f"hazard on {first_name(clash)}: {guard.what}, which needs {guard.needs} in between"
        raise Violation("hazard", cause, earlier=danger.instruction, instruction=instruction)
    if guard.is_guard(operation):
        return None
    if guard.only_once_read and danger.registers & operation.write_mask:  # the later write takes its place
        left = danger.registers & ~operation.write_mask
        return danger._replace(registers=left) if left else None
    if guard.lasts and _is_valu(operation):
        ages = danger.valus + 1, danger.transcendentals + bool(operation.traits & Trait.TRANSCENDENTAL)
        is_over = ages[0] >= guard.lasts[0] or ages[1] >= guard.lasts[1]
        return None if is_over else _Danger(*danger[:3], *ages)
    return danger


def _is_second(guard: Guard, operation: Operation) -> bool:
    return guard.second.matches(operation.unit, operation.traits)
