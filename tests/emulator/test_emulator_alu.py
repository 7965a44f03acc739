"""The ALUs against plain Python, one lane at a time."""

import math
import re
import struct

import ml_dtypes
import numpy as np
import pytest

from tests.emulator.harness import LANE, evaluate

U32 = 0xFFFFFFFF
EDGES = [0, 1, 31, 32, 0x7FFFFFFF, 0x80000000, U32, 0xFFFF, 0x800000, 0x00080004]


def signed(value, bits=32):
    value %= 1 << bits
    return value - (1 << bits) if value >> bits - 1 else value


def operands(count):
    """Rows of 64 words: edge values in changing combinations, then random ones."""
    random = np.random.default_rng(1)
    edges = random.choice(EDGES, (count, 40))
    return np.hstack([edges, random.integers(0, 1 << 32, (count, 24))]).astype(np.uint32)


def permute(a, b, selectors):
    pool = (a << 32 | b).to_bytes(8, "little")
    choices = [*pool, *(0xFF * (pool[i] >> 7) for i in (1, 3, 5, 7)), 0]
    return int.from_bytes(
        bytes(choices[s] if s < 13 else 0xFF for s in selectors.to_bytes(4, "little")), "little"
    )


def dot4(a, b, c):
    return c + sum(signed(a >> shift, 8) * signed(b >> shift, 8) for shift in (0, 8, 16, 24))


# The sources a, b and c are v10, v11 and v12. A result wider than 32 bits continues in v21.
VECTOR = {
    "v_sub_u32 v20, v10, v11": lambda a, b, c: a - b,
    "v_subrev_u32 v20, v10, v11": lambda a, b, c: b - a,
    "v_sub_u32_e64 v20, v10, v11 clamp": lambda a, b, c: max(a - b, 0),
    "v_add_i32 v20, v10, v11 clamp": lambda a, b, c: min(
        max(signed(a) + signed(b), -(1 << 31)), (1 << 31) - 1
    ),
    "v_add_u32 v20, -3, v11": lambda a, b, c: b - 3,
    "v_add_u32 v20, 1.0, v11": lambda a, b, c: b + 0x3F800000,
    "v_add_u16 v20, v10, v11": lambda a, b, c: (a + b) % 65536,
    "v_add3_u32 v20, v10, v11, v12": lambda a, b, c: a + b + c,
    "v_xad_u32 v20, v10, v11, v12": lambda a, b, c: (a ^ b) + c,
    "v_lshl_add_u32 v20, v10, v11, v12": lambda a, b, c: (a << b % 32) + c,
    "v_add_lshl_u32 v20, v10, v11, v12": lambda a, b, c: a + b << c % 32,
    "v_mul_lo_u32 v20, v10, v11": lambda a, b, c: a * b,
    "v_mul_hi_u32 v20, v10, v11": lambda a, b, c: a * b >> 32,
    "v_mul_hi_i32 v20, v10, v11": lambda a, b, c: signed(a) * signed(b) >> 32,
    "v_mul_hi_u32_u24 v20, v10, v11": lambda a, b, c: a % 2**24 * (b % 2**24) >> 32,
    "v_mad_u32_u24 v20, v10, v11, v12": lambda a, b, c: a % 2**24 * (b % 2**24) + c,
    "v_mad_i32_i24 v20, v10, v11, v12": lambda a, b, c: signed(a, 24) * signed(b, 24) + c,
    "v_mad_u64_u32 v[20:21], vcc, v10, v11, v[10:11]": lambda a, b, c: a * b + (b << 32 | a),
    "v_mad_i64_i32 v[20:21], vcc, v10, v11, -1": lambda a, b, c: signed(a) * signed(b) - 1,
    "v_lshl_add_u64 v[20:21], v[10:11], 2, v[10:11]": lambda a, b, c: 5 * (b << 32 | a),
    "v_lshlrev_b64 v[20:21], v12, v[10:11]": lambda a, b, c: (b << 32 | a) << c % 64,
    "v_ashrrev_i64 v[20:21], v12, v[10:11]": lambda a, b, c: signed(b << 32 | a, 64) >> c % 64,
    "v_add_co_u32 v20, vcc, v10, v11; s_nop 1; v_addc_co_u32 v21, vcc, 0, v12, vcc": lambda a, b, c: (
        a + b + (c << 32)
    ),
    "v_sub_co_u32 v20, vcc, v10, v11; s_nop 1; v_subb_co_u32 v21, vcc, v12, 0, vcc": lambda a, b, c: (
        a - b + (c << 32)
    ),
    "v_min_i32 v20, v10, v11": lambda a, b, c: min(signed(a), signed(b)),
    "v_max_u32 v20, v10, v11": lambda a, b, c: max(a, b),
    "v_med3_i32 v20, v10, v11, v12": lambda *abc: sorted(map(signed, abc))[1],
    "v_med3_u32 v20, v10, v11, v12": lambda *abc: sorted(abc)[1],
    "v_min3_u32 v20, v10, v11, v12": min,
    "v_lshlrev_b32 v20, v10, v11": lambda a, b, c: b << a % 32,
    "v_lshrrev_b32 v20, v10, v11": lambda a, b, c: b >> a % 32,
    "v_ashrrev_i32 v20, v10, v11": lambda a, b, c: signed(b) >> a % 32,
    "v_lshlrev_b16 v20, v10, v11": lambda a, b, c: (b << a % 16) % 65536,
    "v_bfe_u32 v20, v10, v11, v12": lambda a, b, c: (a >> b % 32) % 2 ** (c % 32),
    "v_bfe_i32 v20, v10, v11, v12": lambda a, b, c: signed(signed(a) >> b % 32, c % 32) if c % 32 else 0,
    "v_bfi_b32 v20, v10, v11, v12": lambda a, b, c: c ^ (b ^ c) & a,
    "v_bfm_b32 v20, v10, v11": lambda a, b, c: 2 ** (a % 32) - 1 << b % 32,
    "v_bfrev_b32 v20, v10": lambda a, b, c: sum((a >> bit & 1) << 31 - bit for bit in range(32)),
    "v_bitop3_b32 v20, v10, v11, v12 bitop3:0x6c": lambda a, b, c: a & c ^ b,
    "v_perm_b32 v20, v10, v11, v12": permute,
    "v_and_b32 v20, 0x0f0f0f0f, v12; v_perm_b32 v20, v10, v11, v20": lambda a, b, c: permute(
        a, b, c & 0x0F0F0F0F
    ),
    "s_mov_b32 s20, 0x030c0406; v_perm_b32 v20, v10, v11, s20": lambda a, b, c: permute(a, b, 0x030C0406),
    "s_mov_b32 s20, 0x0d090100; v_perm_b32 v20, v10, v11, s20": lambda a, b, c: permute(a, b, 0x0D090100),
    "v_alignbit_b32 v20, v10, v11, v12": lambda a, b, c: (a << 32 | b) >> c % 32,
    "v_alignbyte_b32 v20, v10, v11, v12": lambda a, b, c: (a << 32 | b) >> c % 4 * 8,
    "v_ffbh_u32 v20, v10": lambda a, b, c: 32 - a.bit_length() if a else -1,
    "v_ffbl_b32 v20, v10": lambda a, b, c: (a & -a).bit_length() - 1,
    "v_bcnt_u32_b32 v20, v10, v11": lambda a, b, c: a.bit_count() + b,
    "v_dot4_i32_i8 v20, v10, v11, v12": dot4,
    "v_mov_b32 v20, v12; v_dot4c_i32_i8 v20, v10, v11": dot4,
    "v_cmp_lt_i32 vcc, v10, v11; s_nop 1; v_cndmask_b32 v20, v12, v10, vcc": lambda a, b, c: (
        a if signed(a) < signed(b) else c
    ),
    "v_cmp_ge_u32 s[20:21], v10, v11; s_nop 1; v_cndmask_b32 v20, 0, 1, s[20:21]": lambda a, b, c: a >= b,
    "v_mov_b32 v20, 7; v_cmpx_gt_u32 vcc, v10, v11; v_mov_b32 v20, v12; s_mov_b64 exec, -1": lambda a, b, c: (
        c if a > b else 7
    ),
    "v_add_u32_sdwa v20, sext(v10), v11 src0_sel:BYTE_2 src1_sel:WORD_1": lambda a, b, c: (
        signed(a >> 16, 8) + (b >> 16)
    ),
    "v_mov_b32 v20, v12; v_mov_b32_sdwa v20, v10 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE": lambda a, b, c: (
        c & ~0xFF00 | a % 256 << 8
    ),
    "v_mov_b32_sdwa v20, v10 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT": lambda a, b, c: signed(a, 8) << 8,
    "v_mov_b32_sdwa v20, v10 dst_sel:WORD_1 dst_unused:UNUSED_PAD": lambda a, b, c: a << 16,
    "v_pack_b32_f16 v20, v10, v11 op_sel:[1,0,0]": lambda a, b, c: a >> 16 | b << 16,
    "v_pk_add_u16 v20, v10, v11 op_sel:[1,0] op_sel_hi:[0,1]": lambda a, b, c: (
        ((a >> 16) + b) % 65536 | a + (b >> 16) << 16
    ),
    "v_mov_b64 v[20:21], v[10:11]; v_pk_mov_b32 v[20:21], v[20:21], v[20:21] op_sel:[1,0]": lambda a, b, c: (
        a << 32 | b
    ),
    "v_mov_b64 v[20:21], v[10:11]; v_swap_b32 v20, v21": lambda a, b, c: a << 32 | b,
}


def test_vector_integer_opcodes():
    inputs = operands(3)
    results = evaluate(
        [(code, ["v20", "v21"] if re.search(r"v21|v\[20:21", code) else ["v20"]) for code in VECTOR], inputs
    )
    for (code, reference), result in zip(VECTOR.items(), results, strict=True):
        got = [sum(word << 32 * index for index, word in enumerate(lane)) for lane in result.T.tolist()]
        assert got == [reference(*lane) % 2 ** (32 * len(result)) for lane in inputs.T.tolist()], code


def test_neighbours_with_one_opcode_keep_their_order():
    """The emulator computes such runs at once where it can."""
    random, inputs = np.random.default_rng(7), operands(8)
    registers, lines = list(inputs), []
    for d, a, b in random.integers(0, 8, (200, 3)):
        lines.append(f"v_sub_u32 v{10 + d}, v{10 + a}, v{10 + b}")
        registers[d] = registers[a] - registers[b]
        if d == a:  # keeps the values from dying out
            lines += [f"v_add_u32 v{10 + index}, {d + 1}, v{11 + index}" for index in range(7)]
            registers[:7] = [row + np.uint32(d + 1) for row in registers[1:]]
    (result,) = evaluate([(";".join(lines), [f"v{10 + index}" for index in range(8)])], inputs)
    np.testing.assert_array_equal(result, registers)


def with_scc(value):
    return value, value & U32 != 0


# The sources a and b are s20 and s21, SCC is 1 before, and the pair is s22 and SCC after.
SCALAR = {
    "s_add_u32 s22, s20, s21": lambda a, b: (a + b, a + b > U32),
    "s_addc_u32 s22, s20, s21": lambda a, b: (a + b + 1, a + b >= U32),
    "s_sub_u32 s22, s20, s21": lambda a, b: (a - b, b > a),
    "s_subb_u32 s22, s20, s21": lambda a, b: (a - b - 1, b >= a),
    "s_add_i32 s22, s20, s21": lambda a, b: (a + b, signed(a) + signed(b) != signed(a + b)),
    "s_sub_i32 s22, s20, s21": lambda a, b: (a - b, signed(a) - signed(b) != signed(a - b)),
    "s_mul_i32 s22, s20, s21": lambda a, b: (a * b, 1),
    "s_mul_hi_u32 s22, s20, s21": lambda a, b: (a * b >> 32, 1),
    "s_mul_hi_i32 s22, s20, s21": lambda a, b: (signed(a) * signed(b) >> 32, 1),
    "s_min_i32 s22, s20, s21": lambda a, b: (min(signed(a), signed(b)), signed(a) < signed(b)),
    "s_max_u32 s22, s20, s21": lambda a, b: (max(a, b), a >= b),
    "s_lshl_b32 s22, s20, s21": lambda a, b: with_scc(a << b % 32),
    "s_ashr_i32 s22, s20, s21": lambda a, b: with_scc(signed(a) >> b % 32),
    "s_lshr_b64 s[22:23], s[20:21], 33": lambda a, b: with_scc(b >> 1),
    "s_lshl_b64 s[22:23], s[20:21], 4; s_mov_b32 s22, s23": lambda a, b: (
        b << 4 | a >> 28,
        a | b % 2**28 != 0,
    ),
    "s_lshl2_add_u32 s22, s20, s21": lambda a, b: (4 * a + b, 4 * a + b > U32),
    "s_andn2_b32 s22, s20, s21": lambda a, b: with_scc(a & ~b),
    "s_not_b32 s22, s20": lambda a, b: with_scc(~a),
    "s_abs_i32 s22, s20": lambda a, b: with_scc(abs(signed(a))),
    "s_bfe_u32 s22, s20, 0x80004": lambda a, b: with_scc(a >> 4 & 255),
    "s_bfe_i32 s22, s20, 0x80004": lambda a, b: with_scc(signed(a >> 4, 8)),
    "s_bfm_b32 s22, s20, s21": lambda a, b: (2 ** (a % 32) - 1 << b % 32, 1),
    "s_ff1_i32_b32 s22, s20": lambda a, b: ((a & -a).bit_length() - 1, 1),
    "s_bcnt1_i32_b64 s22, s[20:21]": lambda a, b: with_scc(a.bit_count() + b.bit_count()),
    "s_sext_i32_i16 s22, s20": lambda a, b: (signed(a, 16), 1),
    "s_pack_ll_b32_b16 s22, s20, s21": lambda a, b: (a % 65536 | b << 16, 1),
    "s_movk_i32 s22, 0x8001": lambda a, b: (-0x7FFF, 1),
    "s_mov_b32 s22, s20; s_mulk_i32 s22, 0xfffd": lambda a, b: (-3 * a, 1),
    "s_mov_b32 s22, s20; s_addk_i32 s22, 0xffff": lambda a, b: (a - 1, a == 1 << 31),
    "s_cmp_lt_i32 s20, s21; s_cselect_b32 s22, s20, 5": lambda a, b: (
        (a, 1) if signed(a) < signed(b) else (5, 0)
    ),
    "s_mov_b32 s22, 0; s_cmpk_lt_u32 s20, 0xffff": lambda a, b: (0, a < 65535),
    "s_mov_b32 s22, 0; s_cmpk_eq_i32 s20, 0xffff": lambda a, b: (0, a == U32),
    "s_mov_b32 s22, 0; s_bitcmp1_b32 s20, s21": lambda a, b: (0, a >> b % 32 & 1),
    "s_and_saveexec_b64 s[24:25], s[20:21]; s_mov_b32 s22, exec_hi; s_mov_b64 exec, s[24:25]": lambda a, b: (
        b,
        a | b != 0,
    ),
}


def test_scalar_opcodes():
    inputs = operands(2)
    cases = [
        (
            f"v_mov_b64 v[20:21], 0; s_mov_b32 m0, 0;"
            f".L{index}: v_readlane_b32 s20, v10, m0; v_readlane_b32 s21, v11, m0;"
            f"s_cmp_eq_u32 0, 0; {code}; s_cselect_b32 s23, 1, 0;"
            f"v_writelane_b32 v20, s22, m0; v_writelane_b32 v21, s23, m0;"
            f"s_add_u32 m0, m0, 1; s_cmp_lt_u32 m0, 64; s_cbranch_scc1 .L{index}",
            ["v20", "v21"],
        )
        for index, code in enumerate(SCALAR)
    ]
    for (code, reference), result in zip(SCALAR.items(), evaluate(cases, inputs), strict=True):
        expected = [reference(*lane) for lane in inputs.T.tolist()]
        assert result.T.tolist() == [[value & U32, scc] for value, scc in expected], code


def half(value):
    """The f16 in the upper half of an f32's bits."""
    return struct.unpack("<2xe", struct.pack("<f", value))[0]


FLOAT = {
    "v_sub_f32 v20, v10, v11": lambda a, b, c: a - b,
    "v_mul_f32 v20, 0.5, v11": lambda a, b, c: b / 2,
    "v_fma_f32 v20, -v10, |v11|, -|v12|": lambda a, b, c: -a * abs(b) - abs(c),
    "v_mov_b32 v20, v12; v_fmac_f32 v20, v10, v11": lambda a, b, c: a * b + c,
    "v_fmamk_f32 v20, v10, 0x40400000, v12": lambda a, b, c: a * 3 + c,
    "v_add_f32_e64 v20, v10, v11 clamp": lambda a, b, c: min(max(a + b, 0), 1),
    "v_max_f32 v20, 0x7fc00000, v10": lambda a, b, c: a,
    "v_min_f32 v20, v10, v11": lambda a, b, c: min(a, b),
    "v_med3_f32 v20, v10, v11, v12": lambda *abc: sorted(abc)[1],
    "v_mov_b32 v21, 0x7fc00000; v_med3_f32 v20, v10, v21, v12": lambda a, b, c: min(a, c),
    "v_exp_f32 v20, v10": lambda a, b, c: 2**a,
    "v_rcp_f32 v20, v10": lambda a, b, c: 1 / a,
    "v_rndne_f32 v20, v10": lambda a, b, c: round(a),
    "v_floor_f32 v20, v10": lambda a, b, c: math.floor(a),
    "v_ldexp_f32 v20, v10, -3": lambda a, b, c: a / 8,
    "v_cvt_i32_f32 v20, v10; v_cvt_f32_i32 v20, v20": lambda a, b, c: int(a),
    "v_cvt_u32_f32 v20, v10; v_cvt_f32_u32 v20, v20": lambda a, b, c: max(int(a), 0),
    "v_mul_f32 v20, 1e20, v10; v_cvt_i32_f32 v20, v20; v_cvt_f32_i32 v20, v20": lambda a, b, c: math.copysign(
        2**31, a
    ),
    "v_cvt_f32_f16_sdwa v20, v10 src0_sel:WORD_1": lambda a, b, c: half(a),
    "v_fma_mix_f32 v20, v10, v11, v12 op_sel:[0,1,0] op_sel_hi:[0,1,0]": lambda a, b, c: a * half(b) + c,
    "v_pk_mul_f32 v[20:21], v[10:11], v[10:11] op_sel:[1,0] neg_lo:[0,1]": lambda a, b, c: -a * b,
    "v_pk_fma_f32 v[22:23], v[10:11], 2.0, v[10:11] op_sel_hi:[1,0,0];"
    "s_nop 0; v_mov_b32 v20, v23": lambda a, b, c: 2 * b + a,
    "v_cmp_nlt_f32 vcc, v10, v11; s_nop 1; v_cndmask_b32 v20, -v12, |v12|, vcc": lambda a, b, c: (
        -c if a < b else abs(c)
    ),
    "v_cmp_u_f32 vcc, 0x7fc00000, v11; s_nop 1; v_cndmask_b32 v20, v10, v11, vcc": lambda a, b, c: b,
}


def test_float_opcodes():
    inputs = np.random.default_rng(2).uniform(-8, 8, (3, 64)).astype(np.float32)
    inputs[0, :4] = [0.5, 1.5, 2.5, -0.5]
    results = evaluate([(code, ["v20"]) for code in FLOAT], inputs)
    for (code, reference), (result,) in zip(FLOAT.items(), results, strict=True):
        expected = np.float32([reference(*lane) for lane in inputs.T.tolist()])
        np.testing.assert_array_equal(result.view(np.float32), expected, code)


def test_class_has_a_bit_for_each_kind_of_value():
    kinds = [
        0x7F800001,
        0x7FC00000,
        0xFF800000,
        0xBF800000,
        0x80000001,
        0x80000000,
        0,
        1,
        0x3F800000,
        0x7F800000,
    ]
    values = np.resize(np.uint32(kinds), (1, 64))
    cases = [(f"s_mov_b32 s20, {1 << bit}; v_cmp_class_f32 vcc, v10, s20", ["vcc_lo"]) for bit in range(10)]
    assert [int(mask[0, 0]) & 0x3FF for mask in evaluate(cases, values)] == [1 << bit for bit in range(10)]


@pytest.mark.parametrize(("mode", "expected"), [(0, 0), (3, 2)])
def test_denormals_follow_the_descriptor(mode, expected):
    cases = [("v_add_f32 v20, v10, v10", ["v20"])]
    (result,) = evaluate(cases, np.ones((1, 64), np.uint32), float_denorm_mode_32=mode)
    assert (result == expected).all()


SATURATE = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1"
NARROW = [
    ("gfx950", "bf16", ml_dtypes.bfloat16),
    ("gfx950", "f16", np.float16),
    ("gfx950", "fp8", ml_dtypes.float8_e4m3fn),
    ("gfx950", "bf8", ml_dtypes.float8_e5m2),
    ("gfx942", "fp8", ml_dtypes.float8_e4m3fnuz),
    ("gfx942", "bf8", ml_dtypes.float8_e5m2fnuz),
]


@pytest.mark.parametrize(("target", "name", "dtype"), NARROW)
def test_narrowing_rounds_and_overflows_as_ml_dtypes_does(target, name, dtype):
    random = np.random.default_rng(3)
    mantissas = random.integers(-64, 64, (16, 64)) / 32 + random.choice([0, 2.0**-8, 2.0**-11], (16, 64))
    values = np.ldexp(mantissas, random.integers(-20, 18, (16, 64))).astype(np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)
    values[0, :6] = [np.nan, np.inf, -np.inf, -0.0, largest, -largest]
    cases = [
        (f"v_mov_b32 v40, 0; v_cvt_pk_{name}_f32 v40, v{10 + i}, v{11 + i}", ["v40"]) for i in range(0, 16, 2)
    ]
    results = np.array(evaluate(cases, values, target=target))
    got = results.view(dtype).reshape(8, 64, -1)[..., :2].transpose(0, 2, 1).reshape(values.shape)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got.astype(np.float32), values.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(("target", "name", "dtype"), NARROW[1:])
def test_fp16_ovfl_makes_narrowing_saturate(target, name, dtype):
    values = np.resize(np.float32([1e9, -1e9, np.nan, 1]), (1, 64))
    code = f"{SATURATE}; v_mov_b32 v20, 0; v_cvt_pk_{name}_f32 v20, v10, v10"
    (result,) = evaluate([(code, ["v20"])], values, target=target)
    largest = float(ml_dtypes.finfo(dtype).max)
    got = result.view(dtype).reshape(64, -1)[:4, 0].astype(np.float32)
    np.testing.assert_array_equal(got, [largest, -largest, np.nan, 1])


@pytest.mark.parametrize(("target", "name", "dtype"), NARROW[2:])
def test_every_eight_bit_code_widens(target, name, dtype):
    codes = np.arange(256, dtype=np.uint8)
    cases = [(f"v_cvt_f32_{name}_sdwa v20, v10 src0_sel:BYTE_{byte}", ["v20"]) for byte in (0, 1)]
    cases.append((f"v_cvt_pk_f32_{name}_sdwa v[20:21], v10 src0_sel:WORD_1", ["v20", "v21"]))
    got = np.vstack(evaluate(cases, codes[None], target=target)).view(np.float32)
    np.testing.assert_array_equal(got.T.ravel(), codes.view(dtype).astype(np.float32))


WAIT = "s_waitcnt lgkmcnt(0)"
# The lane whose v10 each lane gets, counting v11 as lanes 64 to 127; None for v20's old value.
SHUFFLES = {
    "v_mov_b32_dpp v20, v10 quad_perm:[2,0,3,3]": lambda lane: lane // 4 * 4 + (2, 0, 3, 3)[lane % 4],
    "v_mov_b32_dpp v20, v10 row_shr:3": lambda lane: lane - 3 if lane % 16 >= 3 else None,
    "v_mov_b32_dpp v20, v10 row_shl:1 bound_ctrl:1": lambda lane: lane + 1 if lane % 16 < 15 else 0,
    "v_mov_b32_dpp v20, v10 row_ror:4 bank_mask:0x5": lambda lane: (
        None if lane & 4 else lane // 16 * 16 + (lane - 4) % 16
    ),
    "v_mov_b32_dpp v20, v10 row_mirror": lambda lane: lane // 16 * 16 + 15 - lane % 16,
    "v_mov_b32_dpp v20, v10 row_bcast:15 row_mask:0xa": lambda lane: (
        lane // 16 * 16 - 1 if lane & 16 else None
    ),
    "v_mov_b32_dpp v20, v10 row_bcast:31 row_mask:0xc": lambda lane: 31 if lane >= 32 else None,
    f"ds_bpermute_b32 v20, v1, v10 offset:12; {WAIT}": lambda lane: (lane + 3) % 64,
    f"ds_permute_b32 v20, v1, v10 offset:12; {WAIT}": lambda lane: (lane - 3) % 64,
    f"ds_swizzle_b32 v20, v10 offset:swizzle(SWAP,8); {WAIT}": lambda lane: lane ^ 8,
    f"ds_swizzle_b32 v20, v10 offset:swizzle(QUAD_PERM,1,1,0,2); {WAIT}": lambda lane: (
        lane // 4 * 4 + (1, 1, 0, 2)[lane % 4]
    ),
    "v_mov_b64 v[20:21], v[10:11]; s_nop 1; v_permlane16_swap_b32 v20, v21": lambda lane: (
        lane + 48 if lane & 16 else lane
    ),
    "v_mov_b32 v21, v10; v_mov_b32 v20, v11; s_nop 1; v_permlane16_swap_b32 v21, v20": lambda lane: (
        lane + 64 if lane & 16 else lane + 16
    ),
    "v_mov_b64 v[20:21], v[10:11]; s_nop 1; v_permlane32_swap_b32 v20, v21": lambda lane: (
        lane + 32 if lane & 32 else lane
    ),
    "v_mbcnt_lo_u32_b32 v20, -1, 0; v_mbcnt_hi_u32_b32 v20, -1, v20": lambda lane: lane,
    "s_mov_b64 exec, 0x60; v_readfirstlane_b32 s20, v10;"
    "s_mov_b64 exec, -1; s_nop 0; v_mov_b32 v20, s20": lambda lane: 5,
}


def test_moves_between_lanes():
    results = evaluate(
        [(f"v_mov_b32 v20, -1; s_nop 1; {code}", ["v20"]) for code in SHUFFLES], [LANE, LANE + 64]
    )
    for (code, source), (result,) in zip(SHUFFLES.items(), results, strict=True):
        assert result.tolist() == [U32 if source(lane) is None else source(lane) for lane in range(64)], code


def test_a_compare_into_exec_may_also_name_a_pair():
    """The words are `v_cmpx_eq_u32_e64 s[12:13], v6, s12`, as AMD's kernels have it."""
    code = "v_mov_b32 v6, v0; s_mov_b32 s12, 33; .long 0xd0da000c, 0x1906; s_mov_b64 s[20:21], s[12:13]"
    (found,) = evaluate(
        [(f"{code}; s_mov_b32 s22, exec_hi; s_mov_b64 exec, -1", ["s20", "s21", "s22"])], [LANE]
    )
    assert found[:, 0].tolist() == [0, 2, 2]


# LLVM's expansion of an f64 division, of v[10:11] by v[12:13].
DIVIDE_F64 = """
    v_div_scale_f64 v[14:15], s[20:21], v[12:13], v[12:13], v[10:11]; v_rcp_f64 v[16:17], v[14:15]
    v_div_scale_f64 v[22:23], vcc, v[10:11], v[12:13], v[10:11]
    v_fma_f64 v[18:19], -v[14:15], v[16:17], 1.0; v_fma_f64 v[16:17], v[16:17], v[18:19], v[16:17]
    v_fma_f64 v[18:19], -v[14:15], v[16:17], 1.0; v_fma_f64 v[16:17], v[16:17], v[18:19], v[16:17]
    v_mul_f64 v[18:19], v[22:23], v[16:17]; v_fma_f64 v[14:15], -v[14:15], v[18:19], v[22:23]
    v_div_fmas_f64 v[14:15], v[14:15], v[16:17], v[18:19]
    v_div_fixup_f64 v[20:21], v[14:15], v[12:13], v[10:11]
"""


def test_f64_division_is_rounded_correctly_at_every_scale():
    random = np.random.default_rng(3)
    for low, high in [(-30, 30)] + [(-1074, 1023), (-1074, -1000), (960, 1023)] * 10:
        a = np.ldexp(random.uniform(-2, 2, 64), random.integers(low, high, 64))
        b = np.ldexp(random.uniform(-2, 2, 64), random.integers(*random.choice([(low, high), (-4, 4)]), 64))
        a[:4], b[:4] = [0, 1, np.inf, 0], [3, 0, 2, 0]
        inputs = np.concatenate([each.view(np.uint32).reshape(64, 2).T for each in (a, b)])
        (found,) = evaluate([(DIVIDE_F64, ["v20", "v21"])], inputs)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(found.T.copy().view(np.float64)[:, 0], a / b)


def test_transcendentals_and_fma_are_rounded_once():
    x = np.random.default_rng(5).uniform(0.01, 40, 64).astype(np.float32)
    wide = x.astype(np.float64)
    expected = np.float32([np.exp2(wide), np.log2(wide), np.sin(2 * np.pi * wide), np.cos(2 * np.pi * wide)])
    cases = [(f"v_{name}_f32 v20, v10", ["v20"]) for name in ("exp", "log", "sin", "cos")]
    np.testing.assert_array_equal(np.concatenate(evaluate(cases, [x])).view(np.float32), expected)
    just_over_a_tie = np.float32([[1.5], [1 + 3 * 2.0**-23], [2.0**-100]]).repeat(64, axis=1)
    (found,) = evaluate([("v_fma_f32 v20, v10, v11, v12", ["v20"])], just_over_a_tie)
    assert (found.view(np.float32) == 1.5 + 5 * 2.0**-23).all()
