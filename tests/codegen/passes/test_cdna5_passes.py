"""The passes that only gfx1250 needs: descriptors, banks, replays and the gaps after a WMMA."""

import pytest

from subtile.isa import IsaError
from tests.codegen.passes.snippets import lines_of

BUFFER_LOAD = "buffer_load_dword v1, v2, s[0:3], 0 offen"
LOAD = "global_load_dword v1, v0, s[0:1]"
WMMA = "v_wmma_f32_16x16x32_bf16 v[0:7], v[8:15], v[16:23], v[0:7]"


def lines(*parts):
    return lines_of(*parts, target="gfx1250")


def count(opcode, *parts):
    return sum(line.startswith(opcode) for line in lines(*parts))


@pytest.mark.parametrize(
    ("between", "packings"),
    [
        ("s_add_u32 s0, s0, 4 / s_addc_u32 s1, s1, 0", 1),
        ("s_sub_u32 s2, s2, 4", 2),
        ("s_mov_b32 s8, s1", 2),
        ("s_cbranch_scc0 .Lnext / .Lnext:", 2),
    ],
)
def test_a_descriptor_stays_packed_until_something_else_sees_it(between, packings):
    parts = BUFFER_LOAD, between, BUFFER_LOAD
    assert (count("s_add_nc_u64", *parts), count("s_mul_u64", *parts)) == (packings, packings - 1)


@pytest.mark.parametrize(
    ("code", "modes"),
    [
        ("v_mov_b32 v255, v1", []),
        ("v_mov_b32 v300, v600 / v_mov_b32 v301, s0 / v_add_f32 v0, v1, v800", [0x0042, 0x420C]),
        ("v_mov_b32 v300, 0 / v_mov_b32 v301, v600", [0x0042]),  # one mode serves both
        ("ds_store_b32 v256, v512", [0x0009]),
        ("buffer_store_dword v300, v1, s[0:3], 0 offen", [0x0040]),
        ("v_mov_b32 v300, 0 / s_cbranch_scc0 .Lnext / .Lnext:", [0x0040, 0x4000]),
    ],
)
def test_switches_of_banks(code, modes):
    assert [int(line.split()[1], 16) for line in lines(code) if line.startswith("s_set_vgpr_msb")] == modes


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("s_set_vgpr_msb 1", "name the whole register"),
        ("v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v300, v41", "below v256"),
    ],
)
def test_what_no_switch_can_serve_is_refused(code, words):
    with pytest.raises(IsaError, match=words):
        lines(code)


@pytest.mark.parametrize(
    ("then", "waits"),
    [
        ("v_mov_b32 v0, 0", 1),
        ("s_mov_b32 s1, 0", 1),
        ("s_mov_b32 exec_lo, 1", 1),
        ("global_atomic_add v2, v3, s[0:1]", 1),
        (".Lnext: / v_mov_b32 v0, 0", 1),
        ("v_mov_b32 v2, 0", 0),
        ("v_mov_b32 v300, 0 / v_mov_b32 v0, 0", 0),  # a switch waits by itself
    ],
)
def test_an_access_keeps_its_sources_for_a_replay(then, waits):
    assert count("s_wait_xcnt", LOAD, then) == waits


def test_a_scalar_load_does_not_overwrite_its_own_address():
    copy, load = lines("s_load_dwordx2 s[0:1], s[0:1], 0")
    assert (copy, load) == ("s_mov_b64 s[104:105], s[0:1]", "s_load_b64 s[0:1], s[104:105], 0")


@pytest.mark.parametrize(
    ("first", "then", "nops"),
    [
        (WMMA, "v_mov_b32 v8, 0", 4),
        (WMMA, "s_mov_b32 s0, 0 / v_mov_b32 v31, 0 / v_mov_b32 v30, v0", 3),  # a scalar one does not count
        (WMMA, WMMA, 0),
        (WMMA, "v_wmma_f32_16x16x32_bf16 v[24:31], v[0:7], v[16:23], v[24:31]", 5),
        ("v_exp_f32 v0, v1", "v_mov_b32 v2, v0", 1),
    ],
)
def test_gaps(first, then, nops):
    assert count("v_nop", first, then) == nops
