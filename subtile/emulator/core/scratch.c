// Each lane's private memory, to which compilers spill registers.

#include "items.h"

enum Operands { LANE_OFFSET, SCALAR_OFFSET, DATA };

static size_t bytes_of(const Wave *wave) { return wave->size * wave->machine->launch.kernel.scratch_bytes; }

// Issue the instruction, and give each lane's place in the wave's scratch memory. Its garbage follows that.
static u8 *locate(Wave *wave, u64 *places) {
    const Operand *operands = wave->at->operands;
    u64 exec = exec_of(wave);
    require_clean(wave, &operands[LANE_OFFSET], "an address", exec);
    require_clean(wave, &operands[SCALAR_OFFSET], "an address", exec);
    issue_vector(wave);
    i64 limit = wave->machine->launch.kernel.scratch_bytes;
    EACH_BIT(lane, exec) {
        i64 offset = wave->at->fields.memory.offset + (i64)(u32)scalar_of(wave, &operands[SCALAR_OFFSET]);
        if (operands[LANE_OFFSET].count) offset += values_of(wave, &operands[LANE_OFFSET])[lane];
        if (offset < 0 || offset + wave->at->fields.memory.transfer.size > limit)
            FAIL(wave, "bounds", "scratch offset %ld is outside the %ld bytes that are declared",
                 (long)offset, (long)limit);
        places[lane] = lane * (u64)limit + (u64)offset;
    }
    if (!wave->has_scratch) {
        wave->scratch.size = 0;
        u8 *bytes = required(wave->machine, extend(&wave->scratch, 2 * bytes_of(wave)));
        memset(bytes, 0, bytes_of(wave));
        memset(bytes + bytes_of(wave), wave->checks & CHECK_UNINITIALISED ? 0xFF : 0, bytes_of(wave));
        wave->has_scratch = true;
    }
    return wave->scratch.bytes;
}

// Operands: an offset for each lane; one for the wave; the result.
EXECUTOR(scratch_load) {
    const Transfer *transfer = &at->fields.memory.transfer;
    u64 places[MOST_LANES] = {0};
    const u8 *memory = locate(wave, places);
    expose_garbage(wave);
    for (size_t part = 0; part < 2; part++) {
        Items items = {{0}};
        gather_far(transfer->size, memory + part * bytes_of(wave), places, exec_of(wave), items.bytes);
        deliver(wave, part ? &wave->garbage : &wave->values, at->operands[DATA].first, transfer, &items);
    }
    settle_garbage(wave, (Origin){ORIGIN_SCRATCH, 0, at});
}

// Operands: an offset for each lane; one for the wave; the data.
EXECUTOR(scratch_store) {
    const Transfer *transfer = &at->fields.memory.transfer;
    u64 places[MOST_LANES] = {0};
    u8 *memory = locate(wave, places);
    expose_garbage(wave);
    for (size_t part = 0; part < 2; part++) {
        Items items;
        collect(wave, part ? &wave->garbage : &wave->values, at->operands[DATA].first, transfer, &items);
        scatter_far(transfer->size, memory + part * bytes_of(wave), places, exec_of(wave), items.bytes);
    }
}
