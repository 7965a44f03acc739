// A decoded instruction, as Python hands it to the core. `records.py` is the other end.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

// The numbering of `hardware.py`. Loading a block moves the AGPRs down, to follow the kernel's last VGPR.
enum { EXEC = 126, SCC = 128, MODE = 129, VGPR = 256, AGPR = 1280, REGISTERS = 1536 };
enum { F32_DENORMAL_SHIFT = 4, F16_DENORMAL_SHIFT = 6, KEEP_DENORMALS = 0xF0, FP16_OVERFLOW = 1 << 23 };
enum { MOST_COUNTERS = 8, MOST_LANES = 64 };

// Those bits of `operation.Trait` that the core reads.
enum Trait {
    TRAIT_STORE = 1 << 9,
    TRAIT_FLAT = 1 << 10,
    TRAIT_LOW_HALF = 1 << 19,
    TRAIT_HIGH_HALF = 1 << 20,
    TRAIT_ATOMIC = 1 << 21,
    TRAIT_COHERENT = 1 << 22,
    TRAIT_WRITES_BACK = 1 << 23,
    TRAIT_INVALIDATES_SHARED = 1 << 24,
    TRAIT_INVALIDATES_OWN = 1 << 25,
    TRAIT_INVALIDATES_SCALAR = 1 << 26,
};

enum Role { ROLE_READ = 1, ROLE_WRITE = 2, ROLE_MERGE = 4, ROLE_DATA = 8 };
enum Modifier { MODIFIER_NEGATE = 1, MODIFIER_ABSOLUTE = 2, MODIFIER_SIGN_EXTEND = 4, MODIFIER_PRESERVE = 8 };

// A run of registers or, if `count` is 0, a constant. An instruction lists every register that it touches.
typedef struct {
    u16 first;
    u8 count;
    u8 role;
    u8 shift, width; // a field of the register, unless `width` is 0
    u16 modifiers;
    u64 constant;
} Operand;

// How the items of a load or store, one for each lane, map onto registers.
typedef struct {
    u32 size; // in bytes
    u32 is_signed;
    u32 shift;           // 16 for the forms that use a register's upper half
    u32 kept;            // the bits of the register that a load leaves alone
    u32 loaded;          // and those that it fills
    u32 transposed_bits; // the width of the elements that a load transposes, or 0
} Transfer;

enum Addressing { ADDRESSING_BUFFER, ADDRESSING_INDEXED, ADDRESSING_GLOBAL };

// What an executor needs besides the operands. Each member is a run of 32-bit words.
typedef union {
    u32 words[10];
    struct {
        u32 opcode, is_move;
    } scalar;
    struct {
        u32 opcodes[2], parts;
        u32 is_plain; // whole 32-bit registers, no modifier, and no part reads another's result
        u32 clamps;
    } vector;
    struct {
        Transfer transfer;
        u32 pieces, offsets[2];
    } lds;
    struct {
        Transfer transfer;
        u32 addressing;
        i32 offset;
        u32 atomic;
        u32 offset_scale; // CDNA5: what a global access multiplies its signed offsets by. Otherwise 0
    } memory;
    struct {
        i32 offset;
        u32 if_zero;
    } branch;
    struct {
        u32 field, value;
        u32 sets_issue_mode, issue_mode;
    } mode;
    struct {
        u32 width, is_across, reads_inactive, offset, pushes;
    } lanes;
    struct {
        u32 narrow, wide;          // formats of `matrix.h`
        u32 first_lane, shifts[2]; // of the scales, for each half of the wave
    } eight;
    i32 counts[MOST_COUNTERS]; // of a wait; negative for the counters that it ignores
    u32 is_counted;
    u32 is_out_of_bounds;
    u32 indexed_operands;
} Fields;

// Its operands follow it.
typedef struct {
    u16 executor;
    u8 operand_count;
    u8 encoding_size;
    u32 traits;
    const void *table; // a lane map or a matrix layout, which Python keeps alive
    Fields fields;
} Record;
