// Using several cores without changing the outcome. Helper machines run workgroups ahead of their turn, with
// memory frozen and their stores in a journal. The launch's own machine then commits them in order. Whatever
// could depend on the order (a fault, an atomic, a poll, a stale read) is dropped, and runs again in its
// turn.

#include "machine.h"

enum { LARGEST_JOURNAL = 64 << 20 };

typedef struct {
    size_t journal_end;
    u64 executed; // by the helper, up to the end of this workgroup
} Outcome;

EXPORT void machine_speculate(Machine *helper, const Machine *machine, u64 first, u64 count) {
    machine_start(helper, &machine->launch);
    helper->speculates = true;
    helper->report.dispatched = first;
    helper->report.unwritten_read = machine->report.unwritten_read;
    helper->end = first + count;
}

void end_speculated_workgroup(Machine *machine) {
    Outcome *outcome = required(machine, extend(&machine->outcomes, sizeof *outcome));
    *outcome = (Outcome){journal_length(&machine->speculated), machine->report.executed};
    if (journal_bytes(&machine->speculated) > LARGEST_JOURNAL) stop(machine, STOP_GAVE_UP);
}

static bool is_store(const Access *access) { return access->instruction->traits & TRAIT_STORE; }

// Exchange a store's items with memory. Doing so again undoes it.
static void exchange(Machine *machine, const Access *access, const u64 *offsets, u8 *stored) {
    Items old = {0}, new;
    memcpy(&new, stored, access_bytes(access));
    read_region(access->region, offsets, access->lanes, access->size, &old);
    write_region(machine, access->region, offsets, access->lanes, access->size, &new);
    memcpy(stored, &old, access_bytes(access));
}

static bool reads_the_same(const Access *access, const u64 *offsets, const u8 *seen) {
    Items now;
    memcpy(&now, seen, access_bytes(access));
    read_region(access->region, offsets, access->lanes, access->size, &now);
    return memcmp(&now, seen, access_bytes(access)) == 0;
}

// Find whether a workgroup's loads would have given the same values in its turn. Memory is left as it was.
static bool is_valid(Machine *machine, const Journal *journal, size_t first, size_t end) {
    ALIGNED u64 offsets[MOST_LANES];
    u8 *data;
    while (end > first && (is_store(journal_entry(journal, end - 1, NULL, &data)) || !data)) end--;
    size_t index = first;
    for (; index < end; index++) {
        journal_entry(journal, index, NULL, &data);
        if (!data) continue;
        const Access *access = journal_entry(journal, index, offsets, &data);
        if (is_store(access)) {
            exchange(machine, access, offsets, data);
        } else if (!reads_the_same(access, offsets, data)) {
            break;
        }
    }
    bool is_whole = index == end;
    while (index-- > first) {
        if (!is_store(journal_entry(journal, index, NULL, &data))) continue;
        const Access *access = journal_entry(journal, index, offsets, &data);
        exchange(machine, access, offsets, data);
    }
    return is_whole;
}

static void commit(Machine *machine, const Machine *helper) {
    const Journal *journal = &helper->speculated;
    const Outcome *outcomes = (const Outcome *)helper->outcomes.bytes;
    Outcome done = {0};
    for (size_t number = 0; number < helper->outcomes.size / sizeof done; number++) {
        if (!is_valid(machine, journal, done.journal_end, outcomes[number].journal_end)) return;
        for (size_t index = done.journal_end; index < outcomes[number].journal_end; index++) {
            ALIGNED u64 offsets[MOST_LANES];
            u8 *data;
            const Access *access = journal_entry(journal, index, offsets, &data);
            if (is_store(access)) {
                Items items;
                memcpy(&items, data, access_bytes(access));
                commit_store(machine, NULL, access, offsets, &items);
            } else {
                note_access(machine, NULL, access, offsets, NULL);
            }
        }
        machine->report.executed += outcomes[number].executed - done.executed;
        machine->report.dispatched++;
        done = outcomes[number];
    }
}

// Take over a helper's workgroups, which must be the next in turn, as far as they are valid.
EXPORT enum Stop machine_commit(Machine *machine, const Machine *helper) {
    if (setjmp(machine->escape)) return STOP_OUT_OF_MEMORY;
    commit(machine, helper);
    return STOP_NONE;
}
