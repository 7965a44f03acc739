// Turns each row of `vector_opcodes.h` into a loop over lanes, a table entry, and a line for Python.

#include "arithmetic.h"
#include "vector.h"

// How each kind of source is declared, from the raw bits of a lane.
#define GET_none(name, low, high)
#define GET_mask(name, low, high) u32 name = (low)
#define GET_u16(name, low, high) u32 name = (low) & 0xFFFF
#define GET_b16(name, low, high) u32 name = (low) & 0xFFFF
#define GET_i16(name, low, high) i32 name = (i32)((low) << 16) >> 16
#define GET_f16(name, low, high) float name = from_f16(low)
#define GET_bf16(name, low, high) float name = from_bf16(low)
#define GET_u32(name, low, high) u32 name = (low)
#define GET_b32(name, low, high) u32 name = (low)
#define GET_i32(name, low, high) i32 name = (i32)(low)
#define GET_f32(name, low, high) float name = as_float(low)
#define GET_u64(name, low, high) u64 name = joined(high, low)
#define GET_b64(name, low, high) u64 name = joined(high, low)
#define GET_i64(name, low, high) i64 name = (i64)joined(high, low)
#define GET_f64(name, low, high) double name = as_double(joined(high, low))

// And the raw bits of each kind of result.
#define BITS_mask(value) (u32)(value)
#define BITS_u16(value) ((u32)(value) & 0xFFFF)
#define BITS_b16(value) BITS_u16(value)
#define BITS_i16(value) BITS_u16(value)
#define BITS_f16(value) to_f16(as_float(float_result((float)(value))), saturates)
#define BITS_exact_f16(value) to_f16(value, saturates)
#define BITS_bf16(value) to_bf16(as_float(float_result((float)(value))))
#define BITS_u32(value) (u32)(value)
#define BITS_b32(value) (u32)(value)
#define BITS_i32(value) (u32)(value)
#define BITS_f32(value) float_result((float)(value))
#define BITS_exact_f32(value) float_bits(value)
#define BITS_u64(value) (u64)(value)
#define BITS_i64(value) (u64)(value)
#define BITS_f64(value) double_result((double)(value))

#define OPCODE(name, r, second, ka, kb, kc, kd, flags, result, second_result)                                \
    static void name(const Evaluation *given) {                                                              \
        const Evaluation io = *given;                                                                        \
        __attribute__((unused)) const bool saturates = io.saturates;                                         \
        EACH_LANE(lane, io.lanes) {                                                                          \
            GET_##ka(a, io.low[0][lane], io.high[0][lane]);                                                  \
            GET_##kb(b, io.low[1][lane], io.high[1][lane]);                                                  \
            GET_##kc(c, io.low[2][lane], io.high[2][lane]);                                                  \
            GET_##kd(d, io.low[3][lane], io.high[3][lane]);                                                  \
            u64 bits = BITS_##r(result);                                                                     \
            io.result_low[lane] = (u32)bits;                                                                 \
            if (KIND_##r >= KIND_u64) io.result_high[lane] = (u32)(bits >> 32);                              \
            if (KIND_##second != KIND_none) io.carry[lane] = (u32)(second_result);                           \
        }                                                                                                    \
    }
#include "vector_opcodes.h"

#define IS_USED(kind) (KIND_##kind != KIND_none)

const VectorOpcode VECTOR_OPCODES[] = {
#define OPCODE(name, r, second, ka, kb, kc, kd, flags, result, second_result)                                \
    {name,                                                                                                   \
     KIND_##r,                                                                                               \
     IS_USED(second),                                                                                        \
     IS_USED(ka) + IS_USED(kb) + IS_USED(kc) + IS_USED(kd),                                                  \
     flags,                                                                                                  \
     {KIND_##ka, KIND_##kb, KIND_##kc, KIND_##kd}},
#include "vector_opcodes.h"
};

static const char *const ROWS[] = {
#define OPCODE(name, r, second, ka, kb, kc, kd, flags, result, second_result)                                \
    #name ";" #r " " #second ";" #ka " " #kb " " #kc " " #kd ";" #flags,
#include "vector_opcodes.h"
};

EXPORT const char *vector_opcode(u32 index) { return index < COUNT(ROWS) ? ROWS[index] : NULL; }
