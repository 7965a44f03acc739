"""Scalar arithmetic, control, and our pseudo-instructions. See `table.py` for the format."""

from subtile.target.opcodes.table import OpcodeFamily
from subtile.target.traits import Trait

_SALU = Trait.SALU
_BRANCH = Trait.SALU | Trait.BRANCH

_KEEPS_SCC = """
all           | S c      | s_{mov,brev}_b32 s_sext_i32_{i8,i16} s_ff1_i32_b32 s_flbit_i32{,_b32}
all           | S2 c2    | s_{mov,brev}_b64
all           | S c2     | s_ff1_i32_b64 s_flbit_i32_{b64,i64}
cdna          | S c      | s_ff0_i32_b32
cdna          | S c2     | s_ff0_i32_b64
all           | S i      | s_movk_i32
all           | &S i     | s_mulk_i32
all           | &S c     | s_bitset{0,1}_b32
all           | &S2 c    | s_bitset{0,1}_b64
all           | S c c    | s_mul_i32 s_mul_hi_{i32,u32} s_bfm_b32 s_pack_{ll,lh,hh}_b32_b16
all           | S2 c c   | s_bfm_b64
rdna          | S c c    | s_pack_hl_b32_b16
rdna4         | S2 c2 c2 | s_{add_nc,sub_nc,mul}_u64
rdna3.5 rdna4 | S c c    | s_{add,sub,mul,min,max}_f32
rdna3.5 rdna4 | S c      | s_{ceil,floor,trunc,rndne}_f32 s_cvt_f32_{f16,i32,u32} s_cvt_{f16,i32,u32}_f32
"""
_SETS_SCC = """
all           | S c      | s_abs_i32 s_not_b32 s_bcnt{0,1}_i32_b32
all           | S2 c2    | s_not_b64
all           | S c2     | s_bcnt{0,1}_i32_b64
all           | &S i     | s_addk_i32
all           | S c c    | s_{add,sub,absdiff,ashr}_i32 s_{min,max,bfe}_{i32,u32} s_lshl{1,2,3,4}_add_u32
                           s_{and,or,xor,nand,nor,xnor,andn2,orn2,lshl,lshr}_b32
all           | S2 c2 c2 | s_{and,or,xor,nand,nor,xnor,andn2,orn2}_b64
all           | S2 c2 c  | s_{lshl,lshr}_b64 s_ashr_i64 s_bfe_{i64,u64}
all           | c c      | s_cmp_{eq,lg,gt,ge,lt,le}_{i32,u32} s_bitcmp{0,1}_b32
all           | c2 c2    | s_cmp_{eq,lg}_u64
all           | c2 c     | s_bitcmp{0,1}_b64
cdna rdna3    | s i      | s_cmpk_{eq,lg,gt,ge,lt,le}_{i32,u32}
rdna3.5 rdna4 | c c      | s_cmp_{eq,lg,gt,ge,lt,le,o,u,neq,nlg,ngt,nge,nlt,nle}_f32
"""
_READS_SCC = """
all | S c c    | s_cselect_b32
all | S2 c2 c2 | s_cselect_b64
all | &S c     | s_cmov_b32
all | &S2 c2   | s_cmov_b64
all | &S i     | s_cmovk_i32
"""
_SAVES_EXEC = """
all  | S2 c2 | s_{and,or,xor,nand,nor,xnor,andn1,andn2,orn1,orn2}_saveexec_b64
rdna | S c   | s_{and,or,xor,nand,nor,xnor,andn1,andn2,orn1,orn2}_saveexec_b32
"""
_PAUSES = """
all   | i | s_nop s_sleep s_setprio
rdna3 | i | s_waitcnt_depctr
rdna4 | i | s_wait_alu
cdna5 | i | s_wait_xcnt s_set_vgpr_msb
"""
_WAITS = """
all   |     | s_waitcnt
rdna3 | s i | s_waitcnt_vscnt
rdna4 | i   | s_wait_{load,store,ds,km}cnt s_wait_{load,store}cnt_dscnt
cdna5 | i   | s_wait_tensorcnt
"""
_BARRIERS = """
cdna rdna3 |   | s_barrier
rdna4      | i | s_barrier_{signal,wait}
"""

# Each of these becomes the instruction for lane masks of the target's wave size.
_MASK = Trait.SALU | Trait.PSEUDO
_MASKS_THAT_SET_SCC = """
all | M m   | s_not_mask
all | M m m | s_{and,or,xor,nand,nor,xnor,andn2,orn2}_mask
all | m m   | s_cmp_{eq,lg}_mask
all | S m   | s_bcnt1_i32_mask
"""
_MASKS_THAT_SAVE_EXEC = "all | M m | s_{and,or,xor,nand,nor,xnor,andn1,andn2,orn1,orn2}_saveexec_mask"

FAMILIES = (
    OpcodeFamily(_SALU, _KEEPS_SCC),
    OpcodeFamily(_SALU, _SETS_SCC, writes="scc"),
    OpcodeFamily(_SALU, _READS_SCC, reads="scc"),
    OpcodeFamily(_SALU, _SAVES_EXEC, reads="exec", writes="scc exec"),
    OpcodeFamily(_SALU | Trait.CARRY_OUT, "all | S c c | s_{add,sub}_u32", writes="scc"),
    OpcodeFamily(_SALU | Trait.CARRY_IN | Trait.CARRY_OUT, "all | S c c | s_{addc,subb}_u32", "scc", "scc"),
    OpcodeFamily(_BRANCH | Trait.ENDS_FLOW, "all | l | s_branch"),
    OpcodeFamily(_BRANCH, "all | l | s_cbranch_scc{0,1}", reads="scc"),
    OpcodeFamily(_BRANCH, "all | l | s_cbranch_vcc{z,nz}", reads="vcc"),
    OpcodeFamily(_BRANCH, "all | l | s_cbranch_exec{z,nz}", reads="exec"),
    OpcodeFamily(_SALU | Trait.ENDS_FLOW, "all | i? | s_endpgm"),
    OpcodeFamily(_SALU, "all | i | s_trap"),
    OpcodeFamily(_SALU, _PAUSES),
    OpcodeFamily(_SALU | Trait.WAIT, _WAITS),
    OpcodeFamily(_SALU | Trait.BARRIER, _BARRIERS),
    OpcodeFamily(_MASK, "all | M m | s_mov_mask \n all | S m | s_ff1_i32_mask"),
    OpcodeFamily(_MASK, _MASKS_THAT_SET_SCC, writes="scc"),
    OpcodeFamily(_MASK, "all | M m m | s_cselect_mask", reads="scc"),
    OpcodeFamily(_MASK, _MASKS_THAT_SAVE_EXEC, reads="exec", writes="scc exec"),
    OpcodeFamily(Trait.PSEUDO, "all | | fence_{release,acquire,stores}"),
)
