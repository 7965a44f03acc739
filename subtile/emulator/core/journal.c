// A compact log of accesses to global memory. A loop repeats the distances between its lanes' addresses, so
// each access keeps only its first address and the number of a shared pattern.

#include "machine.h"

typedef u64 Pattern[MOST_LANES];

typedef struct {
    Access access;
    u64 start;
    u32 pattern;
    u32 data_end; // 0 if the items were not kept
} Entry;

static u32 pattern_for(Machine *machine, Journal *journal, const Access *access, const u64 *offsets,
                       u64 start) {
    size_t lanes = machine->launch.kernel.wave_size;
    u32 *recent = &journal->recent_patterns[((size_t)access->instruction->number * 8 + access->wave % 8) %
                                            COUNT(journal->recent_patterns)];
    if (*recent < journal->patterns.size / sizeof(Pattern)) {
        const u64 *pattern = ((const Pattern *)journal->patterns.bytes)[*recent];
        u64 differences = 0;
#pragma omp simd reduction(| : differences)
        for (size_t lane = 0; lane < lanes / 16 * 16; lane++)
            differences |= (pattern[lane] ^ (offsets[lane] - start)) & -(access->lanes >> lane & 1);
        if (!differences) return *recent;
    }
    u64 *pattern = memset(required(machine, extend(&journal->patterns, sizeof(Pattern))), 0, sizeof(Pattern));
    EACH_LANE(lane, lanes) pattern[lane] = offsets[lane] - start;
    return *recent = (u32)(journal->patterns.size / sizeof(Pattern) - 1);
}

void record_access(Machine *machine, Journal *journal, const Access *access, const u64 *offsets,
                   const Items *items) {
    u64 start = offsets[lowest(access->lanes)];
    u32 pattern = pattern_for(machine, journal, access, offsets, start);
    if (items)
        memcpy(required(machine, extend(&journal->data, access_bytes(access))), items, access_bytes(access));
    Entry *entry = required(machine, extend(&journal->entries, sizeof *entry));
    *entry = (Entry){*access, start, pattern, items ? (u32)journal->data.size : 0};
}

size_t journal_length(const Journal *journal) { return journal->entries.size / sizeof(Entry); }

size_t journal_bytes(const Journal *journal) {
    return journal->entries.size + journal->patterns.size + journal->data.size;
}

// Give an access, with its items or null in `data`, and with its offsets unless `offsets` is null.
const Access *journal_entry(const Journal *journal, size_t index, u64 *offsets, u8 **data) {
    const Entry *entry = (const Entry *)journal->entries.bytes + index;
    const u64 *pattern = ((const Pattern *)journal->patterns.bytes)[entry->pattern];
    if (offsets) {
        EACH_LANE(lane, MOST_LANES) offsets[lane] = entry->start + pattern[lane];
    }
    *data = entry->data_end ? journal->data.bytes + entry->data_end - access_bytes(&entry->access) : NULL;
    return &entry->access;
}

void empty_journal(Journal *journal) {
    empty(&journal->entries);
    empty(&journal->patterns);
    empty(&journal->data);
    memset(journal->recent_patterns, 0, sizeof journal->recent_patterns);
}
