// Floating-point formats. Everything here is exact or correctly rounded, so it gives the same bits on every
// CPU, and has no branch that would keep the compiler from using vectors.
#pragma once

#include <math.h>

#include "machine.h"

// clang-format off
INLINE float as_float(u32 bits) { float value; memcpy(&value, &bits, sizeof value); return value; }
INLINE u32 float_bits(float value) { u32 bits; memcpy(&bits, &value, sizeof bits); return bits; }
INLINE double as_double(u64 bits) { double value; memcpy(&value, &bits, sizeof value); return value; }
INLINE u64 double_bits(double value) { u64 bits; memcpy(&bits, &value, sizeof bits); return bits; }
// clang-format on

// CPUs differ in which NaN arithmetic gives, so every result passes through one of these.
INLINE u32 float_result(float value) { return value != value ? 0x7FC00000 : float_bits(value); }
INLINE u64 double_result(double value) { return value != value ? (u64)0x7FF8 << 48 : double_bits(value); }

INLINE float flushed(float value) { return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value; }

INLINE double power_of_two(i32 exponent) { return as_double((u64)(exponent + 1023) << 52); }

INLINE float from_bf16(u32 bits) { return as_float(bits << 16); }

INLINE u32 to_bf16(float value) {
    u32 bits = float_bits(value);
    return (value != value ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

INLINE float from_f16(u32 bits) {
    u32 size = bits & 0x7FFF, normal = (size << 13) + (size >= 0x7C00 ? 224u << 23 : 112u << 23);
    normal |= size > 0x7C00 ? 0x400000 : 0; // a NaN becomes a quiet one
    return as_float((size < 0x400 ? float_bits((float)(i32)size * 0x1p-24f) : normal) | (bits & 0x8000)
                                                                                            << 16);
}

// With `saturates`, which is MODE.FP16_OVFL, a finite value stays finite.
INLINE u32 to_f16(float value, bool saturates) {
    u32 bits = float_bits(value), size = bits & 0x7FFFFFFF;
    u32 normal = (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13,
        largest = saturates ? 0x7BFF : 0x7C00;
    u32 denormal = float_bits(as_float(size) + 0.5f) - float_bits(0.5f); // the sum's last place is 2^-24
    u32 finite = size < 113u << 23 ? denormal : MIN(normal, largest);
    u32 special = size > 0x7F800000 ? 0x7E00 | (size >> 13 & 0x3FF) : 0x7C00;
    return (size >= 0x7F800000 ? special : finite) | (bits >> 16 & 0x8000);
}

INLINE u32 to_f16_toward_zero(float value) {
    u32 nearest = to_f16(value, false);
    return nearest - (fabsf(from_f16(nearest)) > fabsf(value));
}

// Narrow a value so that rounding it again, to f16, is as good as rounding it once.
INLINE float rounded_to_odd(double value) {
    float nearest = (float)value;
    u32 truncated = float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return as_float(truncated | ((double)nearest < value || (double)nearest > value));
}

enum Specials { NO_SPECIALS, IEEE, TOP_IS_NAN, NEGATIVE_ZERO_IS_NAN };

typedef struct {
    u32 exponent_bits, mantissa_bits, bias;
    enum Specials specials;
} Minifloat;

#define FORMAT_e4m3 ((Minifloat){4, 3, 7, TOP_IS_NAN})
#define FORMAT_e5m2 ((Minifloat){5, 2, 15, IEEE})
#define FORMAT_e4m3fnuz ((Minifloat){4, 3, 8, NEGATIVE_ZERO_IS_NAN})
#define FORMAT_e5m2fnuz ((Minifloat){5, 2, 16, NEGATIVE_ZERO_IS_NAN})
#define FORMAT_e5m3 ((Minifloat){5, 3, 15, TOP_IS_NAN})
#define FORMAT_e2m3 ((Minifloat){2, 3, 1, NO_SPECIALS})
#define FORMAT_e3m2 ((Minifloat){3, 2, 3, NO_SPECIALS})
#define FORMAT_e2m1 ((Minifloat){2, 1, 1, NO_SPECIALS})

INLINE u32 width_of(Minifloat format) { return 1 + format.exponent_bits + format.mantissa_bits; }
INLINE u32 sign_of(Minifloat format) { return 1u << (width_of(format) - 1); }

// Give the code after the largest finite one: infinity, NaN or, with neither, the sign bit.
INLINE u32 first_special(Minifloat format) {
    return sign_of(format) -
           (format.specials == IEEE ? 1u << format.mantissa_bits : format.specials == TOP_IS_NAN);
}

// Bits above the code are ignored.
INLINE float from_minifloat(Minifloat format, u32 code) {
    u32 sign = code & sign_of(format), size = code & (sign_of(format) - 1);
    float unit = as_float((128 - format.bias - format.mantissa_bits) << 23);
    u32 normal = (size << (23 - format.mantissa_bits)) + ((127 - format.bias) << 23);
    u32 bits = size >> format.mantissa_bits ? normal : float_bits((float)(i32)size * unit);
    if (size >= first_special(format)) bits = 0x7FC00000;
    if (format.specials == IEEE && size == first_special(format)) bits = 0x7F800000;
    if (format.specials == NEGATIVE_ZERO_IS_NAN && sign && !size) return as_float(0x7FC00000);
    return as_float(bits | sign << (32 - width_of(format)));
}

// Round to nearest even. Too large a value becomes the first special code, unless it saturates.
INLINE u32 to_minifloat(Minifloat format, double value, bool saturates) {
    u32 dropped = 52 - format.mantissa_bits;
    u64 bits = double_bits(fabs(value)), bias = (u64)(1023 - format.bias) << 52;
    u64 normal = (bits - bias + ((u64)1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    double shifter = power_of_two((i32)dropped + 1 - (i32)format.bias); // its last place is a denormal's
    u64 denormal = double_bits(fabs(value) + shifter) - double_bits(shifter);
    u64 largest = first_special(format) - (saturates || format.specials == NO_SPECIALS);
    u32 size = (u32)(bits < bias + ((u64)1 << 52) ? denormal : MIN(normal, largest));
    u32 sign = (u32)(double_bits(value) >> 63) * sign_of(format);
    if (format.specials == NEGATIVE_ZERO_IS_NAN)
        return value != value ? sign_of(format) : size ? size | sign : 0;
    return (value != value ? sign_of(format) - 1 : size) | sign;
}

INLINE double from_e8m0(u32 code) { return code == 255 ? (double)NAN : power_of_two((i32)code - 127); }
