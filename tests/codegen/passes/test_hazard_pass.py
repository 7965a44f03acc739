"""Each rule's count, from AMD's tables. tests/assurance holds the pass against LLVM as well."""

import pytest

from tests.codegen.passes.snippets import lines_of, wait_states

# With 2, 4, 8 and 16 passes. D, A, B and C are a[0:], v[0:], v[8:] and a[32:].
XDL = [
    "v_mfma_f32_4x4x4_16b_f16 a[0:3], v[0:1], v[8:9], a[32:35]",
    "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[8:9], a[32:35]",
    "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[8:9], a[32:47]",
    "v_mfma_f32_32x32x4_2b_f16 a[0:31], v[0:1], v[8:9], a[32:63]",
]
F32 = [
    "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v8, a[32:35]",
    "v_mfma_f32_16x16x4_f32 a[0:3], v0, v8, a[32:35]",
    "v_mfma_f32_32x32x2_f32_e64 a[0:15], v0, v8, a[32:47]",
]
RESULT = ([5, 7, 11, 19], [5, 8, 12, 20], [4, 10, 18])
OVERLAP = ([3, 5, 9, 17], [4, 6, 10, 18], [2, 8, 16])
C_OVERWRITTEN = ([1, 3, 7, 15], [1, 3, 7, 15], [0, 0, 0])
NONE = ([0] * 4, [0] * 4, [0] * 3)
MFMA = "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]"


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("v_mfma_f32_16x16x16_bf16 a[64:67], v[0:1], v[8:9], a[0:3]", OVERLAP),
        ("v_mfma_f32_16x16x16_f16 a[64:67], v[0:1], v[8:9], a[2:5]", OVERLAP),
        ("v_mfma_f32_16x16x16_f16 a[64:67], a[0:1], v[8:9], 0", RESULT),
        ("v_accvgpr_read_b32 v20, a0", RESULT),
        ("v_accvgpr_write_b32 a0, v20", RESULT),
        ("buffer_store_dword a0, v20, s[0:3], 0 offen", RESULT),
        ("ds_read_b32 a0, v20", RESULT),
        ("v_accvgpr_write_b32 a32, v20", C_OVERWRITTEN),
        ("ds_read_b32 a32, v20", C_OVERWRITTEN),
        ("v_accvgpr_read_b32 v0, a32", NONE),
    ],
)
def test_wait_states_after_an_mfma(second, expected):
    found = [
        [wait_states(first, second, target=target) for first in firsts]
        for target, firsts in (("gfx942", XDL), ("gfx950", XDL), ("gfx950", F32))
    ]
    assert tuple(found) == expected


def test_only_the_shortest_mfma_waits_for_its_own_sum():
    chained = [first.rpartition(", ")[0] + ", " + first.split()[1].rstrip(",") for first in XDL + F32]
    assert [wait_states(each, each) for each in chained] == [2, 0, 0, 0, 2, 0, 0]


def test_an_f8f6f4_mfma_is_twice_as_long_with_an_8_bit_input():
    narrow = "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[8:11], v[16:19], v[0:3], v30, v31 cbsz:4 blgp:4"
    wide = "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[8:11], v[16:23], v[0:3], v30, v31 cbsz:4"
    assert [wait_states(first, "v_mov_b32 v40, v0") for first in (narrow, wide)] == [8, 12]
    assert wait_states(narrow, wide) == 6
    assert wait_states(narrow, narrow.replace("v[0:3]", "v[4:7]").replace("v31", "v0")) == 8


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("v_mov_b32 v0, 0", MFMA, 2),
        ("v_accvgpr_write_b32 a0, 0", MFMA, 2),
        ("v_mov_b32 v0, 0", "v_mov_b32 v1, v0", 0),
        ("v_readfirstlane_b32 s1, v9", "buffer_load_dword v1, v2, s[0:3], 0 offen", 5),
        ("v_readfirstlane_b32 s4, v9", "buffer_load_dword v1, v2, s[0:3], s4 offen", 5),
        ("v_readfirstlane_b32 m0, v9", "buffer_load_dword v2, s[0:3], 0 offen lds", 5),
        ("v_readfirstlane_b32 s1, v9", "v_readlane_b32 s2, v1, s1", 4),
        ("v_readfirstlane_b32 s1, v9", "v_writelane_b32 v1, 0, s1", 4),
        ("v_readfirstlane_b32 s1, v9", "v_mov_b32 v1, s1", 2),
        ("v_readfirstlane_b32 s1, v9", "s_load_dword s2, s[0:1], 0", 0),
        ("v_cmp_lt_f32 vcc, v0, v1", "v_cndmask_b32 v2, v0, v1, vcc", 2),
        ("v_cmp_lt_f32 vcc, v0, v1", "v_div_fmas_f32 v2, v0, v1, v3", 4),
        ("v_cmp_lt_f32 vcc, v0, v1", "s_mov_b64 exec, vcc", 0),
        ("v_mov_b32 v0, 0", "v_readfirstlane_b32 s0, v0", 1),
        ("v_mov_b32 v0, 0", "v_mov_b32 v1, v0 row_shr:1", 2),
        ("v_mov_b32 v0, 0", "v_mov_b32_dpp v0, v1 row_mirror", 2),
        ("v_permlane16_swap_b32 v0, v1", "v_permlane32_swap_b32 v1, v2", 2),
        ("v_cmpx_lt_f32 vcc, v8, v9", MFMA, 5),
        ("v_cmpx_lt_f32 vcc, v8, v9", "v_readlane_b32 s0, v0, 0", 5),
        ("v_cmpx_lt_f32 vcc, v8, v9", "v_mov_b32 v1, v0 row_shr:1", 5),
        ("v_cmpx_lt_f32 vcc, v8, v9", "buffer_load_dword v1, v2, s[0:3], 0 offen", 5),
        ("v_cmpx_lt_f32 vcc, v8, v9", "v_mov_b32 v0, exec_lo", 2),
        ("v_cmpx_lt_f32 vcc, v8, v9", "v_mov_b32 v0, v1", 0),
        ("s_mov_b32 m0, 0", "buffer_load_dword v2, s[0:3], 0 offen lds", 1),
        ("v_exp_f32 v0, v1", "v_mov_b32 v2, v0", 1),
        ("v_exp_f32 v0, v1", "v_rcp_f32 v2, v0", 0),
        ("v_cvt_f16_f32 v0, v1 dst_sel:WORD_1", "v_mov_b32 v2, v0", 1),
        ("v_fma_f16 v0, v1, v1, v1 op_sel:[0, 0, 0, 1]", "v_mov_b32 v2, v0", 1),
        ("v_cvt_pk_fp8_f32 v0, v1, v2", "v_cvt_pk_fp8_f32 v0, v3, v4 op_sel:[0,0,1]", 1),
        ("v_pk_mul_f32 v[0:1], v[2:3], v[4:5]", "v_mov_b32 v2, v1", 1),
        ("buffer_store_dwordx4 v[0:3], v4, s[0:3], s4 offen", "v_mov_b32 v3, 0", 2),
        ("global_store_dwordx3 v[4:5], a[0:2], off", MFMA, 2),
        ("buffer_store_dwordx4 v[0:3], v4, s[0:3], 0 offen", "v_mov_b32 v4, 0", 0),
        ("buffer_store_dwordx2 v[0:1], v4, s[0:3], 0 offen", "v_mov_b32 v0, 0", 0),
        ("v_dot2c_f32_f16 v0, v1, v2", "ds_write_b32 v1, v0", 3),
        ("s_load_dword s4, s[0:1], 0", "s_load_dword s0, s[2:3], 0", 1),
        ("global_load_dword v1, v0, s[0:1]", "global_load_dword v0, v2, s[0:1]", 1),
        ("global_load_dword v1, v0, s[0:1]", "global_store_dword v2, v3, s[0:1]", 1),
        ("global_load_dword v1, v0, s[0:1]", "buffer_load_dword v2, s[0:3], 0 offen lds", 1),
        ("global_load_dword v1, v0, s[0:1]", "global_load_dword v2, v0, s[0:1]", 0),
    ],
)
@pytest.mark.parametrize("between", ["// next to each other", ".Lelsewhere:"])
def test_other_wait_states(first, between, second, expected):
    assert wait_states(first, between, second) == expected


@pytest.mark.parametrize(("between", "added"), [("s_barrier", 7), ("s_waitcnt vmcnt(0)", 7), ("s_nop 4", 3)])
def test_a_users_own_instructions_count_as_wait_states(between, added):
    assert lines_of(MFMA, between, "v_accvgpr_read_b32 v4, a0")[1:3] == [between, f"s_nop {added - 1}"]


def test_a_long_wait_takes_two_nops():
    assert lines_of(XDL[3], "v_accvgpr_read_b32 v4, a0")[1:3] == ["s_nop 15", "s_nop 3"]


def test_a_vector_write_is_kept_from_an_mfma_across_the_back_edge():
    loop = lines_of(".Ltop:", MFMA, "v_mov_b32 v0, 0 / s_cbranch_scc0 .Ltop")
    assert loop[:3] == [".Ltop:", "s_nop 0", MFMA]


def test_the_shortest_path_decides():
    code = lines_of(MFMA, "s_cbranch_scc0 .Lnear / s_nop 15 / .Lnear: / v_accvgpr_read_b32 v4, a0")
    assert code[-3:] == [".Lnear:", "s_nop 6", "v_accvgpr_read_b32 v4, a0"]
