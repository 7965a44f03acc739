// Which memory instructions are still in flight, by the rules of the architecture's counters.
//
// The emulator completes a load at once, and remembers that hardware might not have: until a wait covers the
// load, its destination may be neither read nor written.

#include "machine.h"

enum { HALVES = TRAIT_LOW_HALF | TRAIT_HIGH_HALF };

// A scalar load, or the LDS half of CDNA's flat one. These complete in any order.
typedef struct {
    const Instruction *load;
    u32 counter;
} Unordered;

static const Kernel *kernel_of(const Wave *wave) { return &wave->machine->launch.kernel; }

static bool is_scalar(const Instruction *at) {
    return at->execute == execute_scalar_load || at->execute == execute_scalar_store ||
           at->execute == execute_scalar_atomic;
}

static bool is_lds(const Instruction *at) {
    return at->execute == execute_lds_load || at->execute == execute_lds_store ||
           at->execute == execute_shuffle;
}

bool has_result(const Instruction *at) {
    EACH_TOUCH(touch, at)
        if (touch->outputs) return true;
    return false;
}

enum Traffic traffic_of(const Instruction *at) {
    return is_scalar(at) ? SCALARS : at->traits & TRAIT_STORE && !has_result(at) ? STORES : LOADS;
}

static u32 counter_of(const Wave *wave, const Instruction *at) {
    const Kernel *kernel = kernel_of(wave);
    if (is_lds(at)) return kernel->lds_counter;
    enum Traffic traffic = traffic_of(at);
    return traffic == SCALARS  ? kernel->scalar_counter
           : traffic == STORES ? kernel->store_counter
                               : kernel->load_counter;
}

static const Instruction *newest(const Queue *queue, u32 age) {
    return queue->instructions[(queue->oldest + queue->count - 1 - age) % QUEUE_SIZE];
}

static void guard(Wave *wave, const Instruction *load) {
    if (!(wave->checks & CHECK_WAIT)) return;
    EACH_TOUCH(touch, load) {
        if (wave->pending[touch->word] & touch->outputs) wave->loads_overlap = true;
        wave->pending[touch->word] |= touch->outputs;
    }
}

static void recount(Wave *wave) {
    memset(wave->pending, 0, sizeof wave->pending);
    wave->loads_overlap = false;
    for (const Queue *queue = wave->queues; queue < wave->queues + MOST_COUNTERS; queue++)
        for (u32 age = 0; age < queue->count; age++) guard(wave, newest(queue, age));
    const Unordered *unordered = (const Unordered *)wave->unordered.bytes;
    for (size_t index = 0; index < wave->unordered.size / sizeof *unordered; index++)
        guard(wave, unordered[index].load);
}

static void retire(Wave *wave, Queue *queue, u32 left) {
    if (queue->count <= left) return;
    for (; queue->count > left; queue->count--) {
        const Instruction *load = queue->instructions[queue->oldest++ % QUEUE_SIZE];
        EACH_TOUCH(touch, load) wave->pending[touch->word] &= ~touch->outputs;
    }
    if (wave->loads_overlap) recount(wave);
}

static void issue(Wave *wave, u32 counter) {
    Queue *queue = &wave->queues[counter];
    retire(wave, queue, kernel_of(wave)->counter_limits[counter] - 1); // a full counter stalls the wave
    u32 place = (queue->oldest + queue->count++) % QUEUE_SIZE;
    queue->issued[place] = ++wave->clock;
    queue->instructions[place] = wave->at;
    guard(wave, wave->at);
}

static void issue_unordered(Wave *wave, u32 counter) {
    wave->queues[counter].has_unordered = true;
    if (!(wave->checks & CHECK_WAIT) || !has_result(wave->at)) return;
    Unordered *entry = required(wave->machine, extend(&wave->unordered, sizeof *entry));
    *entry = (Unordered){wave->at, counter};
    guard(wave, wave->at);
}

void issue_vector(Wave *wave) {
    const Kernel *kernel = kernel_of(wave);
    issue(wave, wave->at->traits & TRAIT_STORE ? counter_of(wave, wave->at) : kernel->load_counter);
    if (!(wave->at->traits & TRAIT_FLAT)) return;
    // From RDNA on, a flat access counts in order with LDS accesses (LLVM's hasFlatLgkmVMemCountInOrder).
    if (kernel->descriptors == DESCRIPTORS_CDNA)
        issue_unordered(wave, kernel->lds_counter);
    else
        issue(wave, kernel->lds_counter);
}

void issue_lds(Wave *wave, enum Route route) { issue(wave, kernel_of(wave)->route_counters[route]); }

void issue_scalar(Wave *wave) {
    wave->clock++;
    if (!wave->oldest_scalar) wave->oldest_scalar = wave->clock;
    issue_unordered(wave, kernel_of(wave)->scalar_counter);
}

void wait_for(Wave *wave, u32 counter, u32 count) {
    Queue *queue = &wave->queues[counter];
    if (queue->has_unordered) {
        if (count) return;
        Unordered *unordered = (Unordered *)wave->unordered.bytes;
        size_t kept = 0;
        for (size_t index = 0; index < wave->unordered.size / sizeof *unordered; index++)
            if (unordered[index].counter != counter) unordered[kept++] = unordered[index];
        wave->unordered.size = kept * sizeof *unordered;
        queue->has_unordered = false;
        if (counter == kernel_of(wave)->scalar_counter) wave->oldest_scalar = 0;
        recount(wave);
    }
    retire(wave, queue, count);
}

// Give the value of the wave's clock up to which every instruction on a counter has completed.
u32 completed_on(const Wave *wave, u32 counter) {
    const Queue *queue = &wave->queues[counter];
    return queue->count ? queue->issued[queue->oldest % QUEUE_SIZE] - 1 : wave->clock;
}

// Stores from LDS have counters of their own, which loads may share.
static u32 completed_stores(const Wave *wave) {
    const Kernel *kernel = kernel_of(wave);
    u32 completed = completed_on(wave, kernel->store_counter);
    for (size_t route = ROUTE_ASYNC_STORE; route < kernel->route_count; route++) {
        const Queue *queue = &wave->queues[kernel->route_counters[route]];
        for (u32 place = queue->oldest; place != queue->oldest + queue->count; place++)
            if (queue->instructions[place % QUEUE_SIZE]->traits & TRAIT_STORE)
                completed = MIN(completed, queue->issued[place % QUEUE_SIZE] - 1);
    }
    return completed;
}

Progress progress_of(const Wave *wave) {
    const Kernel *kernel = kernel_of(wave);
    return (Progress){wave->clock,
                      {[LOADS] = completed_on(wave, kernel->load_counter),
                       [STORES] = completed_stores(wave),
                       [SCALARS] = wave->oldest_scalar ? wave->oldest_scalar - 1 : wave->clock}};
}

// Find the lowest register that a load writes and that `later` names in `role`, leaving out `ignored` roles.
static size_t clash(const Instruction *load, const Instruction *later, int role, int ignored) {
    size_t found = REGISTERS;
    EACH_OPERAND(result, load) {
        EACH_OPERAND(use, later) {
            if (!(result->role & ROLE_WRITE) || !(use->role & role) || use->role & ignored) continue;
            size_t first = MAX(result->first, use->first);
            if (first < (size_t)MIN(result->first + result->count, use->first + use->count))
                found = MIN(found, first);
        }
    }
    return found;
}

static bool may_overwrite(const Wave *wave, const Instruction *load, const Instruction *later) {
    if (is_scalar(load) || (load->traits | later->traits) & TRAIT_FLAT) return false;
    if (is_lds(load)) return is_lds(later);
    bool is_load = later->execute == execute_vector_load || later->execute == execute_vector_atomic ||
                   later->execute == execute_scratch_load;
    return is_load && kernel_of(wave)->loads_write_in_order;
}

// `age` counts the instructions issued on the load's counter since.
static void check_against(Wave *wave, const Instruction *load, u32 age) {
    const Instruction *at = wave->at;
    bool uses_other_half = load->traits & HALVES && ((load->traits ^ at->traits) & HALVES) == HALVES;
    size_t read = clash(load, at, ROLE_READ, uses_other_half ? ROLE_DATA : 0), number = read;
    if (read == REGISTERS) {
        if (uses_other_half || may_overwrite(wave, load, at)) return;
        number = clash(load, at, ROLE_WRITE, 0);
        if (number == REGISTERS) return;
    }
    const char *verb = read < REGISTERS ? "read" : "overwritten";
    u32 counter = counter_of(wave, load);
#define IN_FLIGHT "{register %zu} is %s while its load may still be in flight; it needs "
    if (load->traits & TRAIT_FLAT)
        FAIL_AFTER(wave, load, "wait", IN_FLIGHT "{wait %u 0} and {wait %u 0}", number, verb, counter,
                   kernel_of(wave)->lds_counter);
    if (wave->queues[counter].has_unordered)
        FAIL_AFTER(wave, load, "wait", IN_FLIGHT "{wait %u 0}, as scalar loads return out of order", number,
                   verb, counter);
    FAIL_AFTER(wave, load, "wait", IN_FLIGHT "{wait %u %u}", number, verb, counter, age);
}

static bool shares_registers(const Instruction *load, const Instruction *later) {
    EACH_TOUCH(result, load)
        EACH_TOUCH(use, later)
            if (result->word == use->word && result->outputs & use->named) return true;
    return false;
}

// Judge an instruction that names one of `wave->pending`.
void check_waits(Wave *wave) {
    const Unordered *unordered = (const Unordered *)wave->unordered.bytes;
    for (size_t index = wave->unordered.size / sizeof *unordered; index--;)
        check_against(wave, unordered[index].load, 0);
    for (size_t counter = MOST_COUNTERS; counter--;) {
        const Queue *queue = &wave->queues[counter];
        for (u32 age = 0; age < queue->count; age++)
            if (shares_registers(newest(queue, age), wave->at)) check_against(wave, newest(queue, age), age);
    }
}
