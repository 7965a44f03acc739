// The vector ALU's opcodes, under their CDNA names. To model another, add a row.
//
//   OPn(name, the result's kind, the kinds of n sources, flags, the result in terms of the sources a to d)
//
// `vector.h` has the kinds and flags, and `arithmetic.h` the functions. Operands, modifiers, packed and dual
// forms and every check follow from the row. A row named `..._clamp` is an integer opcode with that modifier.
// LLVM decodes only the opcodes that a target has, so a family may have rows that no GPU does.

// clang-format off
#define OP1(name, r, a, flags, result) OPCODE(name, r, none, a, none, none, none, flags, result, 0)
#define OP2(name, r, a, b, flags, result) OPCODE(name, r, none, a, b, none, none, flags, result, 0)
#define OP3(name, r, a, b, c, flags, result) OPCODE(name, r, none, a, b, c, none, flags, result, 0)
#define OP4(name, r, a, b, c, d, flags, result) OPCODE(name, r, none, a, b, c, d, flags, result, 0)
#define WITH_CARRY(name, r, a, b, c, flags, result, carry) OPCODE(name, r, mask, a, b, c, none, flags, result, carry)

// ---- Bits

OP1(v_mov_b16, b16, b16, BITS_A, a)
OP1(v_mov_b32, u32, u32, BITS_A, a)
OP1(v_mov_b64, u64, u64, BITS_A, a)
OP1(v_cvt_u32_u16, u32, u16, BITS_A, a)
OP1(v_cvt_i32_i16, i32, i16, BITS_A, a)
OP2(v_pack_b32_f16, u32, b16, b16, BITS_A | BITS_B, a | b << 16)

#define LOGIC(n) \
    OP3(v_cndmask_b##n, b##n, b##n, b##n, mask, BITS_A | BITS_B, c ? b : a) \
    OP1(v_not_b##n, u##n, u##n, BITS_A, ~a) \
    OP2(v_and_b##n, u##n, u##n, u##n, BITS_A | BITS_B, a & b) \
    OP2(v_or_b##n, u##n, u##n, u##n, BITS_A | BITS_B, a | b) \
    OP2(v_xor_b##n, u##n, u##n, u##n, BITS_A | BITS_B, a ^ b) \
    OP4(v_bitop3_b##n, u##n, u##n, u##n, u##n, u32, BITS_A | BITS_B | BITS_C | KEEPS_HALF, by_truth_table(a, b, c, d))
LOGIC(16)
LOGIC(32)

#define SHIFTS(n, count) \
    OP2(v_lshlrev_b##n, u##n, count, u##n, BITS_B, b << a % (n)) \
    OP2(v_lshrrev_b##n, u##n, count, u##n, BITS_B, b >> a % (n)) \
    OP2(v_ashrrev_i##n, i##n, count, i##n, BITS_B, b >> a % (n))
SHIFTS(16, u16)
SHIFTS(32, u32)
SHIFTS(64, u32)

OP2(v_xnor_b32, u32, u32, u32, BITS_A | BITS_B, ~(a ^ b))
OP3(v_xor3_b32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C, a ^ b ^ c)
OP3(v_or3_b32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C, a | b | c)
OP3(v_and_or_b32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C, (a & b) | c)
OP3(v_lshl_or_b32, u32, u32, u32, u32, BITS_A | BITS_C, a << b % 32 | c)
OP3(v_bfi_b32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C, blended(a, b, c))
OP2(v_bfm_b32, u32, u32, u32, 0, ones(a) << b % 32)
OP3(v_bfe_u32, u32, u32, u32, u32, BITS_A, a >> b % 32 & ones(c))
OP3(v_bfe_i32, u32, u32, u32, u32, BITS_A, signed_field(a, b, c))
OP1(v_bfrev_b32, u32, u32, BITS_A, reversed(a))
OP3(v_perm_b32, u32, u32, u32, u32, BITS_A | BITS_B, permuted(a, b, c))
OP3(v_alignbit_b32, u32, u32, u32, u32, BITS_A | BITS_B, joined(a, b) >> c % 32)
OP3(v_alignbyte_b32, u32, u32, u32, u32, BITS_A | BITS_B, joined(a, b) >> 8 * (c % 4))
OP1(v_ffbh_u32, u32, u32, 0, leading_zeros(a))
OP1(v_ffbh_i32, u32, i32, 0, leading_zeros((u32)MAX(a, ~a)))
OP1(v_ffbl_b32, u32, u32, 0, leading_zeros(reversed(a)))
OP2(v_bcnt_u32_b32, u32, u32, u32, 0, population(a) + b)
OP2(v_mbcnt_lo_u32_b32, u32, u32, u32, 0, population(a & bits_below(lane)) + b)
OP2(v_mbcnt_hi_u32_b32, u32, u32, u32, 0, population(a & bits_below(MAX(lane, 32) - 32)) + b)

// ---- Integers

#define INTEGERS(k, sum_flags) \
    OP2(v_add_##k, k, k, k, BITS_A | BITS_B | CARRIES | (sum_flags), (u32)a + (u32)b) \
    OP2(v_sub_##k, k, k, k, BITS_A | BITS_B | CARRIES | (sum_flags), (u32)a - (u32)b) \
    OP2(v_subrev_##k, k, k, k, BITS_A | BITS_B | CARRIES | (sum_flags), (u32)b - (u32)a) \
    OP2(v_add_##k##_clamp, k, k, k, sum_flags, CLAMPED_##k((i64)a + b)) \
    OP2(v_sub_##k##_clamp, k, k, k, sum_flags, CLAMPED_##k((i64)a - b)) \
    OP2(v_subrev_##k##_clamp, k, k, k, sum_flags, CLAMPED_##k((i64)b - a)) \
    OP2(v_min_##k, k, k, k, 0, MIN(a, b)) \
    OP2(v_max_##k, k, k, k, 0, MAX(a, b)) \
    OP3(v_min3_##k, k, k, k, k, KEEPS_HALF, MIN(MIN(a, b), c)) \
    OP3(v_max3_##k, k, k, k, k, KEEPS_HALF, MAX(MAX(a, b), c)) \
    OP3(v_maxmin_##k, k, k, k, k, 0, MIN(MAX(a, b), c)) \
    OP3(v_minmax_##k, k, k, k, k, 0, MAX(MIN(a, b), c)) \
    OP3(v_med3_##k, k, k, k, k, KEEPS_HALF, MEDIAN(a, b, c))
INTEGERS(u16, 0)
INTEGERS(i16, KEEPS_HALF)
INTEGERS(u32, 0)
INTEGERS(i32, 0)

OP3(v_add3_u32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C | CARRIES, a + b + c)
OP3(v_xad_u32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C | CARRIES, (a ^ b) + c)
OP3(v_lshl_add_u32, u32, u32, u32, u32, BITS_A | BITS_C | CARRIES, (a << b % 32) + c)
OP3(v_add_lshl_u32, u32, u32, u32, u32, BITS_A | BITS_B | CARRIES, (a + b) << c % 32)
OP3(v_lshl_add_u64, u64, u64, u32, u64, BITS_A | BITS_C | CARRIES, (a << b % 8) + c)
WITH_CARRY(v_add_co_u32, u32, u32, u32, none, BITS_A | BITS_B | CARRIES, a + b, a + b < a)
WITH_CARRY(v_sub_co_u32, u32, u32, u32, none, BITS_A | BITS_B | CARRIES, a - b, a < b)
WITH_CARRY(v_subrev_co_u32, u32, u32, u32, none, BITS_A | BITS_B | CARRIES, b - a, b < a)
WITH_CARRY(v_addc_co_u32, u32, u32, u32, mask, BITS_A | BITS_B | CARRIES, a + b + c, ((u64)a + b + c) >> 32)
WITH_CARRY(v_subb_co_u32, u32, u32, u32, mask, BITS_A | BITS_B | CARRIES, a - b - c, a < (u64)b + c)
WITH_CARRY(v_subbrev_co_u32, u32, u32, u32, mask, BITS_A | BITS_B | CARRIES, b - a - c, b < (u64)a + c)
OP2(v_mul_lo_u16, u16, u16, u16, BITS_A | BITS_B | CARRIES, a * b)
OP2(v_mul_lo_u32, u32, u32, u32, BITS_A | BITS_B | CARRIES, a * b)
OP2(v_mul_hi_u32, u32, u32, u32, 0, (u64)a * b >> 32)
OP2(v_mul_hi_i32, i32, i32, i32, 0, (i64)a * b >> 32)
OP2(v_mul_u32_u24, u32, u32, u32, BITS_A | BITS_B | CARRIES, u24(a) * u24(b))
OP2(v_mul_i32_i24, u32, u32, u32, BITS_A | BITS_B | CARRIES, (u32)i24(a) * (u32)i24(b))
OP2(v_mul_hi_u32_u24, u32, u32, u32, 0, (u64)u24(a) * u24(b) >> 32)
OP2(v_mul_hi_i32_i24, u32, u32, u32, 0, (i64)i24(a) * i24(b) >> 32)
OP3(v_mad_u32_u24, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C | CARRIES, u24(a) * u24(b) + c)
OP3(v_mad_i32_i24, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C | CARRIES, (u32)i24(a) * (u32)i24(b) + c)
OP3(v_mad_legacy_u16, u16, u16, u16, u16, BITS_A | BITS_B | BITS_C | CARRIES, a * b + c)
OP3(v_mad_u16, u16, u16, u16, u16, BITS_A | BITS_B | BITS_C | CARRIES | KEEPS_HALF, a * b + c)
OP3(v_mad_i16, i16, i16, i16, i16, BITS_A | BITS_B | BITS_C | CARRIES | KEEPS_HALF, a * b + c)
OP3(v_mad_u32_u16, u32, u16, u16, u32, BITS_A | BITS_B | BITS_C | CARRIES, a * b + c)
OP3(v_mad_i32_i16, u32, i16, i16, u32, BITS_A | BITS_B | BITS_C | CARRIES, (u32)(a * b) + c)
WITH_CARRY(v_mad_u64_u32, u64, u32, u32, u64, BITS_A | BITS_B | BITS_C | CARRIES, (u64)a * b + c, (u64)a * b + c < c)
WITH_CARRY(v_mad_i64_i32, i64, i32, i32, i64, BITS_A | BITS_B | BITS_C | CARRIES,
           (u64)((i64)a * b) + (u64)c, is_sum_negative((i64)a * b, c))
OP3(v_mad_u32, u32, u32, u32, u32, BITS_A | BITS_B | BITS_C | CARRIES, a * b + c)
OP3(v_mad_nc_u64_u32, u64, u32, u32, u64, BITS_A | BITS_B | BITS_C | CARRIES, (u64)a * b + c)
OP3(v_mad_nc_i64_i32, i64, i32, i32, i64, BITS_A | BITS_B | BITS_C | CARRIES, (u64)((i64)a * b) + (u64)c)
OP2(v_add_u64, u64, u64, u64, BITS_A | BITS_B | CARRIES, a + b)
OP2(v_sub_u64, u64, u64, u64, BITS_A | BITS_B | CARRIES, a - b)
OP2(v_mul_u64, u64, u64, u64, BITS_A | BITS_B | CARRIES, a * b)
#define EXTREMES(k, wide) \
    OP2(v_min_##wide, wide, wide, wide, 0, MIN(a, b)) \
    OP2(v_max_##wide, wide, wide, wide, 0, MAX(a, b)) \
    OP3(v_add_min_##k, k, k, k, k, 0, MIN((k)CLAMPED_##k((i64)a + b), c)) \
    OP3(v_add_max_##k, k, k, k, k, 0, MAX((k)CLAMPED_##k((i64)a + b), c))
EXTREMES(u32, u64)
EXTREMES(i32, i64)
OP3(v_sad_u32, u32, u32, u32, u32, 0, MAX(a, b) - MIN(a, b) + c)
#define SHIFTED_BYTES(least, most) (clamped(a >> c % 32, least, most) & 0xFF) | (clamped(b >> c % 32, least, most) & 0xFF) << 8
OP3(v_ashr_pk_i8_i32, u16, i32, i32, u32, KEEPS_HALF, SHIFTED_BYTES(-128, 127))
OP3(v_ashr_pk_u8_i32, u16, i32, i32, u32, KEEPS_HALF, SHIFTED_BYTES(0, 255))
OP2(v_cvt_pk_u16_u32, u32, u32, u32, 0, MIN(a, 0xFFFF) | MIN(b, 0xFFFF) << 16)
OP2(v_cvt_pk_i16_i32, u32, i32, i32, 0, (CLAMPED_i16(a) & 0xFFFF) | (CLAMPED_i16(b) & 0xFFFF) << 16)

#define DOTS(n, bits) \
    OP3(v_dot##n##_u32_u##bits, u32, u32, u32, u32, DOT, dot(a, b, bits, 0) + c) \
    OP3(v_dot##n##_i32_i##bits, i32, u32, u32, i32, DOT, dot(a, b, bits, 3) + c) \
    OP3(v_dot##n##c_i32_i##bits, i32, u32, u32, i32, DOT | ACCUMULATES, dot(a, b, bits, 3) + c) \
    OP4(v_dot##n##_i32_iu##bits, i32, u32, u32, i32, u32, DOT, dot(a, b, bits, d) + c) \
    OP3(v_dot##n##_u32_u##bits##_clamp, u32, u32, u32, u32, DOT, CLAMPED_u32(dot(a, b, bits, 0) + c)) \
    OP3(v_dot##n##_i32_i##bits##_clamp, i32, u32, u32, i32, DOT, CLAMPED_i32(dot(a, b, bits, 3) + c)) \
    OP4(v_dot##n##_i32_iu##bits##_clamp, i32, u32, u32, i32, u32, DOT, CLAMPED_i32(dot(a, b, bits, d) + c))
DOTS(2, 16)
DOTS(4, 8)
DOTS(8, 4)

// ---- Comparisons. Python turns the condition in a name such as v_cmp_lt_f32 into the last source.

#define COMPARISON(k) OP3(v_cmp_##k, mask, k, k, u32, 0, COMPARED(a, b, c))
COMPARISON(u16) COMPARISON(i16) COMPARISON(f16)
COMPARISON(u32) COMPARISON(i32) COMPARISON(f32)
COMPARISON(u64) COMPARISON(i64) COMPARISON(f64)
OP2(v_cmp_class_f16, mask, b16, u32, 0, is_of_class(a, b, 5, 10))
OP2(v_cmp_class_f32, mask, b32, u32, 0, is_of_class(a, b, 8, 23))
OP2(v_cmp_class_f64, mask, b64, u32, 0, is_of_class(a, b, 11, 52))

// ---- Floats

#define FLOATS(f, fused_flags, largest_fraction) \
    OP2(v_add_##f, f, f, f, 0, a + b) \
    OP2(v_mul_##f, f, f, f, 0, a * b) \
    OP3(v_fma_##f, f, f, f, f, KEEPS_HALF | (fused_flags), fma_##f(a, b, c)) \
    OP3(v_fmac_##f, f, f, f, f, ACCUMULATES | (fused_flags), fma_##f(a, b, c)) \
    OP3(v_fmaak_##f, f, f, f, f, 0, fma_##f(a, b, c)) \
    OP3(v_fmamk_##f, f, f, f, f, 0, fma_##f(a, b, c)) \
    OP2(v_min_##f, f, f, f, 0, smaller(a, b)) \
    OP2(v_max_##f, f, f, f, 0, larger(a, b)) \
    OP2(v_minimum_##f, f, f, f, 0, least(a, b)) \
    OP2(v_maximum_##f, f, f, f, 0, greatest(a, b)) \
    OP1(v_trunc_##f, f, f, 0, BY_TYPE(a, truncf, trunc)(a)) \
    OP1(v_floor_##f, f, f, 0, BY_TYPE(a, floorf, floor)(a)) \
    OP1(v_ceil_##f, f, f, 0, BY_TYPE(a, ceilf, ceil)(a)) \
    OP1(v_rndne_##f, f, f, 0, BY_TYPE(a, rintf, rint)(a)) \
    OP1(v_fract_##f, f, f, 0, fraction(a, largest_fraction)) \
    OP1(v_frexp_mant_##f, f, f, 0, ldexp(a, -exponent_of(a))) \
    OP3(v_div_fixup_##f, f, f, f, f, KEEPS_HALF, fixed_up(a, c / b))
FLOATS(f16, 0, 1 - 0x1p-11)
FLOATS(f32, 0, 1 - 0x1p-24)
FLOATS(f64, F64_FMA, 1 - 0x1p-53)

#define NARROW_FLOATS(f) \
    OP2(v_sub_##f, f, f, f, 0, a - b) \
    OP2(v_subrev_##f, f, f, f, 0, b - a) \
    OP3(v_maxmin_##f, f, f, f, f, 0, smaller(larger(a, b), c)) \
    OP3(v_minmax_##f, f, f, f, f, 0, larger(smaller(a, b), c)) \
    OP3(v_minimum3_##f, f, f, f, f, 0, least(least(a, b), c)) \
    OP3(v_maximum3_##f, f, f, f, f, 0, greatest(greatest(a, b), c)) \
    OP3(v_maximumminimum_##f, f, f, f, f, 0, least(greatest(a, b), c)) \
    OP3(v_minimummaximum_##f, f, f, f, f, 0, greatest(least(a, b), c)) \
    OP3(v_min3_##f, f, f, f, f, KEEPS_HALF, smaller(smaller(a, b), c)) \
    OP3(v_max3_##f, f, f, f, f, KEEPS_HALF, larger(larger(a, b), c)) \
    OP3(v_med3_##f, f, f, f, f, KEEPS_HALF, median(a, b, c))
NARROW_FLOATS(f16)
NARROW_FLOATS(f32)

// CDNA5 has these only in packed form.
OP2(v_add_bf16, bf16, bf16, bf16, 0, rounded_to_odd((double)a + b))
OP2(v_mul_bf16, bf16, bf16, bf16, 0, rounded_to_odd((double)a * b))
OP3(v_fma_bf16, bf16, bf16, bf16, bf16, 0, fma_f16(a, b, c))
OP2(v_min_bf16, bf16, bf16, bf16, 0, smaller(a, b))
OP2(v_max_bf16, bf16, bf16, bf16, 0, larger(a, b))

// The f32 forms flush denormals whatever the mode. The hardware's may be off by one unit in the last place.
#define TRANSCENDENTAL_F32(name, function) OP1(name, f32, f32, TRANSCENDENTAL, flushed((float)function((double)flushed(a))))
#define TRANSCENDENTALS(name, function) \
    TRANSCENDENTAL_F32(v_##name##_f32, function) \
    OP1(v_##name##_f16, f16, f16, TRANSCENDENTAL, rounded_to_odd(function((double)a)))
#define SINE(x) sine_of_turns(x, 0)
#define COSINE(x) sine_of_turns(x, 1)
#define RECIPROCAL(x) (1 / (x))
#define RECIPROCAL_ROOT(x) (1 / sqrt(x))
#define TANH(x) (fabs(x) < 0x1p-14 ? (x) : 1 - 2 / (exponential(2.8853900817779268 * (x)) + 1))
TRANSCENDENTALS(tanh, TANH)
TRANSCENDENTALS(exp, exponential)
TRANSCENDENTALS(log, logarithm)
TRANSCENDENTALS(sin, SINE)
TRANSCENDENTALS(cos, COSINE)
TRANSCENDENTALS(rcp, RECIPROCAL)
TRANSCENDENTALS(sqrt, sqrt)
TRANSCENDENTALS(rsq, RECIPROCAL_ROOT)
TRANSCENDENTAL_F32(v_rcp_iflag_f32, RECIPROCAL)
OP1(v_rcp_f64, f64, f64, TRANSCENDENTAL, 1 / a)
OP1(v_sqrt_f64, f64, f64, TRANSCENDENTAL, sqrt(a))
OP1(v_rsq_f64, f64, f64, TRANSCENDENTAL, 1 / sqrt(a))

OP2(v_ldexp_f32, f32, f32, i32, 0, scaled_f32(a, b))
OP2(v_ldexp_f64, f64, f64, i32, 0, ldexp(a, b))
OP1(v_frexp_exp_i32_f32, i32, f32, 0, exponent_of(a))
OP1(v_frexp_exp_i32_f64, i32, f64, 0, exponent_of(a))

#define DIVISION(f, is_f64) \
    WITH_CARRY(v_div_scale_##f, f, f, f, f, 0, scaled_for_division(a, b, c, is_f64), \
               division_scaling(a, b, c, is_f64).must_be_undone) \
    OP4(v_div_fmas_##f, f, f, f, f, mask, DIVIDE_FINISH, finished_division_##f(a, b, c, d))
DIVISION(f32, false)
DIVISION(f64, true)

#define FLOAT_DOT(name, k, flags) OP3(name, f32, u32, u32, f32, DOT | (flags), \
    fmaf(from_##k(a), from_##k(b), fmaf(from_##k(a >> 16), from_##k(b >> 16), c)))
FLOAT_DOT(v_dot2_f32_f16, f16, 0)
FLOAT_DOT(v_dot2_f32_bf16, bf16, 0)
FLOAT_DOT(v_dot2c_f32_f16, f16, ACCUMULATES)
FLOAT_DOT(v_dot2c_f32_bf16, bf16, ACCUMULATES)

// v_fma_mix, for each choice of its sources' kinds.
#define MIXED(r, function, x, y, z) OP3(v_fma_mix_##r##_##x##_##y##_##z, r, x, y, z, 0, function(a, b, c))
#define MIXES(r, function, h) \
    MIXED(r, function, h, h, h) MIXED(r, function, h, h, f32) MIXED(r, function, h, f32, h) \
    MIXED(r, function, h, f32, f32) MIXED(r, function, f32, h, h) MIXED(r, function, f32, h, f32) \
    MIXED(r, function, f32, f32, h)
MIXES(f32, fmaf, f16) MIXES(f32, fmaf, bf16) MIXED(f32, fmaf, f32, f32, f32)
MIXES(f16, fma_f16, f16) MIXED(f16, fma_f16, f32, f32, f32)
MIXES(bf16, fma_f16, bf16) MIXED(bf16, fma_f16, f32, f32, f32)

// ---- Conversions

#define CONVERSION(to, from) OP1(v_cvt_##to##_##from, to, from, 0, a)
CONVERSION(f32, i32) CONVERSION(f32, u32) CONVERSION(f32, f64)
CONVERSION(f16, i16) CONVERSION(f16, u16)
CONVERSION(f64, i32) CONVERSION(f64, u32) CONVERSION(f64, f32)
// These keep a NaN's sign and payload.
OP1(v_cvt_f32_f16, exact_f32, f16, 0, a)
OP1(v_cvt_f32_bf16, exact_f32, bf16, 0, a)
OP1(v_cvt_f16_f32, exact_f16, f32, 0, a)
OP1(v_cvt_i32_f32, i32, f32, 0, (i32)integer_within(a, INT32_MIN, INT32_MAX))
OP1(v_cvt_i32_f64, i32, f64, 0, (i32)integer_within(a, INT32_MIN, INT32_MAX))
OP1(v_cvt_u32_f32, u32, f32, 0, integer_within(truncf(a), 0, UINT32_MAX))
OP1(v_cvt_u32_f64, u32, f64, 0, integer_within(trunc(a), 0, UINT32_MAX))
OP1(v_cvt_i16_f16, i16, f16, 0, (i32)integer_within(a, INT16_MIN, INT16_MAX))
OP1(v_cvt_u16_f16, u16, f16, 0, (i32)integer_within(a, 0, UINT16_MAX))
OP1(v_cvt_f32_ubyte0, f32, u32, 0, a & 0xFF)
OP1(v_cvt_f32_ubyte1, f32, u32, 0, a >> 8 & 0xFF)
OP1(v_cvt_f32_ubyte2, f32, u32, 0, a >> 16 & 0xFF)
OP1(v_cvt_f32_ubyte3, f32, u32, 0, a >> 24)
OP1(v_cvt_off_f32_i4, f32, u32, 0, (float)((i32)(a << 28) >> 28) / 16)
OP2(v_cvt_pk_f16_f32, u32, f32, f32, PACKS_16, to_f16(a, saturates) | to_f16(b, saturates) << 16)
OP2(v_cvt_pkrtz_f16_f32, u32, f32, f32, PACKS_16, to_f16_toward_zero(a) | to_f16_toward_zero(b) << 16)
OP2(v_cvt_pk_bf16_f32, u32, f32, f32, PACKS_16, to_bf16(a) | to_bf16(b) << 16)

// `ops/convert.py` builds the conversions of fp8, bf8 and fp4 from these. Only the exponent of a scale counts.
#define NARROWED(m, x, y) \
    to_minifloat(FORMAT_##m, x, saturates) | to_minifloat(FORMAT_##m, y, saturates) << width_of(FORMAT_##m)
#define SCALE(bits) from_e8m0((bits) >> 23 & 0xFF)
#define DIVIDED(x, bits) (isnan(SCALE(bits)) ? (double)NAN : isnan(x) ? (x) : (x) / SCALE(bits))
#define UNSCALED(m) \
    OP1(widen_##m, exact_f32, u32, 0, from_minifloat(FORMAT_##m, a)) \
    OP2(narrow_##m, u32, f32, f32, PACKS_8, NARROWED(m, a, b))
#define SCALED(m, packs) \
    OP2(widen_##m##_to_f32, f32, u32, u32, 0, from_minifloat(FORMAT_##m, a) * SCALE(b)) \
    OP2(widen_##m##_to_f16, f16, u32, u32, 0, from_minifloat(FORMAT_##m, a) * SCALE(b)) \
    OP2(widen_##m##_to_bf16, bf16, u32, u32, 0, from_minifloat(FORMAT_##m, a) * SCALE(b)) \
    OP3(narrow_##m##_scaled, u32, f32, f32, u32, packs, NARROWED(m, DIVIDED(a, c), DIVIDED(b, c)))
#define WITH_F16(m) \
    OP1(widen_##m##_f16, exact_f16, u32, 0, from_minifloat(FORMAT_##m, a)) \
    OP2(narrow_##m##_f16, u32, f16, f16, PACKS_8, NARROWED(m, a, b))
WITH_F16(e4m3) WITH_F16(e5m2)
UNSCALED(e4m3) UNSCALED(e5m2) UNSCALED(e4m3fnuz) UNSCALED(e5m2fnuz)
SCALED(e4m3, PACKS_8) SCALED(e5m2, PACKS_8) SCALED(e2m1, PACKS_4)
// clang-format on

#undef OPCODE
