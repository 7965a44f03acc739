// Passes on what each wave knows of the others' progress, through flags, barriers and cache operations.
//
// A fact says how far one wave had got, and includes up to two earlier facts. So it stands for a whole vector
// clock, and joining two costs one entry. Fact 0 says nothing.

#include "coherence.h"

#define NOBODY UINT64_MAX

typedef struct {
    u64 wave;
    u32 includes[2];
    Progress progress;
    u32 written_back, flag;
    u32 search; // the last that met it
} Fact;

static u32 add_fact(Machine *machine, Fact fact) {
    Buffer *facts = &machine->coherence.facts;
    *(Fact *)required(machine, extend(facts, sizeof fact)) = fact;
    return (u32)(facts->size / sizeof fact);
}

u32 join_facts(Machine *machine, u32 one, u32 other) {
    return one == other || !one || !other
               ? one | other
               : add_fact(machine, (Fact){.wave = NOBODY, .includes = {one, other}});
}

// `flag` is the value of that wave's clock at a write whose sight would settle the question.
Knowledge recall(Machine *machine, u32 fact, u64 wave, u32 flag) {
    Coherence *coherence = &machine->coherence;
    Buffer *stack = &coherence->stack;
    Knowledge known = {0};
    coherence->search++;
    for (stack->size = 0; fact || stack->size;) {
        if (!fact) memcpy(&fact, stack->bytes + (stack->size -= sizeof fact), sizeof fact);
        Fact *found = (Fact *)coherence->facts.bytes + fact - 1;
        fact = 0;
        if (found->search == coherence->search) continue;
        found->search = coherence->search;
        if (found->wave == wave) {
            known.progress.issued = MAX(known.progress.issued, found->progress.issued);
            for (size_t traffic = 0; traffic < TRAFFIC_KINDS; traffic++)
                known.progress.completed[traffic] =
                    MAX(known.progress.completed[traffic], found->progress.completed[traffic]);
            known.written_back = MAX(known.written_back, found->written_back);
            known.has_seen_flag |= found->flag == flag;
        }
        fact = found->includes[0];
        if (found->includes[1])
            memcpy(required(machine, extend(stack, sizeof fact)), &found->includes[1], sizeof fact);
    }
    return known;
}

// Give what a reader learns from a flag that the wave sets now.
u32 released_by(Wave *wave) {
    Machine *machine = wave->machine;
    Workgroup *workgroup = wave->workgroup;
    bool is_known = wave->published_fact;
    for (size_t index = 0; !is_known && index < machine->waves_per_workgroup; index++) {
        Fact fact = {
            workgroup->waves[index]->number, {wave->published_fact}, .progress = workgroup->published[index]};
        if (index != wave->index) wave->published_fact = add_fact(machine, fact);
    }
    return add_fact(machine, (Fact){.wave = wave->number,
                                    .includes = {wave->view.ordered, wave->published_fact},
                                    .progress = progress_of(wave),
                                    .flag = wave->clock});
}

// Let the wave know a fact once its present instruction has completed.
void learn_on_completion(Wave *wave, u32 fact) {
    Lessons *lessons = &wave->lessons[traffic_of(wave->at)];
    size_t count = lessons->count;
    if (count && (count == QUEUE_SIZE || lessons->entries[count - 1].issued == wave->clock))
        fact = join_facts(wave->machine, lessons->entries[--count].fact, fact);
    lessons->entries[count].issued = wave->clock;
    lessons->entries[count].fact = fact;
    lessons->count = (u32)count + 1;
}

void catch_up(Wave *wave) {
    for (size_t traffic = 0; traffic < TRAFFIC_KINDS; traffic++) {
        Lessons *lessons = &wave->lessons[traffic];
        if (!lessons->count) continue;
        u32 completed = progress_of(wave).completed[traffic], done = 0;
        while (done < lessons->count && lessons->entries[done].issued <= completed)
            wave->view.ordered = join_facts(wave->machine, wave->view.ordered, lessons->entries[done++].fact);
        lessons->count -= done;
        memmove(lessons->entries, lessons->entries + done, lessons->count * sizeof *lessons->entries);
    }
}

// A write-back covers every store of the workgroup that the wave knows to have been issued.
static void write_back(Wave *wave) {
    Machine *machine = wave->machine;
    u32 fact = 0;
    for (size_t index = 0; index < machine->waves_per_workgroup; index++) {
        u64 other = wave->workgroup->waves[index]->number;
        u32 heard = recall(machine, wave->view.ordered, other, 0).progress.issued;
        u32 issued =
            other == wave->number ? wave->clock : MAX(heard, wave->workgroup->published[index].issued);
        fact = add_fact(machine, (Fact){.wave = other, .includes = {fact}, .written_back = issued});
    }
    learn_on_completion(wave, fact);
}

void note_fence(Wave *wave) {
    if (!(wave->checks & CHECK_COHERENCE)) return;
    catch_up(wave);
    u32 traits = wave->at->traits;
    View *view = &wave->view;
    if (traits & TRAIT_WRITES_BACK) write_back(wave);
    if (traits & TRAIT_INVALIDATES_SHARED) view->shared_caches = view->ordered;
    if (traits & TRAIT_INVALIDATES_OWN) view->own_cache = view->shared_caches;
    if (traits & TRAIT_INVALIDATES_SCALAR) view->scalar_cache = view->ordered;
}

static void pass_on(Machine *machine, const View *giver, View *taker) {
    taker->ordered = join_facts(machine, taker->ordered, giver->ordered);
    taker->shared_caches = join_facts(machine, taker->shared_caches, giver->shared_caches);
    taker->scalar_cache = join_facts(machine, taker->scalar_cache, giver->scalar_cache);
    if (!machine->launch.kernel.spans_two_units)
        taker->own_cache = join_facts(machine, taker->own_cache, giver->own_cache);
}

// The wave reaches a barrier, or ends.
void note_arrival(Wave *wave) {
    if (!(wave->checks & CHECK_COHERENCE)) return;
    catch_up(wave);
    Progress *progress = &wave->workgroup->arriving[wave->index];
    *progress = progress_of(wave);
    if (wave->machine->launch.kernel.barrier_orders_stores) progress->completed[STORES] = progress->issued;
    pass_on(wave->machine, &wave->view, &wave->workgroup->arrived);
    wave->brought = wave->view;
}

void note_departure(Machine *machine, Workgroup *workgroup) {
    if (!(machine->launch.checks & CHECK_COHERENCE)) return;
    for (size_t index = 0; index < machine->waves_per_workgroup; index++) {
        Wave *wave = workgroup->waves[index];
        if (memcmp(&wave->view, &wave->brought, sizeof(View)) == 0) // `arrived` includes it, so share that
            wave->view =
                (View){.own_cache = machine->launch.kernel.spans_two_units ? wave->view.own_cache : 0};
        pass_on(machine, &workgroup->arrived, &wave->view);
        workgroup->published[index] = workgroup->arriving[index];
        wave->published_fact = 0;
    }
    workgroup->arrived = (View){0};
}
