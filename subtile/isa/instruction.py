"""The items of a kernel's code: instructions, labels and comments."""

import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from subtile.isa.opcodes import Trait, effects_of
from subtile.isa.registers import ALL_LDS, M0, UNNAMED_LDS, IsaError, Register

__all__ = ["Comment", "Instruction", "IsaError", "Item", "Label", "Operand", "await_", "barrier", "op"]

NOTE_COLUMN = 56
_OFFSET = re.compile(r"\boffset:(-?\w+)")
_OFFSET_RANGES = {"buffer": range(4096), "global": range(-4096, 4096), "ds": range(65536)}
_COUNTS = {"s_nop": range(16), "s_setprio": range(4)}  # the hardware ignores higher bits
_PARTIAL_WRITE = re.compile(r"dst_sel:(BYTE|WORD)|op_sel:\[[01,]*,1\]")
_DPP = re.compile(r"quad_perm|row_|wave_")


class Label(NamedTuple):
    name: str

    @property
    def text(self) -> str:
        return f".L{self.name}:"


class Comment(NamedTuple):
    text: str  # the whole line


class Modified(NamedTuple):
    """A source with modifiers, such as `-v1` or `|v1|`."""

    register: Register
    text: str


class Borrowed(NamedTuple):
    """Registers that a user's fragment overwrites, and that must hold nothing of the kernel's meanwhile."""

    borrower: str
    registers: int


Operand = Register | Modified | Label | int | float | str


class Instruction:
    """One instruction. `reads` and `writes` are masks over registers, hidden ones included.

    `pending` is what stays unfinished until its counter is waited for: loaded registers and LDS tokens.
    """

    __slots__ = (
        "loan",
        "mnemonic",
        "modifiers",
        "operands",
        "pending",
        "reads",
        "text",
        "touches",
        "traits",
        "writes",
    )

    def __init__(
        self, mnemonic: str, operands: tuple[Operand, ...], modifiers: str = "", note: str = "", lds: int = 0
    ) -> None:
        traits, results, reads_results, reads, writes = effects_of(mnemonic)
        if modifiers:
            traits |= _traits_of_modifiers(mnemonic, modifiers)
            if traits & Trait.TO_LDS:
                results, reads = 0, M0.mask
        spelled = []
        for position, operand in enumerate(operands):
            if type(operand) is Register:
                if operand.count > 1 and operand.index % operand.alignment:
                    raise IsaError(f"{mnemonic}: {operand} must start on a multiple of {operand.alignment}")
                if position < results:
                    writes |= operand.mask
                if position >= results or reads_results:
                    reads |= operand.mask
                spelled.append(operand.text)
            else:
                reads |= operand.register.mask if isinstance(operand, Modified) else 0
                spelled.append(_spell(operand))
        if mnemonic in _COUNTS and spelled not in ([str(count)] for count in _COUNTS[mnemonic]):
            raise IsaError(
                f"{mnemonic} {', '.join(spelled)}: only 0 to {_COUNTS[mnemonic][-1]} can be encoded"
            )
        self.pending = 0
        self.loan: Borrowed | None = None
        if traits & (Trait.DS | Trait.TO_LDS):
            self.pending = writes | (lds or UNNAMED_LDS)
        elif traits & (Trait.VMEM | Trait.SMEM):
            self.pending = writes
        elif mnemonic == "s_barrier":
            reads = lds or ALL_LDS
        self.mnemonic, self.operands, self.modifiers, self.traits = mnemonic, operands, modifiers, traits
        self.reads, self.writes, self.touches = reads, writes, reads | writes
        text = "  " + " ".join(filter(None, (mnemonic, ", ".join(spelled), modifiers)))
        self.text = f"{text:<{NOTE_COLUMN}} // {note}" if note else text

    def __repr__(self) -> str:
        return self.text.split("//")[0].strip()


Item = Instruction | Label | Comment


def _spell(operand: Operand) -> str:
    if isinstance(operand, int):
        return hex(operand) if operand > 0xFFFF else str(operand)
    if isinstance(operand, Label):
        return operand.text[:-1]
    if isinstance(operand, float) and math.isfinite(operand):
        return repr(float(operand))
    if isinstance(operand, (str, Modified)):
        return operand if isinstance(operand, str) else operand.text
    raise IsaError(f"{operand!r} is not an operand: give a register, a label, an int or a finite float")


@lru_cache(maxsize=8192)
def _traits_of_modifiers(mnemonic: str, modifiers: str) -> int:
    """Also refuses offsets that the assembler would truncate without a word."""
    family = mnemonic.partition("_")[0]
    if family in _OFFSET_RANGES:
        offset, allowed = _OFFSET.search(modifiers), _OFFSET_RANGES[family]
        if offset and mnemonic != "ds_swizzle_b32" and int(offset[1], 0) not in allowed:
            raise IsaError(f"{mnemonic}: {offset[0]} is outside {allowed[0]} to {allowed[-1]}")
        return Trait.TO_LDS if "lds" in modifiers.split() else 0
    partial = Trait.SLOW_RESULT if _PARTIAL_WRITE.search(modifiers) else 0
    return partial | (Trait.CROSS_LANE if _DPP.search(modifiers) else 0)


class _Opcodes:
    """`op.s_add_u32(s(0), s(0), 4, note="why")`. Equal calls give the same object while it is cached."""

    def __getattr__(self, mnemonic: str) -> Callable[..., Instruction]:
        if mnemonic.startswith("_"):
            raise AttributeError(mnemonic)
        builder = self[mnemonic]
        setattr(self, mnemonic, builder)
        return builder

    def __getitem__(self, mnemonic: str) -> Callable[..., Instruction]:
        return _builder(mnemonic)


@lru_cache(maxsize=1 << 16, typed=True)  # 2.0 equals 2, but is another operand
def _shared(mnemonic: str, mods: str, note: str, lds: int, *operands: Operand) -> Instruction:
    return Instruction(mnemonic, operands, mods, note, lds)


@cache
def _builder(mnemonic: str) -> Callable[..., Instruction]:
    def build(*operands: Operand, mods: str = "", note: str = "", lds: int = 0) -> Instruction:
        return _shared(mnemonic, mods, note, lds, *operands)

    return build


op = _Opcodes()


def barrier(lds: int = ALL_LDS, note: str = "") -> Instruction:
    """A workgroup barrier, which a wave reaches only when its accesses with these tokens are done."""
    return op.s_barrier(lds=lds, note=note)


@lru_cache(maxsize=4096)
def await_(mask: int) -> Instruction:
    """Asks for these registers and tokens here, so that one wait serves many later uses. It has no code."""
    marker = _marker(Trait.AWAIT)
    marker.reads = marker.touches = mask
    return marker


@lru_cache(maxsize=256)
def loan_marks(loan: Borrowed) -> tuple[Instruction, Instruction]:
    """They stand before and after the borrower, and have no code. The first counts as a write."""
    begin, end = _marker(Trait.AWAIT | Trait.LOAN), _marker(Trait.AWAIT | Trait.LOAN)
    begin.loan = end.loan = loan
    begin.writes = loan.registers
    return begin, end


def _marker(traits: int) -> Instruction:
    marker = Instruction("s_nop", (0,))
    marker.traits, marker.text = traits, ""
    return marker
