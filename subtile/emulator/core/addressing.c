#include "addressing.h"

enum { RDNA_STRUCTURED = 0, RDNA_RAW = 3 }; // the other two range-check modes ask only that there is a buffer
#define ADDS_THREAD_ID_OR_IS_IMAGE (1u << 23 | 3u << 30)
#define UNLIMITED ((i64)1 << 40)

// The sources give two readings of a buffer's range check.
typedef struct {
    u64 base;  // with soffset
    i64 limit; // if soffset is left out
    i64 room;  // if it counts
    u32 stride;
} Resource;

static bool is_cdna5(const Wave *wave) {
    return wave->machine->launch.kernel.descriptors == DESCRIPTORS_CDNA5;
}

// CDNA5 has 57 bits of base and 45 of size. Its offsets do not wrap at 32 bits, so the immediate joins
// soffset.
static Resource wide_resource_of(Wave *wave) {
    const u32 *words = &wave->values.s[wave->at->operands[BASE].first];
    if (words[3] >> 28)
        FAIL(wave, "unmodelled", "the emulator does not model swizzled, structured or image descriptors");
    u64 start =
        (u64)(u32)scalar_of(wave, &wave->at->operands[SCALAR_OFFSET]) + (u32)wave->at->fields.memory.offset;
    i64 room = (i64)(words[1] >> 25 | (u64)words[2] << 7 | (u64)(words[3] & 63) << 39) - (i64)start;
    return (Resource){(words[0] | (u64)(words[1] & 0x1FFFFFF) << 32) + start, room, room, 0};
}

static Resource resource_of(Wave *wave) {
    if (is_cdna5(wave)) return wide_resource_of(wave);
    const Kernel *kernel = &wave->machine->launch.kernel;
    const u32 *words = &wave->values.s[wave->at->operands[BASE].first], size = words[2], flags = words[3];
    u32 soffset = (u32)scalar_of(wave, &wave->at->operands[SCALAR_OFFSET]);
    bool is_rdna = kernel->descriptors == DESCRIPTORS_RDNA;
    if (words[1] >> (is_rdna ? 30 : 31) || flags & ADDS_THREAD_ID_OR_IS_IMAGE)
        FAIL(wave, "unmodelled", "the emulator does not model swizzled, per-thread or image descriptors");
    Resource resource = {(words[0] | (u64)(words[1] & 0xFFFF) << 32) + soffset, 0, 0,
                         words[1] >> 16 & 0x3FFF};
    u32 format = is_rdna ? flags >> 12 & 63 : flags >> 15 & 15, mode = is_rdna ? flags >> 28 & 3 : RDNA_RAW;
    if (!format || !size) return resource; // a descriptor with no format is unbound
    if (mode == RDNA_RAW) {
        resource.room = (i64)size - soffset;
        resource.limit = kernel->soffset_is_in_range_check ? resource.room : size;
    } else {
        resource.limit = resource.room = mode == RDNA_STRUCTURED ? resource.stride : UNLIMITED;
    }
    return resource;
}

// A lane whose known bits already put it out of range goes nowhere, so its garbage does no harm.
static void require_clean_buffer_address(Wave *wave) {
    const Operand *operands = wave->at->operands, *offset = &operands[LANE_OFFSET];
    for (size_t index = BASE; index <= SCALAR_OFFSET; index++)
        require_clean(wave, &operands[index], "a buffer descriptor or offset", exec_of(wave));
    if (!offset->count || !has(wave->tainted, offset->first)) return;
    expose_garbage(wave);
    const u32 *values = values_of(wave, offset), *garbage = row_of(wave, &wave->garbage, offset->first);
    ALIGNED Row smallest;
    EACH_LANE(lane, wave->size) smallest[lane] = values[lane] & ~garbage[lane];
    require_clean(wave, offset, "an address",
                  exec_of(wave) & lanes_below(wave, smallest, resource_of(wave).limit));
}

// Find the lanes in which one piece is in range. That is uncertain where the two readings differ.
static u64 piece_in_range(Wave *wave, const Resource *resource, const u32 *offsets, u64 lanes, i64 start,
                          i64 size) {
    u64 strict = lanes & lanes_below(wave, offsets, resource->room - start - size + 1);
    u64 doubtful = strict ^ (lanes & lanes_below(wave, offsets, resource->limit - start));
    if (!doubtful) return strict;
    long offset = offsets[lowest(doubtful)] + start, soffset = resource->limit - resource->room;
    if (offset < resource->room) {
        uncertain(
            wave,
            "the result in lane %u is uncertain: %ld bytes at offset %ld straddle the buffer's limit of %ld",
            lowest(doubtful), (long)size, offset + soffset, (long)resource->limit);
    } else {
        uncertain(wave,
                  "the result in lane %u is uncertain: offset %ld is below %ld only if soffset %ld is not "
                  "range-checked",
                  lowest(doubtful), offset, (long)resource->limit, soffset);
    }
    return strict;
}

static void add_offsets(const Wave *wave, u32 *offsets) {
    const Operand *operand = &wave->at->operands[LANE_OFFSET];
    const u32 *given = operand->count ? values_of(wave, operand) : NO_GARBAGE.words;
    u32 immediate = is_cdna5(wave) ? 0 : (u32)wave->at->fields.memory.offset;
    size_t lanes = wave->size;
    EACH_LANE(lane, lanes) offsets[lane] = given[lane] + immediate;
}

// A raw buffer has an offset for each lane, and a range check on bytes.
static void locate_in_buffer(Wave *wave, u32 size, Located *located) {
    Resource resource = resource_of(wave);
    if (!(wave->checks & CHECK_SOFFSET_RANGE)) resource.limit = resource.room;
    ALIGNED Row offsets;
    add_offsets(wave, offsets);
    size_t lanes = wave->size;
    EACH_LANE(lane, lanes) located->addresses[lane] = resource.base + offsets[lane];
    u64 exec = exec_of(wave);
    located->lanes = exec & lanes_below(wave, offsets, resource.room - size + 1);
    if (located->lanes == exec) return;
    u64 started = exec & lanes_below(wave, offsets, resource.limit);
    if (started == located->lanes) return;
    for (u32 start = 0; start < size; start += 4)
        located->dwords[start / 4] = piece_in_range(wave, &resource, offsets, started, start, MIN(size, 4));
    located->is_cut = size > 4;
}

// In a structured buffer each lane names a record, and the range check counts records.
static void locate_in_records(Wave *wave, Located *located) {
    Resource resource = resource_of(wave);
    if (!resource.stride)
        FAIL(wave, "unmodelled", "the emulator does not model idxen on a buffer with no stride");
    const u32 *indices = values_of(wave, &wave->at->operands[RECORD_INDEX]);
    ALIGNED Row offsets;
    add_offsets(wave, offsets);
    EACH_LANE(lane, wave->size)
        located->addresses[lane] = resource.base + (u32)(indices[lane] * resource.stride + offsets[lane]);
    located->lanes = exec_of(wave) & lanes_below(wave, indices, resource.limit);
}

// A global access has a 64-bit address for each lane, or a scalar base and a 32-bit offset for each lane.
void locate_globally(const Wave *wave, Located *located) {
    const Operand *base = &wave->at->operands[BASE];
    const u32 *low = values_of(wave, &wave->at->operands[LANE_OFFSET]);
    const u32 *high = base->count ? NO_GARBAGE.words : low + wave->size;
    u64 start = scalar_of(wave, base) + (u64)(i64)wave->at->fields.memory.offset;
    size_t lanes = wave->size;
    i64 scale = base->count ? wave->at->fields.memory.offset_scale : 0;
    if (scale) {
        EACH_LANE(lane, lanes) located->addresses[lane] = start + (u64)((i32)low[lane] * scale);
    } else {
        EACH_LANE(lane, lanes) located->addresses[lane] = start + (low[lane] | (u64)high[lane] << 32);
    }
    located->lanes = exec_of(wave);
}

// Issue the instruction, and find where it goes.
void locate(Wave *wave, u32 size, bool garbage, Located *located) {
    const Instruction *at = wave->at;
    u32 addressing = at->fields.memory.addressing;
    if (garbage && addressing == ADDRESSING_BUFFER) require_clean_buffer_address(wave);
    for (size_t index = 0; garbage && addressing != ADDRESSING_BUFFER && index <= SCALAR_OFFSET; index++)
        require_clean(wave, &at->operands[index], "an address", exec_of(wave));
    issue_vector(wave);
    located->is_cut = false;
    if (addressing == ADDRESSING_BUFFER) {
        locate_in_buffer(wave, size, located);
    } else if (addressing == ADDRESSING_INDEXED) {
        locate_in_records(wave, located);
    } else {
        locate_globally(wave, located);
    }
    if (!located->is_cut)
        for (size_t dword = 0; dword < 4; dword++) located->dwords[dword] = located->lanes;
    if (wave->machine->launch.is_traced)
        trace_access(wave, SPACE_GLOBAL, at->traits & TRAIT_STORE, size, located->addresses,
                     located->dwords[0]);
}
