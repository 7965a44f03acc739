import pytest

from subtile.isa import EXEC, M0, VCC, Comment, IsaError, Label, a, op, parse, s, v
from subtile.isa.registers import names_in


@pytest.mark.parametrize(
    ("text", "reads", "writes"),
    [
        ("v_add_f32 v1, s2, v3", "v3, s2", "v1"),
        ("v_fma_f32 v1, -v2, |v3|, abs(v4)", "v2, v3, v4", "v1"),
        ("v_fmac_f32_e32 v1, v2, v3", "v1, v2, v3", "v1"),
        ("v_add_co_u32 v1, s[2:3], v2, v3", "v2, v3", "v1, s2, s3"),
        ("v_cmpx_lt_f32 vcc, v1, v2", "v1, v2", "vcc, exec"),
        ("v_div_fmas_f32 v1, v2, v2, v2", "v2, vcc", "v1"),
        ("v_permlane16_swap_b32 v1, v2", "v1, v2", "v1, v2"),
        ("v_cvt_pk_fp8_f32 v1, v2, v3", "v1, v2, v3", "v1"),
        ("v_accvgpr_read_b32 v1, acc7", "a7", "v1"),
        ("s_addc_u32 s1, s1, 0", "s1, scc", "s1, scc"),
        ("s_mul_i32 s1, s2, 3", "s2", "s1"),
        ("s_cmp_eq_u32 s1, s2", "s1, s2", "scc"),
        ("s_cmov_b32 s1, s2", "s1, s2, scc", "s1"),
        ("s_and_saveexec_b64 s[0:1], vcc", "vcc, exec", "s0, s1, exec, scc"),
        ("s_cbranch_vccz somewhere", "vcc", ""),
        ("buffer_load_dword v1, s[0:3], 0 offen lds", "v1, s0, s1, s2, s3, m0", ""),
        ("global_store_dword v1, v2, s[0:1]", "v1, v2, s0, s1", ""),
        ("buffer_atomic_umax v1, v2, s[0:3], 0 offen", "v1, v2, s0, s1, s2, s3", ""),
        ("buffer_atomic_umax v1, v2, s[0:3], 0 offen sc0", "v1, v2, s0, s1, s2, s3", "v1"),
        ("global_atomic_add v0, v1, v2, s[0:1] glc", "v1, v2, s0, s1", "v0"),
        ("s_and_saveexec_mask s[0:1], vcc", "vcc, exec", "s0, s1, exec, scc"),
        ("ds_read2_b32 v[0:1], v2 offset1:1", "v2", "v0, v1"),
    ],
)
def test_instructions_declare_hidden_registers_too(text, reads, writes):
    [instruction] = parse(text)
    assert (names_in(instruction.reads), names_in(instruction.writes)) == (reads, writes)


def test_built_and_parsed_instructions_are_one_shared_value():
    assert parse("v_cndmask_b32 v1, 0, v2, vcc") == [op.v_cndmask_b32(v(1), 0, v(2), VCC)]
    assert parse("s_mov_b64 exec, -1\ns_mov_b32 m0, s1") == [op.s_mov_b64(EXEC, -1), op.s_mov_b32(M0, s(1))]


def test_an_architectures_own_name_gives_the_portable_instruction():
    [read, add] = parse("ds_load_b128 v[0:3], v4\nv_add_nc_u32_e64 v0, v1, v2")
    assert (read.mnemonic, add.mnemonic, read.writes) == ("ds_read_b128", "v_add_u32_e64", v(0, 4).mask)


def test_a_label_is_not_the_comment_with_its_text():
    assert Label("x") != Comment("x")


def test_a_float_is_not_the_integer_that_it_equals():
    assert [str(op.v_mov_b32(v(1), value)) for value in (2, 2.0, 2, 1e-5)] == [
        "v_mov_b32 v1, 2",
        "v_mov_b32 v1, 2.0",
        "v_mov_b32 v1, 2",
        "v_mov_b32 v1, 1e-05",
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: v(1024), "v1024 is outside v0 to v1023"),
        (lambda: a(254, 4), r"a\[254:257\] is outside"),
        (lambda: s(106), "outside s0 to s105"),
        (lambda: v(-1), "outside"),
        (lambda: v(4, 2)[2], "has no registers 2"),
        (lambda: op.ds_read_b64(v(1, 2), v(0)), "must start on a multiple of 2"),
        (lambda: op.s_load_dwordx4(s(2, 4), s(0, 2), 0), "must start on a multiple of 4"),
        (lambda: op.v_mov_b32(v(1), None), "None is not an operand"),
        (lambda: op.v_mov_b32(v(1), float("inf")), "inf is not an operand"),
        (lambda: op.ds_read_b128(v(0), v(1)), "operand 1 must be 4 VGPRs or 4 AGPRs, not v0"),
        (lambda: op.s_add_u32(v(0), v(1), v(2)), "operand 1 must be 1 SGPR, not v0"),
        (lambda: op.v_add_f64(v(0, 2), v(2), 1.0), "2 must be 2 VGPRs, 2 SGPRs or a constant, not v2"),
        (lambda: op.v_add_f32(v(0), a(1), v(2)), "not a1"),
        (lambda: op.v_mov_b32(1, v(2)), "must be 1 VGPR, not 1"),
        (lambda: op.s_branch(s(0)), "must be a label"),
        (lambda: op.v_mov_b32(v(2)), "takes 2 operands"),
        (lambda: op.s_nop(), "only 0 to 15"),
        (lambda: op.frobnicate(v(1)), "effects of `frobnicate` are not known"),
    ],
)
def test_bad_operands_fail_where_they_are_made(make, message):
    with pytest.raises(IsaError, match=message):
        make()


@pytest.mark.parametrize(
    ("form", "lowest", "highest"),
    [
        ("buffer_load_dword v1, v2, s[0:3], 0 offen offset:{}", 0, 4095),
        ("buffer_store_dword v1, v2, s[0:3], 0 offen offset : {}, nt", 0, 4095),
        ("buffer_load_dword v2, s[0:3], 0 offen offset:1 + ({} - 1) lds", 0, 4095),
        ("global_load_dword v1, v[2:3], off offset:{}", -4096, 4095),
        ("ds_read_b32 v1, v2 offset:{}", 0, 65535),
        ("s_nop {}", 0, 15),
        ("s_setprio {}", 0, 3),
    ],
)
def test_a_number_that_would_lose_its_high_bits_is_refused(form, lowest, highest):
    for fitting in (lowest, highest):
        assert str(fitting) in str(parse(form.format(fitting))[0])
    for beyond in (lowest - 1, highest + 1):
        with pytest.raises(IsaError, match=f"{lowest} to {highest}"):
            parse(form.format(beyond))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s_setreg_b32 hwreg(HW_REG_MODE), s0", "modes are fixed"),
        ("s_getreg_b32 s0, hwreg(HW_REG_MODE)", "modes are fixed"),
        ("s_setpc_b64 s[0:1]", "branches to labels"),
        ("flat_load_dword v0, v[2:3]", "both wait counters"),
        ("global_load_lds_dword v[0:1], off", "lds modifier"),
        ("v_smfmac_f32_16x16x32_f16 a[0:3], v[0:1], v[2:5], v6", "sparse"),
        ("ds_write_addtid_b32 v0", "does not name"),
        ("s_andn2_wrexec_b64 s[0:1], s[2:3]", "does not name"),
        ("v_no_such_opcode v0, v1", "not known"),
        ("v_dual_mov_b32 v0, v1", "two instructions"),
        ("ds_write_b32 v0, v1 gds", "not a modifier"),
        ("v_cmp_lt_f32 v1, v2", "3 operands, with vcc written out"),
        ("v_cndmask_b32 v1, v2, v3", "4 operands"),
        ("v_add_co_u32 v1, v2, v3", "4 operands"),
    ],
)
def test_what_the_passes_could_not_follow_is_refused(text, message):
    with pytest.raises(IsaError, match=message):
        parse(text)
