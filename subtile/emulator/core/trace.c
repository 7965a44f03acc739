// The steps and accesses that an observer is shown. `observer.py` reads them whenever the core stops.

#include "machine.h"

typedef struct {
    u64 wave, instruction, exec, access_count, is_taken;
} Step;

typedef struct {
    u64 space, is_write, size, lanes, addresses[MOST_LANES];
} Traced;

void trace_step(Wave *wave, u64 exec, size_t accesses_before) {
    Report *report = &wave->machine->report;
    Step *step = required(wave->machine, extend(&report->steps, sizeof *step));
    size_t access_count = (report->accesses.size - accesses_before) / sizeof(Traced);
    *step = (Step){wave->number, wave->at->number, exec, access_count, wave->has_branched};
}

void trace_access(Wave *wave, enum Space space, bool is_write, u32 size, const u64 *addresses, u64 lanes) {
    Traced *traced = required(wave->machine, extend(&wave->machine->report.accesses, sizeof *traced));
    *traced = (Traced){space, is_write, size, lanes, {0}};
    memcpy(traced->addresses, addresses, (space == SPACE_SCALAR ? 1 : wave->size) * sizeof *addresses);
}
