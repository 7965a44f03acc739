import pytest

from subtile.isa import IsaError, op
from subtile.isa.registers import lds_filled
from subtile.toolchain import find_toolchain
from tests.codegen.passes.snippets import finished, lines_of

LOAD = "buffer_load_dword v1, v2, s[0:3]"
CASES = [
    ("gfx950", "s_and_saveexec_mask s[4:5], vcc", "s_and_saveexec_b64 s[4:5], vcc"),
    ("gfx950", "s_cmp_lg_mask vcc, 0", "s_cmp_lg_u64 vcc, 0"),
    ("gfx950", "ds_load_b64 v[0:1], v2", "ds_read_b64 v[0:1], v2"),
    ("gfx950", "s_barrier_signal -1 / v_nop / s_barrier_wait -1", "v_nop / s_barrier"),
    ("gfx942", "fence_release", "buffer_wbl2 sc1 / s_waitcnt vmcnt(0)"),
    ("gfx942", "fence_acquire", "s_waitcnt vmcnt(0) / buffer_inv sc1"),
    ("gfx90a", "fence_acquire", "s_waitcnt vmcnt(0) / buffer_wbinvl1_vol"),
    ("gfx90a", f"{LOAD}, 0 offen sc1 nt", f"{LOAD}, 0 offen glc slc"),
    ("gfx90a", "v_mov_b64 v[0:1], -2", "v_mov_b32 v0, -2 / v_mov_b32 v1, -1"),
    ("gfx90a", "v_mov_b64 v[0:1], s[2:3]", "v_mov_b32 v0, s2 / v_mov_b32 v1, s3"),
    (
        "gfx90a",
        "v_mfma_f32_16x16x16_bf16 a[0:3], v[0:1], v[2:3], 0",
        "v_mfma_f32_16x16x16bf16_1k a[0:3], v[0:1], v[2:3], 0",
    ),
    ("gfx1100", "s_andn2_mask s[4:5], vcc, s[6:7]", "s_and_not1_b32 s4, vcc_lo, s6"),
    ("gfx1100", "s_mov_b64 exec, -1", "s_mov_b32 exec_lo, -1"),
    ("gfx1100", "s_mov_b64 s[4:5], s[6:7]", "s_mov_b64 s[4:5], s[6:7]"),
    ("gfx1100", "s_and_saveexec_b64 s[4:5], s[6:7]", "s_and_saveexec_b32 s4, s6"),
    ("gfx1100", "s_bcnt1_i32_b64 s4, vcc", "s_bcnt1_i32_b32 s4, vcc_lo"),
    ("gfx1100", "v_addc_co_u32 v0, vcc, v1, v2, s[4:5]", "v_add_co_ci_u32 v0, vcc_lo, v1, v2, s4"),
    ("gfx1100", "v_cmpx_lt_f32 vcc, v0, v1", "v_cmp_lt_f32 vcc_lo, v0, v1 / s_mov_b32 exec_lo, vcc_lo"),
    ("gfx1100", f"{LOAD}, 4 offen sc1", "buffer_load_b32 v1, v2, s[0:3], 4 offen glc"),
    ("gfx1100", "fence_release", "s_waitcnt vmcnt(0) / s_waitcnt_vscnt null, 0"),
    ("gfx1151", "s_delay_alu instid0(VALU_DEP_1) / v_add_u32_e64 v0, s1, s2", "v_add_nc_u32_e64 v0, s1, s2"),
    ("gfx1201", f"{LOAD}, 0 offen nt", "buffer_load_b32 v1, v2, s[0:3], null offen th:TH_LOAD_NT"),
    ("gfx1201", f"{LOAD}, 4 offen offset:8", "buffer_load_b32 v1, v2, s[0:3], null offen offset:12"),
    (
        "gfx1201",
        f"{LOAD}, 4 offen sc1",
        "buffer_load_b32 v1, v2, s[0:3], null offen offset:4 scope:SCOPE_DEV",
    ),
    (
        "gfx1201",
        "buffer_atomic_umax v1, v2, s[0:3], s4 offen",
        "buffer_atomic_max_u32 v1, v2, s[0:3], s4 offen scope:SCOPE_DEV",
    ),
    (
        "gfx1201",
        "global_atomic_add v0, v1, v2, s[0:1] sc0",
        "global_atomic_add_u32 v0, v1, v2, s[0:1] th:TH_ATOMIC_RETURN scope:SCOPE_DEV",
    ),
    ("gfx1201", "s_barrier", "s_barrier_signal -1 / s_barrier_wait -1"),
    ("gfx1201", "s_waitcnt vmcnt(2) lgkmcnt(1)", "s_wait_loadcnt_dscnt 0x201 / s_wait_kmcnt 1"),
    ("gfx1201", "fence_acquire", "s_wait_loadcnt 0 / s_wait_storecnt 0 / global_inv scope:SCOPE_DEV"),
]


@pytest.mark.parametrize(("target", "portable", "own"), CASES)
def test_portable_code_becomes_the_targets_own(target, portable, own):
    assert lines_of(portable, target=target) == own.split(" / ")


@pytest.mark.parametrize("target", sorted({target for target, _, _ in CASES}))
def test_llvm_assembles_what_it_becomes(target, tmp_path):
    code = finished(*(portable for each, portable, _ in CASES if each == target), target=target)
    assert find_toolchain().assemble(code, target, tmp_path).stat().st_size


@pytest.mark.parametrize(("target", "source"), [("gfx1100", "s15"), ("gfx1201", "ttmp9"), ("gfx1151", None)])
def test_the_workgroups_id_is_in_s2_everywhere(target, source):
    first = finished("v_nop", target=target).split()[:3]
    assert first == (["s_mov_b32", "s2,", source] if source else ["v_nop", "s_endpgm"])


@pytest.mark.parametrize("target", ["gfx950", "gfx1201"])
def test_only_the_first_half_of_a_barrier_waits(target):
    def write(buffer):
        return f"ds_write_b32 v0, v1 lds_buffer:{buffer}"

    signal = op.s_barrier_signal(-1, lds=lds_filled(0))
    lines = lines_of(write(0), write(1), signal, write(2), "s_barrier_wait -1", target=target)
    assert [row for row, line in enumerate(lines) if line.startswith("s_wait")] == [2]
    assert lines[2] in ("s_waitcnt lgkmcnt(1)", "s_wait_dscnt 1")


@pytest.mark.parametrize(
    ("target", "code", "reason"),
    [
        ("gfx942", "v_cvt_pk_bf16_f32 v0, v1, v2", "CDNA3 has no v_cvt_pk_bf16_f32"),
        ("gfx950", "s_wait_loadcnt 0", "CDNA4 has no s_wait_loadcnt"),
        ("gfx1100", "v_pk_mul_f32 v[0:1], v[2:3], v[4:5]", "RDNA3 has no v_pk_mul_f32"),
        ("gfx1100", "v_cvt_f32_f16 v0, v1 src0_sel:WORD_1", "no SDWA"),
        ("gfx1100", "v_mad_u64_u32 v[0:1], vcc, v0, v2, 0", "shares a register"),
        ("gfx1201", "buffer_load_dword v2, s[0:3], 0 offen lds", "cannot load straight into LDS"),
        ("gfx1201", "ds_read_b32 a0, v0", "no AGPRs"),
        ("gfx1201", "v_cmp_lt_f32 exec, v0, v1", "move it to EXEC"),
        ("gfx1201", "v_mov_b64 v[0:1], 1.0", "only for registers and integers"),
    ],
)
def test_what_a_target_lacks_is_refused_with_the_reason(target, code, reason):
    with pytest.raises(IsaError, match=reason) as caught:
        finished(code, target=target)
    assert f"`{code}`" in str(caught.value)
