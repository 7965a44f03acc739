"""The items of a kernel's code: instructions, labels and comments."""

import math
import re
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from subtile.base import memo
from subtile.isa.opcodes import CONSTANT, LABEL, Effects, Slot, Trait, effects_of
from subtile.isa.registers import ALL_LDS, M0, SCALAR_MASK, UNNAMED_LDS, IsaError, Register

__all__ = ["Comment", "Instruction", "IsaError", "Item", "Label", "Operand", "await_", "barrier", "op"]

NOTE_COLUMN = 56
OFFSET = re.compile(r"\boffset:(-?\w+)")
_OFFSET_RANGES = {"buffer": range(4096), "global": range(-4096, 4096), "ds": range(65536)}
_COUNTS = {"s_nop": range(16), "s_setprio": range(4)}  # the hardware ignores higher bits
_STARTS_ANYWHERE = "ds_read_b96_tr_b6"  # so that two make one fragment of 6 registers
_MEMORY = Trait.VMEM | Trait.SMEM | Trait.DS
_RETURNS = re.compile(r"\b(sc0|glc)\b|TH_ATOMIC_\w*RETURN")
_VALU_MODIFIERS = (
    (re.compile(r"dst_sel:(BYTE|WORD)|op_sel:\[[01,]*,1\]"), Trait.SLOW_RESULT),
    (re.compile(r"quad_perm|row_|wave_|dpp8"), Trait.DPP | Trait.CROSS_LANE),
    (re.compile(r"(dst|src[01])_sel|dst_unused"), Trait.SDWA),
)


class Label(NamedTuple):
    name: str

    @property
    def text(self) -> str:
        return f".L{self.name}:"


class Comment(NamedTuple):
    text: str  # the whole line
    is_comment: bool = True  # tuples compare by their fields, and this keeps it from equalling a label


class Modified(NamedTuple):
    """A register with modifiers, such as `-v1` or `|v1|`, or one half of it, such as `v1.h`."""

    register: Register
    text: str


class Clobber(NamedTuple):
    """Registers that a user's fragment overwrites, and that must hold nothing of the kernel's meanwhile."""

    fragment: str
    registers: int


Operand = Register | Modified | Label | int | float | str


class Instruction:
    """One instruction. `reads` and `writes` are masks over registers, hidden ones included.

    `pending` is what stays unfinished until its counter is waited for: loaded registers and LDS tokens.
    `mnemonic` is the portable name, even once lowering has given the text a target's `own_name`.
    """

    __slots__ = (
        "clobber",
        "effects",
        "lds",
        "mnemonic",
        "modifiers",
        "note",
        "operands",
        "pending",
        "reads",
        "text",
        "touches",
        "traits",
        "writes",
    )

    def __init__(
        self,
        mnemonic: str,
        operands: tuple[Operand, ...],
        modifiers: str = "",
        note: str = "",
        lds: int = 0,
        own_name: str = "",
    ) -> None:
        self.effects = effects = effects_of(mnemonic)
        self.mnemonic = mnemonic = effects.name + effects.suffix
        reads, writes, spelled = _check_operands(effects, operands)
        traits = effects.traits | _traits_of_modifiers(mnemonic, modifiers) if modifiers else effects.traits
        pending = 0
        if traits & _MEMORY:
            if traits & Trait.TO_LDS:
                reads |= 0 if traits & Trait.TENSOR else M0.mask
            elif traits & Trait.ATOMIC and traits & Trait.LOAD:
                traits, writes = traits & ~Trait.STORE, writes or mask_of(operands[0])
            pending = writes | (lds or UNNAMED_LDS) if traits & (Trait.DS | Trait.TO_LDS) else writes
        elif traits & Trait.VALU:
            traits |= Trait.SCALAR_RESULT if writes & SCALAR_MASK else 0
        elif traits & Trait.BARRIER:
            reads = 0 if mnemonic == "s_barrier_wait" else lds or ALL_LDS
        elif writes & M0.mask:
            traits |= Trait.SETS_M0
        self.operands, self.modifiers, self.note, self.lds = operands, modifiers, note, lds
        self.reads, self.writes, self.touches, self.pending = reads, writes, reads | writes, pending
        self.traits = traits
        self.clobber: Clobber | None = None
        text = "  " + " ".join(filter(None, (own_name or mnemonic, spelled, modifiers)))
        self.text = f"{text.ljust(NOTE_COLUMN)} // {note}" if note else text

    @property
    def slots(self) -> tuple[Slot, ...]:
        """What each operand is to it."""
        return self.effects.forms[len(self.operands)]

    def __copy__(self) -> "Instruction":
        """Copy the slots. `copy` would otherwise go the long way, through pickling's protocol."""
        twin = object.__new__(Instruction)
        for name in Instruction.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    def __repr__(self) -> str:
        return self.text.split("//")[0].strip()


Item = Instruction | Label | Comment


def mask_of(operand: Operand) -> int:
    if isinstance(operand, Modified):
        return operand.register.mask
    return operand.mask if isinstance(operand, Register) else 0


def _check_operands(effects: Effects, operands: tuple[Operand, ...]) -> tuple[int, int, str]:
    """Find what the instruction reads and writes, and spell its operands."""
    name, reads, writes, spelled = effects.name, effects.reads, effects.writes, []
    if name in _COUNTS and [*map(_spell, operands)] not in ([str(count)] for count in _COUNTS[name]):
        given = ", ".join(map(_spell, operands))
        raise IsaError(f"{name} {given}: only 0 to {_COUNTS[name][-1]} can be encoded")
    slots = effects.forms.get(len(operands))
    if slots is None:
        raise IsaError(_explain_count(effects))
    for place, operand in enumerate(operands):
        slot = slots[place]
        if type(operand) is Register:
            if operand.count > 1 and operand.index % operand.alignment and name != _STARTS_ANYWHERE:
                raise IsaError(f"{name}: {operand} must start on a multiple of {operand.alignment}")
            if slot.written:
                writes |= operand.mask
            if slot.read:
                reads |= operand.mask
            shape, text = operand.shape, operand.text
        elif type(operand) is int:
            shape, text = CONSTANT, _spell(operand)
        else:
            reads |= mask_of(operand)  # a write of one half keeps the other
            writes |= mask_of(operand) if slot.written else 0
            shape, text = _shape(operand), _spell(operand)
        if shape not in slot.allowed and shape:
            raise IsaError(f"{name}: operand {place + 1} must be {_describe(slot.allowed)}, not {text}")
        spelled.append(text)
    return reads, writes, ", ".join(spelled)


def _shape(operand: Operand) -> str:
    """Classify an operand. A word such as `off` has no shape, and is left to the assembler."""
    if isinstance(operand, Modified):
        return operand.register.shape
    return "" if isinstance(operand, str) else LABEL if isinstance(operand, Label) else CONSTANT


def _describe(allowed: frozenset[str]) -> str:
    """Spell shapes for a message, as in "2 VGPRs, 2 SGPRs or a constant"."""
    *others, last = (
        f"{shape[1:]} {shape[0].upper()}GPR{'s' * (shape[1:] != '1')}" if shape[1:].isdigit() else shape
        for shape in sorted(allowed, reverse=True)
    )
    return f"{', '.join(others)} or {last}" if others else last


def _explain_count(effects: Effects) -> str:
    counts = sorted(effects.forms)
    implied = effects.traits & Trait.VALU and any(slot.lane_mask for slot in effects.forms[counts[0]])
    wanted = f"{' or '.join(map(str, counts))} operand{'' if counts == [1] else 's'}"
    return f"{effects.name} takes {wanted}{', with vcc written out' if implied else ''}"


def _spell(operand: Operand) -> str:
    if isinstance(operand, int):
        return hex(operand) if operand > 0xFFFF else str(operand)
    if isinstance(operand, Label):
        return operand.text[:-1]
    if isinstance(operand, float) and math.isfinite(operand):
        return repr(float(operand))
    if isinstance(operand, (str, Modified, Register)):
        return operand if isinstance(operand, str) else operand.text
    raise IsaError(f"{operand!r} is not an operand: give a register, a label, an int or a finite float")


@memo.per_piece
def _traits_of_modifiers(mnemonic: str, modifiers: str) -> int:
    """Find the modifiers' traits, and refuse offsets that an assembler would silently truncate."""
    family, traits = mnemonic.partition("_")[0], effects_of(mnemonic).traits
    if family in _OFFSET_RANGES:
        offset, allowed = OFFSET.search(modifiers), _OFFSET_RANGES[family]
        if offset and mnemonic != "ds_swizzle_b32" and int(offset[1], 0) not in allowed:
            raise IsaError(f"{mnemonic}: {offset[0]} is outside {allowed[0]} to {allowed[-1]}")
    if traits & Trait.ATOMIC:
        return Trait.LOAD if _RETURNS.search(modifiers) else 0
    if traits & Trait.VMEM:
        return Trait.TO_LDS if "lds" in modifiers.split() else 0
    return sum(bits for pattern, bits in _VALU_MODIFIERS if traits & Trait.VALU and pattern.search(modifiers))


class _Opcodes(dict[str, Callable[..., Instruction]]):
    """Builds instructions, as in `op.s_add_u32(s(0), s(0), 4)`. Equal calls share a cached object."""

    def __getattr__(self, mnemonic: str) -> Callable[..., Instruction]:
        if mnemonic.startswith("_"):
            raise AttributeError(mnemonic)
        builder = self[mnemonic]
        setattr(self, mnemonic, builder)
        return builder

    def __missing__(self, mnemonic: str) -> Callable[..., Instruction]:
        return self.setdefault(mnemonic, _builder(mnemonic))


@memo.per_line
def _shared(mnemonic: str, mods: str, note: str, lds: int, *operands: Operand) -> Instruction:
    return Instruction(mnemonic, operands, mods, note, lds)


def _builder(mnemonic: str) -> Callable[..., Instruction]:
    def build(*operands: Operand, mods: str = "", note: str = "", lds: int = 0) -> Instruction:
        return _shared(mnemonic, mods, note, lds, *operands)

    return build


op = _Opcodes()


def barrier(lds: int = ALL_LDS, note: str = "") -> Instruction:
    """Make a barrier, which a wave reaches only when its accesses with these tokens are done."""
    return op.s_barrier(lds=lds, note=note)


@memo.per_piece
def await_(mask: int) -> Instruction:
    """Ask for these registers and tokens here, so that one wait serves many later uses. It has no code."""
    marker = _marker(Trait.AWAIT)
    marker.reads = marker.touches = mask
    return marker


@memo.per_kernel
def clobber_marks(clobber: Clobber) -> tuple[Instruction, Instruction]:
    """Make the marks, with no code, for before and after a fragment. The first counts as a write."""
    begin, end = _marker(Trait.AWAIT | Trait.CLOBBER), _marker(Trait.AWAIT | Trait.CLOBBER)
    begin.clobber = end.clobber = clobber
    begin.writes = clobber.registers
    return begin, end


@memo.per_piece
def with_origin(instruction: Instruction, origin: int) -> Instruction:
    """Copy an instruction with one more trait, which tells the passes where it comes from."""
    marked = copy(instruction)
    marked.traits |= origin
    return marked


def _marker(traits: int) -> Instruction:
    marker = Instruction("s_nop", (0,))
    marker.traits, marker.text = traits, ""
    return marker
