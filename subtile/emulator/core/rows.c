// Vector registers under lane masks.

#include "machine.h"

void fill_row(const Wave *wave, u32 *row, u32 value) {
    size_t size = wave->size;
    EACH_LANE(lane, size) row[lane] = value;
}

void write_row(const Wave *wave, u32 *row, const u32 *values, u64 lanes) {
    for (size_t half = 0; half < wave->size; half += 32) {
        u32 on = (u32)(lanes >> half), *to = row + half;
        const u32 *from = values + half;
#pragma omp simd
        for (u32 lane = 0; lane < 32; lane++) {
            u32 taken = -(on >> lane & 1);
            to[lane] = (from[lane] & taken) | (to[lane] & ~taken);
        }
    }
}

// Set each lane to its bit of a mask.
void expand_mask(const Wave *wave, u32 *row, u64 lanes) {
    for (size_t half = 0; half < wave->size; half += 32) {
        u32 on = (u32)(lanes >> half), *to = row + half;
#pragma omp simd
        for (u32 lane = 0; lane < 32; lane++) to[lane] = on >> lane & 1;
    }
}

u64 lanes_below(const Wave *wave, const u32 *row, i64 limit) {
    if (limit <= 0 || limit > UINT32_MAX) return limit > 0 ? wave->all_lanes : 0;
    u64 lanes = 0;
    for (size_t half = 0; half < wave->size; half += 32) {
        u32 found = 0, bound = (u32)limit;
        const u32 *from = row + half;
#pragma omp simd reduction(| : found)
        for (u32 lane = 0; lane < 32; lane++) found |= (u32)(from[lane] < bound) << lane;
        lanes |= (u64)found << half;
    }
    return lanes;
}

u64 nonzero_lanes(const Wave *wave, const u32 *row) { return wave->all_lanes & ~lanes_below(wave, row, 1); }
