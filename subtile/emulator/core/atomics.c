// The atomic operations, under their CDNA names. To model another, add a row.

#include "arithmetic.h"

INLINE u32 sum_f16(u32 a, u32 b) { return to_f16(as_float(float_result(from_f16(a) + from_f16(b))), false); }
INLINE u32 sum_bf16(u32 a, u32 b) { return to_bf16(as_float(float_result(from_bf16(a) + from_bf16(b)))); }

// X(name, the type of its item, the new value in terms of `old`, `data` and `expected`)
// clang-format off
#define INTEGER_ATOMICS(X, suffix, unsigned_type, signed_type) \
    X(swap##suffix, unsigned_type, data) \
    X(cmpswap##suffix, unsigned_type, old == expected ? data : old) \
    X(add##suffix, unsigned_type, old + data) \
    X(sub##suffix, unsigned_type, old - data) \
    X(smin##suffix, signed_type, MIN(old, data)) \
    X(umin##suffix, unsigned_type, MIN(old, data)) \
    X(smax##suffix, signed_type, MAX(old, data)) \
    X(umax##suffix, unsigned_type, MAX(old, data)) \
    X(and##suffix, unsigned_type, old & data) \
    X(or##suffix, unsigned_type, old | data) \
    X(xor##suffix, unsigned_type, old ^ data) \
    X(inc##suffix, unsigned_type, old >= data ? 0 : old + 1) \
    X(dec##suffix, unsigned_type, old == 0 || old > data ? data : old - 1)

#define ATOMICS(X) \
    INTEGER_ATOMICS(X, , u32, i32) \
    INTEGER_ATOMICS(X, _x2, u64, i64) \
    X(add_f32, u32, float_result(as_float(old) + as_float(data))) \
    X(min_f32, u32, float_result(smaller(as_float(old), as_float(data)))) \
    X(max_f32, u32, float_result(larger(as_float(old), as_float(data)))) \
    X(add_f64, u64, double_result(as_double(old) + as_double(data))) \
    X(min_f64, u64, double_result(smaller(as_double(old), as_double(data)))) \
    X(max_f64, u64, double_result(larger(as_double(old), as_double(data)))) \
    X(pk_add_f16, u32, sum_f16(old, data) | sum_f16(old >> 16, data >> 16) << 16) \
    X(pk_add_bf16, u32, sum_bf16(old, data) | sum_bf16(old >> 16, data >> 16) << 16)
// clang-format on

#define DEFINE(name, type, result)                                                                           \
    static u64 atomic_##name(u64 first, u64 second, u64 third) {                                             \
        __attribute__((unused)) type old = (type)first, data = (type)second, expected = (type)third;         \
        return (u64)(result);                                                                                \
    }
ATOMICS(DEFINE)

#define ADDRESS(name, type, result) atomic_##name,
#define ROW(name, type, result) #name ";" #type,
static u64 (*const FUNCTIONS[])(u64, u64, u64) = {ATOMICS(ADDRESS)};
static const char *const ROWS[] = {ATOMICS(ROW)};

EXPORT const char *atomic_opcode(u32 index) { return index < COUNT(ROWS) ? ROWS[index] : NULL; }

u64 apply_atomic(u32 opcode, u64 old, u64 data, u64 expected) {
    return FUNCTIONS[opcode](old, data, expected);
}
