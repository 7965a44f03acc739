// Starting a workgroup's waves, and running one wave until it must wait.

#include <stdlib.h>

#include "machine.h"

enum { TRACE_BYTES_PER_PAUSE = 1 << 20, LONGEST_TURN = 1 << 21, LDS_SLACK = 64 };

static void set_scalars(Wave *wave, const u32 *ids) {
    const Launch *launch = &wave->machine->launch;
    for (const InitialScalar *each = launch->scalars; each < launch->scalars + launch->scalar_count; each++) {
        u32 number = each->number, value = each->value + each->per_wave * wave->index;
        for (size_t axis = 0; axis < 3; axis++) value += each->per_id[axis] * ids[axis];
        wave->values.s[number] = value;
        wave->garbage.s[number] = each->garbage;
        wave->origins[number] = (Origin){each->origin_kind, each->origin_detail, NULL};
        u64 bit = (u64)1 << number % 64;
        wave->marked[number / 64] |= bit;
        wave->tainted[number / 64] &= ~bit;
        if (each->garbage) wave->tainted[number / 64] |= bit;
    }
}

static void set_work_items(Wave *wave) {
    const Launch *launch = &wave->machine->launch;
    const u32 *block = launch->block, axes = launch->kernel.work_item_axes;
    u32 first = wave->index * (u32)wave->size, total = block[0] * block[1] * block[2];
    u32 x = first % block[0], y = first / block[0] % block[1], z = first / block[0] / block[1];
    for (size_t lane = 0; lane < wave->size; lane++) {
        wave->values.v[lane] = x + (axes > 1 ? y << 10 : 0) + (axes > 2 ? z << 20 : 0);
        if (++x < block[0]) continue;
        x = 0;
        if (++y < block[1]) continue;
        y = 0;
        z++;
    }
    u64 exec = total - first < wave->size ? ((u64)1 << (total - first)) - 1 : wave->all_lanes;
    wave->values.s[EXEC] = (u32)exec;
    wave->values.s[EXEC + 1] = (u32)(exec >> 32);
    wave->tainted[EXEC / 64] &= ~((u64)3 << EXEC % 64);
    wave->tainted[VGPR / 64] &= ~(u64)1;
}

static void start_wave(Machine *machine, Workgroup *workgroup, u32 index, const u32 *ids) {
    const Launch *launch = &machine->launch;
    if (!workgroup->waves[index]) workgroup->waves[index] = required(machine, calloc(1, sizeof(Wave)));
    Wave *wave = workgroup->waves[index];
    memset(wave, 0, offsetof(Wave, unordered));
    wave->machine = machine;
    wave->workgroup = workgroup;
    wave->index = index;
    wave->number = workgroup->number * machine->waves_per_workgroup + index;
    wave->size = launch->kernel.wave_size;
    wave->all_lanes = UINT64_MAX >> (MOST_LANES - wave->size);
    wave->mode = launch->kernel.mode;
    wave->checks = launch->checks;
    wave->node = launch->root;
    wave->address = (i64)launch->first_address;
    wave->unordered.size = 0;
    for (size_t counter = 0; counter < MOST_COUNTERS; counter++)
        memset(&wave->queues[counter], 0, offsetof(Queue, issued));
    for (size_t traffic = 0; traffic < TRAFFIC_KINDS; traffic++) wave->lessons[traffic].count = 0;

    // The spare rows keep an operand that is shorter than its opcode expects inside the allocation.
    size_t used = (launch->kernel.vgprs + launch->kernel.agprs) * wave->size;
    size_t words = used + WIDEST_OPERAND * wave->size;
    wave->values.v = required(machine, reserve_aligned(&wave->storage, 2 * words * sizeof(u32)));
    wave->garbage.v = wave->values.v + words;
    memset(wave->values.v, 0, used * sizeof(u32));
    if (launch->checks & CHECK_UNINITIALISED) memset(wave->tainted, 0xFF, sizeof wave->tainted);
    wave->tainted[MODE / 64] &= ~((u64)1 << MODE % 64);
    set_scalars(wave, ids);
    set_work_items(wave);
}

static void identify(const Launch *launch, u64 number, u32 *ids) {
    u64 rest = number;
    for (size_t axis = 0; axis < 3; axis++) {
        u32 id = (u32)(rest % launch->grid[axis]);
        rest /= launch->grid[axis];
        ids[axis] = launch->chosen          ? launch->chosen[3 * number + axis]
                    : launch->is_descending ? launch->grid[axis] - 1 - id
                                            : id;
    }
}

// Dispatch the next workgroup, as `machine->running`.
void start_workgroup(Machine *machine) {
    const Launch *launch = &machine->launch;
    Workgroup *workgroup = machine->spare ? machine->spare : required(machine, calloc(1, sizeof(Workgroup)));
    machine->spare = workgroup->next;
    machine->running = workgroup;
    memset(workgroup, 0, offsetof(Workgroup, storage));
    memset(&workgroup->next_compaction, 0, offsetof(Workgroup, waves) - offsetof(Workgroup, next_compaction));
    workgroup->number = machine->report.dispatched++;
    workgroup->lds_log.size = 0;
    workgroup->contested_byte = -1;

    size_t stride = (size_t)launch->lds_bytes / 64 * 64 + 64 + LDS_SLACK;
    workgroup->lds = required(machine, reserve_aligned(&workgroup->storage, 3 * stride));
    workgroup->lds_writers = workgroup->lds + stride;
    workgroup->lds_garbage = workgroup->lds + 2 * stride;
    memset(workgroup->lds, 0, 2 * stride);
    memset(workgroup->lds_garbage, launch->checks & CHECK_UNINITIALISED ? 0xFF : 0, stride);

    u32 ids[3];
    identify(launch, workgroup->number, ids);
    for (u32 index = 0; index < machine->waves_per_workgroup; index++)
        start_wave(machine, workgroup, index, ids);
}

void release_workgroup(Workgroup *workgroup) {
    for (size_t index = 0; index < MOST_WAVES && workgroup->waves[index]; index++) {
        release(&workgroup->waves[index]->unordered);
        release(&workgroup->waves[index]->storage);
        release(&workgroup->waves[index]->scratch);
        free(workgroup->waves[index]);
    }
    release(&workgroup->storage);
    release(&workgroup->lds_log);
    free(workgroup);
}

// Clear the taint of registers that are about to be overwritten whole. Returns whether garbage still matters.
static bool meets_garbage(Wave *wave, const Instruction *at) {
    u64 inputs = wave->doubtful_lanes, vector_outputs = 0;
    EACH_TOUCH(touch, at) {
        inputs |= wave->tainted[touch->word] & touch->inputs;
        if (touch->word >= VGPR / 64) vector_outputs |= wave->tainted[touch->word] & touch->outputs;
    }
    if (inputs || (vector_outputs && exec_of(wave) != wave->all_lanes)) return true;
    EACH_TOUCH(touch, at) wave->tainted[touch->word] &= ~touch->outputs;
    return false;
}

static __attribute__((noinline)) void step_with_care(Wave *wave, const Instruction *at) {
    u64 pending = 0, tainted = wave->doubtful_lanes;
    EACH_TOUCH(touch, at) {
        pending |= wave->pending[touch->word] & touch->named;
        tainted |= wave->tainted[touch->word] & touch->named;
    }
    if (pending) check_waits(wave);
    at->execute(wave, at, tainted && meets_garbage(wave, at));
}

INLINE void step(Wave *wave, const Instruction *at) {
    u64 suspect = wave->doubtful_lanes | (at->touch_count > QUICK_TOUCHES);
#pragma GCC unroll 3
    for (size_t touch = 0; touch < QUICK_TOUCHES; touch++)
        suspect |= (wave->pending[at->quick_words[touch]] | wave->tainted[at->quick_words[touch]]) &
                   at->quick_named[touch];
    wave->at = at;
    if (suspect) {
        step_with_care(wave, at);
    } else {
        at->execute(wave, at, false);
    }
}

static void run_block(Wave *wave, const Block *block) {
    const Instruction *at = block->instructions, *end = at + block->count;
    wave->address = end[-1].next_address;
    if (!wave->machine->launch.is_traced) {
        while (at < end) step(wave, at++);
        return;
    }
    while (at < end) {
        u64 exec = exec_of(wave);
        size_t accesses = wave->machine->report.accesses.size;
        wave->has_branched = false;
        step(wave, at++);
        trace_step(wave, exec, accesses);
    }
}

// Run until the wave ends, stalls or reaches a barrier, or until Python is needed. It can then go on.
enum Stop run_wave(Wave *wave) {
    Machine *machine = wave->machine;
    while (wave->state == READY) {
        if (!wave->has_entered) {
            const Node *node = follow(wave->node, wave->address, wave->issue_mode);
            if (!node) return STOP_NEEDS_EDGE;
            wave->node = node;
            wave->has_entered = true;
            if (node->is_breakpoint) return STOP_BREAKPOINT;
        }
        const Block *block = wave->node->block;
        if (!block) FAIL(wave, "path", "%u", wave->node->number);
        run_block(wave, block);
        wave->has_entered = false;
        wave->steps += block->count;
        machine->report.executed += block->count;
        if (wave->steps > machine->launch.max_steps)
            FAIL(wave, "steps", "the wave has not ended within the step limit of %zu instructions",
                 (size_t)machine->launch.max_steps);
        if (wave->stalled_at && wave->state == READY) wave->state = STALLED;
        if (machine->report.executed > machine->pause_at + LONGEST_TURN ||
            machine->report.steps.size > TRACE_BYTES_PER_PAUSE)
            return STOP_PAUSE;
    }
    return STOP_NONE;
}
