"""Each of RDNA's guards. tests/assurance holds the pass against LLVM as well."""

import pytest

from tests.codegen.passes.snippets import lines_of

FIRST = "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
CHAINED = "v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[16:23], v[24:31]"
READ_S4 = "v_mov_b32 v0, s4"
OTHER_VALU = "v_mov_b32 v40, 0"


@pytest.mark.parametrize(
    ("target", "code", "expected"),
    [
        ("gfx1151", [FIRST, CHAINED], ["v_nop"]),
        ("gfx1151", [FIRST, "s_nop 7", CHAINED], ["v_nop"]),
        ("gfx1151", [FIRST, OTHER_VALU, CHAINED], []),
        ("gfx1151", [FIRST, FIRST, "v_mov_b32 v40, v0"], []),
        ("gfx1151", [".Ltop:", CHAINED, OTHER_VALU, FIRST, "s_cbranch_scc0 .Ltop"], ["v_nop"]),
        ("gfx1100", ["v_exp_f32 v0, v1", *[OTHER_VALU] * 5, "v_mov_b32 v2, v0"], ["s_waitcnt_depctr 0xfff"]),
        ("gfx1100", ["v_exp_f32 v0, v1", *[OTHER_VALU] * 6, "v_mov_b32 v2, v0"], []),
        ("gfx1151", ["v_exp_f32 v0, v1", "v_mov_b32 v2, v0"], []),
        ("gfx1201", ["s_mov_b32 s4, 0", READ_S4], []),
        ("gfx1201", [READ_S4, "s_mov_b32 s5, 0", "s_mov_b32 s6, s5"], ["s_wait_alu 0xfffe"]),
        ("gfx1201", [READ_S4, "s_mov_b32 s6, 0", "v_mov_b32 v0, s6"], []),
        ("gfx1201", [READ_S4, "v_readfirstlane_b32 s4, v0", READ_S4, READ_S4], ["s_wait_alu 0xf1ff"]),
        ("gfx1201", [READ_S4, "s_mov_b32 s4, 0", "buffer_load_dword v1, v2, s[8:11], 0 offen", READ_S4], []),
        (
            "gfx1201",
            [READ_S4, "s_mov_b32 s4, 0", "global_load_dword v1, v2, s[8:9]", READ_S4],
            ["s_wait_alu 0xfffe"],
        ),
        (
            "gfx1201",
            ["s_mov_b32 s4, 0", "v_cmp_lt_f32 vcc, v0, v1", "v_cndmask_b32 v0, s4, v1, vcc"] * 2,
            ["s_wait_alu 0xfffc"],
        ),
    ],
)
def test_guards(target, code, expected):
    guards = ("v_nop", "s_waitcnt_depctr", "s_wait_alu")
    assert [line for line in lines_of(*code, target=target) if line.startswith(guards)] == expected
