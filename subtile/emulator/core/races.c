// Finds LDS races from what orders the accesses, not from the order in which the emulator ran them.
//
// Between waves, one access precedes another only if a wait completed it and a barrier followed. So all
// accesses that were incomplete at any time between two barriers are unordered, and no byte may be written by
// one wave and touched by another, unless all write one value. Within a wave, the accesses of one route
// keep their order, but for CDNA5's asynchronous loads. Only a wait orders one route against another.
//
// A write marks its bytes at once. Reads are judged at the barrier, and most by their span alone.

#include "items.h"

enum { SEVERAL = 63, VARIED = 128 }; // a mark is one more than the writer's index, or these
enum { COMPACT_FROM = 2048, BLOCK_BYTES = 64, LARGEST_LDS = 1 << 19 };

typedef struct {
    const Instruction *instruction;
    u64 lanes;
    Span span;
    u32 issued;
    u32 completed[ROUTES]; // by then
    u8 wave, size, route;
    bool is_write;
    bool overtakes;   // whether it is an asynchronous load that changes any byte
    bool changes_own; // whether it gave a new value to a byte that its wave had marked
    Row addresses;
} Entry;

typedef u64 Blocks[LARGEST_LDS / BLOCK_BYTES / 64];

static Entry *entries_of(const Workgroup *workgroup) { return (Entry *)workgroup->lds_log.bytes; }
static size_t length_of(const Workgroup *workgroup) { return workgroup->lds_log.size / sizeof(Entry); }

// `written` is null for a write that is carried over a barrier.
static void mark_again(Workgroup *workgroup, Entry *entry, const Items *written) {
    u8 own = entry->wave + 1;
    EACH_BIT(lane, entry->lanes) {
        for (size_t byte = 0; byte < entry->size; byte++) {
            size_t address = entry->addresses[lane] + byte;
            u8 *mark = &workgroup->lds_writers[address];
            bool is_own = (*mark & SEVERAL) == own;
            bool differs = written ? workgroup->lds[address] != written->bytes[lane * entry->size + byte]
                                   : is_own && entry->changes_own;
            if (*mark && !is_own && (differs || *mark & VARIED) && workgroup->contested_byte < 0) {
                workgroup->contested_byte = (i64)address;
                workgroup->contested_access = entry - entries_of(workgroup);
            }
            entry->changes_own |= is_own && differs;
            *mark = !*mark ? own : !is_own ? SEVERAL : differs ? own | VARIED : *mark;
        }
    }
}

static void mark(const Machine *machine, Workgroup *workgroup, Entry *entry, const Items *written) {
    if (machine->waves_per_workgroup == 1) return;
    if (BY_SIZE(entry->size, any_set, workgroup->lds_writers, entry->addresses, entry->lanes)) {
        mark_again(workgroup, entry, written);
    } else {
        BY_SIZE(entry->size, fill_items, workgroup->lds_writers, entry->addresses, entry->lanes,
                entry->wave + 1);
    }
}

static u64 word_of(Span span, size_t word) {
    size_t first = span.first / BLOCK_BYTES, last = span.last / BLOCK_BYTES;
    return (word == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX) &
           (word == last / 64 ? UINT64_MAX >> (63 - last % 64) : UINT64_MAX);
}

#define EACH_WORD(word, span)                                                                                \
    for (size_t word = (span).first / BLOCK_BYTES / 64; word <= (span).last / BLOCK_BYTES / 64; word++)

static bool meets(const u64 *blocks, Span span) {
    EACH_WORD(word, span)
        if (blocks[word] & word_of(span, word)) return true;
    return false;
}

static bool covers(const Entry *entry, size_t byte) {
    EACH_BIT(lane, entry->lanes)
        if (byte - entry->addresses[lane] < entry->size) return true;
    return false;
}

static const char *verb_of(const Entry *entry) {
    return !entry->is_write ? "read" : entry->route != ROUTE_DS ? "loaded from memory" : "written";
}

static u32 counter_of(const Machine *machine, const Entry *entry) {
    return machine->launch.kernel.route_counters[entry->route];
}

static _Noreturn void race_between_waves(Machine *machine, const Workgroup *workgroup, const Entry *one,
                                         size_t byte) {
    const Entry *other = entries_of(workgroup), *last = other + length_of(workgroup) - 1;
    while (other < last && !(other->is_write && other->wave != one->wave && covers(other, byte))) other++;
    const Entry *first = other->issued < one->issued ? other : one, *second = first == one ? other : one;
    describe(&machine->report.fault, workgroup->waves[second->wave]->number, second->instruction,
             first->instruction, "race",
             "LDS race: byte %zu is %s here and %s by wave %u, with no wait on {counter %u} and then a "
             "barrier between them",
             byte, verb_of(second), verb_of(first), first->wave, counter_of(machine, first));
    machine->wave = NULL;
    stop(machine, STOP_FAULT);
}

static void judge_read(Machine *machine, const Workgroup *workgroup, const Entry *read) {
    if (!BY_SIZE(read->size, any_set, workgroup->lds_writers, read->addresses, read->lanes)) return;
    EACH_BIT(lane, read->lanes) {
        for (size_t byte = read->addresses[lane]; byte < read->addresses[lane] + read->size; byte++) {
            u8 writer = workgroup->lds_writers[byte] & SEVERAL;
            if (writer && writer != read->wave + 1) race_between_waves(machine, workgroup, read, byte);
        }
    }
}

static void judge_pair(Machine *machine, const Workgroup *workgroup, const Entry *first,
                       const Entry *second) {
    if (!first->is_write && !second->is_write) return;
    if (first->span.last < second->span.first || second->span.last < first->span.first) return;
    const Wave *wave = workgroup->waves[first->wave];
    size_t lanes = wave->size;
    EACH_BIT(lane, second->lanes) {
        ALIGNED Row distances;
        u32 last = second->addresses[lane] + second->size - 1;
        EACH_LANE(other, lanes) distances[other] = last - first->addresses[other];
        u64 overlapping = first->lanes & lanes_below(wave, distances, first->size + second->size - 1);
        if (!overlapping) continue;
        describe(&machine->report.fault, wave->number, second->instruction, first->instruction, "race",
                 "LDS race: byte %u is %s while this wave's earlier access to it may still be in flight; it "
                 "needs a wait on {counter %u}",
                 MAX(second->addresses[lane], first->addresses[lowest(overlapping)]), verb_of(second),
                 counter_of(machine, first));
        machine->wave = NULL;
        stop(machine, STOP_FAULT);
    }
}

// Compare an access with its wave's copies on one route that were in flight beside it. Later copies compare
// themselves with earlier ones, but not with DS accesses.
static void judge_against_route(Machine *machine, const Workgroup *workgroup, const Entry *access,
                                u32 route) {
    const Entry *entries = entries_of(workgroup), *end = entries + length_of(workgroup);
    for (const Entry *copy = access; copy-- > entries;) {
        if (copy->wave != access->wave) continue;
        if (copy->issued <= access->completed[route]) break;
        if (copy->route == route) judge_pair(machine, workgroup, copy, access);
    }
    for (const Entry *copy = access + 1; access->route == ROUTE_DS && copy < end; copy++) {
        if (copy->wave != access->wave) continue;
        if (copy->completed[ROUTE_DS] >= access->issued) break;
        if (copy->route == route) judge_pair(machine, workgroup, access, copy);
    }
}

// `copied` has the blocks that each route touches.
static void judge_within_waves(Machine *machine, const Workgroup *workgroup, Blocks *copied, u32 routes) {
    const Entry *entries = entries_of(workgroup), *end = entries + length_of(workgroup);
    for (const Entry *access = entries; access < end; access++) {
        EACH_BIT(route, routes) {
            bool is_ordered = route == access->route && !access->overtakes;
            if (!is_ordered && meets(copied[route], access->span))
                judge_against_route(machine, workgroup, access, (u32)route);
        }
    }
}

void judge_lds(Machine *machine, Workgroup *workgroup) {
    if (!length_of(workgroup)) return;
    const Entry *entries = entries_of(workgroup), *end = entries + length_of(workgroup);
    if (workgroup->contested_byte >= 0)
        race_between_waves(machine, workgroup, entries + workgroup->contested_access,
                           (size_t)workgroup->contested_byte);
    Blocks written = {0}, copied[ROUTES];
    u32 routes = 0;
    for (const Entry *entry = entries; entry < end; entry++) {
        if (entry->is_write)
            EACH_WORD(word, entry->span) written[word] |= word_of(entry->span, word);
        if (entry->route == ROUTE_DS) continue;
        if (!(routes >> entry->route & 1)) memset(copied[entry->route], 0, sizeof *copied);
        routes |= 1u << entry->route;
        EACH_WORD(word, entry->span) copied[entry->route][word] |= word_of(entry->span, word);
    }
    for (const Entry *entry = entries; entry < end && machine->waves_per_workgroup > 1; entry++)
        if (!entry->is_write && meets(written, entry->span)) judge_read(machine, workgroup, entry);
    if (routes) judge_within_waves(machine, workgroup, copied, routes);
}

static void note_completed(const Wave *wave, u32 *completed) {
    const Kernel *kernel = &wave->machine->launch.kernel;
    for (size_t route = 0; route < kernel->route_count; route++)
        completed[route] = completed_on(wave, kernel->route_counters[route]);
}

// Only what has completed by now is ordered by the barrier, even if a split barrier's wait comes later.
void arrive_in_lds(Wave *wave) { note_completed(wave, wave->lds_done_at_barrier); }

static bool outlasts_barrier(const Workgroup *workgroup, const Entry *entry) {
    return entry->issued > workgroup->waves[entry->wave]->lds_done_at_barrier[entry->route];
}

// Forget the accesses that the barrier orders. The others are judged again with the next ones.
void leave_barrier_in_lds(Machine *machine, Workgroup *workgroup) {
    Entry *entries = entries_of(workgroup);
    size_t length = length_of(workgroup), kept = 0;
    Span marked = {UINT32_MAX, 0};
    for (size_t index = 0; index < length; index++) {
        const Entry *entry = &entries[index];
        if (entry->is_write)
            marked = (Span){MIN(marked.first, entry->span.first), MAX(marked.last, entry->span.last)};
        if (outlasts_barrier(workgroup, entry)) memmove(&entries[kept++], entry, sizeof *entry);
    }
    workgroup->lds_log.size = kept * sizeof(Entry);
    if (marked.first <= marked.last)
        memset(workgroup->lds_writers + marked.first, 0, marked.last - marked.first + 1);
    for (size_t index = 0; index < kept; index++)
        if (entries[index].is_write) mark(machine, workgroup, &entries[index], NULL);
}

static bool is_repeat(const Entry *one, const Entry *other, size_t lanes) {
    return one->instruction == other->instruction && one->wave == other->wave && one->lanes == other->lanes &&
           memcmp(one->addresses, other->addresses, lanes * sizeof(u32)) == 0;
}

// Judge the accesses so far and drop repeats, so that a loop with no barrier cannot fill memory.
static void compact(Wave *wave) {
    Workgroup *workgroup = wave->workgroup;
    judge_lds(wave->machine, workgroup);
    Entry *entries = entries_of(workgroup);
    u32 places[2 * COMPACT_FROM] = {0}, completed[ROUTES] = {0};
    note_completed(wave, completed);
    size_t length = length_of(workgroup), kept = 0;
    for (size_t index = 0; index < length; index++) {
        const Entry *entry = &entries[index];
        u32 key = (entry->instruction->number * 33 + entry->wave) * 0x9E3779B1 + entry->span.first;
        u32 *place = &places[(key * 0x9E3779B1 >> 16) % COUNT(places)];
        bool is_done = entry->wave == wave->index && entry->issued <= completed[entry->route];
        // The one that stays must be ordered by the next barrier no sooner than the one that goes.
        if (is_done && *place && is_repeat(entry, &entries[*place - 1], wave->size) &&
            (!wave->has_signalled || outlasts_barrier(workgroup, &entries[*place - 1])))
            continue;
        memmove(&entries[kept++], entry, sizeof *entry);
        *place = (u32)kept;
    }
    workgroup->lds_log.size = kept * sizeof(Entry);
    workgroup->next_compaction = 2 * kept;
}

static bool changes(const Workgroup *workgroup, const u32 *addresses, u64 lanes, u32 size,
                    const Items *written) {
    EACH_BIT(lane, lanes)
        if (memcmp(workgroup->lds + addresses[lane], written->bytes + lane * size, size) != 0) return true;
    return false;
}

// Record an access that has just been issued. A write must not have changed LDS yet.
void note_lds_access(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size, Span span,
                     const Items *written) {
    Workgroup *workgroup = wave->workgroup;
    if (length_of(workgroup) >= MAX((size_t)COMPACT_FROM, workgroup->next_compaction)) compact(wave);
    Entry *entry = required(wave->machine, extend(&workgroup->lds_log, sizeof *entry));
    entry->instruction = wave->at;
    entry->lanes = lanes;
    entry->span = span;
    entry->issued = wave->clock;
    note_completed(wave, entry->completed);
    entry->wave = (u8)wave->index;
    entry->size = (u8)size;
    entry->is_write = written;
    entry->route = (u8)route;
    entry->overtakes = written && wave->at->execute == execute_async_copy &&
                       changes(workgroup, addresses, lanes, size, written);
    entry->changes_own = false;
    size_t count = wave->size;
    EACH_LANE(lane, count) entry->addresses[lane] = addresses[lane];
    if (written) mark(wave->machine, workgroup, entry, written);
}
