// Finds races between workgroups in global memory, by each architecture's rules for caches and scopes.
//
// The rules are those of the AMDGPU memory model in LLVM's AMDGPUUsage.rst. An access reaches another
// workgroup through a *flag*: an atomic, or a device-scope store of one address. These must follow in turn:
//
//     release   the access completes (a wait); from CDNA3 on a plain store is also written back
//     flag      is written, and read by a device-scope load or an atomic, which completes
//     acquire   the reader invalidates its caches, unless it reads at device scope
//
//                 gfx90a               gfx942, gfx950         RDNA3             RDNA4
//     release     a wait               buffer_wbl2 sc1, or    a wait on vscnt   a wait on storecnt
//                                      sc1 stores; a wait
//     scope       glc                  sc1                    glc               scope:SCOPE_DEV
//     acquire     buffer_wbinvl1_vol   buffer_inv sc1         buffer_gl1_inv,   global_inv
//                                                             buffer_gl0_inv
//
// CDNA5 is as RDNA4, but a plain store must also be written back, by global_wb.
//
// A plain scalar load needs s_dcache_inv. A barrier passes each step on to the other waves of a workgroup,
// but in RDNA's WGP mode each must still invalidate its own cache.
//
// Each dword of a region that the launch
// writes has a cell, which names the latest access to it. Most loads are from regions that are never written,
// so they only go into a journal, from which the cells are filled if that changes.

#include "coherence.h"

enum Kind { PLAIN_READ = 1, DEVICE_READ = 2, FLAG = 4, DATA = 8 };
enum { PAGE_CELLS = 256, PAGE_BYTES = 4 * PAGE_CELLS, LARGEST_FLAG = 8 };
enum { LARGEST_JOURNAL = 32 << 20, LARGEST_HISTORY = 512 << 20 };

#define SPLIT 0x80000000u // set in a cell that names four others, one for each byte

// An access to a cell, linked to the earlier ones since the last write of data. Number 0 is no access.
typedef struct {
    const Instruction *instruction;
    u64 wave;
    u32 issued;
    u32 earlier, earlier_write;
    u32 released;  // what a reader of the cell's present value learns
    u32 successor; // the last access that was linked to this one
    u8 kind;
    u8 kinds; // of all accesses in the chain
} Past;

// An access on its way over its cells.
typedef struct {
    Machine *machine;
    Wave *wave;
    const Access *access;
    u8 kind;
    u32 first_new;     // the first number that it may give a past
    u32 released;      // by a flag
    u32 old, new;      // the last cell that it met, before and after
    u32 judged;        // the last past that it was judged against in full
    u64 offset;        // of the lane's item
    const u8 *written; // the item
    u32 *page;         // the last that it met
    u64 page_number;
} Visit;

static const Past NO_PAST = {0};

static Past *past_at(const Machine *machine, u32 number) {
    return (Past *)machine->coherence.pasts.bytes + number - 1;
}

static int races_with(int kind) {
    return kind == DATA ? ~0 : kind == FLAG ? PLAIN_READ | DATA : kind == PLAIN_READ ? FLAG | DATA : DATA;
}

bool is_flag(const Access *access, const u64 *offsets) {
    u32 traits = access->instruction->traits;
    if (!(traits & TRAIT_COHERENT) || traits & TRAIT_ATOMIC) return traits & TRAIT_COHERENT;
    EACH_BIT(lane, access->lanes)
        if (offsets[lane] != offsets[lowest(access->lanes)]) return false;
    return access->size <= LARGEST_FLAG;
}

static bool needs_write_back(const Machine *machine, const Past *past) {
    return past->kind == DATA && !(past->instruction->traits & TRAIT_COHERENT) &&
           machine->launch.kernel.has_several_l2s;
}

static bool covers(Machine *machine, u32 fact, const Past *past) {
    Knowledge known = recall(machine, fact, past->wave, past->issued);
    enum Traffic traffic = traffic_of(past->instruction);
    if (known.has_seen_flag || (known.written_back >= past->issued && traffic != SCALARS)) return true;
    return known.progress.completed[traffic] >= past->issued && !needs_write_back(machine, past);
}

static void require_order(const Visit *visit, const Past *past) {
    Machine *machine = visit->machine;
    const Access *access = visit->access;
    View view = visit->wave ? visit->wave->view : (View){0};
    u32 cached = traffic_of(access->instruction) == SCALARS ? view.scalar_cache : view.own_cache;
    if (covers(machine, visit->kind == PLAIN_READ ? cached : view.ordered, past)) return;
    const char *lack = "no wait completed that access before the flag was set";
    if (covers(machine, view.ordered, past)) {
        lack = "this wave has not invalidated its caches since it saw the flag";
    } else if (recall(machine, view.ordered, past->wave, 0).progress.issued < past->issued) {
        lack = "no flag orders the two";
    } else if (needs_write_back(machine, past)) {
        lack = "that store was not written back from L2 before the flag was set";
    }
    describe(&machine->coherence.race, access->wave, access->instruction, past->instruction, "coherence",
             "race in global memory: byte %zu of an array is %s here and %s by {wave %zu}; %s",
             (size_t)visit->offset, visit->kind >= FLAG ? "written" : "read",
             past->kind >= FLAG ? "written" : "read", (size_t)past->wave, lack);
}

// Two workgroups may store the same value to one place.
static bool repeats_value(const Visit *visit, u64 offset, u32 size) {
    Items held;
    read_region(visit->access->region, &offset, 1, size, &held);
    return memcmp(&held, visit->written + (offset - visit->offset), size) == 0;
}

static void judge(Visit *visit, u32 number, u64 offset, u32 size) {
    Machine *machine = visit->machine;
    u64 workgroup = visit->access->wave / machine->waves_per_workgroup;
    int rivals = races_with(visit->kind);
    visit->judged = number;
    while (number && past_at(machine, number)->kinds & rivals && !machine->coherence.race.kind[0]) {
        const Past *past = past_at(machine, number);
        if (past->kind & rivals && past->wave / machine->waves_per_workgroup != workgroup) {
            if (past->kind == DATA && visit->kind == DATA && repeats_value(visit, offset, size)) {
                visit->judged = 0; // the next cell's value may differ
            } else {
                require_order(visit, past);
            }
        }
        number = visit->kind >= FLAG ? past->earlier : past->earlier_write;
    }
}

static u32 add_past(Visit *visit, u32 number) {
    Machine *machine = visit->machine;
    const Access *access = visit->access;
    Past before = number ? *past_at(machine, number) : NO_PAST;
    Past past = {access->instruction, access->wave, access->issued, .kind = visit->kind,
                 .kinds = visit->kind};
    if (visit->kind != DATA) {
        past.earlier = number;
        past.earlier_write = before.kind >= FLAG ? number : before.earlier_write;
        past.kinds |= before.kinds;
        past.released = before.released;
    }
    if (visit->kind == FLAG) // an atomic also hands on what the flag's earlier writers released
        past.released = join_facts(machine, access->instruction->traits & TRAIT_ATOMIC ? before.released : 0,
                                   visit->released);
    if (visit->kind & (DEVICE_READ | FLAG) && before.released && visit->wave &&
        has_result(access->instruction))
        learn_on_completion(visit->wave, before.released);
    *(Past *)required(machine, extend(&machine->coherence.pasts, sizeof past)) = past;
    return (u32)(machine->coherence.pasts.size / sizeof past);
}

// Judge the access against what a cell names, and give what the cell names next.
static u32 succeed(Visit *visit, u32 number, u64 offset, u32 size) {
    if (number >= visit->first_new) return number; // an earlier lane was here
    if (number && number != visit->judged) judge(visit, number, offset, size);
    if (number == visit->old) return visit->new;
    u32 successor = number ? past_at(visit->machine, number)->successor : 0;
    if (successor < visit->first_new) successor = add_past(visit, number);
    if (number) past_at(visit->machine, number)->successor = successor;
    visit->old = number;
    return visit->new = successor;
}

// Most cells of an access name what the one before did, and that needs no second judgement.
INLINE void visit_cell(Visit *visit, u32 *cell, u64 offset, u32 size) {
    bool is_alike = *cell == visit->old && (!*cell || *cell == visit->judged);
    *cell = is_alike ? visit->new : succeed(visit, *cell, offset, size);
}

static void visit_bytes(Visit *visit, u32 *cell, u64 offset, u32 size) {
    Buffer *split = &visit->machine->coherence.split_cells;
    if (!(*cell & SPLIT)) {
        u32 *bytes = required(visit->machine, extend(split, 4 * sizeof *cell));
        bytes[0] = bytes[1] = bytes[2] = bytes[3] = *cell;
        *cell = SPLIT | (u32)(bytes - (u32 *)split->bytes);
    }
    u32 *bytes = (u32 *)split->bytes + (*cell & ~SPLIT);
    for (u64 byte = offset; byte < offset + size; byte++) visit_cell(visit, &bytes[byte % 4], byte, 1);
}

INLINE u32 *cell_at(Visit *visit, u64 offset) {
    Machine *machine = visit->machine;
    if (!visit->page || visit->page_number != offset / PAGE_BYTES) {
        u64 region = (u64)(visit->access->region - machine->launch.regions);
        visit->page_number = offset / PAGE_BYTES;
        visit->page = required(
            machine, make_page(&machine->coherence.cells, region << 32 | visit->page_number, PAGE_BYTES));
    }
    return &visit->page[offset / 4 % PAGE_CELLS];
}

INLINE void visit_items(size_t size, Visit *visit, const u64 *offsets, const Items *written) {
    EACH_BIT(lane, visit->access->lanes) {
        u64 offset = offsets[lane], end = offset + size;
        u32 *cell = cell_at(visit, offset);
        // The usual store: whole cells of one page, which nothing has touched.
        if (size % 4 == 0 && offset % 4 == 0 && offset % PAGE_BYTES + size <= PAGE_BYTES && !visit->old &&
            memcmp(cell, &(u32[16]){0}, size) == 0) {
#pragma GCC unroll 4
            for (size_t index = 0; index < size / 4; index++) cell[index] = visit->new;
            continue;
        }
        visit->offset = offset;
        if (written) visit->written = written->bytes + lane * size;
        for (; offset < end; offset = (offset | 3) + 1) {
            u32 covered = (u32)MIN(end - offset, 4 - offset % 4);
            cell = cell_at(visit, offset);
            covered < 4 || *cell &SPLIT ? visit_bytes(visit, cell, offset, covered)
                                        : visit_cell(visit, cell, offset, 4);
        }
    }
}

static void forget_history(Coherence *coherence) {
    empty_table(&coherence->cells);
    empty(&coherence->split_cells);
    empty(&coherence->pasts);
}

// Record an access, before it changes memory. The first race waits in `coherence.race` for the launch to end.
void note_access(Machine *machine, Wave *wave, const Access *access, const u64 *offsets,
                 const Items *written) {
    Coherence *coherence = &machine->coherence;
    if (!(machine->launch.checks & CHECK_COHERENCE) || coherence->race.kind[0]) return;
    if (!access->region->is_written) {
        if (journal_bytes(&coherence->early_reads) < LARGEST_JOURNAL)
            record_access(machine, &coherence->early_reads, access, offsets, NULL);
        return;
    }
    if (coherence->cells.pages.size + coherence->split_cells.size + coherence->pasts.size > LARGEST_HISTORY)
        forget_history(coherence);
    u32 traits = access->instruction->traits;
    Visit visit = {machine, wave, access, .first_new = (u32)(coherence->pasts.size / sizeof(Past)) + 1,
                   .old = SPLIT};
    visit.kind = traits & TRAIT_STORE      ? (is_flag(access, offsets) ? FLAG : DATA)
                 : traits & TRAIT_COHERENT ? DEVICE_READ
                                           : PLAIN_READ;
    if (wave) catch_up(wave);
    if (wave && visit.kind == FLAG) visit.released = released_by(wave);
    BY_SIZE(access->size, visit_items, &visit, offsets, written);
}

void note_first_write(Machine *machine, const Region *region) {
    const Journal *journal = &machine->coherence.early_reads;
    for (size_t index = 0; index < journal_length(journal); index++) {
        ALIGNED u64 offsets[MOST_LANES];
        u8 *data;
        if (journal_entry(journal, index, NULL, &data)->region == region)
            note_access(machine, NULL, journal_entry(journal, index, offsets, &data), offsets, NULL);
    }
}

void reset_coherence(Coherence *coherence) {
    forget_history(coherence);
    empty(&coherence->facts);
    empty_journal(&coherence->early_reads);
    coherence->search = 0;
    coherence->race.kind[0] = 0;
}
