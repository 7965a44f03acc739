"""Each rule on wait states: the stated count passes and one fewer faults."""

import pytest

from tests.emulator.harness import Variants, fault, run

SETUP = ";".join(f"v_mov_b32 v{n}, 0; v_accvgpr_write_b32 a{n - 10}, 0" for n in range(10, 42))
SETUP += "; s_mov_b32 m0, 0; s_mov_b64 vcc, 0; s_nop 4"

# By passes: the opcode, and its number of accumulators.
XDL = {
    2: ("v_mfma_f32_4x4x4_16b_f16", 4),
    4: ("v_mfma_f32_16x16x16_f16", 4),
    8: ("v_mfma_f32_32x32x8_f16", 16),
}
F32 = {
    2: ("v_mfma_f32_4x4x1_16b_f32", 4),
    8: ("v_mfma_f32_16x16x4_f32", 4),
    16: ("v_mfma_f32_32x32x2_f32", 16),
}
XDL_16_PASSES = ("v_mfma_f32_32x32x64_f8f6f4", 16)


def mfma(opcode, d=0, c=None, a="v10"):
    name, size = opcode
    width = 8 if "f8f6f4" in name else 1 if name.endswith("_f32") else 2
    a, b = (f"{x[0]}[{x[1:]}:{int(x[1:]) + width - 1}]" for x in (a, "v10"))
    c = d if c is None else c
    return f"{name} a[{d}:{d + size - 1}], {a}, {b}, a[{c}:{c + size - 1}]"


def mfma_rules(opcode, same, into_xdl, into_f32, result, c_overwritten):
    first = mfma(opcode)
    yield first, first, same
    yield first, mfma(("v_mfma_f32_16x16x16_bf16", 4)), into_xdl
    yield first, mfma(F32[8], d=20, c=2), into_f32
    yield first, mfma(XDL[4], d=20, a="a0"), result
    yield first, "v_accvgpr_read_b32 v20, a1", result
    yield first, "v_accvgpr_write_b32 a1, 0", result
    yield first, "buffer_store_dword a1, v1, s[8:11], 0 offen", result
    yield first, "ds_read_b32 a1, v1", result
    yield mfma(opcode, d=16, c=0), "v_accvgpr_write_b32 a1, 0", c_overwritten
    yield first, "v_mov_b32 v10, 0", 0


READ_FIRST, COMPARE_X = "v_readfirstlane_b32 s20, v10", "v_cmpx_eq_u32 vcc, v0, v0"
WIDE_STORE = "buffer_store_dwordx4 v[20:23], v2, s[8:11], {} offen"
LOAD_BY_V20, LOAD_V20 = (f"buffer_load_dword {pair}, s[4:7], 0 offen" for pair in ("v21, v20", "v20, v1"))
LOAD = "buffer_load_dword v22, v1, s[4:7], 0 offen;"
SET_MODE = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1"
DOT = "v_dot4_i32_i8 v20, v10, v10, v20"
COMMON = [
    *mfma_rules(F32[2], 2, 2, 2, 4, 0),
    *mfma_rules(F32[8], 0, 8, 8, 10, 0),
    *mfma_rules(F32[16], 0, 16, 16, 18, 0),
    (f"{mfma(F32[8], d=2)}; {mfma(F32[8], d=0, c=2)}", mfma(F32[8]), 0),
    ("v_mov_b32 v10, 0", mfma(XDL[4]), 2),
    ("v_accvgpr_write_b32 a3, 0", mfma(XDL[4]), 2),
    (READ_FIRST, "buffer_load_dword v20, v1, s[4:7], s20 offen", 5),
    (READ_FIRST, "v_readlane_b32 s21, v11, s20", 4),
    (READ_FIRST, "v_writelane_b32 v11, 1, s20", 4),
    (READ_FIRST, "v_add_u32 v20, s20, v0", 2),
    (READ_FIRST, "s_add_u32 s21, s20, 1", 0),
    ("v_cmp_eq_u32 vcc, v0, v1", "v_cndmask_b32 v20, v0, v1, vcc", 2),
    ("v_cmp_eq_u32 vcc, v0, v1", "v_div_fmas_f32 v20, v10, v10, v10", 4),
    ("v_cmp_eq_u32 vcc, v0, v1", "s_cbranch_vccz 0", 0),
    ("v_mov_b32 v10, 0", READ_FIRST, 1),
    ("v_mov_b32 v10, 0", "v_mov_b32_dpp v20, v10 row_shr:1", 2),
    ("v_mov_b32 v10, 0", "v_add_u32 v20, v10, v10", 0),
    (COMPARE_X, mfma(XDL[4]), 4),
    (COMPARE_X, READ_FIRST, 4),
    (COMPARE_X, "v_mov_b32_dpp v20, v10 row_shr:1", 5),
    (COMPARE_X, "buffer_load_dword v20, v1, s[4:7], 0 offen", 5),
    (COMPARE_X, "v_mov_b32 v20, exec_lo", 2),
    ("s_mov_b32 m0, 0", "buffer_load_dword v1, s[4:7], 0 offen lds", 1),
    ("v_exp_f32 v20, v10", "v_add_f32 v21, v20, v20", 1),
    ("v_exp_f32 v20, v10", "v_rcp_f32 v21, v20", 0),
    ("v_mov_b32_sdwa v20, v10 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE", "v_mov_b32 v21, v20", 1),
    ("v_cvt_pk_fp8_f32 v20, v10, v10 op_sel:[0,0,1]", "v_mov_b32 v21, v20", 1),
    ("v_cvt_pk_fp8_f32 v20, v10, v10", "v_cvt_pk_fp8_f32 v20, v10, v10 op_sel:[0,0,1]", 0),
    ("v_cvt_pk_fp8_f32 v20, v10, v10 op_sel:[0,0,1]", "v_cvt_pk_fp8_f32 v20, v10, v10", 1),
    ("v_cvt_pk_fp8_f32 v20, v10, v10", "v_mov_b32 v21, v20", 1),
    ("v_pk_mul_f32 v[20:21], v[10:11], v[10:11]", "v_mov_b32 v22, v21", 1),
    (WIDE_STORE.format(0), "v_mov_b32 v23, 0", 2),
    (WIDE_STORE.format("s3"), "v_mov_b32 v23, 0", 2),
    ("buffer_store_dwordx2 v[20:21], v2, s[8:11], 0 offen", "v_mov_b32 v21, 0", 0),
    ("buffer_store_dword v20, v1, s[8:11], 0 offen", "buffer_load_dword v20, v1, s[4:7], 0 offen", 0),
    (f"{LOAD_BY_V20}; {LOAD * 4}".rstrip(";"), LOAD_V20, 1),
    (f"{LOAD_BY_V20}; {LOAD * 5}".rstrip(";"), LOAD_V20, 0),
    (SET_MODE, SET_MODE, 2),
    (DOT, DOT, 0),
    (DOT, "v_dot4_i32_i8 v21, v20, v10, v21", 3),
    (DOT, "v_mov_b32 v21, v20", 3),
    ("s_mov_b64 s[20:21], s[0:1]; s_load_dword s22, s[20:21], 0", "s_load_dword s20, s[0:1], 0", 1),
]


def f64_rules(large, small, accumulated, result):
    first = f"{large} v[20:27], v[10:11], v[10:11], v[20:27]"
    yield first, first, 0
    yield first, f"{large} v[30:37], v[10:11], v[10:11], v[22:29]", accumulated
    yield first, f"{large} v[30:37], v[20:21], v[10:11], 0", result
    yield first, "v_mov_b32 v30, v27", result
    yield first, "v_mov_b32 v27, 0", result
    yield first, "ds_write_b32 v1, v27", 18
    yield first, "v_fma_f64 v[30:31], v[10:11], v[10:11], v[10:11]", 2
    first = f"{small} v[20:21], v[10:11], v[10:11], v[20:21]"
    yield first, first, 4
    yield first, "v_mov_b32 v30, v21", 6
    yield first, "ds_write_b32 v1, v21", 9


def cdna2_rules():
    for name, size, passes in (("4x4x4f16", 4, 2), ("16x16x16f16", 4, 8), ("32x32x8f16", 16, 16)):
        first = mfma((f"v_mfma_f32_{name}", size))
        yield first, first, 0
        yield first, mfma(("v_mfma_f32_16x16x16bf16_1k", 4), d=20, c=2), passes
        yield first, "v_accvgpr_read_b32 v20, a1", passes + 3
        yield mfma((f"v_mfma_f32_{name}", size), d=16, c=0), "v_accvgpr_write_b32 a1, 0", passes - 1
    yield "v_mfma_f32_16x16x4f32 a[0:3], v10, v10, 0", "v_accvgpr_read_b32 v20, a1", 11
    yield WIDE_STORE.format(0), "v_mov_b32 v23, 0", 1
    yield READ_FIRST, "buffer_load_dword v20, v1, s[4:7], s20 offen", 5
    yield READ_FIRST, "v_add_u32 v20, s20, v0", 0
    yield "v_exp_f32 v20, v10", "v_add_f32 v21, v20, v20", 0
    yield "v_mov_b32 v10, 0", READ_FIRST, 0


F64 = ("v_mfma_f64_16x16x4_f64", "v_mfma_f64_4x4x4_4b_f64")
RULES = {
    "gfx90a": [*cdna2_rules(), *f64_rules("v_mfma_f64_16x16x4f64", "v_mfma_f64_4x4x4f64", 9, 11)],
    "gfx942": [
        *f64_rules(*F64, 9, 11),
        *COMMON,
        *mfma_rules(XDL[2], 2, 3, 3, 5, 1),
        *mfma_rules(XDL[4], 0, 5, 5, 7, 3),
        *mfma_rules(XDL[8], 0, 9, 9, 11, 7),
    ],
    "gfx950": [
        *f64_rules(*F64, 17, 19),
        *COMMON,
        *mfma_rules(XDL[2], 2, 4, 3, 5, 1),
        *mfma_rules(XDL[4], 0, 6, 6, 8, 3),
        *mfma_rules(XDL[8], 0, 10, 10, 12, 7),
        *mfma_rules(XDL_16_PASSES, 0, 18, 18, 20, 15),
        ("v_mov_b32 v10, 0", "v_permlane16_swap_b32 v11, v10", 2),
        ("v_permlane32_swap_b32 v10, v11", "v_permlane16_swap_b32 v11, v12", 2),
        (
            "v_mov_b32 v30, 0",
            "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[10:17], v[10:17], 0, v31, v30 op_sel_hi:[0,0,0]",
            2,
        ),
    ],
}


def spaced(first, second, count):
    nops = [f"s_nop {min(count - done, 16) - 1}" for done in range(0, count, 16)]
    return ";".join([SETUP, first, *nops, second])


def kernels(target):
    counts = [(first, second, n) for first, second, need in RULES[target] for n in {need, max(need - 1, 0)}]
    return Variants(tuple(spaced(*case) for case in counts), target)


@pytest.mark.parametrize("target", RULES)
def test_every_rule_is_exact(target):
    built = kernels(target)
    for first, second, needed in RULES[target]:
        built.run(spaced(first, second, needed))
        if needed:
            found = built.fault("hazard", spaced(first, second, needed - 1))
            assert f"needs {needed} wait state" in found.cause
            assert second.split()[0] in found.instruction
            assert first.split(";")[-1].split()[0] in found.earlier


WRITE, MULTIPLY = "v_mov_b32 v10, 0", mfma(XDL[4])
PATHS = {
    "a taken branch": f"{WRITE}; {{}} s_branch .Lnext; s_nop 7; .Lnext: {MULTIPLY}",
    "a barrier": f"{WRITE}; {{}} s_barrier; {MULTIPLY}",
    "a back edge": (
        f"s_mov_b32 s20, 1; .Ltop: {MULTIPLY}; s_sub_u32 s20, s20, 1;{WRITE}; {{}} s_cbranch_scc0 .Ltop"
    ),
    "one wave's path": (
        f"s_cmp_eq_u32 s3, 1; {WRITE};{{}} s_cbranch_scc1 .Lnext; s_nop 7; .Lnext: {MULTIPLY}"
    ),
}
FILLERS = ("", "s_mov_b32 s30, 0;")
BRANCHING = Variants(
    tuple(f"{SETUP}; {path.format(filler)}" for path in PATHS.values() for filler in FILLERS)
)


@pytest.mark.parametrize("name", PATHS)
def test_rules_hold_across(name):
    short, enough = (f"{SETUP}; {PATHS[name].format(filler)}" for filler in FILLERS)
    BRANCHING.run(enough, waves=2)
    BRANCHING.run(short, waves=2, check=False)
    for _ in range(2):  # a verdict on a path is remembered, and a fault must not be
        assert BRANCHING.fault("hazard", short, waves=2).wave == (name == "one wave's path")


def test_s_nop_counts_only_four_bits():
    fault("hazard", f"{SETUP}; {MULTIPLY}; s_nop 16; v_accvgpr_read_b32 v20, a0")
    run(f"{SETUP}; {MULTIPLY}; s_nop 15; v_accvgpr_read_b32 v20, a0")


def test_gfx90a_forgets_to_wait_for_the_valu_across_an_f64_mfma():
    code = SETUP + "; v_mov_b32 v30, 0; {} v[20:21], v[10:11], v[10:11], 0; ds_write_b32 v1, v30"
    assert "across an f64 MFMA" in fault("hazard", code.format("v_mfma_f64_4x4x4f64"), target="gfx90a").cause
    run(code.format(F64[1]), target="gfx942")
