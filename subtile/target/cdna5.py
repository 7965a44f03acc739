"""CDNA5, whose instruction set is RDNA4's with 1,024 VGPRs, tensor loads and deeper WMMAs.

Registers, counters and descriptors are from the ISA guide's chapters 3.3, 5.7 and 9.6. Gaps are from its
5.7.2, and from LLVM's `GCNHazardRecognizer`. Fences and the entry sequence are those that LLVM emits.
"""

from dataclasses import replace

from subtile.target.arch import Counter
from subtile.target.hazards import Hazards, Link, WaitStates
from subtile.target.rdna import RDNA4
from subtile.target.traits import Trait

_VECTOR = Trait.VALU | Trait.MATRIX
# By passes. LLVM 22 and 23 take a scaled WMMA for twice as long as later releases do, and so its opcodes do.
_GAPS = (
    WaitStates(Trait.MATRIX, Trait.MATRIX, Link.MULTIPLIES, {1: 5, 2: 5, 4: 9}),
    WaitStates(Trait.MATRIX, Trait.VALU, Link.TOUCHES, {1: 4, 2: 4, 4: 8}),
    WaitStates(Trait.MATRIX, Trait.VALU, Link.OVERWRITES_SOURCE, {1: 4, 2: 4, 4: 8}),
    WaitStates(Trait.TRANSCENDENTAL, _VECTOR, Link.TOUCHES, 1),
    WaitStates(Trait.TRANSCENDENTAL, _VECTOR, Link.OVERWRITES_SOURCE, 1),
)
_NAMES = "ds_read_{b128_tr_b16,b64_tr_b8,b96_tr_b6,b64_tr_b4} -> ds_load_tr{16_b128,8_b64,6_b96,4_b64}"
# LLVM assembles RDNA4's WMMAs and transposed load for it, but the guide has neither.
_LACKS = (
    r"s_waitcnt|buffer_\w+_format_\w+|v_dot\d_f32_\w+|v_wmma_\w+_16x16x(16_\w+|32_iu4)|global_load_tr_b128"
)

# Waits for `xcnt` assume this mode. The prefetch works around a fault in a wave's first access.
_ENTRY = """\
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1   // replay in several groups
  s_mov_b64 s[64:65], 0
  v_nop
  global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE         // must be the first access
"""
_SGPRS = 106


def _descriptor(vgprs: int, agprs: int) -> dict[str, int]:
    return RDNA4.descriptor(vgprs, agprs) | {"next_free_sgpr": _SGPRS}  # the passes use the last four


CDNA5 = replace(
    RDNA4,
    name="CDNA5",
    vgprs=1024,
    sgprs=_SGPRS,
    buffer_word=0,
    buffer_size_bit=57,
    opcode_sets=RDNA4.opcode_sets | {"cdna5"},
    lacks=_LACKS,
    renames=RDNA4.renames + _NAMES,
    release="s_wait_loadcnt 0 \n s_wait_storecnt 0 \n global_wb scope:SCOPE_DEV \n s_wait_storecnt 0",
    acquire=f"{RDNA4.acquire} \n s_wait_loadcnt 0",
    counters=(*RDNA4.counters, Counter("tensorcnt", 63, Trait.TENSOR, "s_wait_tensorcnt")),
    hazards=Hazards(_GAPS, counted=_VECTOR, translation_wait="s_wait_xcnt"),
    entry=_ENTRY,
    descriptor=_descriptor,
)
