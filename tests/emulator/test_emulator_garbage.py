"""Uninitialised bits fault only where they can change what a kernel does."""

import pytest

from tests.emulator.harness import Variants

STORE = "s_nop 15; buffer_store_dword v20, v1, s[8:11], 0 offen"
LOW_LANES, ALL_LANES = "s_mov_b64 exec, 0xffff", "s_mov_b64 exec, -1"
HALF_WRITTEN = f"{LOW_LANES}; v_mov_b32 v20, 1; {ALL_LANES}"
LOW_HALF = "v_and_b32 v21, 0xffff0000, v50"  # defined in its low 16 bits only
READ = "ds_read_b32 v20, v1; s_waitcnt lgkmcnt(0)"
# Row or column 5 of a 16x16 MFMA comes from lanes 5, 21, 37 and 53. Here only lane 21 is garbage.
LANE_21 = f"s_not_b64 exec, 0x200000; v_mov_b32 v30, 0; {ALL_LANES}; v_mov_b32 v31, 0; s_nop 1"
BAD_ROW = f"{LANE_21}; v_mfma_f32_16x16x4_f32 v[20:23], v30, v31, 0; s_nop 15"
BAD_COLUMN = f"{LANE_21}; v_mfma_f32_16x16x4_f32 v[20:23], v31, v30, 0; s_nop 15"
STORE_FOUR = "buffer_store_dwordx4 v[20:23], v2, s[8:11], 0 offen"
SCALED = (
    "v_mov_b64 v[30:31], 0; v_mov_b64 v[32:33], 0; {}; s_nop 1;"
    "v_mfma_scale_f32_16x16x128_f8f6f4 v[20:23], v[30:33], v[30:33], 0, v34, v0 "
    "op_sel_hi:[{},0,0] cbsz:4 blgp:4"
)

MASKED = "s_mov_b64 exec, s[50:51]; v_mov_b32 {}, 1; s_mov_b64 exec, -1"
HARMLESS = {
    "never stored": "v_add_f32 v20, v50, v51; s_add_u32 s20, s50, 1; ds_write_b32 v1, v50",
    "overwritten": f"v_mov_b32 v20, v50; v_mov_b32 v20, 1; {STORE}",
    "in lanes that are off": f"{HALF_WRITTEN}; v_add_u32 v20, 1, v20; {LOW_LANES}; {STORE}",
    "written in two halves": (
        f"{HALF_WRITTEN}; s_not_b64 exec, 0xffff;v_mov_b32 v20, 2; {ALL_LANES}; {STORE}"
    ),
    "in lanes that are out of range": f"{HALF_WRITTEN}; s_mov_b32 s10, 64; {STORE}",
    "an offset that is out of range anyway": (
        "v_or_b32 v5, 0x80000000, v50;buffer_load_dword v20, v5, s[4:7], 0 offen"
    ),
    "not selected": f"{HALF_WRITTEN}; s_mov_b64 vcc, 0xffff; v_cndmask_b32 v20, 0, v20, vcc; {STORE}",
    "masked out": f"{LOW_HALF}; v_and_b32 v20, 0xffff, v21; {STORE}",
    "shifted out": f"{LOW_HALF}; v_lshlrev_b32 v20, 16, v21; {STORE}",
    "added and shifted out": f"{LOW_HALF}; v_add_lshl_u32 v20, v21, v0, 16; {STORE}",
    "above a 24-bit factor": f"v_lshl_or_b32 v21, v50, 24, v0; v_mul_u32_u24 v20, v21, v0; {STORE}",
    "permuted out": f"{LOW_HALF}; s_mov_b32 s20, 0x05040100; v_perm_b32 v20, v21, v21, s20; {STORE}",
    "beside an f16": f"{LOW_HALF}; v_cvt_f32_f16 v20, v21; {STORE}",
    "beside a stored short": f"{LOW_HALF}; buffer_store_short v21, v1, s[8:11], 0 offen",
    "in the other half of a pair": (
        "v_cvt_pk_bf16_f32 v20, v0, v50;buffer_store_short v20, v1, s[8:11], 0 offen"
    ),
    "filled by two converts": (
        f"v_cvt_pk_fp8_f32 v20, v0, v0; s_nop 0;v_cvt_pk_fp8_f32 v20, v0, v0 op_sel:[0,0,1]; {STORE}"
    ),
    "above the used part of a sum": (
        f"v_mov_b32 v30, 0;v_mad_u64_u32 v[20:21], vcc, v0, v0, v[30:31]; {STORE}"
    ),
    "compared and masked": f"{HALF_WRITTEN}; v_cmp_eq_u32 vcc, 1, v20; s_and_b64 exec, vcc, 0xffff",
    "a scalar not selected": f"s_cmp_eq_u32 0, 0; s_cselect_b32 s20, 1, s50; v_mov_b32 v20, s20; {STORE}",
    "LDS that was written": f"ds_write_b32 v1, v0; {READ}; {STORE}",
    "beside a byte of LDS": f"ds_write_b8 v1, v0; {READ}; v_and_b32 v20, 255, v20; {STORE}",
    "zeros from a load out of range": (
        f"s_mov_b32 m0, 0; s_mov_b32 s6, 0;"
        f"buffer_load_dword v1, s[4:7], 0 offen lds; s_waitcnt vmcnt(0); {READ}; {STORE}"
    ),
    "in another row": f"{BAD_ROW}; {STORE}; s_not_b64 exec, 0xffff0000; {STORE_FOUR}",
    "in another column": (
        f"{BAD_COLUMN}; s_mov_b32 exec_lo, 0xffdfffdf;s_mov_b32 exec_hi, exec_lo; {STORE_FOUR}"
    ),
    "in EXEC, over a result that is not used": f"v_mov_b32 v20, 0; {MASKED.format('v21')}; {STORE}",
    "in another scale byte": f"{SCALED.format('v_lshlrev_b32 v34, 8, v50', 0)}; {STORE}",
}
HARMFUL = {
    "a VGPR": (STORE, "uninitialised v20 reaches a stored result"),
    "an AGPR": (f"v_accvgpr_read_b32 v20, a7; {STORE}", "uninitialised a7"),
    "an SGPR": (f"v_add_u32 v20, s50, v0; {STORE}", "uninitialised s50"),
    "times zero": (f"v_mul_f32 v20, 0, v50; {STORE}", "uninitialised v50"),
    "some lanes": (f"{HALF_WRITTEN}; {STORE}", "in lane 16"),
    "some bits": (f"{LOW_HALF}; v_lshlrev_b32 v20, 15, v21; {STORE}", "uninitialised v50"),
    "by a carry": (
        f"v_and_b32 v21, 1, v50; v_add_u32 v21, v21, v0; v_lshrrev_b32 v20, 4, v21; {STORE}",
        "v50",
    ),
    "a shift count": (f"v_lshl_add_u32 v20, v0, v50, v0; {STORE}", "v50"),
    "a carry out": (
        f"v_add_co_u32 v21, vcc, v50, v0; s_nop 1; v_addc_co_u32 v20, vcc, 0, v0, vcc; {STORE}",
        "v50",
    ),
    "the high half of a pair": (f"v_cvt_pk_bf16_f32 v20, v0, v50; {STORE}", "v50"),
    "half a convert": (f"v_cvt_pk_fp8_f32 v20, v0, v0; {STORE}", "a stored result"),
    "a lane that DPP leaves": (f"v_mov_b32_dpp v20, v0 row_shr:1; {STORE}", "in lane 0"),
    "EXEC, over a result": (f"v_mov_b32 v20, 0; {MASKED.format('v20')}; {STORE}", "s50 reaches a stored"),
    "EXEC, over a store": (
        f"v_mov_b32 v20, 0; s_mov_b64 exec, s[50:51]; {STORE}; s_mov_b64 exec, -1",
        "s50 reaches EXEC",
    ),
    "a selecting mask": (f"v_cndmask_b32 v20, v0, v1, vcc; {STORE}", "uninitialised vcc_lo"),
    "through a lane read": (f"v_readfirstlane_b32 s20, v50; s_nop 1; v_mov_b32 v20, s20; {STORE}", "v50"),
    "through a swap": (f"v_mov_b32 v20, 0; s_nop 1; v_permlane32_swap_b32 v20, v50; {STORE}", "in lane 32"),
    "through a shuffle": (f"ds_bpermute_b32 v20, v1, v50; s_waitcnt lgkmcnt(0); {STORE}", "v50"),
    "LDS": (f"{READ}; {STORE}", "uninitialised LDS"),
    "a byte of LDS": (
        f"ds_write_b16 v1, v0; ds_write_b8 v1, v0 offset:3; {READ}; {STORE}",
        "uninitialised LDS",
    ),
    "through LDS": (f"ds_write_b32 v1, v50; {READ}; {STORE}", "a stored result"),
    "an accumulator": (f"v_mfma_f32_16x16x4_f32 v[20:23], v0, v0, v[20:23]; {STORE}", "uninitialised v20"),
    "its row": (f"{BAD_ROW}; {STORE_FOUR}", "in lane 16"),
    "its column": (f"{BAD_COLUMN}; {STORE_FOUR}", "in lane 5"),
    "a scale": (f"{SCALED.format('v_lshlrev_b32 v34, 8, v50', 1)}; {STORE}", "v50"),
    "a buffer offset": ("buffer_load_dword v20, v50, s[4:7], 0 offen", "v50 reaches an address"),
    "a descriptor": ("buffer_load_dword v20, v1, s[48:51], 0 offen", "s48 reaches a buffer descriptor"),
    "a global address": ("global_load_dword v20, v50, s[4:5]", "v50 reaches an address"),
    "a scalar address": ("s_load_dword s20, s[0:1], s50", "s50 reaches an address"),
    "an LDS address": ("ds_read_b32 v20, v50", "v50 reaches an LDS address"),
    "M0": ("buffer_load_dword v1, s[4:7], 0 offen lds", "m0 reaches an LDS address"),
    "a branch on SCC": ("s_cmp_eq_u32 s50, 0; s_cbranch_scc1 0", "s50 reaches a branch"),
    "a branch on VCC": ("v_cmp_eq_u32 vcc, 0, v50; s_cbranch_vccz 0", "v50 reaches a branch"),
    "EXEC": ("s_and_saveexec_b64 s[20:21], s[50:51]", "s50 reaches EXEC"),
}
KERNELS = Variants((*HARMLESS.values(), *(code for code, _ in HARMFUL.values())))


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_garbage_passes(name):
    KERNELS.run(HARMLESS[name])


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("name", HARMFUL)
def test_harmful_garbage_faults(name, check):
    code, words = HARMFUL[name]
    assert words in KERNELS.fault("uninitialised", code, check=check).cause


def test_the_earlier_instruction_is_the_first_to_read_the_garbage():
    fault = KERNELS.fault("uninitialised", HARMFUL["by a carry"][0])
    assert fault.earlier.endswith("v_and_b32_e32 v21, 1, v50")
    assert "buffer_store_dword" in fault.instruction
