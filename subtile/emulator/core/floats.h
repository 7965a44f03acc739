// The widest vector of floats that the CPU has. A fused multiply-add gives the same bits at any width.
#pragma once

#include "formats.h"

#if defined(__AVX512F__)
#include <immintrin.h>
enum { FLOATS = 16, ACCUMULATORS = 16 };
typedef __m512 Floats;
INLINE Floats multiply_add(float a, Floats b, Floats c) { return _mm512_fmadd_ps(_mm512_set1_ps(a), b, c); }
INLINE Floats from_f16_lanes(const u32 *bits, u32 shift) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_srli_epi32(_mm512_loadu_si512(bits), shift)));
}

#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include <immintrin.h>
enum { FLOATS = 8, ACCUMULATORS = 8 };
typedef __m256 Floats;
INLINE Floats multiply_add(float a, Floats b, Floats c) { return _mm256_fmadd_ps(_mm256_set1_ps(a), b, c); }
INLINE Floats from_f16_lanes(const u32 *bits, u32 shift) {
    __m256i low =
        _mm256_srli_epi32(_mm256_slli_epi32(_mm256_loadu_si256((const void *)bits), 16 - (int)shift), 16);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

#else
enum { FLOATS = 4, ACCUMULATORS = 8 };
typedef float Floats __attribute__((vector_size(FLOATS * sizeof(float))));
INLINE Floats multiply_add(float a, Floats b, Floats c) {
    return (Floats){fmaf(a, b[0], c[0]), fmaf(a, b[1], c[1]), fmaf(a, b[2], c[2]), fmaf(a, b[3], c[3])};
}
INLINE Floats from_f16_lanes(const u32 *bits, u32 shift) {
    return (Floats){from_f16(bits[0] >> shift), from_f16(bits[1] >> shift), from_f16(bits[2] >> shift),
                    from_f16(bits[3] >> shift)};
}
#endif
