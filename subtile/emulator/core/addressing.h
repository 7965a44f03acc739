// Where each lane of a buffer, global or flat instruction goes in memory.
#pragma once

#include "machine.h"

// The operands of these instructions. Those that a form lacks are empty.
enum MemoryOperand {
    RECORD_INDEX,
    LANE_OFFSET, // for a global access with no base, the whole address
    BASE,        // or a buffer's descriptor
    SCALAR_OFFSET,
    DATA, // what is stored, or M0 for a load to LDS
    RESULT,
};

typedef struct {
    ALIGNED u64 addresses[MOST_LANES];
    u64 lanes;     // whose whole access happens
    bool is_cut;   // whether the buffer's end cuts some lane's access short
    u64 dwords[4]; // the lanes in which each dword happens
} Located;

void locate(Wave *wave, u32 size, bool garbage, Located *located);
void locate_globally(const Wave *wave, Located *located);
