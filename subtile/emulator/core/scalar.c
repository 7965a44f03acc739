// The scalar ALU. `scalar_opcodes.h` has its opcodes.

#include <stdlib.h>

#include "machine.h"

#define ONE ((u64)1)

enum Scc { KEPT, NONZERO, CARRY, OVERFLOW };
enum Flag {
    BITWISE_1 = 1,
    BITWISE_2 = 2,
    ACCUMULATES = 4,     // the destination is also the first source
    SHORT_IMMEDIATE = 8, // the last source is the encoding's low 16 bits
};
enum { RESULT, SOURCE_A, SOURCE_B, SOURCE_C, SCC_RESULT, SAVED_EXEC };

static u64 low_bits(u64 value, u64 count) { return count < 64 ? value & ((ONE << count) - 1) : value; }

static u64 extended(u64 value, u64 count) {
    u64 sign = count && count < 64 ? ONE << (count - 1) : 0;
    return (low_bits(value, count) ^ sign) - sign;
}

static u64 reversed(u64 value) {
    u64 result = 0;
    EACH_BIT(bit, value) result |= ONE << (63 - bit);
    return result;
}

// Choose a source, and set bit 32 if it is the first.
static u64 chosen(bool is_first, u64 a, u64 b) { return is_first ? (u32)a | ONE << 32 : (u32)b; }

#define OPCODE(name, kinds, scc, flags, result)                                                              \
    static u64 name(u64 a, __attribute__((unused)) u64 b, __attribute__((unused)) u64 c) {                   \
        return (u64)(result);                                                                                \
    }
#include "scalar_opcodes.h"

static const struct {
    u64 (*compute)(u64, u64, u64);
    enum Scc scc;
    u32 flags;
} OPCODES[] = {
#define OPCODE(name, kinds, scc, flags, result) {name, scc, flags},
#include "scalar_opcodes.h"
};

static const char *const ROWS[] = {
#define OPCODE(name, kinds, scc, flags, result) #name ";" kinds ";" #scc " | " #flags,
#include "scalar_opcodes.h"
};

EXPORT const char *scalar_opcode(u32 index) { return index < COUNT(ROWS) ? ROWS[index] : NULL; }

INLINE u64 source_in(const File *file, const Operand *operand, u64 constant) {
    u64 value = scalar_in(file, operand, constant);
    return operand->modifiers ? (u64)(i32)value : value;
}

// Find the result bits that depend on garbage. Where each depends on at most one bit of each source, it is
// enough to try every source's garbage as all zeros and as all ones.
static u64 spread(Wave *wave, const Instruction *at, const u64 *values) {
    u32 opcode = at->fields.scalar.opcode, bitwise = OPCODES[opcode].flags & (BITWISE_1 | BITWISE_2);
    u64 bits[3], found = 0, expected = OPCODES[opcode].compute(values[0], values[1], values[2]);
    for (size_t index = 0; index < 3; index++) {
        bits[index] = source_in(&wave->garbage, &at->operands[SOURCE_A + index], 0);
        if (bits[index] && index >= bitwise) return UINT64_MAX;
    }
    for (int ones = 0; ones < 4; ones++) {
        u64 a = ones & 1 ? values[0] | bits[0] : values[0] & ~bits[0];
        u64 b = ones & 2 ? values[1] | bits[1] : values[1] & ~bits[1];
        found |= OPCODES[opcode].compute(a, b, values[2]) ^ expected;
    }
    return found;
}

static void pass_garbage_on(Wave *wave, const Instruction *at, const u64 *values) {
    expose_garbage(wave);
    u64 bits = spread(wave, at, values);
    set_scalar(&wave->garbage, &at->operands[RESULT], bits);
    set_scalar(&wave->garbage, &at->operands[SCC_RESULT], bits != 0);
    if (at->operand_count > SAVED_EXEC) set_scalar(&wave->garbage, &at->operands[SAVED_EXEC], 0);
    settle_garbage(wave, first_origin(wave));
}

// Operands: the result; three sources; SCC if it is set. Those not needed are empty.
EXECUTOR(scalar_alu) {
    const Operand *operands = at->operands;
    u64 a = source_in(&wave->values, &operands[SOURCE_A], operands[SOURCE_A].constant);
    u64 b = source_in(&wave->values, &operands[SOURCE_B], operands[SOURCE_B].constant);
    u64 c = wave->values.s[SCC];
    if (garbage) pass_garbage_on(wave, at, (u64[]){a, b, c});
    u64 result = OPCODES[at->fields.scalar.opcode].compute(a, b, c);
    set_scalar(&wave->values, &operands[RESULT], result);
    switch (OPCODES[at->fields.scalar.opcode].scc) {
    case KEPT:
        break;
    case NONZERO:
        wave->values.s[SCC] = (operands[RESULT].count > 1 ? result : (u32)result) != 0;
        break;
    case CARRY:
        wave->values.s[SCC] = result >> 32 != 0;
        break;
    case OVERFLOW:
        wave->values.s[SCC] = result != (u64)(i32)result;
    }
}

// Operands: those of `scalar_alu`, with EXEC as the result and the second source; where the old EXEC goes.
EXECUTOR(save_exec) {
    u64 old = scalar_of(wave, &at->operands[RESULT]);
    execute_scalar_alu(wave, at, garbage);
    set_scalar(&wave->values, &at->operands[SAVED_EXEC], old);
}
