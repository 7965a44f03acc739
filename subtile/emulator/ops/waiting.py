"""Instructions that wait: for a counter, or for the other waves of the workgroup."""

import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import U32
from subtile.emulator.native import MOST_COUNTERS
from subtile.emulator.operation import Operation, Trait, Unit
from subtile.emulator.records import build
from subtile.emulator.syntax import Statement

# The lowest bit and the width of each field of `s_waitcnt_depctr` that guards a hazard.
_ALU_FIELDS = {"sa_sdst": (0, 1), "va_vcc": (1, 1), "vm_vsrc": (2, 3), "va_sdst": (9, 3), "va_vdst": (12, 4)}
_WORKGROUP_BARRIER = 0xFFFF


def _waiting_for(statement: Statement, counts: dict[str, int]) -> Operation:
    fields = [counts.get(counter.name, U32) for counter in statement.architecture.counters.distinct]
    operation = build(
        statement, Unit.CONTROL, "wait_counters", (), fields + [U32] * (MOST_COUNTERS - len(fields))
    )
    operation.waits = counts
    return operation


def _waitcnt(statement: Statement) -> Operation:
    statement.modifiers.clear()
    bits, architecture = statement.immediate, statement.architecture
    if not architecture.is_rdna:
        return _waiting_for(statement, {"vmcnt": bits & 15 | bits >> 14 << 4, "lgkmcnt": bits >> 8 & 15})
    if architecture.counters.loads.name != "vmcnt":
        return _idle(statement)  # RDNA4's guide: s_waitcnt there is s_wait_idle, whatever its operand
    return _waiting_for(statement, {"vmcnt": bits >> 10, "lgkmcnt": bits >> 4 & 63})


def _idle(statement: Statement) -> Operation:
    return _waiting_for(statement, {counter.name: 0 for counter in statement.architecture.counters.distinct})


def _one_counter(name: str, statement: Statement) -> Operation:
    if any(operand.registers for operand in statement.operands):
        raise Unmodelled("a count in a register")
    return _waiting_for(statement, {name: statement.immediate & 63})


def _with_lds(name: str, statement: Statement) -> Operation:
    return _waiting_for(statement, {name: statement.immediate >> 8 & 63, "dscnt": statement.immediate & 63})


def _alu(statement: Statement) -> Operation:
    statement.modifiers.clear()
    operation = build(statement, Unit.CONTROL, "nothing")
    bits = statement.immediate
    operation.waits = {name: bits >> low & (1 << size) - 1 for name, (low, size) in _ALU_FIELDS.items()}
    return operation


def _signal(statement: Statement) -> Operation:
    if statement.operands[0].constant != -1:
        raise Unmodelled("a barrier other than the workgroup's")
    return build(statement, Unit.CONTROL, "barrier_signal")


def _wait_for_signals(statement: Statement) -> Operation:
    if statement.immediate != _WORKGROUP_BARRIER:
        raise Unmodelled("a barrier other than the workgroup's")
    return build(statement, Unit.CONTROL, "barrier_wait", traits=Trait.BARRIER)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{f"s_waitcnt_{name}": functools.partial(_one_counter, name) for name in ("vmcnt", "vscnt", "lgkmcnt")},
    **{
        f"s_wait_{name}": functools.partial(_one_counter, name)
        for name in ("loadcnt", "storecnt", "dscnt", "kmcnt", "asynccnt", "tensorcnt", "xcnt")
    },
    **{f"s_wait_{name}_dscnt": functools.partial(_with_lds, name) for name in ("loadcnt", "storecnt")},
    "s_waitcnt": _waitcnt,
    "s_wait_idle": _idle,
    "s_waitcnt_depctr": _alu,
    "s_barrier": lambda statement: build(statement, Unit.CONTROL, "barrier", traits=Trait.BARRIER),
    "s_barrier_signal": _signal,
    "s_barrier_wait": _wait_for_signals,
    "s_endpgm": lambda statement: build(statement, Unit.CONTROL, "end_program", traits=Trait.END),
}
