"""What LLVM avoids for a hardware bug faults on the targets that have it, and on no other."""

import pytest

from tests.emulator.harness import fault, run

SCRATCH = {"private_segment_fixed_size": 16}
SHIFT = "v_mov_b32 v{0}, 1; v_lshlrev_b64 v[10:11], v{0}, v[0:1]"
PACKED = "v_pk_fma_f32 v[10:11], v[0:1], v[0:1], v[2:3] op_sel:[{}]"
MAD = "v_mad_u64_u32 v[{}], null, v0, v1, v[2:3]"

# The bug, a target with it and one without, the code that meets it, and LLVM's way round it.
CASES = [
    *(
        (
            "cvt-fp8-vop1-bug",
            "gfx942",
            "gfx950",
            f"v_cvt_f32_{name} v10, v0",
            f"v_cvt_f32_{name}_sdwa v10, v0 src0_sel:BYTE_0",
        )
        for name in ("fp8", "bf8")
    ),
    (
        "negative-scratch-offset-bug",
        "gfx950",
        "gfx1100",
        "s_mov_b32 s20, 8; scratch_store_dword off, v0, s20 offset:-4",
        "v_mov_b32 v10, 8; scratch_store_dword v10, v0, off offset:-4",
    ),
    *(
        ("shift64-high-reg-bug", target, "gfx1100", SHIFT.format(127), SHIFT.format(119))
        for target in ("gfx90a", "gfx942", "gfx950")
    ),
    ("packed-fma-op-sel-bug", "gfx950", "gfx942", PACKED.format("0,1,0"), PACKED.format("1,0,0")),
    ("mad-intra-fwd-bug", "gfx1101", "gfx1151", MAD.format("2:3"), MAD.format("4:5")),
]


@pytest.mark.parametrize(("name", "affected", "sound", "code", "avoided"), CASES)
def test_an_instruction_with_a_bug(name, affected, sound, code, avoided):
    assert name in fault("bug", code, target=affected, **SCRATCH).cause
    run(avoided, target=affected, **SCRATCH)
    run(code, target=sound, **SCRATCH)


def test_gfx1100_needs_16_initial_sgprs():
    assert "user-sgpr-init16-bug" in fault("bug", "", target="gfx1100", user_sgpr_count=14).cause
    run("", target="gfx1100", user_sgpr_count=14, system_sgpr_workgroup_id_y=1)
    run("", target="gfx1100", user_sgpr_count=2, options={"unchecked": ["user-sgpr-init16-bug"]})
    run("", target="gfx1101", user_sgpr_count=2)
