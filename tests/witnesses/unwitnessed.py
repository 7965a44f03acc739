"""The forms in the shipped kernels that rest on AMD's ISA guides and our unit tests alone.

No witness shows that xf32 truncates its inputs rather than rounding them, since their values fit either way.
"""

# By why Triton gives no witness.
UNWITNESSED = {
    "it leaves soffset at 0": [
        "buffer_load + soffset",
        "buffer_load lds + soffset",
        "buffer_store + soffset",
    ],
    "it gives a load to LDS no immediate offset": ["buffer_load lds + offset"],
    "it has no fp6 types": [
        "v_mfma_scale_f32_16x16x128_f8f6f4 cbsz:2",
        "v_mfma_scale_f32_16x16x128_f8f6f4 cbsz:3",
        "v_mfma_scale_f32_16x16x128_f8f6f4 blgp:2",
        "v_mfma_scale_f32_16x16x128_f8f6f4 blgp:3",
        "v_wmma_scale_f32_16x16x128_f8f6f4 matrix_b_fmt:MATRIX_FMT_FP6",
        "v_wmma_scale_f32_16x16x128_f8f6f4 matrix_b_fmt:MATRIX_FMT_BF6",
        "ds_read_b96_tr_b6",
        "ds_write_b96",
        "buffer_load_dwordx3",
    ],
    "it uses these opcodes only with a broadcast, which has a witness": [
        "v_mfma_f32_4x4x4_16b_f16",
        "v_mfma_f32_4x4x4_16b_bf16",
    ],
    "it widens in pairs": [
        "v_cvt_f32_fp8_sdwa on gfx942",
        "v_cvt_f32_bf8_sdwa on gfx942",
        "v_cvt_f32_fp8_sdwa + src_sel",
        "v_cvt_f32_bf8_sdwa + src_sel",
    ],
    "it uses the scaled conversions there. The two that narrow have witnesses on gfx942": [
        "v_cvt_f32_fp8_sdwa on gfx950",
        "v_cvt_f32_bf8_sdwa on gfx950",
        "v_cvt_pk_fp8_f32 on gfx950",
        "v_cvt_pk_bf8_f32 on gfx950",
    ],
    "it has no wrapping increment. The buffer atomics that it has share their addressing": [
        "buffer_atomic_inc",
        "buffer_atomic_inc_u32",
    ],
    "no RDNA witness depends on these": [
        "s_add_co_u32",
        "s_add_co_ci_u32",
        "s_sub_co_u32",
        "s_sub_co_ci_u32",
        "s_ctz_i32_b32",
        "v_cvt_f32_fp8 on gfx12",
        "v_cvt_pk_fp8_f32 on gfx12",
    ],
    "no witness depends on these": [
        "s_ff1_i32_b32",
        "s_load_b64 + offset",
        "s_ff1_i32_b64",
        "v_cmp_nge_f32",
        "v_frexp_exp_i32_f32",
        "v_frexp_mant_f32",
        "v_min_num_f32",
        "v_pk_max_f16",
        "v_pk_max_num_f16",
        "v_pk_min_f16",
        "v_pk_min_num_f16",
        "v_rndne_f32",
        "v_wmma_scale_f32_16x16x128_f8f6f4 matrix_b_fmt:MATRIX_FMT_BF8",
    ],
    "no witness depends on these. LLVM spells the high pair as we do": [
        "v_cvt_pk_f32_fp8 on gfx12",
        "v_cvt_pk_f32_fp8 + op_sel",
    ],
    "no witness depends on these, which prepare the scales of weights": [
        "v_fmamk_f32",
        "v_lshlrev_b32_sdwa",
        "v_lshlrev_b32_sdwa + src_sel",
    ],
    "it starts every gfx1250 kernel with these, but no result depends on them": [
        "global_prefetch_b8",
        "s_setreg_imm32_b32",
    ],
    "it uses the accumulating form. That for bf16 has a witness": ["v_dot2_f32_f16"],
    "it divides with v_rcp_f32": ["v_rcp_iflag_f32"],
}
