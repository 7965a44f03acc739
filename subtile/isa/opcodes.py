"""Looks an opcode up by any of its names, and turns its row of the tables into what `Instruction` checks."""

import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from subtile.isa.registers import SPECIAL, IsaError
from subtile.target.gpus import ARCHS
from subtile.target.opcodes import opcodes
from subtile.target.traits import Trait

__all__ = ["CONSTANT", "LABEL", "Effects", "Slot", "Trait", "effects_of"]

CONSTANT, LABEL = "a constant", "a label"
_KINDS = {  # an operand's letter -> its register files, and what else it may be
    "v": ("v", ()),
    "a": ("a", ()),
    "s": ("s", ()),
    "d": ("va", ()),
    "z": ("va", (CONSTANT,)),
    "x": ("vs", (CONSTANT,)),
    "c": ("s", (CONSTANT,)),
    "m": ("s", (CONSTANT,)),
    "i": ("", (CONSTANT,)),
    "l": ("", (LABEL,)),
}
_OLD_NAMES = {  # that LLVM still assembles
    "v_accvgpr_read": "v_accvgpr_read_b32",
    "v_accvgpr_write": "v_accvgpr_write_b32",
    "v_mul_lo_i32": "v_mul_lo_u32",
}
# Why some opcodes are not in the tables.
_REFUSED = {
    r"s_[gs]etreg\w+|s_set_gpr_idx\w+|s_(round|denorm)_mode": "the kernel's modes are fixed",
    r"s_(set|swap|get)pc_b64|s_call_b64": "waits can be placed only across branches to labels",
    r"flat_\w+": "it counts in both wait counters; use global_* or buffer_*",
    r"global_load_lds\w+": "use buffer_load_* with the lds modifier",
    r"v_s(mfmac|wmmac)\w+": "the wait states of sparse matrix instructions are not known",
    r"v_dual_\w+": "write its two halves as two instructions",
    r"\w+_(addtid|wrexec)_\w+|buffer_store_lds\w+|[sv]_movrel\w+": "it uses registers that it does not name",
}
_ENCODING = re.compile(r"(\w+?)(_e32|_e64|_dpp|_e64_dpp|_sdwa|)")
_DPP = Trait.DPP | Trait.CROSS_LANE
_SUFFIX_TRAITS = {"_dpp": _DPP, "_e64_dpp": _DPP, "_sdwa": Trait.SDWA}


@dataclass(frozen=True, slots=True)  # here and below, a NamedTuple would be slower to read
class Slot:
    """What one operand may be, and what happens to it."""

    allowed: frozenset[str]  # `Register.shape`s, CONSTANT and LABEL
    read: bool
    written: bool
    lane_mask: bool


@dataclass(frozen=True, slots=True)
class Effects:
    name: str  # portable, and without the suffix
    suffix: str  # that asks for an encoding
    traits: int
    forms: dict[int, tuple[Slot, ...]]  # by the number of operands
    reads: int  # registers that no operand names
    writes: int


@cache
def effects_of(mnemonic: str) -> Effects:
    parts = _ENCODING.fullmatch(mnemonic)
    name, suffix = parts.groups() if parts else (mnemonic, "")
    opcode = opcodes().get(name) or opcodes().get(_portable_names().get(name, ""))
    if opcode is None:
        if reason := next((why for pattern, why in _REFUSED.items() if re.fullmatch(pattern, name)), None):
            raise IsaError(f"`{name}` is not supported: {reason}")
        raise IsaError(f"the effects of `{name}` are not known, so waits cannot be placed around it")
    family = opcode.family
    hidden = family.reads, family.writes
    reads, writes = (sum(SPECIAL[each].mask for each in names.split()) for names in hidden)
    traits = family.traits | _SUFFIX_TRAITS.get(suffix, 0)
    return Effects(opcode.name, suffix, traits, _forms(opcode.forms), reads, writes)


@cache
def _portable_names() -> dict[str, str]:
    return _OLD_NAMES | {own: name for arch in ARCHS.values() for name, own in arch.own_names.items()}


@cache
def _forms(rows: tuple[str, ...]) -> dict[int, tuple[Slot, ...]]:
    """Merge rows with as many operands. The assembler knows which widths go together on its target."""
    forms: dict[int, tuple[Slot, ...]] = {}
    for row in rows:
        choices = [(_slot(word), None) if word.endswith("?") else (_slot(word),) for word in row.split()]
        for chosen in product(*choices):
            slots = [slot for slot in chosen if slot]
            pairs = zip(slots, forms.get(len(slots), slots), strict=True)
            forms[len(slots)] = tuple(replace(new, allowed=new.allowed | old.allowed) for new, old in pairs)
    return forms


def _slot(word: str) -> Slot:
    letter, widths = word.strip("&?")[0], word.strip("&?")[1:]
    files, others = _KINDS[letter.lower()]
    written, lane_mask = letter.isupper(), letter.lower() == "m"
    shapes = {file + width for file in files for width in ("2/1" if lane_mask else widths or "1").split("/")}
    allowed = frozenset(shapes if written else {*shapes, *others})
    return Slot(allowed, not written or word.startswith("&"), written, lane_mask)
