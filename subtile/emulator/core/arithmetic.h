// The functions that the rows of `vector_opcodes.h` are written in.
#pragma once

#include "formats.h"

// ---- Integers

#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

// A comparison's opcode says for which relations it holds: less, equal, greater and unordered, from bit 0 up.
#define COMPARED(a, b, relations) ((relations) >> ((a) < (b) ? 0 : (a) > (b) ? 2 : (a) == (b) ? 1 : 3) & 1)

INLINE i64 clamped(i64 value, i64 least, i64 most) { return MIN(MAX(value, least), most); }
#define CLAMPED_u32(value) clamped(value, 0, UINT32_MAX)
#define CLAMPED_i32(value) clamped(value, INT32_MIN, INT32_MAX)
#define CLAMPED_u16(value) clamped(value, 0, UINT16_MAX)
#define CLAMPED_i16(value) clamped(value, INT16_MIN, INT16_MAX)

INLINE u32 u24(u32 value) { return value & 0xFFFFFF; }
INLINE i32 i24(u32 value) { return (i32)(value << 8) >> 8; }
INLINE u64 joined(u32 high, u32 low) { return (u64)high << 32 | low; }
INLINE u32 ones(u32 count) { return (1u << (count & 31)) - 1; }

INLINE u32 signed_field(u32 value, u32 offset, u32 size) {
    u32 sign = 1u << (size & 31) >> 1;
    return (((u32)((i32)value >> (offset & 31)) & ones(size)) ^ sign) - sign;
}

INLINE u32 population(u32 value) { return (u32)__builtin_popcount(value); }
INLINE i32 leading_zeros(u32 value) { return value ? __builtin_clz(value) : -1; }

INLINE u32 reversed(u32 value) {
    value = (value >> 1 & 0x55555555) | (value & 0x55555555) << 1;
    value = (value >> 2 & 0x33333333) | (value & 0x33333333) << 2;
    return __builtin_bswap32((value >> 4 & 0x0F0F0F0F) | (value & 0x0F0F0F0F) << 4);
}

// Selector 0-7 is a byte, 8-11 the sign of a half, 12 is 0x00, and anything above is 0xFF.
INLINE u32 selected_byte(u32 high, u32 low, u32 selector) {
    u32 byte = (selector & 4 ? high : low) >> 8 * (selector & 3);
    u32 sign = -((selector & 2 ? high : low) >> (16 * (selector & 1) + 15) & 1);
    return (selector < 8 ? byte : selector < 12 ? sign : -(u32)(selector > 12)) & 0xFF;
}

INLINE u32 permuted(u32 high, u32 low, u32 selectors) {
    return selected_byte(high, low, selectors & 0xFF) | selected_byte(high, low, selectors >> 8 & 0xFF) << 8 |
           selected_byte(high, low, selectors >> 16 & 0xFF) << 16 |
           selected_byte(high, low, selectors >> 24) << 24;
}

INLINE u32 blended(u32 mask, u32 where_set, u32 elsewhere) {
    return (mask & where_set) | (~mask & elsewhere);
}

INLINE u32 by_two_bits(u32 table, u32 b, u32 c) {
    return blended(b, blended(c, -(table >> 3 & 1), -(table >> 2 & 1)),
                   blended(c, -(table >> 1 & 1), -(table & 1)));
}

// Bit 4a + 2b + c of `table` is the result for the bits a, b and c.
INLINE u32 by_truth_table(u32 a, u32 b, u32 c, u32 table) {
    return blended(a, by_two_bits(table >> 4, b, c), by_two_bits(table, b, c));
}

INLINE u32 bits_below(size_t lane) { return lane >= 32 ? UINT32_MAX : ones((u32)lane); }

// Give bit 64 of the exact sum, which is its sign.
INLINE bool is_sum_negative(i64 a, i64 b) { return (a < 0) == (b < 0) ? b < 0 : a + b < 0; }

// Bit 0 of `signs` says that the items of a are signed, and bit 1 that those of b are.
INLINE i64 dot(u32 a, u32 b, u32 bits, u32 signs) {
    i64 sum = 0;
    u32 a_sign = (signs & 1) << (bits - 1), b_sign = (signs >> 1) << (bits - 1);
#pragma GCC unroll 8
    for (u32 shift = 0; shift < 32; shift += bits) {
        u32 product =
            (((a >> shift & ones(bits)) ^ a_sign) - a_sign) * (((b >> shift & ones(bits)) ^ b_sign) - b_sign);
        sum += signs ? (i64)(i32)product : (i64)product;
    }
    return sum;
}

// ---- Floats. An f16 is held as a float.

// `smaller` and `larger` ignore a NaN, and `least` and `greatest` pass it on. All take -0 as less than +0.
#define DEFINE_ORDERINGS(type, from_bits)                                                                    \
    INLINE type smaller_##type(type a, type b) {                                                             \
        return a == b ? from_bits(type##_bits(a) | type##_bits(b)) : a < b || b != b ? a : b;                \
    }                                                                                                        \
    INLINE type larger_##type(type a, type b) {                                                              \
        return a == b ? from_bits(type##_bits(a) & type##_bits(b)) : a > b || b != b ? a : b;                \
    }
DEFINE_ORDERINGS(float, as_float)
DEFINE_ORDERINGS(double, as_double)

#define BY_TYPE(value, for_float, for_double) _Generic(value, float: (for_float), double: (for_double))
#define smaller(a, b) BY_TYPE(a, smaller_float, smaller_double)(a, b)
#define larger(a, b) BY_TYPE(a, larger_float, larger_double)(a, b)
#define least(a, b) (isunordered(a, b) ? NAN : smaller(a, b))
#define greatest(a, b) (isunordered(a, b) ? NAN : larger(a, b))

INLINE float median(float a, float b, float c) {
    return a != a || b != b || c != c ? smaller(smaller(a, b), c)
                                      : larger(smaller(a, b), smaller(larger(a, b), c));
}

INLINE float fma_f16(float a, float b, float c) { return rounded_to_odd((double)a * b + c); }
#define fma_f32 fmaf
#define fma_f64 fma

INLINE double fraction(double value, double most) {
    double part = value - floor(value);
    return part > most ? most : part;
}

INLINE double integer_within(double value, double least, double most) {
    return value != value ? 0 : value < least ? least : value > most ? most : value;
}

INLINE float scaled_f32(float value, i32 exponent) {
    return (float)(value * power_of_two(MIN(MAX(exponent, -400), 400)));
}

static inline i32 exponent_of(double value) {
    int exponent = 0;
    if (isfinite(value)) (void)frexp(value, &exponent);
    return exponent;
}

// The mask's bits: signalling NaN, quiet NaN, then -inf, -normal, -denormal, -0 and the same mirrored.
INLINE u32 is_of_class(u64 bits, u32 mask, u32 exponent_bits, u32 mantissa_bits) {
    u64 exponent = bits >> mantissa_bits & ones(exponent_bits),
        mantissa = bits & (((u64)1 << mantissa_bits) - 1);
    u32 size = exponent == ones(exponent_bits) ? 3 : exponent ? 2 : mantissa != 0;
    u32 index = bits >> (exponent_bits + mantissa_bits) ? 5 - size : 6 + size;
    return mask >> (size == 3 && mantissa ? (u32)(mantissa >> (mantissa_bits - 1)) : index) & 1;
}

// ---- Transcendentals, by series in f64: the C library's own differ from one CPU to another.

// Sum 1 + x/(first)(1 + x/(first + 1)(...)), or with `step` 2 the like series of a sine or cosine.
INLINE double series(double x, i32 first, i32 step, i32 terms) {
    double sum = 1;
#pragma GCC unroll 16
    for (i32 term = terms - 1; term >= 0; term--) {
        i32 n = first + step * term;
        sum = 1 + sum * (x * (1.0 / (step == 1 ? n : n * (n + 1))));
    }
    return sum;
}

INLINE double exponential(double x) {
    double within = integer_within(x, -1000, 1000), whole = rint(within);
    return x != x ? x : series((within - whole) * 0x1.62e42fefa39efp-1, 1, 1, 13) * power_of_two((i32)whole);
}

// `x` has been an f32 or an f16, so it is no denormal here.
INLINE double logarithm(double x) {
    i32 exponent = (i32)((double_bits(x * 0x1.6a09e667f3bcdp+0) >> 52) & 0x7FF) - 1023;
    double near_one = x * power_of_two(-(i32)clamped(exponent, -500, 500));
    double ratio = (near_one - 1) / (near_one + 1), sum = 0;
#pragma GCC unroll 16
    for (i32 n = 23; n > 0; n -= 2) sum = sum * (ratio * ratio) + 1.0 / n;
    double result = exponent + ratio * sum * 0x1.71547652b82fep+1;
    return x == 0 ? -INFINITY : x == INFINITY ? x : x > 0 ? result : NAN;
}

// `quarters` are added to the angle.
INLINE double sine_of_turns(double turns, i32 quarters) {
    double within = turns - trunc(turns), nearest = rint(4 * within);
    double angle = (within - nearest / 4) * 0x1.921fb54442d18p+2;
    i32 quadrant = (i32)integer_within(nearest, -4, 4) + quarters;
    double size = quadrant & 1 ? series(-angle * angle, 1, 2, 9) : angle * series(-angle * angle, 2, 2, 9);
    return turns == 0 && !quarters ? turns : quadrant & 2 ? 0 - size : size;
}

// ---- Division, as the ISA guides give its steps

typedef struct {
    i32 exponent;
    bool must_be_undone;
} Scaling;

// Choose the power of two that keeps one side of a division away from overflow and denormals.
INLINE Scaling division_scaling(double value, double denominator, double numerator, bool is_f64) {
    i32 step = is_f64 ? 128 : 64, bias = is_f64 ? 0 : 1023 - 127;
    i32 top = MAX((i32)(double_bits(numerator) >> 52 & 0x7FF) - bias, 0);
    i32 bottom = MAX((i32)(double_bits(denominator) >> 52 & 0x7FF) - bias, 0);
    double smallest_normal = is_f64 ? 0x1p-1022 : 0x1p-126;
    bool tiny_reciprocal = fabs(1 / denominator) < smallest_normal;
    bool tiny_quotient = fabs(numerator / denominator) < smallest_normal;
    if (numerator == 0 || denominator == 0) return (Scaling){0, false};
    if (!is_f64) top = MIN(top, 255), bottom = MIN(bottom, 255);
    if (top - bottom >= (is_f64 ? 768 : 96)) return (Scaling){step * (value == denominator), true};
    if (bottom == 0) return (Scaling){step, false};
    if (tiny_reciprocal && tiny_quotient) return (Scaling){-step * (value == denominator), true};
    if (tiny_reciprocal) return (Scaling){-step, false};
    if (tiny_quotient) return (Scaling){step * (value == numerator), true};
    return (Scaling){top <= (is_f64 ? 53 : 23) ? step : 0, false};
}

INLINE double scaled_for_division(double value, double denominator, double numerator, bool is_f64) {
    Scaling scaling = division_scaling(value, denominator, numerator, is_f64);
    return numerator == 0 || denominator == 0 ? NAN : value * power_of_two(scaling.exponent);
}

INLINE float finished_division_f32(float a, float b, float c, bool undoes) {
    return undoes ? (float)(((double)a * b + c) * (fabsf(c) >= 1 ? 0x1p64 : 0x1p-64)) : fmaf(a, b, c);
}

// Scaling a quotient down to a denormal rounds it a second time, so a tie there goes by what the first lost.
INLINE double finished_division_f64(double a, double b, double c, bool undoes) {
    double sum = fma(a, b, c), small = sum * 0x1p-128, excess = sum - small * 0x1p128,
           lost = fma(a, b, c - sum);
    if (!undoes || fabs(c) >= 1) return undoes ? sum * 0x1p128 : sum;
    bool is_false_tie = fabs(excess) == 0x1p-947 && lost != 0 && (lost > 0) == (excess > 0);
    return is_false_tie ? (sum + excess) * 0x1p-128 : small;
}

#define fixed_up(quotient, exact)                                                                            \
    (isfinite(exact) && (exact) != 0 ? BY_TYPE(quotient, copysignf, copysign)(quotient, exact) : (exact))
