// CDNA5's scaled conversions between fp8, bf8 or fp4 and a wide format, of eight values in each lane.

#include "formats.h"
#include "matrix.h"

enum Operands { SOURCE, SCALE, RESULT };
enum { EIGHT = 8, LANES = 32 };

typedef u32 Values[EIGHT][LANES];

static Minifloat minifloat_of(u32 format) {
    return format == E4M3 ? FORMAT_e4m3 : format == E5M2 ? FORMAT_e5m2 : FORMAT_e2m1;
}

// The eight values share the operand's registers equally.
static void split(const Wave *wave, const File *file, const Operand *operand, Values values) {
    u32 bits = 4u * operand->count;
    for (u32 index = 0; index < EIGHT; index++) {
        const u32 *row = row_of(wave, file, operand->first + index * bits / 32);
        EACH_LANE(lane, LANES)
            values[index][lane] = row[lane] >> index * bits % 32 & UINT32_MAX >> (32 - bits);
    }
}

static void join(const Wave *wave, File *file, Values values) {
    const Operand *result = &wave->at->operands[RESULT];
    ALIGNED Values rows = {{0}};
    u32 bits = 4u * result->count;
    for (u32 index = 0; index < EIGHT; index++)
        EACH_LANE(lane, LANES)
            rows[index * bits / 32][lane] |= (values[index][lane] & UINT32_MAX >> (32 - bits))
                                             << index * bits % 32;
    for (size_t index = 0; index < result->count; index++)
        write_row(wave, row_of(wave, file, result->first + index), rows[index], exec_of(wave));
}

// Give the E8M0 code of a lane's scale. A widening conversion has both halves of the wave read one half's.
static u32 scale_of(const Wave *wave, const File *file, size_t lane) {
    const Instruction *at = wave->at;
    const Operand *scale = &at->operands[SCALE];
    size_t origin = at->execute == execute_widen_eight ? at->fields.eight.first_lane + lane % 16 : lane;
    u32 word = is_vector(scale) ? row_of(wave, file, scale->first)[origin]
                                : (u32)scalar_in(file, scale, file == &wave->values ? scale->constant : 0);
    return word >> at->fields.eight.shifts[lane / 16] & 0xFF;
}

static void pass_garbage_on(Wave *wave) {
    ALIGNED Values bits;
    expose_garbage(wave);
    split(wave, &wave->garbage, &wave->at->operands[SOURCE], bits);
    for (size_t index = 0; index < EIGHT; index++)
        for (size_t lane = 0; lane < LANES; lane++)
            bits[index][lane] = bits[index][lane] || scale_of(wave, &wave->garbage, lane) ? UINT32_MAX : 0;
    join(wave, &wave->garbage, bits);
    settle_garbage(wave, first_origin(wave));
}

// Operands: the eight values; the scale; the result.
EXECUTOR(widen_eight) {
    require_all_or_no_lanes(wave,
                            "a conversion that shares scales between lanes needs every lane on in EXEC");
    Minifloat narrow = minifloat_of(at->fields.eight.narrow);
    u32 wide = at->fields.eight.wide;
    ALIGNED Values values;
    split(wave, &wave->values, &at->operands[SOURCE], values);
    for (size_t lane = 0; lane < LANES; lane++) {
        double scale = from_e8m0(scale_of(wave, &wave->values, lane));
        for (size_t index = 0; index < EIGHT; index++) {
            u32 bits = float_result((float)(from_minifloat(narrow, values[index][lane]) * scale));
            values[index][lane] = wide == F32    ? bits
                                  : wide == BF16 ? to_bf16(as_float(bits))
                                                 : to_f16(as_float(bits), wave->mode & FP16_OVERFLOW);
        }
    }
    if (garbage) pass_garbage_on(wave);
    join(wave, &wave->values, values);
}

// Operands: the same. Even where it saturates, an infinity becomes NaN in a format that has one.
EXECUTOR(narrow_eight) {
    Minifloat narrow = minifloat_of(at->fields.eight.narrow);
    u32 wide = at->fields.eight.wide;
    bool saturates = wave->mode & FP16_OVERFLOW;
    ALIGNED Values values;
    split(wave, &wave->values, &at->operands[SOURCE], values);
    for (size_t lane = 0; lane < LANES; lane++) {
        double scale = from_e8m0(scale_of(wave, &wave->values, lane));
        for (size_t index = 0; index < EIGHT; index++) {
            u32 bits = values[index][lane];
            float value = wide == F32 ? as_float(bits) : wide == BF16 ? from_bf16(bits) : from_f16(bits);
            bool is_nan =
                isnan(scale) || isnan(value) || (isinf(value) && saturates && narrow.specials != NO_SPECIALS);
            values[index][lane] = to_minifloat(narrow, is_nan ? (double)NAN : value / scale, saturates);
        }
    }
    if (garbage) pass_garbage_on(wave);
    join(wave, &wave->values, values);
}
