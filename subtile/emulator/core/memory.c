// Global memory: finds the region of each lane's address, checks the access, and makes it.

#include "machine.h"

enum { LARGEST_FLAG = 8 };

typedef struct {
    ALIGNED u64 offsets[MOST_LANES];
    Access access;
} Piece;

static Region *region_at(const Launch *launch, u64 address) {
    size_t low = 0, high = launch->region_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(launch->regions[middle].base <= address ? &low : &high) = middle;
    }
    return &launch->regions[low];
}

// Take from `lanes` those that lie in the region of the first.
static void take_piece(Wave *wave, const u64 *addresses, u64 *lanes, u32 size, Piece *piece) {
    u32 first = lowest(*lanes);
    Region *region = region_at(&wave->machine->launch, addresses[first]);
    u64 base = region->base, room = region->size >= size ? region->size - size + 1 : 0, inside = 0;
    size_t count = *lanes >> 32 ? 64 : *lanes >> 16 ? 32 : 16;
#pragma omp simd reduction(| : inside)
    for (size_t lane = 0; lane < count / 16 * 16; lane++) {
        piece->offsets[lane] = addresses[lane] - base;
        inside |= (u64)(addresses[lane] - base < room) << lane;
    }
    if (!(inside >> first & 1))
        FAIL(wave, "bounds", "a %u-byte %s by lane %u is outside every array: {address %zu}", size,
             wave->at->traits & TRAIT_STORE ? "store" : "load", first, (size_t)addresses[first]);
    piece->access = (Access){region, wave->at, wave->number, *lanes & inside, wave->clock, size};
    *lanes &= ~inside;
}

static void require_declared(Wave *wave, const Piece *piece) {
    EACH_BIT(lane, piece->access.lanes) {
        for (size_t byte = piece->offsets[lane]; byte < piece->offsets[lane] + piece->access.size; byte++)
            if (piece->access.region->undeclared[byte])
                FAIL(wave, "argument", "byte %zu is not part of an argument that the metadata declares",
                     byte);
    }
}

static void require_writable(Wave *wave, const Piece *piece) {
    const Region *region = piece->access.region;
    if (region->writable_count && region->writable[1] - region->writable[0] == region->size) return;
    EACH_BIT(lane, piece->access.lanes) {
        const u64 *range = region->writable, *end = range + 2 * region->writable_count,
                  offset = piece->offsets[lane];
        while (range < end && (offset < range[0] || offset + piece->access.size > range[1])) range += 2;
        if (range == end) FAIL(wave, "bounds", "lane %zu stores to a read-only array", (size_t)lane);
    }
}

// Report the launch's first read of bytes that nothing has written. The host can write to them unseen, so
// they must also still hold what new memory does.
static void check_initialised(Wave *wave, const Piece *piece) {
    const Region *region = piece->access.region;
    Fault *report = &wave->machine->report.unwritten_read;
    if (!region->initialised || report->kind[0]) return;
    EACH_BIT(lane, piece->access.lanes) {
        size_t start = piece->offsets[lane], end = start + piece->access.size, first = end;
        for (size_t byte = end; byte-- > start;) {
            if (region->initialised[byte]) continue;
            first = region->host[byte] == (byte < region->dirty_bytes ? 0xFF : 0) ? byte : end;
            if (first == end) break;
        }
        if (first == end) continue;
        if (wave->machine->speculates) stop(wave->machine, STOP_GAVE_UP);
        describe(report, wave->number, wave->at, NULL, "uninitialised",
                 "lane %zu reads global memory that nothing has written: {address %zu}", (size_t)lane,
                 (size_t)(region->base + first));
        return;
    }
}

// A wave that reads the same values from the same places again is probably waiting for a flag.
static void note_poll(Wave *wave, const u64 *addresses, u64 lanes, u32 size, const Items *items) {
    u64 seen = lanes;
    EACH_BIT(lane, lanes) {
        u64 value = 0;
        memcpy(&value, items->bytes + lane * size, size);
        seen = ((seen ^ seen >> 31) + addresses[lane]) * 0x9E3779B97F4A7C15u;
        seen = ((seen ^ seen >> 31) + value) * 0x9E3779B97F4A7C15u;
    }
    for (Poll *poll = wave->polls; poll < wave->polls + MOST_POLLS; poll++) {
        if (poll->load != wave->at) continue;
        if (poll->seen == seen) wave->stalled_at = wave->at;
        poll->seen = seen;
        return;
    }
    wave->polls[wave->poll_count++ % MOST_POLLS] = (Poll){wave->at, seen};
}

static void speculate_load(Wave *wave, const Piece *piece, const Items *items) {
    Machine *machine = wave->machine;
    bool is_written = piece->access.region->is_written;
    if (is_written && wave->at->traits & TRAIT_COHERENT) stop(machine, STOP_GAVE_UP);
    if (is_written || wave->checks & CHECK_COHERENCE)
        record_access(machine, &machine->speculated, &piece->access, piece->offsets,
                      is_written ? items : NULL);
}

// Lanes that are not in `lanes` get zero.
void load_global(Wave *wave, const u64 *addresses, u64 lanes, u32 size, Items *items) {
    if (lanes != wave->all_lanes) memset(items, 0, MIN(wave->size * size, sizeof *items));
    for (u64 left = lanes; left;) {
        Piece piece;
        take_piece(wave, addresses, &left, size, &piece);
        const Region *region = piece.access.region;
        if (region->undeclared && wave->at->execute != execute_scalar_load) require_declared(wave, &piece);
        check_initialised(wave, &piece);
        read_region(region, piece.offsets, piece.access.lanes, size, items);
        if (!region->writable_count) continue;
        if (wave->machine->speculates) {
            speculate_load(wave, &piece, items);
        } else {
            note_access(wave->machine, wave, &piece.access, piece.offsets, NULL);
        }
    }
    if (lanes && wave->at->traits & TRAIT_COHERENT && size <= LARGEST_FLAG)
        note_poll(wave, addresses, lanes, size, items);
}

// Do all that goes with a write, before memory changes. `items` is null for an atomic.
static void begin_write(Machine *machine, Wave *wave, const Access *access, const u64 *offsets,
                        const Items *items) {
    Region *region = access->region;
    if (!region->is_written) {
        region->is_written = true;
        note_first_write(machine, region);
    }
    note_access(machine, wave, access, offsets, items);
    u64 watched = machine->launch.watched - region->base;
    EACH_BIT(lane, watched < region->size ? access->lanes : 0)
        if (watched - offsets[lane] < access->size)
            describe(&machine->report.watched_store, wave->number, wave->at, NULL, "watch", "lane %zu",
                     (size_t)lane);
    if (region->initialised)
        EACH_BIT(lane, access->lanes) memset(region->initialised + offsets[lane], 1, access->size);
}

void commit_store(Machine *machine, Wave *wave, const Access *access, const u64 *offsets,
                  const Items *items) {
    begin_write(machine, wave, access, offsets, items);
    write_region(machine, access->region, offsets, access->lanes, access->size, items);
}

void store_global(Wave *wave, const u64 *addresses, u64 lanes, u32 size, const Items *items) {
    Machine *machine = wave->machine;
    while (lanes) {
        Piece piece;
        take_piece(wave, addresses, &lanes, size, &piece);
        require_writable(wave, &piece);
        for (u64 rest = lanes; rest;) { // so that a store that faults changes nothing
            Piece other;
            take_piece(wave, addresses, &rest, size, &other);
            require_writable(wave, &other);
        }
        if (!machine->speculates) {
            commit_store(machine, wave, &piece.access, piece.offsets, items);
        } else if (piece.access.region->is_written && !is_flag(&piece.access, piece.offsets)) {
            record_access(machine, &machine->speculated, &piece.access, piece.offsets, items);
        } else {
            stop(machine, STOP_GAVE_UP);
        }
    }
}

// Run an atomic, lane by lane. `operands` has its data and then what it compares with.
void update_global(Wave *wave, const u64 *addresses, u64 lanes, u32 size, const Items *operands,
                   Items *found) {
    Machine *machine = wave->machine;
    if (lanes && machine->speculates) stop(machine, STOP_GAVE_UP);
    EACH_BIT(lane, lanes)
        if (addresses[lane] & (size - 1))
            FAIL(wave, "bounds", "lane %zu's atomic is not aligned to %u bytes", (size_t)lane, size);
    memset(found, 0, wave->size * size);
    for (u64 left = lanes; left;) {
        Piece piece;
        take_piece(wave, addresses, &left, size, &piece);
        require_writable(wave, &piece);
        check_initialised(wave, &piece);
        begin_write(machine, wave, &piece.access, piece.offsets, NULL);
        EACH_BIT(lane, piece.access.lanes) {
            u64 values[3] = {0};
            Items item;
            read_region(piece.access.region, &piece.offsets[lane], 1, size, &item);
            memcpy(found->bytes + lane * size, &item, size);
            memcpy(&values[0], &item, size);
            memcpy(&values[1], operands[0].bytes + lane * size, size);
            memcpy(&values[2], operands[1].bytes + lane * size, size);
            u64 updated = apply_atomic(wave->at->fields.memory.atomic, values[0], values[1], values[2]);
            memcpy(&item, &updated, sizeof updated);
            write_region(machine, piece.access.region, &piece.offsets[lane], 1, size, &item);
        }
    }
    if (lanes && has_result(wave->at)) note_poll(wave, addresses, lanes, size, found);
}
