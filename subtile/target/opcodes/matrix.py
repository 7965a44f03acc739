"""Matrix instructions, with their passes of four cycles. See `table.py` for the format.

Passes are from the ISA guides' chapters on matrix arithmetic and AMD's matrix instruction calculator.
"""

from subtile.target.opcodes.table import OpcodeFamily
from subtile.target.traits import Trait

_NARROW = """
cdna=2                   | D4 d2 d2 z4   | v_mfma_f32_4x4x4_16b_{f16,bf16}
cdna=2                   | D4 d d z4     | v_mfma_i32_4x4x4_16b_i8
cdna=8                   | D16 d2 d2 z16 | v_mfma_f32_16x16x4_4b_{f16,bf16}
cdna=8                   | D16 d d z16   | v_mfma_i32_16x16x4_4b_i8
cdna=16                  | D32 d2 d2 z32 | v_mfma_f32_32x32x4_2b_{f16,bf16}
cdna=16                  | D32 d d z32   | v_mfma_i32_32x32x4_2b_i8
cdna2=8 cdna3=4 cdna4=4  | D4 d2 d2 z4   | v_mfma_f32_16x16x16_{f16,bf16}
cdna2=16 cdna3=8 cdna4=8 | D16 d2 d2 z16 | v_mfma_f32_32x32x8_{f16,bf16}
cdna2=8                  | D4 d d z4     | v_mfma_i32_16x16x16_i8
cdna2=16                 | D16 d d z16   | v_mfma_i32_32x32x8_i8
cdna3=4 cdna4=4          | D4 d2 d2 z4   | v_mfma_i32_16x16x32_i8 v_mfma_f32_16x16x32_{fp8,bf8}_{fp8,bf8}
cdna3=8 cdna4=8          | D16 d2 d2 z16 | v_mfma_i32_32x32x16_i8 v_mfma_f32_32x32x16_{fp8,bf8}_{fp8,bf8}
cdna3=4                  | D4 d2 d2 z4   | v_mfma_f32_16x16x8_xf32
cdna3=8                  | D16 d2 d2 z16 | v_mfma_f32_32x32x4_xf32
cdna4=4                  | D4 d4 d4 z4   | v_mfma_f32_16x16x32_{f16,bf16} v_mfma_i32_16x16x64_i8
cdna4=8                  | D16 d4 d4 z16 | v_mfma_f32_32x32x16_{f16,bf16} v_mfma_i32_32x32x32_i8
rdna3=8                  | V8 v8 v8 z8   | v_wmma_{f32_16x16x16_f16,f32_16x16x16_bf16}
                                           v_wmma_{f16_16x16x16_f16,bf16_16x16x16_bf16}
rdna3=8                  | V8 v4 v4 z8   | v_wmma_i32_16x16x16_iu8
rdna3=4                  | V8 v2 v2 z8   | v_wmma_i32_16x16x16_iu4
rdna4=4                  | V8 v4 v4 z8   | v_wmma_f32_16x16x16_{f16,bf16}
rdna4=4                  | V4 v4 v4 z4   | v_wmma_{f16_16x16x16_f16,bf16_16x16x16_bf16}
rdna4=2                  | V8 v2 v2 z8   | v_wmma_i32_{16x16x16_iu8,16x16x32_iu4}
                                           v_wmma_f32_16x16x16_{fp8,bf8}_{fp8,bf8}
rdna4=2                  | V8 v v z8     | v_wmma_i32_16x16x16_iu4
cdna5=2                  | V8 v8 v8 z8   | v_wmma_f32_16x16x32_{f16,bf16}
cdna5=1                  | V8 v8 v8 z8   | v_wmma_f32_16x16x64_{fp8,bf8}_{fp8,bf8}
cdna5=2                  | V8 v16 v16 z8 | v_wmma_f32_16x16x128_{fp8,bf8}_{fp8,bf8}
cdna5=4                  | V8 v8 v8 z8   | v_wmma_i32_16x16x64_iu8
"""
_CHOSEN_FORMATS = """
cdna4=4 | D4 d8/6/4 d8/6/4 z4       | v_mfma_f32_16x16x128_f8f6f4
cdna4=8 | D16 d8/6/4 d8/6/4 z16     | v_mfma_f32_32x32x64_f8f6f4
cdna4=4 | D4 d8/6/4 d8/6/4 z4 x x   | v_mfma_scale_f32_16x16x128_f8f6f4
cdna4=8 | D16 d8/6/4 d8/6/4 z16 x x | v_mfma_scale_f32_32x32x64_f8f6f4
cdna5=2 | V8 v16/12/8 v16/12/8 z8 x x   | v_wmma_scale_f32_16x16x128_f8f6f4
cdna5=2 | V8 v16/12/8 v16/12/8 z8 x2 x2 | v_wmma_scale16_f32_16x16x128_f8f6f4
"""
_F32 = """
cdna=2  | D4 d d z4   | v_mfma_f32_4x4x1_16b_f32
cdna=8  | D4 d d z4   | v_mfma_f32_16x16x4_f32
cdna=8  | D16 d d z16 | v_mfma_f32_16x16x1_4b_f32
cdna=16 | D16 d d z16 | v_mfma_f32_32x32x2_f32
cdna=16 | D32 d d z32 | v_mfma_f32_32x32x1_2b_f32
cdna5=4 | V8 v2 v2 z8 | v_wmma_f32_16x16x4_f32
"""
_F64 = """
cdna2=4 cdna3=4 cdna4=8  | D2 d2 d2 z2 | v_mfma_f64_4x4x4_4b_f64
cdna2=8 cdna3=8 cdna4=16 | D8 d2 d2 z8 | v_mfma_f64_16x16x4_f64
"""

FAMILIES = (
    OpcodeFamily(Trait.MATRIX | Trait.NARROW_INPUTS, _NARROW),
    OpcodeFamily(Trait.MATRIX | Trait.NARROW_INPUTS | Trait.CHOSEN_FORMATS, _CHOSEN_FORMATS),
    OpcodeFamily(Trait.MATRIX | Trait.F32_INPUTS, _F32),
    OpcodeFamily(Trait.MATRIX | Trait.F64_INPUTS, _F64),
)
