"""AMD's data-centre architectures.

Wait states are from the ISA guides' sections "Manually inserted wait states" and "Dependency resolution",
and from LLVM's `GCNHazardRecognizer`. Where the two differ, the longer wait is used. Fences and cache bits
are those that LLVM emits for agent scope.
"""

from dataclasses import replace

from subtile.base.rounding import round_up
from subtile.target.arch import Arch, CacheBits, Counter
from subtile.target.hazards import AfterVectorWrite, Hazards, Link, WaitStates
from subtile.target.traits import Trait

_VALU, _MATRIX, _MEMORY = Trait.VALU, Trait.MATRIX, Trait.VMEM | Trait.DS
_NARROW, _F32, _F64 = Trait.NARROW_INPUTS, Trait.F32_INPUTS, Trait.F64_INPUTS
_FORWARDED_TO = _VALU | _MATRIX | Trait.TO_LDS  # LLVM counts a load to LDS as a VALU instruction
_READS_EXEC_EARLY = _MATRIX | Trait.LANE_ACCESS | Trait.CROSS_LANE | Trait.VMEM
_ANY_VECTOR = _VALU | _MATRIX | _MEMORY

_EVERY_CDNA = (
    WaitStates(Trait.SCALAR_RESULT, _READS_EXEC_EARLY, Link.RUNS_UNDER_EXEC, 5),
    WaitStates(Trait.SCALAR_RESULT, Trait.VMEM, Link.READS_SCALAR, 5),
    WaitStates(Trait.SCALAR_RESULT, Trait.LATE_SCALAR_READ, Link.READS_SCALAR, 4),
    WaitStates(Trait.SETS_M0, Trait.TO_LDS, Link.READS_SCALAR, 1),  # only LLVM has this for buffer loads
    WaitStates(Trait.DOT, _ANY_VECTOR, Link.TOUCHES, 3),
    # The guides exempt a store whose soffset is an SGPR, but gfx950 corrupts those too: llvm-project #197267.
    WaitStates(Trait.WIDE_STORE, _VALU | _MATRIX, Link.OVERWRITES_DATA, 2),
)
_SINCE_CDNA3 = (
    WaitStates(Trait.SCALAR_RESULT, _VALU | _MATRIX, Link.READS_SCALAR, 2),
    WaitStates(Trait.TRANSCENDENTAL, _FORWARDED_TO, Link.READS, 1, unless=Trait.TRANSCENDENTAL),
    WaitStates(Trait.TRANSCENDENTAL, Trait.SLOW_RESULT, Link.TOUCHES, 1, unless=Trait.TRANSCENDENTAL),
    WaitStates(Trait.SLOW_RESULT, _FORWARDED_TO, Link.TOUCHES, 1),
    WaitStates(_NARROW, _VALU | _MEMORY, Link.OVERWRITES_C, {2: 1, 4: 3, 8: 7, 16: 15}),
    WaitStates(_NARROW | _F32, _MATRIX, Link.ACCUMULATES, {2: 2, 4: 0, 8: 0, 16: 0}),
    WaitStates(_F32, _MATRIX, Link.OVERLAPS_C, {2: 2, 8: 8, 16: 16}),  # only the CDNA3 guide has this
    WaitStates(_F32, _MATRIX, Link.MULTIPLIES, {2: 4, 8: 10, 16: 18}),
    WaitStates(_F32, _VALU | _MEMORY, Link.TOUCHES, {2: 4, 8: 10, 16: 18}),
)
_F64_BEFORE_CDNA4 = (
    WaitStates(_F64, _MATRIX, Link.ACCUMULATES, {4: 4, 8: 0}),
    WaitStates(_F64, _MATRIX, Link.OVERLAPS_C, {4: 4, 8: 9}),
    WaitStates(_F64, _MATRIX, Link.MULTIPLIES, {4: 6, 8: 11}),
    WaitStates(_F64, _VALU, Link.TOUCHES, {4: 6, 8: 11}),
    WaitStates(_F64, _MEMORY, Link.TOUCHES, {4: 9, 8: 18}),
)
_CDNA2_MATRIX = (
    WaitStates(_NARROW | _F32, _VALU | _MEMORY, Link.OVERWRITES_C, {2: 1, 8: 7, 16: 15}),
    WaitStates(_NARROW | _F32, _NARROW | _F32, Link.OVERLAPS_C, {2: 2, 8: 8, 16: 16}),
    WaitStates(_NARROW | _F32, _F64, Link.OVERLAPS_C, {2: 3, 8: 9, 16: 17}),
    WaitStates(_NARROW | _F32, _MATRIX, Link.MULTIPLIES, {2: 5, 8: 11, 16: 19}),
    WaitStates(_NARROW | _F32, _VALU | _MEMORY, Link.TOUCHES, {2: 5, 8: 11, 16: 19}),
)
_CDNA3_MATRIX = (
    WaitStates(_NARROW, _MATRIX, Link.OVERLAPS_C, {2: 3, 4: 5, 8: 9, 16: 17}),
    WaitStates(_NARROW, _MATRIX, Link.MULTIPLIES, {2: 5, 4: 7, 8: 11, 16: 19}),
    WaitStates(_NARROW, _VALU | _MEMORY, Link.TOUCHES, {2: 5, 4: 7, 8: 11, 16: 19}),
)
_CDNA4_MATRIX = (
    WaitStates(_NARROW, _MATRIX, Link.OVERLAPS_C, {2: 4, 4: 6, 8: 10, 16: 18}),
    WaitStates(_NARROW, _MATRIX, Link.MULTIPLIES, {2: 5, 4: 8, 8: 12, 16: 20}),
    WaitStates(_NARROW, _VALU | _MEMORY, Link.TOUCHES, {2: 5, 4: 8, 8: 12, 16: 20}),
    WaitStates(_F64, _MATRIX, Link.ACCUMULATES, {8: 4, 16: 0}),
    WaitStates(_F64, _MATRIX, Link.OVERLAPS_C, {8: 4, 16: 17}),
    WaitStates(_F64, _MATRIX, Link.MULTIPLIES, {8: 6, 16: 19}),
    WaitStates(_F64, _VALU, Link.TOUCHES, {8: 6, 16: 19}),
    WaitStates(_F64, _MEMORY, Link.TOUCHES, {8: 9, 16: 19}),
)
_AFTER_VECTOR_WRITE = (
    AfterVectorWrite(_MATRIX, Link.READS, 2),
    AfterVectorWrite(Trait.CROSS_LANE, Link.TOUCHES, 2),  # a lane with no source keeps, so reads, its result
)
# On CDNA2 a memory instruction misses a VALU result if just an f64 MFMA lies between the two.
_CDNA2_AFTER_VECTOR_WRITE = (*_AFTER_VECTOR_WRITE, AfterVectorWrite(_F64, Link.FOLLOWS, 1))
_CDNA3_AFTER_VECTOR_WRITE = (*_AFTER_VECTOR_WRITE, AfterVectorWrite(Trait.LANE_ACCESS, Link.READS, 1))

_CDNA2_NAMES = """
v_mfma_f32_{4x4x4_16b,16x16x4_4b,32x32x4_2b}_{f16,bf16} -> v_mfma_f32_{4x4x4,16x16x4,32x32x4}{f16,bf16_1k}
v_mfma_f32_{16x16x16,32x32x8}_{f16,bf16}                -> v_mfma_f32_{16x16x16,32x32x8}{f16,bf16_1k}
v_mfma_i32_{4x4x4_16b,16x16x4_4b,32x32x4_2b}_i8         -> v_mfma_i32_{4x4x4,16x16x4,32x32x4}i8
v_mfma_i32_{16x16x16,32x32x8}_i8                        -> v_mfma_i32_{16x16x16,32x32x8}i8
v_mfma_f32_{4x4x1_16b,16x16x1_4b,32x32x1_2b}_f32        -> v_mfma_f32_{4x4x1,16x16x1,32x32x1}f32
v_mfma_f32_{16x16x4,32x32x2}_f32                        -> v_mfma_f32_{16x16x4,32x32x2}f32
v_mfma_f64_{4x4x4_4b,16x16x4}_f64                       -> v_mfma_f64_{4x4x4,16x16x4}f64
"""


def _descriptor(vgprs: int, agprs: int) -> dict[str, int]:
    """Size the register file, in which the AGPRs follow the VGPRs."""
    return {"next_free_vgpr": round_up(vgprs, 4) + agprs, "accum_offset": round_up(vgprs, 4)}


CDNA3 = Arch(
    name="CDNA3",
    wave_size=64,
    vgprs=256,
    agprs=256,
    sgprs=102,
    buffer_word=0x00020000,
    opcode_sets=frozenset({"all", "cdna", "cdna3"}),
    sdwa=True,
    loads_to_lds=True,
    release="buffer_wbl2 sc1 \n s_waitcnt vmcnt(0)",
    acquire="s_waitcnt vmcnt(0) \n buffer_inv sc1",
    counters=(Counter("vmcnt", 63, Trait.LOAD | Trait.STORE), Counter("lgkmcnt", 15, Trait.DS | Trait.SMEM)),
    hazards=Hazards(
        (*_EVERY_CDNA, *_SINCE_CDNA3, *_CDNA3_MATRIX, *_F64_BEFORE_CDNA4), _CDNA3_AFTER_VECTOR_WRITE, True
    ),
    preloads_arguments=True,
    descriptor=_descriptor,
)
CDNA4 = replace(
    CDNA3,
    name="CDNA4",
    opcode_sets=frozenset({"all", "cdna", "cdna4"}),
    hazards=CDNA3.hazards._replace(wait_states=(*_EVERY_CDNA, *_SINCE_CDNA3, *_CDNA4_MATRIX)),
)
CDNA2 = replace(
    CDNA3,
    name="CDNA2",
    opcode_sets=frozenset({"all", "cdna", "cdna2"}),
    renames=_CDNA2_NAMES,
    flushed_inputs=("f16", "bf16"),
    cache_bits=CacheBits(
        load={"sc0": "", "sc1": "glc", "sc0 sc1": "glc", "nt": "glc slc"},
        store={"sc0": "", "sc1": "", "sc0 sc1": "", "nt": "glc slc"},
        atomic={"sc0": "glc", "sc1": "", "sc0 sc1": "glc", "nt": "slc"},
    ),
    release="s_waitcnt vmcnt(0)",
    acquire="s_waitcnt vmcnt(0) \n buffer_wbinvl1_vol",
    hazards=Hazards((*_EVERY_CDNA, *_CDNA2_MATRIX, *_F64_BEFORE_CDNA4), _CDNA2_AFTER_VECTOR_WRITE, True),
)
