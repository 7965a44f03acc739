"""Splits LLVM's disassembly of one instruction into mnemonic, operands and modifiers."""

import functools
import re
import struct
from dataclasses import dataclass, replace

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import AGPR, SPECIAL_REGISTERS, TTMP, VGPR
from subtile.emulator.spelling import cdna_name
from subtile.emulator.targets import Architecture

_REGISTER = re.compile(r"([sva]|ttmp)(?:(\d+)|\[(\d+):(\d+)\])(\.[lh])?")
_INTEGER = re.compile(r"-?(?:0x[0-9a-f]+|\d+)")
_FLOAT = re.compile(r"-?\d+\.\d+")
_FILE_START = {"s": 0, "v": VGPR, "a": AGPR, "ttmp": TTMP}
_LDS_APERTURE = 1 << 48
"""Where flat addresses of LDS would start. No array lies there."""
_ENCODING_SUFFIXES = ("e32", "e64", "sdwa", "dpp")


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    """Registers, or else a constant. `off` is neither, and `null` is the constant 0.

    Operands are shared, and compared by identity, since they are keys in hot caches.
    """

    registers: tuple[int, ...] = ()
    constant: int | float | None = None
    negate: bool = False
    absolute: bool = False
    sign_extend: bool = False
    is_high: bool = False
    """Whether it names the upper half of its register, as `v0.h` does."""
    is_wide: bool = False
    """Whether the constant is a literal of 64 bits."""

    @property
    def is_vector(self) -> bool:
        return bool(self.registers) and self.registers[0] >= VGPR

    def bits(self, width: int = 32) -> int:
        """The constant as an operand of `width` bits."""
        if self.constant is None:
            raise Unmodelled("this kind of operand")
        if isinstance(self.constant, float):
            packed = struct.pack({16: "<e", 32: "<f", 64: "<d"}[width], self.constant)
            return int.from_bytes(packed, "little")
        return self.constant & (1 << width) - 1


NOTHING = Operand()


@functools.lru_cache(maxsize=1 << 12)
def in_registers(*registers: int) -> Operand:
    return Operand(registers)


@functools.lru_cache(maxsize=1 << 12)
def constant(value: int) -> Operand:
    return Operand(constant=value)


@functools.lru_cache(maxsize=1 << 14)
def parse_operand(text: str) -> Operand:
    if match := _REGISTER.fullmatch(text):
        start = _FILE_START[match[1]]
        first, last = (match[2], match[2]) if match[2] else (match[3], match[4])
        return Operand(tuple(range(start + int(first), start + int(last) + 1)), is_high=match[5] == ".h")
    if text in SPECIAL_REGISTERS:
        return Operand(SPECIAL_REGISTERS[text])
    if text == "off":
        return NOTHING
    if text == "src_shared_base":
        return Operand(constant=_LDS_APERTURE)
    if text == "null":
        return Operand(constant=0)
    if _INTEGER.fullmatch(text):
        return Operand(constant=int(text, 0), is_wide=int(text, 0) >> 32 > 0)
    if text.startswith(("lit64(", "lit(")):
        return replace(parse_operand(text.partition("(")[2][:-1]), is_wide=text[3] == "6")
    if _FLOAT.fullmatch(text):
        return Operand(constant=float(text))
    if text.startswith(("-", "neg(")):
        return replace(parse_operand(text[1:] if text[0] == "-" else text[4:-1]), negate=True)
    if text.startswith("|"):
        return replace(parse_operand(text[1:-1]), absolute=True)
    if text.startswith("sext("):
        return replace(parse_operand(text[5:-1]), sign_extend=True)
    raise Unmodelled(f"the operand {text}")


@functools.cache
def _names(name: str) -> tuple[str, str, str]:
    """Split an opcode into its spelling and its encoding's suffix, and add its CDNA name."""
    stem, _, suffix = name.rpartition("_")
    spelling, form = (stem, suffix) if suffix in _ENCODING_SUFFIXES else (name, "")
    if form == "dpp":
        spelling = spelling.removesuffix("_e64")
    return spelling, form, cdna_name(spelling)


@functools.lru_cache(maxsize=1 << 12)
def _modifiers(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition(":") for word in text.split(" "))}


class Statement:
    """One disassembled instruction. Modifiers are taken one by one, so that any left over can be refused."""

    __slots__ = (
        "_operands",
        "architecture",
        "encoding",
        "form",
        "mnemonic",
        "modifiers",
        "spelling",
        "text",
    )

    def __init__(self, text: str, encoding: bytes, architecture: Architecture) -> None:
        self.text = text
        self.encoding = encoding
        self.architecture = architecture
        name, _, rest = text.partition(" ")
        self.spelling, self.form, self.mnemonic = _names(name)
        self._operands = rest.split(", ")
        self.modifiers: dict[str, str] = {}
        if " " in self._operands[-1]:
            self._operands[-1], _, modifiers = self._operands[-1].partition(" ")
            self.modifiers.update(_modifiers(modifiers))

    @property
    def operands(self) -> list[Operand]:
        return list(map(parse_operand, self._operands))

    def operand(self, index: int) -> Operand:
        return parse_operand(self._operands[index])

    @property
    def immediate(self) -> int:
        """The low 16 bits of the encoding, where some formats keep an immediate."""
        return int.from_bytes(self.encoding[:2], "little")

    @property
    def signed_immediate(self) -> int:
        return int.from_bytes(self.encoding[:2], "little", signed=True)

    def flag(self, name: str) -> bool:
        return self.modifiers.pop(name, None) is not None

    def word(self, name: str, default: str = "") -> str:
        return self.modifiers.pop(name, default)

    def number(self, name: str, default: int = 0) -> int:
        text = self.modifiers.pop(name, None)
        return default if text is None else int(text, 0)

    def numbers(self, name: str, default: int = 0) -> list[int]:
        """A list such as `op_sel:[0,1]`, filled up to four entries with `default`."""
        text = self.modifiers.pop(name, None)
        given = [int(item) for item in text[1:-1].split(",")] if text else []
        return given + [default] * (4 - len(given))
