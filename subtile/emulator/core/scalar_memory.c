// Scalar loads, stores and atomics.

#include "machine.h"

enum Operands { BASE, OFFSET, DATA, RESULT };
enum { LARGEST_ARGUMENT_SEGMENT = 1 << 20 };

// Issue the instruction, and put its address in the first lane.
static void locate(Wave *wave, bool garbage, u64 *addresses) {
    const Instruction *at = wave->at;
    for (size_t index = BASE; garbage && index <= DATA; index++)
        require_clean(wave, &at->operands[index], index == DATA ? "a stored result" : "an address", 1);
    issue_scalar(wave);
    u64 offset = scalar_of(wave, &at->operands[OFFSET]) * MAX(at->fields.memory.offset_scale, 1);
    offset += (u64)(i64)at->fields.memory.offset;
    u64 alignment = MIN(at->fields.memory.transfer.size, 4);
    addresses[0] = (scalar_of(wave, &at->operands[BASE]) + offset) & INT64_MAX & -alignment;
    if (wave->machine->launch.is_traced)
        trace_access(wave, SPACE_SCALAR, at->traits & TRAIT_STORE, at->fields.memory.transfer.size, addresses,
                     1);
}

// Give the first undeclared byte of a load of arguments, or `size`. Compilers widen loads past the last
// argument, which is harmless if the excess goes unused.
static size_t first_undeclared(Wave *wave, u64 offset, size_t size) {
    const Launch *launch = &wave->machine->launch;
    if (offset >= LARGEST_ARGUMENT_SEGMENT || !launch->undeclared) return size;
    size_t first = size, count = 0;
    for (size_t byte = size; byte--;)
        if (offset + byte >= launch->argument_bytes || launch->undeclared[offset + byte])
            first = byte, count++;
    if (count == size)
        FAIL(wave, "argument", "the %zu bytes at offset %zu are not an argument that the metadata declares",
             size, (size_t)offset);
    return first;
}

// Operands: the base; the offset; nothing; the result.
EXECUTOR(scalar_load) {
    const Launch *launch = &wave->machine->launch;
    ALIGNED u64 addresses[16] = {0};
    locate(wave, garbage, addresses);
    size_t size = at->fields.memory.transfer.size, first = at->operands[RESULT].first;
    u64 offset = addresses[0] - launch->arguments;
    size_t undeclared = first_undeclared(wave, offset, size);
    Items items;
    load_global(wave, addresses, 1, (u32)size, &items);
    u32 sign = at->fields.memory.transfer.is_signed << (8 * size - 1) % 32;
    wave->values.s[first] = 0;
    memcpy(&wave->values.s[first], &items, size);
    wave->values.s[first] = (wave->values.s[first] ^ sign) - sign;
    if (undeclared == size) return;
    memcpy(&wave->garbage.s[first], launch->undeclared + offset, size);
    settle_garbage(wave, (Origin){ORIGIN_ARGUMENT, (u32)(offset + undeclared), at});
}

// Operands: the base; the offset; the data.
EXECUTOR(scalar_store) {
    ALIGNED u64 addresses[16] = {0};
    locate(wave, garbage, addresses);
    Items items;
    memcpy(&items, &wave->values.s[at->operands[DATA].first], at->fields.memory.transfer.size);
    store_global(wave, addresses, 1, at->fields.memory.transfer.size, &items);
}

// Operands: the base; the offset; the data; the old value, or nothing.
EXECUTOR(scalar_atomic) {
    ALIGNED u64 addresses[16] = {0};
    locate(wave, garbage, addresses);
    u32 size = at->fields.memory.transfer.size;
    Items operands[2], found;
    memcpy(&operands[0], &wave->values.s[at->operands[DATA].first], size);
    memcpy(&operands[1], &wave->values.s[at->operands[DATA].first + size / 4], size);
    update_global(wave, addresses, 1, size, operands, &found);
    if (at->operands[RESULT].count) memcpy(&wave->values.s[at->operands[RESULT].first], &found, size);
}
