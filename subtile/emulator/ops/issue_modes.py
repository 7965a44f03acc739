"""CDNA's VSKIP and register indexing, and CDNA5's VGPR MSBs, which change what later instructions mean.

A wave's mode is part of its path: code is decoded again for each mode in which it is reached.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from subtile.emulator.hardware import M0, MODE
from subtile.emulator.operation import Operation, Role, Trait, Unit
from subtile.emulator.records import build, scalar
from subtile.emulator.syntax import Statement, in_registers

_VECTOR_OPERAND = re.compile(r"\b([va])(\d+|\[\d+:\d+\])")
_MSB_SHIFT = 16
_TWO_RESULTS = ("v_mad_u64", "v_mad_i64", "v_div_scale")


class IssueMode(NamedTuple):
    skips: bool
    indexed: int
    """A bit for each of the three sources and for the destination, to whose register the index is added."""
    offsets: tuple[int, ...]
    """What is added to the registers of each of those four."""

    @classmethod
    @functools.cache
    def of(cls, bits: int) -> "IssueMode":
        """Unpack the mode that core/control.c keeps."""
        indexed, index, msbs = bits >> 4 & 15, bits >> 8 & 255, bits >> _MSB_SHIFT
        offsets = tuple(index * (indexed >> place & 1) + 256 * (msbs >> 2 * place & 3) for place in range(4))
        return cls(bool(bits & 1), indexed, offsets)


def _destinations(text: str) -> int:
    """Count the operands that stand before the first source. A buffer's data is one, even when stored."""
    name = text.partition(" ")[0]
    if name.startswith("v_"):
        is_implied = name.startswith("v_cmpx") and not re.match(r"\S+ (vcc|exec|s\[)", text)
        return 0 if is_implied else 2 if "_co_" in name or name.startswith(_TWO_RESULTS) else 1
    gives_nothing = "_store" in name or "_prefetch" in name or ("_atomic" in name and "RETURN" not in text)
    return name.startswith("buffer_") or not gives_nothing


def moved(text: str, offsets: tuple[int, ...]) -> str:
    """Add each operand's offset to the vector registers in an instruction's text. Scales have none."""
    if " :: " in text:
        return " :: ".join(moved(half, offsets) for half in text.split(" :: "))
    operands = text.split(", ")
    each = [offsets[3]] * _destinations(text) + list(offsets[:3])
    for position, offset in enumerate(each[: len(operands)]):
        if offset:
            operands[position] = _moved_operand(operands[position], offset)
    return ", ".join(operands)


@functools.lru_cache(maxsize=1 << 12)
def _moved_operand(text: str, offset: int) -> str:
    def move(match: re.Match[str]) -> str:
        return match[1] + re.sub(r"\d+", lambda number: str(int(number[0]) + offset), match[2])

    return _VECTOR_OPERAND.sub(move, text)


def set_mode(statement: Statement, field: int, value: int, msbs: int | None = None) -> Operation:
    """Set a field of MODE and, if given, the MSBs, which are in the order of `s_set_vgpr_msb`."""
    slots = [scalar(in_registers(MODE), role=Role.WRITE)] if field else []
    mode = None if msbs is None else msbs << _MSB_SHIFT
    fields = field, value, mode is not None, mode or 0
    operation = build(statement, Unit.SALU if field else Unit.CONTROL, "set_mode", slots, fields)
    operation.next_mode = mode
    return operation


def _set_vskip(statement: Statement) -> Operation:
    word, bit = statement.operands
    return build(statement, Unit.SALU, "set_vskip", [scalar(word), scalar(bit)], (), Trait.SWITCH)


def _start_indexing(statement: Statement) -> Operation:
    statement.modifiers.clear()
    slots = scalar(statement.operand(0)), scalar(in_registers(M0), role=Role.WRITE)
    return build(statement, Unit.SALU, "start_indexing", slots, [statement.encoding[1] & 15], Trait.SWITCH)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    "s_set_vgpr_msb": lambda statement: set_mode(statement, 0, 0, statement.immediate & 255),
    "s_setvskip": _set_vskip,
    "s_set_gpr_idx_on": _start_indexing,
    "s_set_gpr_idx_off": lambda statement: build(statement, Unit.SALU, "stop_indexing", traits=Trait.SWITCH),
}
