"""AMD's graphics architectures, with waves of 32.

Counters and launch state are from the ISA guides' chapters "Program flow control" and "Wave state". Guards
are from LLVM's `GCNHazardRecognizer` and `AMDGPUWaitSGPRHazards`. Fences and cache bits are those that LLVM
emits for agent scope, and descriptor words those of hipBLASLt's kernels.
"""

from dataclasses import replace

from subtile.target.arch import Arch, CacheBits, Counter
from subtile.target.hazards import Guard, Hazards
from subtile.target.traits import Trait

_NAMES = """
s_{,buffer_}load_dword{,x2,x4,x8,x16}       -> s_{,buffer_}load_b{32,64,128,256,512}
s_{andn2,orn2}_{b32,b64}                    -> s_{and,or}_not1_{b32,b64}
s_{and,or}n{1,2}_saveexec_{b32,b64}         -> s_{and,or}_not{0,1}_saveexec_{b32,b64}
s_ff1_i32_{b32,b64} s_flbit_i32_{b32,b64}   -> s_ctz_i32_{b32,b64} s_clz_i32_{u32,u64}
s_flbit_i32{,_i64}                          -> s_cls_i32{,_i64}
v_{add,sub,subrev}_u32                      -> v_{add,sub,subrev}_nc_u32
v_{add,sub}_{i16,u16,i32}                   -> v_{add,sub}_nc_{i16,u16,i32}
v_{addc,subb,subbrev}_co_u32                -> v_{add,sub,subrev}_co_ci_u32
v_ffbl_b32 v_ffbh_{u32,i32}                 -> v_ctz_i32_b32 v_clz_i32_u32 v_cls_i32
v_cvt_{flr,rpi}_i32_f32                     -> v_cvt_{floor,nearest}_i32_f32
v_cvt_pknorm_{i16,u16}_{f16,f32}            -> v_cvt_pk_norm_{i16,u16}_{f16,f32}
v_cvt_pkrtz_f16_f32                         -> v_cvt_pk_rtz_f16_f32
v_mul_legacy_f32 v_dot2c_f32_f16            -> v_mul_dx9_zero_f32 v_dot2acc_f32_f16
{buffer,global}_load_{u,s}{byte,short}      -> {buffer,global}_load_{u,i}{8,16}
{buffer,global}_{load,store}_dword{,x2,x3,x4} -> {buffer,global}_{load,store}_b{32,64,96,128}
{buffer,global}_load_{ubyte,sbyte,short}_d16    -> {buffer,global}_load_d16_{u8,i8,b16}
{buffer,global}_load_{ubyte,sbyte,short}_d16_hi -> {buffer,global}_load_d16_hi_{u8,i8,b16}
{buffer,global}_store_{byte,short}          -> {buffer,global}_store_{b8,b16}
{buffer,global}_store_{byte,short}_d16_hi   -> {buffer,global}_store_d16_hi_{b8,b16}
buffer_{load,store}_format_d16_{x,xy,xyz,xyzw} -> buffer_{load,store}_d16_format_{x,xy,xyz,xyzw}
buffer_{load,store}_format_d16_hi_x         -> buffer_{load,store}_d16_hi_format_x
{buffer,global}_atomic_{swap,and,or,xor}{,_x2} -> {buffer,global}_atomic_{swap,and,or,xor}_{b32,b64}
{buffer,global}_atomic_{add,sub,inc,dec}{,_x2} -> {buffer,global}_atomic_{add,sub,inc,dec}_{u32,u64}
{buffer,global}_atomic_{smin,smax}{,_x2}    -> {buffer,global}_atomic_{min,max}_{i32,i64}
{buffer,global}_atomic_{umin,umax}{,_x2}    -> {buffer,global}_atomic_{min,max}_{u32,u64}
{buffer,global}_atomic_cmpswap              -> {buffer,global}_atomic_cmpswap_b32
ds_read_{u8,i8,u16,i16,b32,b64,b96,b128}    -> ds_load_{u8,i8,u16,i16,b32,b64,b96,b128}
ds_read_{u8,i8,u16}_d16{,_hi}               -> ds_load_{u8,i8,u16}_d16{,_hi}
ds_write_b{8,16,32,64,96,128}               -> ds_store_b{8,16,32,64,96,128}
ds_write_{b8,b16}_d16_hi                    -> ds_store_{b8,b16}_d16_hi
ds_{read,write}2{,st64}_{b32,b64}           -> ds_{load,store}_2addr{,_stride64}_{b32,b64}
"""
_RDNA4_NAMES = """
s_{add,sub}_{i32,u32} s_addk_i32            -> s_{add,sub}_co_{i32,u32} s_addk_co_i32
s_{addc,subb}_u32                           -> s_{add,sub}_co_ci_u32
v_mad_{i64_i32,u64_u32}                     -> v_mad_co_{i64_i32,u64_u32}
s_{min,max}_f32 v_{min,max}_{f16,f32,f64}   -> s_{min,max}_num_f32 v_{min,max}_num_{f16,f32,f64}
v_{min3,med3,max3}_{f16,f32}                -> v_{min3,med3,max3}_num_{f16,f32}
v_{minmax,maxmin}_f32 v_pk_{min,max}_f16    -> v_{minmax,maxmin}_num_f32 v_pk_{min,max}_num_f16
"""

_VECTOR = Trait.VALU | Trait.MATRIX
_WMMA_INPUT = Guard(Trait.MATRIX, Trait.MATRIX, "inputs", "v_nop", lasts=1)
_TRANSCENDENTAL_RESULT = Guard(Trait.TRANSCENDENTAL, _VECTOR, "vector", "s_waitcnt_depctr", 0xF000, lasts=6)
_SCALAR_RESULTS = tuple(
    Guard(first, second, registers, "s_wait_alu", field, drained_by_memory=True, once_read_by_valu=True)
    for first, second, registers, field in (
        (Trait.SALU, Trait.SALU | _VECTOR, "scalar", 0x0001),
        (Trait.VALU, _VECTOR, "sgpr", 0x0E00),
        (Trait.VALU, _VECTOR, "vcc", 0x0002),
    )
)


def _descriptor(vgprs: int, _agprs: int) -> dict[str, int]:
    return {"next_free_vgpr": vgprs, "wavefront_size32": 1}


def _descriptor_with_yz(vgprs: int, agprs: int) -> dict[str, int]:
    return _descriptor(vgprs, agprs) | {"system_sgpr_workgroup_id_y": 1, "system_sgpr_workgroup_id_z": 1}


def _padded_descriptor(vgprs: int, agprs: int) -> dict[str, int]:
    """Ask for 16 SGPRs, or gfx1100 and gfx1102 set them up wrongly (LLVM's `UserSGPRInit16Bug`)."""
    return _descriptor(vgprs, agprs) | {"user_sgpr_count": 15}


RDNA3_5 = Arch(
    name="RDNA3.5",
    wave_size=32,
    vgprs=256,
    agprs=0,
    sgprs=106,
    buffer_word=0x31004000,
    opcode_sets=frozenset({"all", "rdna", "rdna3", "rdna3.5"}),
    renames=_NAMES,
    instruction_bytes=12,
    cache_bits=CacheBits(
        load={"sc0": "glc", "sc1": "glc", "sc0 sc1": "glc", "nt": "slc dlc"},
        store={"sc0": "", "sc1": "", "sc0 sc1": "", "nt": "glc slc dlc"},
        atomic={"sc0": "glc", "sc1": "", "sc0 sc1": "glc", "nt": "slc"},
    ),
    cmpx_writes_mask=False,
    exact_sums=False,  # even small integers may be off in the 24th bit: ROCm/rocm-systems #12056
    flushed_inputs=("bf16",),
    release="s_waitcnt vmcnt(0) \n s_waitcnt_vscnt null, 0",
    acquire="s_waitcnt vmcnt(0) \n s_waitcnt_vscnt null, 0 \n buffer_gl1_inv \n buffer_gl0_inv",
    counters=(
        Counter("vmcnt", 63, Trait.LOAD),
        Counter("lgkmcnt", 63, Trait.DS | Trait.SMEM),
        Counter("vscnt", 63, Trait.STORE, "s_waitcnt_vscnt"),
    ),
    hazards=Hazards(guards=(_WMMA_INPUT,)),
    instruction_prefetch=63,
    descriptor=_descriptor,
)
RDNA3 = replace(
    RDNA3_5,
    name="RDNA3",
    opcode_sets=frozenset({"all", "rdna", "rdna3"}),
    hazards=Hazards(
        guards=(_WMMA_INPUT, _TRANSCENDENTAL_RESULT),
        no_overlap=("v_mad_u64_u32", "v_mad_i64_i32"),  # LLVM's `MADIntraFwdBug`
    ),
    workgroup_id="s15",
    descriptor=_padded_descriptor,
)

_SCOPES = {"sc0": "scope:SCOPE_SE", "sc1": "scope:SCOPE_DEV", "sc0 sc1": "scope:SCOPE_SYS"}
RDNA4 = replace(
    RDNA3_5,
    name="RDNA4",
    buffer_word=0x30020000,
    opcode_sets=frozenset({"all", "rdna", "rdna4"}),
    renames=_NAMES + _RDNA4_NAMES,
    cache_bits=CacheBits(
        load={**_SCOPES, "nt": "th:TH_LOAD_NT"},
        store={**_SCOPES, "nt": "th:TH_STORE_NT"},
        atomic={
            "": "scope:SCOPE_DEV",
            "sc0": "th:TH_ATOMIC_RETURN scope:SCOPE_DEV",
            "sc1": "scope:SCOPE_SYS",
            "sc0 sc1": "th:TH_ATOMIC_RETURN scope:SCOPE_SYS",
        },
    ),
    constant_soffset=False,
    exact_sums=True,
    flushed_inputs=(),
    release="s_wait_loadcnt 0 \n s_wait_storecnt 0",
    acquire="s_wait_loadcnt 0 \n s_wait_storecnt 0 \n global_inv scope:SCOPE_DEV",
    counters=(
        Counter("loadcnt", 63, Trait.LOAD, "s_wait_loadcnt"),
        Counter("dscnt", 63, Trait.DS, "s_wait_dscnt"),
        Counter("kmcnt", 31, Trait.SMEM, "s_wait_kmcnt"),
        Counter("storecnt", 63, Trait.STORE, "s_wait_storecnt"),
    ),
    joint_wait=("s_wait_loadcnt_dscnt", "loadcnt", "dscnt"),
    hazards=Hazards(guards=(_WMMA_INPUT, *_SCALAR_RESULTS)),
    workgroup_id="ttmp9",
    workgroup_yz="ttmp7",
    instruction_prefetch=255,
    descriptor=_descriptor_with_yz,
)
