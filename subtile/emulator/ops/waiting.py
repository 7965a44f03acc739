"""Instructions that wait: for a counter, or for the other waves of the workgroup."""

import functools
from collections.abc import Callable

from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled, Violation
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves

# The lowest bit and the width of each field of `s_waitcnt_depctr` that guards a hazard.
_ALU_FIELDS = {"sa_sdst": (0, 1), "va_vcc": (1, 1), "va_sdst": (9, 3), "va_vdst": (12, 4)}
_WORKGROUP_BARRIER = 0xFFFF


def _waiting_for(counts: dict[str, int]) -> Runnable:
    return Runnable(Unit.CONTROL, lambda waves: waves.in_flight.wait(counts), waits=counts)


def _waitcnt(statement: Statement) -> Runnable:
    statement.modifiers.clear()
    bits, architecture = statement.immediate, statement.architecture
    if not architecture.is_rdna:
        return _waiting_for({"vmcnt": bits & 15 | bits >> 14 << 4, "lgkmcnt": bits >> 8 & 15})
    if architecture.counters.loads.name != "vmcnt":
        return _idle(statement)  # RDNA4's guide: s_waitcnt there is s_wait_idle, whatever its operand
    return _waiting_for({"vmcnt": bits >> 10, "lgkmcnt": bits >> 4 & 63})


def _idle(statement: Statement) -> Runnable:
    return _waiting_for({counter.name: 0 for counter in statement.architecture.counters})


def _one_counter(name: str, statement: Statement) -> Runnable:
    if any(operand.registers for operand in statement.operands):
        raise Unmodelled("a count in a register")
    return _waiting_for({name: statement.immediate & 63})


def _with_lds(name: str, statement: Statement) -> Runnable:
    return _waiting_for({name: statement.immediate >> 8 & 63, "dscnt": statement.immediate & 63})


def _alu(statement: Statement) -> Runnable:
    statement.modifiers.clear()
    counts = {name: statement.immediate >> low & (1 << size) - 1 for name, (low, size) in _ALU_FIELDS.items()}
    return Runnable(Unit.CONTROL, waits=counts)


def _barrier(statement: Statement) -> Runnable:
    """The scheduler holds the waves here."""
    return Runnable(Unit.CONTROL, Waves.log, traits=Trait.BARRIER)


def _signal(statement: Statement) -> Runnable:
    if statement.operands[0].constant != -1:
        raise Unmodelled("a barrier other than the workgroup's")

    def run(waves: Waves) -> None:
        if waves.in_flight.has_signalled:
            raise Violation("hang", "the wave signals the barrier again before it has waited for it")
        waves.in_flight.has_signalled = True
        waves.log()

    return Runnable(Unit.CONTROL, run)


def _wait_for_signals(statement: Statement) -> Runnable:
    if statement.immediate != _WORKGROUP_BARRIER:
        raise Unmodelled("a barrier other than the workgroup's")

    def run(waves: Waves) -> None:
        if not waves.in_flight.has_signalled:
            raise Violation("hang", "the wave waits for a barrier that it has not signalled")
        waves.in_flight.has_signalled = False

    return Runnable(Unit.CONTROL, run, traits=Trait.BARRIER)


def _end(statement: Statement) -> Runnable:
    def run(waves: Waves) -> None:
        if waves.in_flight.has_signalled:
            raise Violation("hang", "the wave ends after signalling the barrier, which can leave it unusable")
        waves.in_flight.drain()  # as the hardware does before it ends a wave
        waves.log()

    return Runnable(Unit.CONTROL, run, traits=Trait.END)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **{f"s_waitcnt_{name}": functools.partial(_one_counter, name) for name in ("vmcnt", "vscnt", "lgkmcnt")},
    **{
        f"s_wait_{name}": functools.partial(_one_counter, name)
        for name in ("loadcnt", "storecnt", "dscnt", "kmcnt")
    },
    **{f"s_wait_{name}_dscnt": functools.partial(_with_lds, name) for name in ("loadcnt", "storecnt")},
    "s_waitcnt": _waitcnt,
    "s_wait_idle": _idle,
    "s_waitcnt_depctr": _alu,
    "s_barrier": _barrier,
    "s_barrier_signal": _signal,
    "s_barrier_wait": _wait_for_signals,
    "s_endpgm": _end,
}
