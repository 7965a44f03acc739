"""The vector ALU. See `table.py` for the format."""

from subtile.target.opcodes.table import OpcodeFamily
from subtile.target.traits import Trait

_VALU = Trait.VALU

_MOVES = """
all         |         | v_nop
cdna        |         | v_clrexcp
all         | V x     | v_mov_b32
cdna3 cdna4 | V2 x2   | v_mov_b64
all         | V x x m | v_cndmask_b32
cdna        | V a     | v_accvgpr_read_b32
cdna        | A x     | v_accvgpr_write_b32
cdna        | A a     | v_accvgpr_mov_b32
"""
_INTEGERS = """
all         | V x         | v_{not,bfrev,ffbl}_b32 v_ffbh_{i32,u32} v_sat_pk_u8_i16
cdna        | V x         | v_screen_partition_4se_b32
cdna4       | V x         | v_prng_b32
all         | V x x       | v_{add,sub,subrev}_u32 v_{add,sub}_{i16,u16,i32} v_{min,max}_{i16,u16,i32,u32}
                            v_{and,or,xor,xnor,bfm}_b32 v_{lshl,lshr}rev_{b16,b32} v_ashrrev_{i16,i32}
                            v_mul_lo_{u16,u32} v_mul_hi_{i32,u32} v_mul{,_hi}_{i32_i24,u32_u24}
                            v_{bcnt,mbcnt_lo,mbcnt_hi}_u32_b32
cdna        | V x x       | v_subrev_u16
all         | V x x x     | v_{add3,add_lshl,lshl_add,xad}_u32 v_{and_or,lshl_or,or3,bfi,perm}_b32
                            v_align{bit,byte}_b32 v_bfe_{i32,u32} v_{min3,med3,max3}_{i16,u16,i32,u32}
                            v_mad_{i16,u16} v_mad_i32_{i16,i24} v_mad_u32_{u16,u24}
                            v_sad_{u8,hi_u8,u16,u32} v_{msad,lerp}_u8
cdna        | V x x x     | v_mad_legacy_{i16,u16}
cdna4       | V x x x     | v_bitop3_{b16,b32}
rdna        | V x x x     | v_xor3_b32 v_{minmax,maxmin}_{i32,u32}
all         | V M x x     | v_{add,sub,subrev}_co_u32
all         | V M x x m   | v_{addc,subb,subbrev}_co_u32
all         | V2 M x x x2 | v_mad_{i64_i32,u64_u32}
all         | V2 x x2     | v_{lshl,lshr}rev_b64 v_ashrrev_i64
cdna3 cdna4 | V2 x2 x x2  | v_lshl_add_u64
all         | V2 x2 x x2  | v_{qsad,mqsad}_pk_u16_u8
all         | V4 x2 x v4  | v_mqsad_u32_u8
"""
_FLOATS = """
all              | V x           | v_{ceil,floor,trunc,rndne,fract,frexp_mant}_{f16,f32}
                                   v_frexp_exp_{i16_f16,i32_f32}
all              | V x x         | v_{add,sub,subrev,mul,min,max,ldexp}_{f16,f32} v_mul_legacy_f32
                                   v_pack_b32_f16
all              | &V x x        | v_fmac_f32
cdna             | &V x x        | v_mac_f16
cdna2            | &V x x        | v_mac_f32
rdna             | &V x x        | v_fmac_f16
all              | V x x x       | v_{fma,min3,med3,max3,div_fixup}_{f16,f32} v_cube{id,ma,sc,tc}_f32
cdna             | V x x x       | v_mad_f16 v_{mad,fma,div_fixup}_legacy_f16
cdna2            | V x x x       | v_mad{,_legacy}_f32
cdna4 rdna4      | V x x x       | v_{minimum3,maximum3}_f32
rdna             | V x x x       | v_{minmax,maxmin}_f32
rdna4            | V x x         | v_{minimum,maximum}_{f16,f32}
cdna3 cdna4 rdna | V x v i       | v_fmaak_f32
cdna3 cdna4 rdna | V x i v       | v_fmamk_f32
cdna             | V x v i       | v_madak_f16
cdna             | V x i v       | v_madmk_f16
cdna2            | V x v i       | v_madak_f32
cdna2            | V x i v       | v_madmk_f32
all              | V M x x x     | v_div_scale_f32
all              | V2 x2         | v_{ceil,floor,trunc,rndne,fract,frexp_mant}_f64
all              | V x2          | v_frexp_exp_i32_f64
all              | V2 x2 x       | v_{ldexp,trig_preop}_f64
all              | V2 x2 x2      | v_{add,mul,min,max}_f64
cdna cdna5       | &V2 x2 x2     | v_fmac_f64
all              | V2 x2 x2 x2   | v_{fma,div_fixup}_f64
all              | V2 M x2 x2 x2 | v_div_scale_f64
"""
_CONVERSIONS = """
all               | V x          | v_cvt_f32_{f16,i32,u32,ubyte0,ubyte1,ubyte2,ubyte3} v_cvt_off_f32_i4
                                   v_cvt_{f16,i32,u32,flr_i32,rpi_i32}_f32 v_cvt_f16_{i16,u16}
                                   v_cvt{,_norm}_{i16,u16}_f16
all               | V x2         | v_cvt_{f32,i32,u32}_f64
all               | V2 x         | v_cvt_f64_{f32,i32,u32}
all               | V x x        | v_cvt_pk_{i16_i32,u16_u32} v_cvt_pknorm_{i16,u16}_{f16,f32}
                                   v_cvt_pkrtz_f16_f32
all               | V x x x      | v_cvt_pk_u8_f32
cdna              | &V x x       | v_cvt_pkaccum_u8_f32
cdna3 cdna4 rdna4 | V x          | v_cvt_f32_{fp8,bf8}
cdna3 cdna4 rdna4 | V2 x         | v_cvt_pk_f32_{fp8,bf8}
cdna4             | V x          | v_cvt_f32_bf16
cdna4 cdna5       | V x x        | v_cvt_pk_{f16,bf16}_f32
cdna4             | V x x        | v_cvt_scalef32_f32_{fp8,bf8} v_cvt_scalef32_pk_{f16,bf16}_{fp8,bf8,fp4}
cdna4             | V2 x x       | v_cvt_scalef32_pk_f32_{fp8,bf8,fp4}
cdna4             | V16 v6 x     | v_cvt_scalef32_pk32_{f16,bf16}_{fp6,bf6}
cdna4             | V32 v6 x     | v_cvt_scalef32_pk32_f32_{fp6,bf6}
cdna4             | V6 v16 x     | v_cvt_scalef32_pk32_{fp6,bf6}_{f16,bf16}
cdna4             | V6 v16 x x   | v_cvt_scalef32_sr_pk32_{fp6,bf6}_{f16,bf16}
cdna4             | V6 v32 x x   | v_cvt_scalef32_sr_pk32_{fp6,bf6}_f32
cdna4             | V6 v16 v16 x | v_cvt_scalef32_2xpk16_{fp6,bf6}_f32
"""
_KEEPS_A_PART = """
all               | &V x x x  | v_fma_mix{lo,hi}_f16
cdna3 cdna4 rdna4 | &V x x    | v_cvt_{pk,sr}_{fp8,bf8}_f32
cdna4             | &V x x    | v_cvt_sr_{f16,bf16}_f32 v_cvt_scalef32_f16_{fp8,bf8}
                                v_cvt_scalef32_pk_{fp8,bf8,fp4}_{f16,bf16}
cdna4             | &V x x x  | v_cvt_scalef32_pk_{fp8,bf8,fp4}_f32 v_cvt_scalef32_sr_{fp8,bf8}_{f32,f16,bf16}
                                v_cvt_scalef32_sr_pk_fp4_{f16,bf16} v_ashr_pk_{i8,u8}_i32
cdna4             | &V x2 x x | v_cvt_scalef32_sr_pk_fp4_f32
"""
_PACKED = """
all   | V x x       | v_pk_{add,mul,min,max}_f16 v_pk_{add,sub,min,max}_{i16,u16} v_pk_mul_lo_u16
                      v_pk_{lshl,lshr}rev_b16 v_pk_ashrrev_i16
all   | &V x x      | v_pk_fmac_f16
all   | V x x x     | v_pk_fma_f16 v_pk_mad_{i16,u16} v_fma_mix_f32
cdna4 | V x x x     | v_pk_{minimum3,maximum3}_f16
cdna  | V2 x2 x2    | v_pk_{add,mul}_f32 v_pk_mov_b32
cdna  | V2 x2 x2 x2 | v_pk_fma_f32
"""
_DOTS = """
all        | V x x x | v_dot2_f32_f16 v_dot4_u32_u8 v_dot8_u32_u4
cdna       | V x x x | v_dot2_{i32_i16,u32_u16} v_dot4_i32_i8 v_dot8_i32_i4
cdna4 rdna | V x x x | v_dot2_f32_bf16
rdna       | V x x x | v_dot4_i32_iu8 v_dot8_i32_iu4
rdna4      | V x x x | v_dot4_f32_{fp8,bf8}_{fp8,bf8}
cdna rdna3 | &V x x  | v_dot2c_f32_f16
cdna       | &V x x  | v_dot2c_i32_i16 v_dot4c_i32_i8 v_dot8c_i32_i4
cdna4      | &V x x  | v_dot2c_f32_bf16
"""
_TRANSCENDENTALS = """
all  | V x   | v_{exp,log,rcp,rsq,sqrt,sin,cos}_{f16,f32} v_rcp_iflag_f32
cdna | V x   | v_{exp,log}_legacy_f32
all  | V2 x2 | v_{rcp,rsq,sqrt}_f64
"""
_COMPARES = """
all  | M x x   | v_CMP_{eq,lg,gt,ge,lt,le,o,u,neq,nlg,ngt,nge,nlt,nle,class}_{f16,f32}
                 v_CMP_{eq,ne,gt,ge,lt,le}_{i16,u16,i32,u32}
all  | M x2 x2 | v_CMP_{eq,lg,gt,ge,lt,le,o,u,neq,nlg,ngt,nge,nlt,nle}_f64 v_CMP_{eq,ne,gt,ge,lt,le}_{i64,u64}
all  | M x2 x  | v_CMP_class_f64
cdna | M x x   | v_CMP_{f,tru}_{f16,f32} v_CMP_{f,t}_{i16,u16,i32,u32}
cdna | M x2 x2 | v_CMP_{f,tru}_f64 v_CMP_{f,t}_{i64,u64}
"""
_ACROSS_LANES = """
all   | &V &V    | v_swap_b32
cdna4 | &V &V    | v_permlane{16,32}_swap_b32
rdna  | &V v c c | v_permlane{,x}16_b32
"""
_DIVISION_STEPS = """
all | V x x x     | v_div_fmas_f32
all | V2 x2 x2 x2 | v_div_fmas_f64
"""
_CHOSEN_LANE = """
all | S v c  | v_readlane_b32
all | &V c c | v_writelane_b32
"""

FAMILIES = (
    OpcodeFamily(_VALU, _MOVES + _INTEGERS + _FLOATS + _CONVERSIONS + _COMPARES.replace("CMP", "cmp")),
    OpcodeFamily(_VALU, _COMPARES.replace("CMP", "cmpx"), writes="exec"),
    OpcodeFamily(_VALU | Trait.SLOW_RESULT, _KEEPS_A_PART + _PACKED),
    OpcodeFamily(_VALU | Trait.DOT, _DOTS),
    OpcodeFamily(_VALU | Trait.TRANSCENDENTAL, _TRANSCENDENTALS),
    OpcodeFamily(_VALU | Trait.CROSS_LANE, _ACROSS_LANES),
    OpcodeFamily(_VALU | Trait.LATE_SCALAR_READ, _DIVISION_STEPS, reads="vcc"),
    OpcodeFamily(_VALU | Trait.LANE_ACCESS, "all | S v | v_readfirstlane_b32"),
    OpcodeFamily(_VALU | Trait.LANE_ACCESS | Trait.LATE_SCALAR_READ, _CHOSEN_LANE),
)
