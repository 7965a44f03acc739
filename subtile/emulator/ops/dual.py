"""VOPD: two vector instructions in one encoding, both of which read before either writes."""

from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Unit
from subtile.emulator.ops import vector
from subtile.emulator.ops.vector_engine import build
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves


def _half(text: str, whole: Statement) -> Statement:
    text = text.replace("v_dual_", "v_") + ", vcc_lo" * text.startswith("v_dual_cndmask")
    half = Statement(text, whole.encoding, whole.target)
    if half.mnemonic not in vector.OPS:
        raise Unmodelled(f"the opcode {half.spelling} in a dual instruction")
    return half


def bind(statement: Statement) -> Runnable:
    halves = [_half(text, statement) for text in statement.text.split(" :: ")]
    statement.modifiers.clear()
    both = build([vector.part_of(half) for half in halves])
    first, second = (vector.BINDERS[half.mnemonic](half) for half in halves)
    if first.write_mask & second.read_mask:
        first, second = second, first
    if first.write_mask & second.read_mask:
        return both
    run_first, run_second = first.run, second.run

    def run(waves: Waves) -> None:  # each half can then take its fast path
        run_first(waves)
        run_second(waves)

    return Runnable(Unit.VALU, run, both.run_tainted, reads=both.reads, writes=both.writes)
