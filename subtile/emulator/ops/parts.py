"""The vector ALU's opcodes, which core/vector_opcodes.h lists, and instructions of one or two of them."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from subtile.emulator.faults import Unmodelled
from subtile.emulator.native import core, rows_of
from subtile.emulator.operation import Operation, Role, Slot, Trait, Unit
from subtile.emulator.records import BitField, Modifier, Table, build, slot
from subtile.emulator.syntax import Operand, Statement, in_registers

HALVES = (BitField(0, 16), BitField(16, 16))
SDWA_FIELDS: dict[str, BitField | None] = {
    **{f"BYTE_{index}": BitField(8 * index, 8) for index in range(4)},
    **{f"WORD_{index}": half for index, half in enumerate(HALVES)},
    "DWORD": None,
}
_TRAITS = ("TRANSCENDENTAL", "DOT", "F64_FMA", "DIVIDE_FINISH")
_UNUSED = {"UNUSED_PAD": 0, "UNUSED_SEXT": Modifier.SIGN_EXTEND, "UNUSED_PRESERVE": Modifier.PRESERVE}


class VectorOpcode(NamedTuple):
    number: int
    results: tuple[str, ...]
    sources: tuple[str, ...]
    traits: int
    accumulates: bool
    keeps_other_half: bool


Part = tuple[VectorOpcode, list[Slot]]
"""One evaluation of an opcode, with its sources and then its results."""


@functools.cache
def opcodes() -> dict[str, VectorOpcode]:
    found = {}
    for number, (name, results, sources, flag_text) in rows_of(core().vector_opcode):
        flags = re.findall(r"\w+", flag_text)
        kinds = (tuple(each.replace("exact_", "").replace("none", "").split()) for each in (results, sources))
        traits = sum(getattr(Trait, flag) for flag in flags if flag in _TRAITS)
        found[name] = VectorOpcode(
            number, next(kinds), next(kinds), traits, "ACCUMULATES" in flags, "KEEPS_HALF" in flags
        )
    return found


def width_of(kind: str) -> int:
    """Count the bits of one lane's value, or of a whole mask."""
    return 64 if kind == "mask" else int(kind[-2:])


@functools.lru_cache(maxsize=1 << 14)
def source(operand: Operand, kind: str, field: BitField | None = None, role: int = Role.READ) -> Slot:
    width, value, bits = width_of(kind), operand.constant, 0
    if kind in ("f64", "b64") and isinstance(value, int) and not -16 <= value <= 64 and not operand.is_wide:
        bits = value << 32  # a literal gives the high half
    elif kind == "bf16" and isinstance(value, float):
        bits = operand.bits() if field else operand.bits() >> 16  # a packed opcode selects the upper half
    elif not operand.registers:
        bits = operand.bits(32 if field and (width != 16 or isinstance(value, int)) else width)
    if (operand.negate or operand.absolute) and kind[0] not in "fb":
        raise Unmodelled("a sign modifier on an integer operand")
    if operand.is_vector and (kind == "mask" or len(operand.registers) != max(width // 32, 1)):
        raise Unmodelled("this kind of operand")
    modifiers = Modifier.NEGATE * operand.negate | Modifier.ABSOLUTE * operand.absolute
    packed = slot(
        operand, role, bits, field, modifiers | Modifier.SIGN_EXTEND * bool(field and operand.sign_extend)
    )
    return packed._replace(is_plain=False) if width == 64 else packed


@functools.lru_cache(maxsize=1 << 13)
def result(
    operand: Operand,
    kind: str,
    field: BitField | None = None,
    unused: str = "UNUSED_PAD",
    merges: bool = False,
) -> Slot:
    """Pack a destination. With a field, `unused` says what becomes of its other bits, in SDWA's words."""
    if operand.is_vector and (kind == "mask" or len(operand.registers) != max(width_of(kind) // 32, 1)):
        raise Unmodelled("this kind of destination")
    packed = slot(operand, Role.WRITE | Role.MERGE * merges, 0, field, _UNUSED[unused] if field else 0)
    return packed if operand.is_vector else packed._replace(is_plain=False)


def field_result(operand: Operand, field: BitField) -> Slot:
    """Pack a destination of which only a field changes."""
    return result(operand, "u32", field, "UNUSED_PRESERVE", merges=True)


def half_result(operand: Operand, half: int) -> Slot:
    """Pack one half of a destination whose two halves are both written."""
    return result(operand, "u32", HALVES[half], "UNUSED_PRESERVE" if half else "UNUSED_PAD")


def nth(operand: Operand, index: int) -> Operand:
    return in_registers(operand.registers[index])


def combine(
    statement: Statement,
    parts: Sequence[Part],
    traits: int = 0,
    clamps: bool = False,
    dpp: Table | None = None,
    unit: Unit = Unit.VALU,
) -> Operation:
    slots: list[Slot] = []
    is_plain, written = not clamps and dpp is None, 0
    for opcode, operands in parts:
        if len(operands) != len(opcode.sources) + len(opcode.results):
            raise Unmodelled(f"these operands of {statement.spelling}")
        for each in operands:
            is_plain = is_plain and each.is_plain and not each.read_mask & written
        written = operands[-1].write_mask
        slots += operands
    fields = parts[0][0].number, parts[-1][0].number, len(parts), is_plain, clamps
    return build(statement, unit, "vector_alu", slots, fields, traits | parts[0][0].traits, dpp)
