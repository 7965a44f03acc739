// How the items of a load or store, one for each lane, map onto vector registers.

#include "items.h"

// For a transposed load in a wave of 32: the lanes in a group, and where each group's items lie, in turn.
typedef struct {
    u32 size, offsets[32];
} Groups;

const Items NO_GARBAGE = {{0}};

INLINE void split_words(size_t words, size_t lanes, const u32 *from, u32 *rows) {
    EACH_LANE(lane, lanes) {
#pragma GCC unroll 4
        for (size_t word = 0; word < words; word++) rows[word * lanes + lane] = from[lane * words + word];
    }
}

INLINE void join_words(size_t words, size_t lanes, const u32 *rows, u32 *to) {
    EACH_LANE(lane, lanes) {
#pragma GCC unroll 4
        for (size_t word = 0; word < words; word++) to[lane * words + word] = rows[word * lanes + lane];
    }
}

static void widen(const Transfer *transfer, size_t lanes, const Items *items, const u32 *old, u32 *row) {
    u32 sign = transfer->is_signed << (8 * transfer->size - 1);
    u32 shift = transfer->shift, loaded = transfer->loaded, kept = transfer->kept;
    if (transfer->size == 1) {
        EACH_LANE(lane, lanes)
            row[lane] = (((items->bytes[lane] ^ sign) - sign) << shift & loaded) | (old[lane] & kept);
    } else {
        EACH_LANE(lane, lanes)
            row[lane] = (((items->halves[lane] ^ sign) - sign) << shift & loaded) | (old[lane] & kept);
    }
}

// Write loaded items to the registers from `first` on, under EXEC.
void deliver(Wave *wave, File *file, size_t first, const Transfer *transfer, const Items *items) {
    ALIGNED u32 room[4 * MOST_LANES];
    size_t lanes = wave->size;
    u64 exec = exec_of(wave);
    u32 *registers = row_of(wave, file, first), *rows = exec == wave->all_lanes ? registers : room;
    switch (transfer->size) { // clang-format off
    case 16: split_words(4, lanes, items->words, rows); break;
    case 12: split_words(3, lanes, items->words, rows); break;
    case 8: split_words(2, lanes, items->words, rows); break;
    case 4: split_words(1, lanes, items->words, rows); break;
    default: widen(transfer, lanes, items, registers, rows);
    } // clang-format on
    for (size_t word = 0; rows == room && 4 * word < transfer->size; word++)
        write_row(wave, registers + word * lanes, room + word * lanes, exec);
}

// Read the items of a store from the registers from `first` on.
void collect(const Wave *wave, const File *file, size_t first, const Transfer *transfer, Items *items) {
    const u32 *rows = row_of(wave, file, first), shift = transfer->shift;
    size_t lanes = wave->size;
    switch (transfer->size) { // clang-format off
    case 16: join_words(4, lanes, rows, items->words); break;
    case 12: join_words(3, lanes, rows, items->words); break;
    case 8: join_words(2, lanes, rows, items->words); break;
    case 4: join_words(1, lanes, rows, items->words); break;
    case 2: EACH_LANE(lane, lanes) items->halves[lane] = (u16)(rows[lane] >> shift); break;
    default: EACH_LANE(lane, lanes) items->bytes[lane] = (u8)(rows[lane] >> shift);
    } // clang-format on
}

// Transpose `rows` by `group` elements of `bytes` bytes, once for each group of lanes.
INLINE void transpose_bytes(size_t bytes, size_t rows, size_t group, size_t lanes, const u8 *from, u8 *to) {
    for (size_t start = 0; start < lanes * rows * bytes; start += group * rows * bytes) {
#pragma omp simd
        for (size_t column = 0; column < group; column++) {
#pragma GCC unroll 8
            for (size_t row = 0; row < rows; row++)
                memcpy(to + start + (column * rows + row) * bytes,
                       from + start + (row * group + column) * bytes, bytes);
        }
    }
}

static void transpose_bits(size_t bits, size_t rows, size_t group, size_t lanes, const u8 *from, u8 *to) {
    memset(to, 0, lanes * rows * bits / 8 + 1);
    for (size_t lane = 0; lane < lanes; lane++) {
        for (size_t row = 0; row < rows; row++) {
            size_t source = ((lane - lane % group) * rows + row * group + lane % group) * bits;
            size_t target = (lane * rows + row) * bits;
            u32 pair = from[source / 8] | (u32)from[(source + bits - 1) / 8] << 8;
            u32 element = (pair >> source % 8 & ((1u << bits) - 1)) << target % 8;
            to[target / 8] |= (u8)element;
            to[target / 8 + 1] |= (u8)(element >> 8);
        }
    }
}

// Join what each group of lanes fetched, cut it into rows as long as the group, and give lane c column c.
// A group is 16 neighbours, unless the instruction has a table of `Groups`.
void transpose(const Wave *wave, const Transfer *transfer, Items *items) {
    const Groups *groups = wave->at->table;
    size_t group = groups ? groups->size : 16, size = transfer->size;
    Items fetched;
    size_t bits = transfer->transposed_bits, rows = (size_t)8 * transfer->size / bits, lanes = wave->size;
    if (groups) {
        BY_SIZE(size, gather_near, items->bytes, groups->offsets, UINT32_MAX, fetched.bytes);
    } else {
        memcpy(&fetched, items, lanes * size);
    }
    if (bits == 16) {
        group == 16 ? transpose_bytes(2, 4, 16, lanes, fetched.bytes, items->bytes)
                    : transpose_bytes(2, 8, 8, lanes, fetched.bytes, items->bytes);
    } else if (bits == 8) {
        group == 16 ? transpose_bytes(1, 8, 16, lanes, fetched.bytes, items->bytes)
                    : transpose_bytes(1, 8, 8, lanes, fetched.bytes, items->bytes);
    } else {
        transpose_bits(bits, rows, group, lanes, fetched.bytes, items->bytes);
    }
}

// Name the garbage that a load of clean items leaves in its destination.
Origin origin_after_load(const Wave *wave, const Operand *result) {
    size_t number = result->first;
    while (number + 1 < (size_t)result->first + result->count && !has(wave->tainted, number)) number++;
    return (Origin){result->role & ROLE_MERGE ? ORIGIN_HALF : ORIGIN_LANE, (u32)number, NULL};
}
