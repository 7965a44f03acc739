"""What each family of opcodes does beyond reading its sources and writing its first operand.

The assembler knows which opcodes exist. This table only has to know their effects, so its rows are
patterns: the first row of `_FAMILIES` that matches decides, and every matching row of `_EXTRAS` adds.
An opcode whose effects are more than these rows can say is refused.
"""

import re
from functools import cache
from typing import NamedTuple, TypeVar

from subtile.isa.registers import EXEC, SCC, VCC, IsaError

Row = TypeVar("Row")


class Trait:
    """Bits that the passes test. They are plain integers because that is their innermost loop."""

    SALU = 1 << 0
    SMEM = 1 << 1
    VALU = 1 << 2
    MFMA = 1 << 3
    VMEM = 1 << 4
    DS = 1 << 5
    BRANCH = 1 << 6
    ENDS_FLOW = 1 << 7  # never falls through
    TRANSCENDENTAL = 1 << 8
    LANE_ACCESS = 1 << 9  # v_readlane and its kin
    CROSS_LANE = 1 << 10  # DPP and lane swaps
    SLOW_RESULT = 1 << 11  # writes part of a register, or is packed arithmetic
    DOT = 1 << 12
    WIDE_STORE = 1 << 13
    TO_LDS = 1 << 14
    CARRY_IN = 1 << 15
    CARRY_OUT = 1 << 16
    F32_INPUTS = 1 << 17
    AWAIT = 1 << 18  # not an instruction: see `await_`
    BYPASSES_LDS = 1 << 19  # a DS instruction that only moves data between lanes
    LATE_SCALAR_READ = 1 << 20  # needs four wait states after the VALU wrote a scalar, not two
    STORE = 1 << 21
    LOAN = 1 << 22  # not an instruction: see `loan_marks`


class Effects(NamedTuple):
    traits: int
    results: int = 1  # leading operands that are written
    reads_results: bool = False
    reads: int = 0  # registers that no operand names
    writes: int = 0


# These would match a family below, or deserve a better answer than "not known".
_REFUSED = {
    r"s_[gs]etreg\w+|s_set_gpr_idx\w+": "the kernel's modes are fixed, and the passes rely on that",
    r"s_(set|swap|get)pc_b64|s_call_b64": "waits can be placed only across branches to labels",
    r"flat_\w+": "it counts in both wait counters; use global_* or buffer_*",
    r"global_load_lds\w+": "use buffer_load_* with the lds modifier",
    r"v_smfmac\w+|v_mfma_f64\w+": "the wait states of sparse and f64 matrix instructions are not known",
    r"v_mfma_[fi]32_\d+x\d+x\d+[a-z]\w*": "use the name that it has on gfx942 and gfx950",
    r"\w+_(addtid|wrexec)_\w+|buffer_store_lds\w+|v_movrel\w+": "it uses registers that it does not name",
}
_S, _V = Trait.SALU, Trait.VALU
_KEEPS_A_PART = r"v_(fma_mix(lo|hi)|cvt_\w*(pk|sr)_(fp8|bf8|fp4)|cvt_(sr|scalef32)_b?f16|ashr_pk)_\w+"
_FAMILIES = {
    r"s_branch": Effects(_S | Trait.BRANCH | Trait.ENDS_FLOW, 0),
    r"s_cbranch_scc[01]": Effects(_S | Trait.BRANCH, 0, reads=SCC.mask),
    r"s_cbranch_vccn?z": Effects(_S | Trait.BRANCH, 0, reads=VCC.mask),
    r"s_cbranch_execn?z": Effects(_S | Trait.BRANCH, 0, reads=EXEC.mask),
    r"s_endpgm": Effects(_S | Trait.ENDS_FLOW, 0),
    r"s_(nop|waitcnt|barrier|setprio|sleep)": Effects(_S, 0),
    r"s_(buffer_)?load_dword(x\d+)?": Effects(Trait.SMEM),
    r"s_(cmpk?|bitcmp[01])_\w+": Effects(_S, 0, writes=SCC.mask),
    r"s_(addc|subb)_u32": Effects(_S | Trait.CARRY_IN | Trait.CARRY_OUT, reads=SCC.mask, writes=SCC.mask),
    r"s_(add|sub)_u32": Effects(_S | Trait.CARRY_OUT, writes=SCC.mask),
    r"s_cselect_b(32|64)": Effects(_S, reads=SCC.mask),
    r"s_cmovk?_\w+": Effects(_S, reads_results=True, reads=SCC.mask),
    r"s_\w+_saveexec_b64": Effects(_S, reads=EXEC.mask, writes=SCC.mask | EXEC.mask),
    r"s_addk_i32": Effects(_S, reads_results=True, writes=SCC.mask),
    r"s_(mulk|bitset[01])_\w+": Effects(_S, reads_results=True),
    r"s_(movk?|mul|mul_hi|bfm|brev|pack|sext|ff[01]|flbit)_\w+": Effects(_S),
    r"s_(add|sub|min|max|abs|absdiff|n?and|x?n?or|andn2|orn2|not|lsh[lr]|lshl\d|ashr|bfe|bcnt[01])_\w+": (
        Effects(_S, writes=SCC.mask)
    ),
    r"v_mfma_\w+": Effects(Trait.MFMA),
    r"v_nop": Effects(_V, 0),
    r"v_(permlane\d+_)?swap_\w+": Effects(_V | Trait.CROSS_LANE, 2, reads_results=True),
    r"v_cmpx_\w+": Effects(_V, writes=EXEC.mask),
    r"v_((add|sub|subrev)[cb]?_co|subbrev_co|mad_[iu]64|div_scale)_\w+": Effects(_V, 2),
    r"v_div_fmas_\w+": Effects(_V, reads=VCC.mask),
    rf"v_(fmac|mac|pk_fmac|dot\dc|writelane|cvt_pkaccum)_\w+|{_KEEPS_A_PART}": Effects(
        _V, reads_results=True
    ),
    r"v_\w+": Effects(_V),
    r"(buffer|global)_store_\w+": Effects(Trait.VMEM | Trait.STORE, 0),
    r"(buffer|global)_load_(?!lds)\w+": Effects(Trait.VMEM),
    r"ds_write\w+": Effects(Trait.DS, 0),
    r"ds_(read|b?permute|swizzle)\w+": Effects(Trait.DS),
}
_EXTRAS = {
    r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_\w+": Trait.TRANSCENDENTAL,
    r"v_(readfirstlane|readlane|writelane)_\w+": Trait.LANE_ACCESS,
    r"v_(readlane|writelane|div_fmas)_\w+": Trait.LATE_SCALAR_READ,
    rf"v_(pk|fma_mix)_\w+|{_KEEPS_A_PART}": Trait.SLOW_RESULT,
    r"v_dot\w+": Trait.DOT,
    r"\w+_store_(dwordx[34]|format_xyzw?)": Trait.WIDE_STORE,
    r"ds_(b?permute|swizzle)\w+": Trait.BYPASSES_LDS,
    r"v_mfma_\w+_f32": Trait.F32_INPUTS,
}
# The assembler lets these leave out VCC, which would hide it from the passes and shift the other operands.
_OPERAND_COUNTS = {r"v_cmpx?_\w+": 3, r"v_(cndmask|(add|sub|subrev)_co)_\w+": 4, r"s_nop": 1}
_ENCODING_SUFFIX = re.compile(r"_(e32|e64|dpp|sdwa)$")


@cache
def effects_of(mnemonic: str) -> Effects:
    mnemonic = _ENCODING_SUFFIX.sub("", mnemonic)
    if reason := _first_match(_REFUSED, mnemonic):
        raise IsaError(f"`{mnemonic}` is not supported: {reason}")
    family = _first_match(_FAMILIES, mnemonic)
    if family is None:
        raise IsaError(f"the effects of `{mnemonic}` are not known, so waits cannot be placed around it")
    extra = sum(trait for row, trait in _EXTRAS.items() if re.fullmatch(row, mnemonic))
    return family._replace(traits=family.traits | extra)


@cache
def operand_count(mnemonic: str) -> int | None:
    """How many operands must be written out, where the assembler cannot be left to judge."""
    return _first_match(_OPERAND_COUNTS, mnemonic)


def _first_match(table: dict[str, Row], mnemonic: str) -> Row | None:
    return next((row for pattern, row in table.items() if re.fullmatch(pattern, mnemonic)), None)
