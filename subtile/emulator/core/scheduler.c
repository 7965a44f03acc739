// Runs workgroups one at a time, each wave in turn to its next barrier. A workgroup that polls memory for
// another's write steps aside, and takes turns with the others once no more can be dispatched.

#include <fenv.h>
#include <stdlib.h>

#include "machine.h"

enum { INSTRUCTIONS_PER_PAUSE = 1 << 18, MOST_SPARE_WORKGROUPS = 16 };

static bool any_wave_is(const Machine *machine, const Workgroup *workgroup, enum WaveState state) {
    for (size_t index = 0; index < machine->waves_per_workgroup; index++)
        if (workgroup->waves[index]->state == state) return true;
    return false;
}

static void wake(const Machine *machine, Workgroup *workgroup, enum WaveState state) {
    workgroup->turn = 0;
    for (size_t index = 0; index < machine->waves_per_workgroup; index++) {
        Wave *wave = workgroup->waves[index];
        if (wave->state != state) continue;
        wave->state = READY;
        if (state == STALLED) wave->stalled_at = NULL;
    }
}

// Run until every wave has ended, or until those that have not are stalled or wait for one that is.
static enum Stop advance(Machine *machine, Workgroup *workgroup) {
    for (;;) {
        for (; workgroup->turn < machine->waves_per_workgroup; workgroup->turn++) {
            machine->wave = workgroup->waves[workgroup->turn];
            enum Stop why = run_wave(machine->wave);
            if (why) return why;
        }
        machine->wave = NULL;
        judge_lds(machine, workgroup);
        if (machine->holds_fault) {
            machine->report.fault = machine->held;
            return STOP_FAULT;
        }
        if (any_wave_is(machine, workgroup, STALLED) || !any_wave_is(machine, workgroup, AT_BARRIER))
            return STOP_NONE;
        leave_barrier_in_lds(machine, workgroup);
        note_departure(machine, workgroup);
        wake(machine, workgroup, AT_BARRIER);
    }
}

static u64 digest(u64 seed, const u32 *words, size_t count) {
    u64 sums[16] = {seed};
    for (size_t start = 0; start < count; start += 16)
        EACH_LANE(lane, 16) sums[lane] = (sums[lane] << 7 | sums[lane] >> 57) * 5 + words[start + lane];
    for (size_t lane = 0; lane < 16; lane++) seed = (seed ^ seed >> 29) * 0x9E3779B97F4A7C15u + sums[lane];
    return seed;
}

// Summarise a stalled workgroup. Two stalls are alike if no wave's registers or place changed in between.
static u64 state_of(const Machine *machine, const Workgroup *workgroup) {
    u64 state = 1;
    for (size_t index = 0; index < machine->waves_per_workgroup; index++) {
        const Wave *wave = workgroup->waves[index];
        size_t rows = machine->launch.kernel.vgprs + machine->launch.kernel.agprs;
        state = digest(state + (u64)wave->address, wave->values.s, VGPR);
        state = digest(state, wave->values.v, rows * wave->size);
    }
    return state | 1;
}

static _Noreturn void hang(Machine *machine) {
    const Workgroup *first = machine->waiting;
    for (const Workgroup *each = first; each; each = each->next)
        if (each->number < first->number) first = each;
    Wave *const *wave = first->waves;
    while ((*wave)->state != STALLED) wave++;
    (*wave)->at = (*wave)->stalled_at;
    FAIL(*wave, "hang", "the wave waits for a value in memory that no running workgroup will write%s",
         machine->report.dispatched < machine->end ? "; {blocked}" : "");
}

static void set_aside(Machine *machine, Workgroup *workgroup) {
    if (machine->speculates) stop(machine, STOP_GAVE_UP);
    u64 state = state_of(machine, workgroup);
    machine->fruitless_turns = state == workgroup->stalled_state ? machine->fruitless_turns + 1 : 0;
    workgroup->stalled_state = state;
    workgroup->next = NULL;
    *(machine->waiting ? &machine->last_waiting->next : &machine->waiting) = workgroup;
    machine->last_waiting = workgroup;
    machine->running = NULL;
    if (machine->fruitless_turns > ++machine->waiting_count) hang(machine);
}

static void retire(Machine *machine, Workgroup *workgroup) {
    workgroup->next = machine->spare;
    machine->spare = workgroup;
    machine->running = NULL;
    machine->fruitless_turns = 0;
}

static void resume_next(Machine *machine) {
    machine->running = machine->waiting;
    machine->waiting = machine->waiting->next;
    machine->waiting_count--;
    wake(machine, machine->running, STALLED);
}

static enum Stop take_turns(Machine *machine) {
    for (;;) {
        if (machine->running) {
            enum Stop why = advance(machine, machine->running);
            if (why) return why;
            if (any_wave_is(machine, machine->running, STALLED)) {
                set_aside(machine, machine->running);
            } else {
                retire(machine, machine->running);
                if (machine->speculates) end_speculated_workgroup(machine);
            }
        }
        if (machine->report.dispatched < machine->end && machine->waiting_count < machine->launch.resident) {
            if (!machine->waiting && machine->report.executed > machine->pause_at) return STOP_BETWEEN;
            start_workgroup(machine);
        } else if (machine->waiting) {
            resume_next(machine);
        } else { // a race in global memory comes last, as any other fault says more
            machine->report.fault = machine->coherence.race;
            return machine->coherence.race.kind[0] ? STOP_FAULT : STOP_DONE;
        }
    }
}

// LDS races are judged at barriers, so one that has not been reported yet may explain a wave's garbage or
// stray address. Hold such a fault back until the other waves have had their turn.
static bool hold_fault(Machine *machine) {
    const char *kind = machine->report.fault.kind;
    if (!machine->wave || !(machine->launch.checks & CHECK_RACE)) return false;
    if (!machine->holds_fault) {
        if (strcmp(kind, "uninitialised") != 0 && strcmp(kind, "bounds") != 0) return false;
        machine->held = machine->report.fault;
        machine->holds_fault = true;
    }
    machine->wave->state = ENDED;
    return true;
}

static enum Stop run(Machine *machine) {
    for (;;) {
        switch (setjmp(machine->escape)) {
        case STOP_NONE:
            return take_turns(machine);
        case STOP_OUT_OF_MEMORY:
            return STOP_OUT_OF_MEMORY;
        case STOP_GAVE_UP:
            return STOP_GAVE_UP;
        default:
            if (!hold_fault(machine)) return STOP_FAULT;
        }
    }
}

// Run until the launch ends or Python is needed, and say which. `machine->report` has the details.
EXPORT enum Stop machine_run(Machine *machine) {
    fenv_t callers;
    (void)fegetenv(&callers);
    (void)fesetenv(FE_DFL_ENV); // the process may flush denormals, as PyTorch can ask it to
    Report *report = &machine->report;
    report->steps.size = report->accesses.size = 0;
    if (machine->is_paused) machine->pause_at = report->executed + INSTRUCTIONS_PER_PAUSE;
    enum Stop why = run(machine);
    machine->is_paused = why == STOP_PAUSE || why == STOP_BETWEEN;
    Wave *wave = machine->wave;
    if (wave) {
        report->wave = wave->number;
        report->address = wave->address;
        report->node = wave->node->number;
        report->issue_mode = wave->issue_mode;
        report->scalars = wave->values.s;
        report->vectors = wave->values.v;
        report->lds = wave->workgroup->lds;
    }
    (void)fesetenv(&callers);
    return why;
}

// Forget the launch, and give back what memory a small one would not need.
EXPORT void machine_reset(Machine *machine) {
    if (machine->running) retire(machine, machine->running);
    while (machine->waiting) {
        Workgroup *workgroup = machine->waiting;
        machine->waiting = workgroup->next;
        retire(machine, workgroup);
    }
    Workgroup **link = &machine->spare;
    for (size_t kept = 0; *link && kept < MOST_SPARE_WORKGROUPS; kept++) link = &(*link)->next;
    while (*link) {
        Workgroup *workgroup = *link;
        *link = workgroup->next;
        release_workgroup(workgroup);
    }
    machine->report = (Report){.steps = machine->report.steps, .accesses = machine->report.accesses};
    machine->waiting_count = machine->fruitless_turns = 0;
    machine->wave = NULL;
    machine->holds_fault = machine->speculates = false;
    machine->is_paused = true;
    empty_journal(&machine->speculated);
    empty(&machine->outcomes);
    reset_coherence(&machine->coherence);
}

EXPORT void machine_start(Machine *machine, const Launch *launch) {
    machine_reset(machine);
    machine->launch = *launch;
    machine->end = launch->workgroups;
    u32 work_items = launch->block[0] * launch->block[1] * launch->block[2];
    machine->waves_per_workgroup = (work_items + launch->kernel.wave_size - 1) / launch->kernel.wave_size;
}

// Machines last as long as the process, and serve one launch after another.
EXPORT Machine *machine_new(void) { return calloc(1, sizeof(Machine)); }
