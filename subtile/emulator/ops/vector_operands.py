"""Reading and writing a vector instruction's operands as raw bits.

These only move bits, so the same functions serve the registers and a record of their uninitialised bits.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import EXEC, U32, VGPR, Array
from subtile.emulator.ops.vector_op import VALUE_TYPES, Convert, ValueType
from subtile.emulator.syntax import Operand
from subtile.emulator.waves import lanes_of, words_of


class Registers(Protocol):
    v: Any
    s: Any
    shape: tuple[int, int]
    lanes: Array | None

    def exec_changed(self) -> None: ...


Reader = Callable[[Registers], Array]
Writer = Callable[[Registers, Array, Array | None], None]
"""Takes the bits, and the lanes to write or None for all."""


class BitField(NamedTuple):
    """Part of a 32-bit register."""

    shift: int
    width: int

    def extract(self, bits: Array, signed: bool = False) -> Array:
        if not signed:
            return bits >> self.shift & (1 << self.width) - 1
        top = (bits << 32 - self.shift - self.width).view(np.int32)
        return (top >> 32 - self.width).view(np.uint32)


class Source(NamedTuple):
    kind: str
    registers: tuple[int, ...]
    raw: Reader
    decode: Convert | None
    """From raw bits to the value, sign modifiers included."""
    read: Reader
    """Both at once."""


class Destination(NamedTuple):
    registers: tuple[int, ...]
    write: Writer
    merges: bool = False
    """Whether part of the old value stays."""


@functools.lru_cache(maxsize=1024)
def _scalar_column(values: tuple[int, ...]) -> Array:
    return np.array(values[0], np.uint32) if len(set(values)) == 1 else np.array(values, np.uint32)[:, None]


def _raw_reader(operand: Operand, width: int) -> Reader:
    registers = operand.registers
    if not registers and width == 1:
        bits = operand.bits(64)
        return lambda file: lanes_of([[bits & U32], [bits >> 32]][: file.shape[1] // 32])
    if not registers:
        constant = np.array(operand.bits(width), np.uint64 if width == 64 else np.uint32)
        return lambda file: constant
    first, last = registers[0], registers[-1]
    if width == 1:
        return lambda file: lanes_of([file.s[register] for register in registers])
    if width == 64:
        low, high = _raw_reader(Operand((first,)), 32), _raw_reader(Operand((last,)), 32)
        return lambda file: high(file).astype(np.uint64) << 32 | low(file)
    if first >= VGPR:
        row = first - VGPR
        return lambda file: file.v[row]
    return lambda file: _scalar_column(tuple(file.s[first]))


def _decoder(operand: Operand, kind: ValueType) -> Convert | None:
    if not (operand.negate or operand.absolute):
        return kind.decode
    if not kind.is_float:
        raise Unmodelled("a sign modifier on an integer operand")
    raw_type = np.uint64 if kind.width == 64 else np.uint32
    sign = raw_type(1 << kind.width - 1)
    keep, flip = ~(sign * operand.absolute), sign * operand.negate
    decode = kind.decode or (lambda bits: bits)
    return lambda bits: decode(bits & keep ^ flip)


def with_raw(source: Source, raw: Reader) -> Source:
    decode = source.decode
    return source._replace(raw=raw, read=raw if decode is None else lambda file: decode(raw(file)))


@functools.lru_cache(maxsize=1 << 14)
def _source(operand: Operand, is_float: bool, kind: str, field: BitField | None) -> Source:
    if kind == "f64" and not is_float and operand.constant is not None and not -16 <= operand.constant <= 64:
        # A literal gives the high half.
        operand = dataclasses.replace(operand, constant=int(operand.constant) << 32)
    whole = _raw_reader(
        operand, VALUE_TYPES[kind].width if field is None or VALUE_TYPES[kind].width == 16 else 32
    )
    if field and not operand.registers and isinstance(operand.constant, int):
        whole = _raw_reader(operand, 32)
    raw = whole if field is None else lambda file: field.extract(whole(file), operand.sign_extend)
    return with_raw(Source(kind, operand.registers, raw, _decoder(operand, VALUE_TYPES[kind]), raw), raw)


def source(operand: Operand, kind: str, field: BitField | None = None) -> Source:
    # 1 and 1.0 are equal as keys, but are different constants.
    return _source(operand, isinstance(operand.constant, float), kind, field)


def _register_writer(row: int) -> Writer:
    def write(file: Registers, bits: Array, lanes: Array | None) -> None:
        file.v[row] = bits if lanes is None else np.where(lanes, bits, file.v[row])

    return write


def _pair_writer(row: int) -> Writer:
    low, high = _register_writer(row), _register_writer(row + 1)

    def write(file: Registers, bits: Array, lanes: Array | None) -> None:
        low(file, bits.astype(np.uint32), lanes)
        high(file, (bits >> 32).astype(np.uint32), lanes)

    return write


def _mask_writer(register: int) -> Writer:
    def write(file: Registers, bits: Array, lanes: Array | None) -> None:
        if bits.shape != file.shape:
            bits = np.broadcast_to(bits, file.shape)
        for index, word in enumerate(words_of(bits if lanes is None else bits & lanes), register):
            file.s[index] = word
        if register == EXEC:
            file.exec_changed()

    return write


@functools.lru_cache(maxsize=1 << 12)
def destination(operand: Operand, kind: str) -> Destination:
    if not operand.registers:  # null
        return Destination((), lambda file, bits, lanes: None)
    first, width = operand.registers[0], VALUE_TYPES[kind].width
    if width == 1:
        return Destination(operand.registers, _mask_writer(first))
    return Destination(operand.registers, (_pair_writer if width == 64 else _register_writer)(first - VGPR))


def field_destination(operand: Operand, field: BitField, unused: str = "UNUSED_PRESERVE") -> Destination:
    """Writes part of a register. `unused` says what becomes of the rest, in SDWA's words."""
    row = operand.registers[0] - VGPR
    write_whole, low_bits = _register_writer(row), BitField(0, field.width)
    kept = U32 ^ (1 << field.width) - 1 << field.shift

    def write(file: Registers, bits: Array, lanes: Array | None) -> None:
        placed = low_bits.extract(bits, signed=unused == "UNUSED_SEXT") << field.shift
        write_whole(file, placed | file.v[row] & kept if unused == "UNUSED_PRESERVE" else placed, lanes)

    return Destination(operand.registers, write, merges=unused == "UNUSED_PRESERVE")
