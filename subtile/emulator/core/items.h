// Copying each lane's item from or to its own place. Use these through `BY_SIZE`.
#pragma once

#include "machine.h"

// Lanes that are not in `lanes` are left alone.
#define DEFINE_COPIES(suffix, Place)                                                                         \
    INLINE void gather_##suffix(size_t size, const u8 *memory, const Place *places, u64 lanes, u8 *items) {  \
        EACH_ACTIVE(lane, lanes, memcpy(items + lane * size, memory + places[lane], size));                  \
    }                                                                                                        \
    INLINE void scatter_##suffix(size_t size, u8 *memory, const Place *places, u64 lanes, const u8 *items) { \
        EACH_ACTIVE(lane, lanes, memcpy(memory + places[lane], items + lane * size, size));                  \
    }

// Run a statement for each lane of a mask, in order. Whole waves take a quicker loop.
#define EACH_ACTIVE(lane, lanes, ...)                                                                        \
    if ((lanes) == UINT64_MAX || (lanes) == UINT32_MAX) {                                                    \
        for (size_t lane##_first = 0; lane##_first < ((lanes) >> 32 ? 64u : 32u); lane##_first += 8) {       \
            _Pragma("GCC unroll 8") for (size_t lane = lane##_first; lane < lane##_first + 8; lane++)        \
                __VA_ARGS__;                                                                                 \
        }                                                                                                    \
    } else                                                                                                   \
        EACH_BIT(lane, lanes) __VA_ARGS__

DEFINE_COPIES(near, u32)
DEFINE_COPIES(far, u64)

typedef u64 Chunk __attribute__((vector_size(16)));

INLINE Chunk chunk_at(const u8 *bytes, size_t size) {
    Chunk chunk = {0, 0};
    if (size > 8) return memcpy(&chunk, bytes, size), chunk;
    u64 low = 0;
    memcpy(&low, bytes, size);
    return (Chunk){low, 0};
}

// Find whether any lane's item has a bit set.
INLINE bool any_set(size_t size, const u8 *memory, const u32 *places, u64 lanes) {
    Chunk found = {0, 0};
    EACH_ACTIVE(lane, lanes, found |= chunk_at(memory + places[lane], size));
    return found[0] | found[1];
}

INLINE void fill_items(size_t size, u8 *memory, const u32 *places, u64 lanes, u8 byte) {
    Chunk bytes = {byte * (UINT64_MAX / 255), byte * (UINT64_MAX / 255)};
    EACH_ACTIVE(lane, lanes, memcpy(memory + places[lane], &bytes, size));
}
