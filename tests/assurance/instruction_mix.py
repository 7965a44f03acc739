"""Random code such as a user might write, on so few registers that most neighbours depend on each other."""

import random
import re
from functools import cache

from subtile.target import TARGETS, matrix_ops
from tests.assurance.llvm_oracle import FILLER

# V is a VGPR and V4 a run of four; likewise A and S.
_BOTH = """
v_mov_b32 V, V | v_add_f32 V, S, V | v_fmac_f32 V, V, V | v_fma_f32 V, -V, V, S | v_nop | v_swap_b32 V, V
v_accvgpr_write_b32 A, V | v_accvgpr_read_b32 V, A | v_accvgpr_mov_b32 A, A
v_cmp_lt_f32 vcc, V, V | v_cmp_lt_f32 S2, V, V | v_cmpx_lt_f32 vcc, V, V | v_cmpx_lt_f32 S2, V, V
v_cndmask_b32 V, V, V, vcc | v_cndmask_b32 V, V, V, S2 | v_mov_b32 V, exec_lo | v_mov_b32 V, vcc_lo
v_add_co_u32 V, vcc, V, V | v_addc_co_u32 V, S2, V, V, S2 | v_mad_u64_u32 V2, S2, V, V, V2
v_div_scale_f32 V, vcc, v1, v1, V | v_div_fmas_f32 V, V, V, V
v_readfirstlane_b32 S, V | v_readlane_b32 S, V, S | v_writelane_b32 V, 1, S | v_writelane_b32 V, S, 1
v_mov_b32 V, V row_shr:1 | v_add_f32 V, V, V quad_perm:[1,0,3,2] | v_mov_b32_dpp V, V row_mirror
v_exp_f32 V, V | v_rcp_f32_e64 V, V | v_sqrt_f16 V, V
v_cvt_f16_f32 V, V dst_sel:WORD_1 dst_unused:UNUSED_PAD
v_cvt_f32_f16 V, V dst_unused:UNUSED_PAD src0_sel:WORD_1
v_fma_f16 V, V, V, V op_sel:[0,0,0,1]
v_cvt_pk_fp8_f32 V, V, V | v_cvt_pk_bf8_f32 V, V, V op_sel:[0,0,1] | v_cvt_sr_fp8_f32 V, V, V op_sel:[0,0,1,0]
v_pk_mul_f32 V2, V2, V2 | v_pk_add_f16 V, V, V | v_pk_mov_b32 V2, V2, V2 | v_fma_mixhi_f16 V, V, V, V
v_fma_mix_f32 V, V, V, V op_sel_hi:[1,0,0]
v_dot2c_f32_f16 V, V, V | v_dot2_f32_f16 V, V, V, V | v_dot4_i32_i8 V, V, V, V | v_dot4c_i32_i8 V, V, V
s_mov_b32 m0, S | s_add_u32 S, S, 1 | s_mov_b64 exec, -1 | s_and_saveexec_b64 S2, vcc | s_nop 0 | s_nop 2
s_load_dword S, S2, 0 | s_load_dwordx2 S2, S2, S | s_barrier
buffer_load_dword V, V, S4, S offen | buffer_load_dwordx4 A4, V, S4, 0 offen | global_load_dword V, V, S2
buffer_load_dword V, S4, 0 offen lds | buffer_store_dword V, V, S4, 0 offen
buffer_store_dwordx4 V4, V, S4, 0 offen | buffer_store_dwordx4 A4, V, S4, S offen
global_store_dwordx3 V2, V3, off | ds_read_b128 V4, V | ds_read_b32 A, V | ds_write_b64 V, A2
ds_bpermute_b32 V, V, V
"""
_GFX950 = """
v_permlane16_swap_b32 V, V | v_permlane32_swap_b32 V, V | v_cvt_pk_bf16_f32 V, V, V | ds_read_b64_tr_b16 V2, V
v_cvt_scalef32_pk_fp4_f32 V, V, V, V op_sel:[0,0,1,0] | v_cvt_scalef32_f16_fp8 V, V, V op_sel:[0,0,1]
v_cvt_sr_bf16_f32 V, V, V op_sel:[0,0,1] | v_dot2c_f32_bf16 V, V, V | v_prng_b32 V, V
"""
_NARROW_INPUTS = [
    "v_mfma_f32_16x16x128_f8f6f4 A4, V4, V4, A4 cbsz:4 blgp:4",
    "v_mfma_scale_f32_32x32x64_f8f6f4 V16, V6, V8, V16, V, V cbsz:2",
]
_BRANCHES = (".Lback:", "s_cbranch_scc0 .Lback", ".Lover:", "s_cbranch_vccz .Lover")


def random_code(target, seed, length=60):
    """With two branches, since the rules hold across them too."""
    draw = random.Random(seed)
    plain = re.split(r" \| |\n", (_BOTH + (_GFX950[1:] if target == "gfx950" else "")).strip())
    matrix = _matrix_forms(target) + (_NARROW_INPUTS if target == "gfx950" else [])
    forms = [draw.choice(matrix if draw.random() < 0.12 else plain) for _ in range(length)]
    lines = [
        re.sub(r"\b([VAS])(\d*)\b", lambda match: _register(draw, *match.groups()), form) for form in forms
    ]
    for line in _BRANCHES:
        lines.insert(draw.randrange(len(lines)), line)
    return "\n".join(lines)


def random_path(lines, seed, longest=300):
    """One way through the code, as straight code in which a harmless instruction stands for each branch.

    Where paths join, LLVM pairs the distance to an MFMA on one of them with the rule for an MFMA on another.
    In code as dense as this, it then asks for wait states that neither path needs.
    """
    draw, path, row = random.Random(seed), [], 0
    while row < len(lines) and len(path) < longest:
        line, row = lines[row], row + 1
        if line.startswith("s_cbranch"):
            row = lines.index(f"{line.split()[1]}:") if draw.random() < 0.6 else row
            path.append(FILLER)
        elif not line.endswith(":"):
            path.append(line)
    return "\n".join(path)


@cache
def _matrix_forms(target):
    forms = set()
    for element in ("bf16", "f32", "xf32", "i8", "fp8", "fp8_fnuz"):
        bits = {"bf16": 16, "f32": 32, "xf32": 32}.get(element, 8)
        for op in matrix_ops(target, element, element) if element in TARGETS[target].elements else ():
            inputs, sums = op.m * op.k * bits // 2048, max(4, op.side**2 // 64)
            if op.side == 4:
                inputs = 2 if bits == 16 else 1
            forms |= {
                f"{op.mnemonic} {d}{sums}, {x}{inputs}, V{inputs}, {d}{sums}" for d in "AV" for x in "AV"
            }
    return sorted(forms)


def _register(draw, file, count):
    count = int(count or 1)
    step = 1 if count == 1 else 16 if count == 16 else 4 if file == "S" and count > 2 else 2
    first = draw.randrange(0, 6, step)
    return f"{file.lower()}[{first}:{first + count - 1}]"
