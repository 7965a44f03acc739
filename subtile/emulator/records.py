"""Packs a decoded instruction for the core. core/record.h is the other end."""

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import mask_of
from subtile.emulator.native import core
from subtile.emulator.operation import Operation, Role, Slot, Unit
from subtile.emulator.syntax import NOTHING, Operand, Statement

_FIELDS = 10
_HEADERS = [struct.Struct(f"<HBBIQ{count}I{4 * (_FIELDS - count)}x") for count in range(_FIELDS + 1)]
_OPERAND = struct.Struct("<HBBBBHQ")
_U64 = (1 << 64) - 1

Table = ctypes.Array[ctypes.c_char]


class Modifier:
    NEGATE = 1
    ABSOLUTE = 2
    SIGN_EXTEND = 4
    PRESERVE = 8
    """A result in a field leaves the register's other bits alone."""


class BitField(NamedTuple):
    """Part of a 32-bit register."""

    shift: int
    width: int


def slot(
    operand: Operand, role: int, bits: int = 0, field: BitField | None = None, modifiers: int = 0
) -> Slot:
    """Pack an operand. `bits` is its value if it is a constant."""
    registers = operand.registers
    first, mask = registers[0] if registers else 0, mask_of(registers)
    record = _OPERAND.pack(first, len(registers), role, *field or (0, 0), modifiers, bits & _U64)
    is_plain = not field and not modifiers and len(registers) < 2
    return Slot(
        record, registers, role, mask * (role & Role.READ), mask if role & Role.WRITE else 0, is_plain
    )


EMPTY = slot(NOTHING, 0)


@functools.lru_cache(maxsize=1 << 14)
def vector(operand: Operand, role: int = Role.READ, count: int | None = None) -> Slot:
    """Pack an operand that must be vector registers, `count` of them if that is given."""
    if not operand.is_vector or count not in (None, len(operand.registers)):
        raise Unmodelled("this kind of operand")
    return slot(operand, role)


@functools.lru_cache(maxsize=1 << 14)
def scalar(operand: Operand, kind: str = "u32", role: int = Role.READ) -> Slot:
    """Pack an operand that must be scalar registers or a constant. `kind` is u32, i32, u64 or i64."""
    if operand.is_vector:
        raise Unmodelled("this kind of operand")
    is_signed = kind[0] == "i"
    if operand.registers:
        return slot(
            operand, role, modifiers=Modifier.SIGN_EXTEND * (is_signed and len(operand.registers) == 1)
        )
    if role & Role.WRITE:
        raise Unmodelled("this kind of destination")
    bits = operand.bits(64 if kind.endswith("64") else 32)
    extends = is_signed and bits >> 31 == 1 and not operand.is_wide  # as a literal of 32 bits does
    return slot(operand, role, bits - (extends << 32))


@functools.lru_cache(maxsize=1 << 10)
def table_of(contents: bytes) -> Table:
    """Keep bytes where a record can point to them. Equal tables are shared, to spare the CPU's cache."""
    return ctypes.create_string_buffer(contents)


@functools.cache
def _executors() -> dict[str, int]:
    return {name: number for number, name in enumerate(core().executor_names().decode().split())}


def build(
    statement: Statement,
    unit: Unit,
    executor: str,
    slots: Sequence[Slot] = (),
    fields: Sequence[int] = (),
    traits: int = 0,
    table: Table | None = None,
) -> Operation:
    """Make the operation that `executor` runs. `fields` are the unsigned words of its member of `Fields`."""
    address = 0 if table is None else ctypes.addressof(table)
    size = len(statement.encoding)
    record = _HEADERS[len(fields)].pack(_executors()[executor], len(slots), size, traits, address, *fields)
    reads = writes = 0
    for packed, _, _, read_mask, write_mask, _ in slots:
        record += packed
        reads |= read_mask
        writes |= write_mask
    return Operation(unit, record, slots, reads, writes, traits, table, statement.text, statement.spelling)
