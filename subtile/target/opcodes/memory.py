"""Memory and LDS. See `table.py` for the format. Any operand may also be a word, such as `off`."""

from subtile.target.opcodes.table import OpcodeFamily
from subtile.target.traits import Trait

_SCALAR_LOADS = """
all | S s2 c?   | s_load_dword
all | S2 s2 c?  | s_load_dwordx2
all | S4 s2 c?  | s_load_dwordx4
all | S8 s2 c?  | s_load_dwordx8
all | S16 s2 c? | s_load_dwordx16
all | S s4 c?   | s_buffer_load_dword
all | S2 s4 c?  | s_buffer_load_dwordx2
all | S4 s4 c?  | s_buffer_load_dwordx4
all | S8 s4 c?  | s_buffer_load_dwordx8
all | S16 s4 c? | s_buffer_load_dwordx16
"""
# With the `lds` modifier, a buffer load has no register for its data.
_LOADS = """
all   | D v1/2 s4 c    | buffer_load_{ubyte,sbyte,ushort,sshort,dword,format_x}
                         buffer_load_{ubyte,sbyte,short}_d16{,_hi} buffer_load_format_d16_{x,xy,hi_x}
all   | D2 v1/2 s4 c   | buffer_load_{dwordx2,format_xy} buffer_load_format_d16_{xyz,xyzw}
all   | D3 v1/2 s4 c   | buffer_load_{dwordx3,format_xyz}
all   | D4 v1/2 s4 c   | buffer_load_{dwordx4,format_xyzw}
cdna  | v1/2 s4 c      | buffer_load_{ubyte,sbyte,ushort,sshort,dword,format_x}
cdna4 | v1/2 s4 c      | buffer_load_{dwordx3,dwordx4}
all   | D v1/2 s2      | global_load_{ubyte,sbyte,ushort,sshort,dword}
                         global_load_{ubyte,sbyte,short}_d16{,_hi}
all   | D2 v1/2 s2     | global_load_dwordx2
all   | D3 v1/2 s2     | global_load_dwordx3
all   | D4 v1/2 s2     | global_load_dwordx4
rdna4 | V4 v1/2 s2     | global_load_tr_b128
"""
_STORES = """
all | d v1/2 s4 c  | buffer_store_{byte,short,dword,format_x} buffer_store_{byte,short}_d16_hi
                     buffer_store_format_d16_{x,xy,hi_x}
all | d2 v1/2 s4 c | buffer_store_{dwordx2,format_xy} buffer_store_format_d16_{xyz,xyzw}
all | v1/2 d s2    | global_store_{byte,short,dword} global_store_{byte,short}_d16_hi
all | v1/2 d2 s2   | global_store_dwordx2
"""
_WIDE_STORES = """
all | d3 v1/2 s4 c | buffer_store_{dwordx3,format_xyz}
all | d4 v1/2 s4 c | buffer_store_{dwordx4,format_xyzw}
all | v1/2 d3 s2   | global_store_dwordx3
all | v1/2 d4 s2   | global_store_dwordx4
"""
# With `sc0` an atomic returns the old value: over its data for a buffer, and otherwise in a first operand.
_ATOMICS = """
all         | d v1/2 s4 c    | buffer_atomic_{swap,add,sub,smin,umin,smax,umax,and,or,xor,inc,dec,add_f32}
all         | d2 v1/2 s4 c   | buffer_atomic_{swap,add,sub,smin,umin,smax,umax,and,or,xor,inc,dec}_x2
                               buffer_atomic_cmpswap
cdna cdna5  | d2 v1/2 s4 c   | buffer_atomic_{add,min,max}_f64
cdna rdna4  | d v1/2 s4 c    | buffer_atomic_pk_add_f16
cdna4 rdna4 | d v1/2 s4 c    | buffer_atomic_pk_add_bf16
all         | D? v1/2 d s2   | global_atomic_{swap,add,sub,smin,umin,smax,umax,and,or,xor,inc,dec,add_f32}
all         | D? v1/2 d2 s2  | global_atomic_cmpswap
all         | D2? v1/2 d2 s2 | global_atomic_{swap,add,sub,smin,umin,smax,umax,and,or,xor,inc,dec}_x2
cdna cdna5  | D2? v1/2 d2 s2 | global_atomic_{add,min,max}_f64
cdna rdna4  | D? v1/2 d s2   | global_atomic_pk_add_f16
cdna3 cdna4 rdna4 | D? v1/2 d s2 | global_atomic_pk_add_bf16
"""
# These count as no memory operation. If the hardware counts one, a later wait only lasts longer.
_CACHE_CONTROLS = """
cdna        | | buffer_wbl2
cdna2       | | buffer_invl2 buffer_wbinvl1{,_vol}
cdna3 cdna4 | | buffer_inv
rdna3       | | buffer_gl{0,1}_inv
rdna4       | | global_{inv,wb,wbinv}
"""
_LDS_READS = """
all   | D v  | ds_read_{u8,i8,u16,i16,b32} ds_read_{u8,i8,u16}_d16{,_hi}
all   | D2 v | ds_read_b64 ds_read2{,st64}_b32
all   | D3 v | ds_read_b96
all   | D4 v | ds_read_b128 ds_read2{,st64}_b64
cdna4 | D2 v | ds_read_b64_tr_b16
cdna5 | V4 v | ds_read_b128_tr_b16
cdna4 cdna5 | D2 v | ds_read_b64_tr_{b4,b8}
cdna4 cdna5 | D3 v | ds_read_b96_tr_b6
"""
_LDS_WRITES = """
all | v d     | ds_write_{b8,b16,b32} ds_write_{b8,b16}_d16_hi
all | v d2    | ds_write_b64
all | v d3    | ds_write_b96
all | v d4    | ds_write_b128
all | v d d   | ds_write2{,st64}_b32
all | v d2 d2 | ds_write2{,st64}_b64
all | v d     | ds_add_{u32,f32} ds_{min,max}_{i32,u32}
"""
_LANE_MOVES = """
all | D v d | ds_{permute,bpermute}_b32
all | D v   | ds_swizzle_b32
"""

FAMILIES = (
    OpcodeFamily(Trait.SMEM, _SCALAR_LOADS),
    OpcodeFamily(Trait.VMEM | Trait.LOAD, _LOADS),
    OpcodeFamily(Trait.VMEM | Trait.STORE, _STORES),
    OpcodeFamily(Trait.VMEM | Trait.STORE | Trait.WIDE_STORE, _WIDE_STORES),
    OpcodeFamily(Trait.VMEM | Trait.STORE | Trait.ATOMIC, _ATOMICS),
    OpcodeFamily(Trait.VMEM | Trait.TO_LDS | Trait.TENSOR, "cdna5 | s4 s8 | tensor_load_to_lds"),
    OpcodeFamily(Trait.VMEM, _CACHE_CONTROLS),
    OpcodeFamily(Trait.DS, _LDS_READS),
    OpcodeFamily(Trait.DS | Trait.LDS_WRITE, _LDS_WRITES),
    OpcodeFamily(Trait.DS | Trait.BYPASSES_LDS, _LANE_MOVES),
)
