// What the vector ALU's engine and its opcodes share.
#pragma once

#include "machine.h"

// b16, b32 and b64 are bits that take the sign modifiers but are never flushed. A mask has a bit for each
// lane.
enum Kind {
    KIND_none,
    KIND_mask,
    KIND_u16,
    KIND_i16,
    KIND_b16,
    KIND_f16,
    KIND_bf16,
    KIND_u32,
    KIND_i32,
    KIND_b32,
    KIND_f32,
    KIND_u64,
    KIND_i64,
    KIND_b64,
    KIND_f64,
    // Results whose NaNs need not be replaced, as no arithmetic made them.
    KIND_exact_f16 = KIND_f16,
    KIND_exact_f32 = KIND_f32,
};

enum Flag {
    // These sources reach the result bit by bit. Garbage in another spoils the whole result.
    BITS_A = 1,
    BITS_B = 2,
    BITS_C = 4,
    CARRIES = 8, // garbage in them also spoils every bit above the lowest that it reaches
    // The first two sources each make this many bits of the result.
    PACKS_4 = 1 << 4,
    PACKS_8 = 2 << 4,
    PACKS_16 = 4 << 4,
    // Only Python reads the rest.
    ACCUMULATES = 0, // the destination is also the last source
    KEEPS_HALF = 0,  // a 16-bit result leaves the other half alone; CDNA's older opcodes zero it
    TRANSCENDENTAL = 0,
    DOT = 0,
    F64_FMA = 0,
    DIVIDE_FINISH = 0,
};

enum { MOST_SOURCES = 4 };

// One evaluation of an opcode, on raw bits. A result may be one of the sources.
typedef struct {
    const u32 *low[MOST_SOURCES], *high[MOST_SOURCES];
    u32 *result_low, *result_high, *carry;
    size_t lanes;
    bool saturates; // MODE.FP16_OVFL
} Evaluation;

typedef struct {
    void (*evaluate)(const Evaluation *);
    u8 result, has_carry, source_count, flags, sources[MOST_SOURCES];
} VectorOpcode;

extern const VectorOpcode VECTOR_OPCODES[];
