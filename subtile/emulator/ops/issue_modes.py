"""CDNA's VSKIP and register indexing, which change what the vector instructions after them mean.

A wave's mode is part of its path: code is decoded again for each mode in which it is reached.
"""

import re
from collections.abc import Callable

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.hardware import M0
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops.scalar import reader
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import IssueMode, Waves

_VECTOR_OPERAND = re.compile(r"\b([va])(\d+|\[\d+:\d+\])")
_DESTINATION_BIT = 3
_INDEX_BITS = 0xF0FF


def indexed(text: str, mode: IssueMode, destinations: int) -> str:
    """A VALU instruction's text, with the index added to the vector registers that the mode names."""

    def moved(match: re.Match[str]) -> str:
        return match[1] + re.sub(r"\d+", lambda number: str(int(number[0]) + mode.offset), match[2])

    operands = text.split(", ")
    for position, operand in enumerate(operands):
        bit = _DESTINATION_BIT if position < destinations else position - destinations
        if mode.indexed >> bit & 1:
            operands[position] = _VECTOR_OPERAND.sub(moved, operand)
    return ", ".join(operands)


def _switch(
    statement: Statement,
    reads: tuple[int, ...],
    modes: Callable[[Waves], list[IssueMode]],
    writes: tuple[int, ...] = (),
) -> Runnable:
    statement.modifiers.clear()

    def run(waves: Waves) -> None:
        waves.next_modes = modes(waves)

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, reads, "a branch")
        run(waves)

    return Runnable(Unit.SALU, run, run_tainted, reads=reads, writes=writes, traits=Trait.SWITCH)


def _set_vskip(statement: Statement) -> Runnable:
    word, bit = statement.operands
    read_word, read_bit = reader(word), reader(bit)

    def modes(waves: Waves) -> list[IssueMode]:
        pairs = zip(read_word(waves), read_bit(waves), strict=True)
        return [waves.issue_mode._replace(skips=bool(value >> (shift & 31) & 1)) for value, shift in pairs]

    return _switch(statement, word.registers + bit.registers, modes)


def _start_indexing(statement: Statement) -> Runnable:
    source, operands = statement.operand(0), statement.encoding[1] & 15
    read_index = reader(source)

    def modes(waves: Waves) -> list[IssueMode]:
        indices = [value & 0xFF for value in read_index(waves)]
        pairs = zip(waves.s[M0], indices, strict=True)
        waves.s[M0] = [old & ~_INDEX_BITS | operands << 12 | index for old, index in pairs]
        return [waves.issue_mode._replace(indexed=operands, offset=index) for index in indices]

    return _switch(statement, source.registers, modes, (M0,))


def _stop_indexing(statement: Statement) -> Runnable:
    return _switch(statement, (), lambda waves: [IssueMode(waves.issue_mode.skips)] * waves.count)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    "s_setvskip": _set_vskip,
    "s_set_gpr_idx_on": _start_indexing,
    "s_set_gpr_idx_off": _stop_indexing,
}
