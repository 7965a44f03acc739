// Reads and writes of the local data share. Uninitialised bits pass through it as they do through registers.

#include "items.h"

static Span span_of(const Wave *wave, const u32 *addresses, u64 lanes) {
    u32 least = UINT32_MAX, most = 0;
    if (lanes == wave->all_lanes) {
#pragma omp simd reduction(min : least) reduction(max : most)
        for (size_t lane = 0; lane < wave->size / 16 * 16; lane++) {
            least = MIN(least, addresses[lane]);
            most = MAX(most, addresses[lane]);
        }
    } else {
        EACH_BIT(lane, lanes) least = MIN(least, addresses[lane]), most = MAX(most, addresses[lane]);
    }
    return (Span){least, most};
}

// On CDNA5, Triton turns a lane's write off with an address near 2^31, which no mistake is likely to give.
u64 lanes_turned_off(const Wave *wave, const u32 *addresses) {
    if (wave->machine->launch.kernel.descriptors != DESCRIPTORS_CDNA5) return 0;
    return lanes_below(wave, addresses, 0x81000000) & ~lanes_below(wave, addresses, 0x7F000000);
}

// Check and record an access, and give the lanes that make it. Beyond the allocation, the hardware reads zero
// and drops a write.
static u64 locate(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size,
                  const Items *written) {
    u32 limit = wave->machine->launch.lds_bytes;
    Span span = span_of(wave, addresses, lanes);
    if (lanes && (u64)span.last + size > limit) {
        u64 inside = lanes & lanes_below(wave, addresses, (i64)limit - size + 1);
        u64 strays = lanes & ~inside & ~(written ? lanes_turned_off(wave, addresses) : 0);
        u32 lane = strays ? lowest(strays) : 0;
        if (strays && wave->checks & CHECK_BOUNDS && (written || wave->checks & CHECK_LDS_READ_RANGE))
            FAIL(wave, "bounds", "lane %u %s %u bytes at LDS address %u, outside the allocation of %u bytes",
                 lane, written ? "writes" : "reads", size, addresses[lane], limit);
        lanes = inside;
        span = span_of(wave, addresses, lanes);
    }
    if (wave->machine->launch.is_traced) {
        u64 wide[MOST_LANES] = {0};
        EACH_BIT(lane, lanes) wide[lane] = addresses[lane];
        trace_access(wave, SPACE_LDS, written, size, wide, lanes);
    }
    if (lanes && wave->checks & CHECK_RACE)
        note_lds_access(wave, route, addresses, lanes, size, (Span){span.first, span.last + size - 1},
                        written);
    return lanes;
}

INLINE void scatter_clean(size_t size, const Workgroup *workgroup, const u32 *addresses, u64 lanes,
                          const u8 *items) {
    u8 *values = workgroup->lds, *garbage = workgroup->lds_garbage;
    EACH_ACTIVE(lane, lanes, {
        size_t address = addresses[lane];
        memcpy(values + address, items + lane * size, size);
        memset(garbage + address, 0, size);
    });
}

// `garbage` may be null.
static void write_lds(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size,
                      const Items *items, const Items *garbage) {
    lanes = locate(wave, route, addresses, lanes, size, items);
    const Workgroup *workgroup = wave->workgroup;
    BY_SIZE(size, scatter_clean, workgroup, addresses, lanes, items->bytes);
    if (garbage) scatter_near(size, workgroup->lds_garbage, addresses, lanes, garbage->bytes);
}

static void add_offset(const Wave *wave, const Instruction *at, size_t piece, u32 *addresses) {
    const u32 *base = values_of(wave, &at->operands[0]), offset = at->fields.lds.offsets[piece];
    size_t lanes = wave->size;
    EACH_LANE(lane, lanes) addresses[lane] = base[lane] + offset;
}

static void require_transposable(Wave *wave, const u32 *addresses, u32 size) {
    require_all_or_no_lanes(wave, "a transposed read needs every lane on in EXEC");
    u32 alignment = size == 8 ? 8 : 4;
    ALIGNED Row excess;
    size_t lanes = wave->size;
    EACH_LANE(lane, lanes) excess[lane] = addresses[lane] & (alignment - 1);
    EACH_BIT(lane, exec_of(wave) & nonzero_lanes(wave, excess))
        uncertain(wave, "a transposed read needs %u-byte alignment; lane %zu has %u", alignment, (size_t)lane,
                  addresses[lane]);
}

// Gather each lane's item, and find whether any has garbage.
INLINE bool gather_and_check(size_t size, const Workgroup *workgroup, const u32 *addresses, u64 lanes,
                             u8 *items) {
    const u8 *values = workgroup->lds, *garbage = workgroup->lds_garbage;
    Chunk found = {0, 0};
    EACH_ACTIVE(lane, lanes, {
        size_t address = addresses[lane];
        found |= chunk_at(garbage + address, size);
        memcpy(items + lane * size, values + address, size);
    });
    return found[0] | found[1];
}

void copy_to_lds(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size,
                 const Items *items) {
    write_lds(wave, route, addresses, lanes, size, items, NULL);
}

// Read items that go straight to global memory.
void copy_from_lds(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size, Items *items) {
    lanes = locate(wave, route, addresses, lanes, size, NULL);
    *items = NO_GARBAGE;
    if (gather_and_check(size, wave->workgroup, addresses, lanes, items->bytes))
        garbage_reaches(wave, (Origin){ORIGIN_LDS, 0, wave->at}, "a stored result", 0);
}

static void deliver_piece(Wave *wave, File *file, size_t piece, Items *items) {
    const Transfer *transfer = &wave->at->fields.lds.transfer;
    if (transfer->transposed_bits) transpose(wave, transfer, items);
    deliver(wave, file, wave->at->operands[1].first + piece * transfer->size / 4, transfer, items);
}

// Operands: the address; the result, which holds one piece or two.
EXECUTOR(lds_load) {
    u32 size = at->fields.lds.transfer.size;
    size_t pieces = at->fields.lds.pieces > 1 ? 2 : 1;
    if (garbage) require_clean(wave, &at->operands[0], "an LDS address", exec_of(wave));
    issue_lds(wave, ROUTE_DS);
    ALIGNED Row addresses[2];
    Items items[2];
    u64 lanes[2];
    bool finds_garbage = false;
    for (size_t piece = 0; piece < pieces; piece++) {
        add_offset(wave, at, piece, addresses[piece]);
        if (at->fields.lds.transfer.transposed_bits) require_transposable(wave, addresses[piece], size);
        lanes[piece] = locate(wave, ROUTE_DS, addresses[piece], exec_of(wave), size, NULL);
        if (lanes[piece] != wave->all_lanes) items[piece] = NO_GARBAGE;
        finds_garbage |= BY_SIZE(size, gather_and_check, wave->workgroup, addresses[piece], lanes[piece],
                                 items[piece].bytes);
    }
    for (size_t piece = 0; piece < pieces; piece++) deliver_piece(wave, &wave->values, piece, &items[piece]);
    if (!garbage && !finds_garbage) return;
    expose_garbage(wave);
    for (size_t piece = 0; piece < pieces; piece++) {
        items[piece] = NO_GARBAGE;
        BY_SIZE(size, gather_near, wave->workgroup->lds_garbage, addresses[piece], lanes[piece],
                items[piece].bytes);
        deliver_piece(wave, &wave->garbage, piece, &items[piece]);
    }
    settle_garbage(wave,
                   finds_garbage ? (Origin){ORIGIN_LDS, 0, at} : origin_after_load(wave, &at->operands[1]));
}

// Operands: the address; the data of each piece.
EXECUTOR(lds_store) {
    const Transfer *transfer = &at->fields.lds.transfer;
    if (garbage) {
        require_clean(wave, &at->operands[0], "an LDS address", exec_of(wave));
        expose_garbage(wave);
    }
    issue_lds(wave, ROUTE_DS);
    for (size_t piece = 0; piece < at->fields.lds.pieces; piece++) {
        ALIGNED Row addresses;
        Items items, bits;
        add_offset(wave, at, piece, addresses);
        collect(wave, &wave->values, at->operands[1 + piece].first, transfer, &items);
        if (garbage) collect(wave, &wave->garbage, at->operands[1 + piece].first, transfer, &bits);
        write_lds(wave, ROUTE_DS, addresses, exec_of(wave), transfer->size, &items, garbage ? &bits : NULL);
    }
}
