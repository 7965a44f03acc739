"""CDNA's VSKIP and register indexing, which change what the vector instructions after them mean.

A wave's mode is part of its path: code is decoded again for each mode in which it is reached.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from subtile.emulator.hardware import M0
from subtile.emulator.operation import Operation, Role, Trait, Unit
from subtile.emulator.records import build, scalar
from subtile.emulator.syntax import Statement, in_registers

_VECTOR_OPERAND = re.compile(r"\b([va])(\d+|\[\d+:\d+\])")
_DESTINATION_BIT = 3


class IssueMode(NamedTuple):
    skips: bool
    indexed: int
    """A bit for each of the three sources and for the destination, to whose register `offset` is added."""
    offset: int

    @classmethod
    def of(cls, bits: int) -> "IssueMode":
        """Unpack the mode that core/control.c keeps."""
        return cls(bool(bits & 1), bits >> 4 & 15, bits >> 8)


def indexed(text: str, mode: IssueMode) -> str:
    """Add the index to the vector registers that the mode names in a VALU instruction's text."""

    def moved(match: re.Match[str]) -> str:
        return match[1] + re.sub(r"\d+", lambda number: str(int(number[0]) + mode.offset), match[2])

    operands = text.split(", ")
    destinations = 2 if "_co_" in text or text.startswith(("v_mad_u64", "v_mad_i64", "v_div_scale")) else 1
    for position, operand in enumerate(operands):
        bit = _DESTINATION_BIT if position < destinations else position - destinations
        if mode.indexed >> bit & 1:
            operands[position] = _VECTOR_OPERAND.sub(moved, operand)
    return ", ".join(operands)


def _set_vskip(statement: Statement) -> Operation:
    word, bit = statement.operands
    return build(statement, Unit.SALU, "set_vskip", [scalar(word), scalar(bit)], (), Trait.SWITCH)


def _start_indexing(statement: Statement) -> Operation:
    statement.modifiers.clear()
    slots = scalar(statement.operand(0)), scalar(in_registers(M0), role=Role.WRITE)
    return build(statement, Unit.SALU, "start_indexing", slots, [statement.encoding[1] & 15], Trait.SWITCH)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    "s_setvskip": _set_vskip,
    "s_set_gpr_idx_on": _start_indexing,
    "s_set_gpr_idx_off": lambda statement: build(statement, Unit.SALU, "stop_indexing", traits=Trait.SWITCH),
}
