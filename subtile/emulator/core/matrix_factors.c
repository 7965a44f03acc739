// Decodes A or B of a matrix instruction to f32, which holds every format but f64 exactly.

#include "floats.h"
#include "matrix.h"

// Run `value`, an expression of the lane's `code`, for each field of `bits` bits in the registers.
#define UNPACK(bits, value)                                                                                  \
    for (size_t index = 0; index < count; index++) {                                                         \
        const u32 *words = registers + index * stride;                                                       \
        _Pragma("GCC unroll 8") for (u32 shift = 0; shift < 32; shift += (bits), items += lanes) {           \
            EACH_LANE(lane, lanes) {                                                                         \
                u32 code = words[lane] >> shift;                                                             \
                items[lane] = (value);                                                                       \
            }                                                                                                \
        }                                                                                                    \
    }

INLINE void unpack_f16(size_t lanes, size_t stride, size_t count, const u32 *registers, float *items) {
    for (size_t index = 0; index < count; index++, registers += stride, items += 2 * lanes) {
        for (size_t lane = 0; lane < lanes; lane += FLOATS) {
            Floats low = from_f16_lanes(registers + lane, 0), high = from_f16_lanes(registers + lane, 16);
            memcpy(items + lane, &low, sizeof low);
            memcpy(items + lanes + lane, &high, sizeof high);
        }
    }
}

INLINE void unpack_six_bits(Minifloat format, size_t lanes, size_t count, const u32 *registers,
                            float *items) {
    for (u32 bit = 0; bit < 32 * count; bit += 6, items += lanes) {
        const u32 *low = registers + bit / 32 * lanes, *high = registers + (bit + 5) / 32 * lanes;
        EACH_LANE(lane, lanes)
            items[lane] = from_minifloat(format, low[lane] >> bit % 32 | high[lane] << 1 << (31 - bit % 32));
    }
}

INLINE void unpack(size_t lanes, size_t stride, u32 format, size_t count, const u32 *registers,
                   float *items) {
    switch (format) { // clang-format off
    case F32: UNPACK(32, as_float(code)) break;
    case XF32: UNPACK(32, as_float(code & 0xFFFFE000)) break;
    case F16: unpack_f16(lanes, stride, count, registers, items); break;
    case BF16: UNPACK(16, from_bf16(code)) break;
    case I8: UNPACK(8, (float)((i32)(code << 24) >> 24)) break;
    case U8: UNPACK(8, (float)(i32)(code & 255)) break;
    case I4: UNPACK(4, (float)((i32)(code << 28) >> 28)) break;
    case U4: UNPACK(4, (float)(i32)(code & 15)) break;
    case E4M3: UNPACK(8, from_minifloat(FORMAT_e4m3, code)) break;
    case E5M2: UNPACK(8, from_minifloat(FORMAT_e5m2, code)) break;
    case E4M3FNUZ: UNPACK(8, from_minifloat(FORMAT_e4m3fnuz, code)) break;
    case E5M2FNUZ: UNPACK(8, from_minifloat(FORMAT_e5m2fnuz, code)) break;
    case E2M3: unpack_six_bits(FORMAT_e2m3, lanes, count, registers, items); break;
    case E3M2: unpack_six_bits(FORMAT_e3m2, lanes, count, registers, items); break;
    default: UNPACK(4, from_minifloat(FORMAT_e2m1, code))
    } // clang-format on
}

void unpack_factor(const Wave *wave, const Layout *layout, size_t side, const u32 *registers, float *items) {
    size_t count = layout->registers[side], lanes = layout->lanes;
    u32 format = layout->formats[side];
    ALIGNED Row shared[8];
    if (layout->broadcasts[side]) {
        for (size_t index = 0; index < count; index++)
            for (size_t lane = 0; lane < MOST_LANES; lane++)
                shared[index][lane] = registers[index * MOST_LANES + layout->origins[side][lane]];
        registers = shared[0];
    }
    unpack(lanes, wave->size, format, count, registers, items);
    // Of the others, only f32 factors follow MODE.
    if (layout->flushes || (format == F32 && !layout->is_cdna5 && !(wave->mode >> F32_DENORMAL_SHIFT & 1))) {
        float smallest_normal = format == F16 ? 0x1p-14f : 0x1p-126f;
        size_t total = count * lanes * (format == F32 ? 1 : 2);
        EACH_LANE(item, total)
            items[item] = fabsf(items[item]) < smallest_normal ? copysignf(0, items[item]) : items[item];
    }
}

static double from_scale(u32 format, u32 code) {
    if (format == E8M0) return from_e8m0(code);
    return from_minifloat(format == E4M3 ? FORMAT_e4m3 : FORMAT_e5m3, format == E4M3 ? code & 127 : code);
}

// Give each row's scale for block 0, then for block 1, and so on. In a wave of 64 they lie so in one byte of
// a register. In a wave of 32 a lane has all of a row's, and the operand's shift is the first such lane.
void unpack_scales(const Wave *wave, const Layout *layout, size_t side, const Operand *operand,
                   double *scales) {
    u32 format = layout->scale_formats[side], shift = operand->shift;
    if (!is_vector(operand)) {
        double scale = operand->count ? from_scale(format, scalar_of(wave, operand) & 0xFF) : 1;
        EACH_LANE(index, MOST_SCALES) scales[index] = scale;
        return;
    }
    const u32 *codes = values_of(wave, operand);
    if (wave->size == MOST_LANES) {
        EACH_LANE(lane, MOST_LANES) scales[lane] = from_e8m0(codes[lane] >> shift & 0xFF);
        return;
    }
    for (size_t block = 0; block < (size_t)4 * operand->count; block++)
        for (size_t row = 0; row < 16; row++)
            scales[16 * block + row] =
                from_scale(format, codes[block / 4 * 32 + shift + row] >> block % 4 * 8 & 0xFF);
}

// RDNA3 wants each factor in both halves of the wave. Garbage may differ, since it spoils the result anyway.
void check_copies(Wave *wave, const Layout *layout, size_t side) {
    const Operand *factor = &wave->at->operands[side];
    const u32 *values = values_of(wave, factor), *garbage = row_of(wave, &wave->garbage, factor->first);
    u32 differences = 0;
    for (size_t start = 0; start < layout->registers[side] * (size_t)32; start += 32) {
#pragma omp simd reduction(| : differences)
        for (size_t lane = 0; lane < 16; lane++)
            differences |= values[start + lane] ^ values[start + lane + 16];
    }
    if (!differences) return;
    expose_garbage(wave);
    for (size_t index = 0; index < factor->count; index++, values += 32, garbage += 32)
        for (size_t lane = 0; lane < 16; lane++)
            if ((values[lane] ^ values[lane + 16]) & ~(garbage[lane] | garbage[lane + 16]))
                uncertain(wave,
                          "a WMMA's result is uncertain: lane %zu of {register %zu} must repeat lane %zu",
                          lane + 16, factor->first + index, lane);
}
