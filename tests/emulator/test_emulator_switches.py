"""Each check can be switched off by itself, and the others stay on."""

import pytest

from subtile import SubtileError
from subtile.base.checks import CHECKS
from tests.emulator.harness import Variants

STORE = "buffer_store_dword v10, v1, s[8:11], 0 offen"
MISTAKES = {
    "wait": "buffer_load_dword v10, v1, s[4:7], 0 offen; v_mov_b32 v11, v10",
    "race": "v_mov_b32 v10, 0; ds_write_b32 v10, v0",
    "hazard": "v_exp_f32 v20, v0; v_add_f32 v21, v20, v20",
    "bug": "s_mov_b32 s20, 8; s_mov_b64 exec, 0; scratch_store_dword off, v0, s20 offset:-4",
    "uninitialised": f"v_mov_b32 v11, 64; ds_read_b32 v10, v11; s_waitcnt lgkmcnt(0); {STORE}",
    "bounds": (
        "v_add_u32 v11, 4092, v1; v_add_u32 v10, 7, v0; ds_write_b32 v11, v10; ds_read_b32 v10, v11;"
        f"s_waitcnt lgkmcnt(0); {STORE}"
    ),
    "argument": "s_load_dword s20, s[0:1], 32",
    "uncertain": (
        f"s_mov_b32 s20, 4092; buffer_load_dword v10, v1, s[4:7], s20 offen;s_waitcnt vmcnt(0); {STORE}"
    ),
}
KERNELS = Variants(tuple(MISTAKES.values()))


@pytest.mark.parametrize("name", MISTAKES)
def test_only_its_own_switch_silences_a_check(name):
    KERNELS.run(MISTAKES[name], waves=2, unchecked=[name])
    KERNELS.fault(name, MISTAKES[name], waves=2, unchecked=set(CHECKS) - {name})


def test_unchecked_accesses_out_of_range_give_zero():
    assert KERNELS.run(MISTAKES["bounds"], unchecked=["bounds"])[:3].tolist() == [7, 0, 0]
    assert KERNELS.run(MISTAKES["uncertain"], unchecked=["uncertain"])[:3].tolist() == [1023, 0, 0]


@pytest.mark.parametrize(
    ("rule", "target", "breach"),
    [
        ("valu-trans-use-hazard", "gfx1100", "v_exp_f32 v10, v0; v_mov_b32 v11, v10"),
        ("valu-read-sgpr-hazard", "gfx1201", "v_mov_b32 v10, s6; s_mov_b32 s6, 0; v_mov_b32 v10, s6"),
    ],
)
def test_waiving_a_rule_leaves_the_rest_of_its_check(rule, target, breach):
    other = "v_cmpx_eq_u32 v0, v0; v_permlanex16_b32 v20, v0, 0, 0"
    kernels = Variants((breach, other), target)
    kernels.run(breach, unchecked=[rule])
    kernels.fault("hazard", breach)
    assert "v_permlane" in kernels.fault("hazard", other, unchecked=[rule]).cause


MFMA = "v_mfma_f32_16x16x4_f32 v[12:15], v10, v10, 0"
TOO_SOON = {
    "valu-mask-wait-states": "v_cmp_eq_u32 s[20:21], v0, v1; v_cndmask_b32 v10, v0, v1, s[20:21]",
    "mfma-input-wait-states": f"v_mov_b32 v10, 0; {MFMA}",
    "mfma-result-wait-states": f"v_mov_b32 v10, 0; s_nop 1; {MFMA}; v_mov_b32 v11, v12",
    "exec-memory-wait-states": "v_cmpx_eq_u32 vcc, v0, v0; buffer_load_dword v10, v1, s[4:7], 0 offen",
}


@pytest.mark.parametrize(("rule", "breach"), TOO_SOON.items())
def test_a_fault_names_the_wait_states_that_can_be_waived_alone(rule, breach):
    kernels = Variants(tuple(TOO_SOON.values()))
    kernels.run(breach, unchecked=[rule])
    assert rule in kernels.fault("hazard", breach, unchecked=set(TOO_SOON) - {rule}).cause


def test_waiving_the_range_of_lds_reads_leaves_that_of_writes():
    assert "writes" in KERNELS.fault("bounds", MISTAKES["bounds"], unchecked=["lds-read-range"]).cause


def test_waiving_the_range_of_soffset_leaves_other_uncertainties():
    assert KERNELS.run(MISTAKES["uncertain"], unchecked=["soffset-range"])[:3].tolist() == [1023, 0, 0]
    straddle = KERNELS.fault(
        "uncertain", MISTAKES["uncertain"], limits=(4094, 4096), unchecked=["soffset-range"]
    )
    assert "straddle" in straddle.cause


def test_an_unknown_check_is_refused():
    with pytest.raises(SubtileError, match="no check 'hazards'; the checks are wait, race, "):
        KERNELS.run(MISTAKES["wait"], unchecked=["hazards"])
