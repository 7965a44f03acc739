// The state of a launch, and what each file of the core offers to the others. See docs/emulator.md.
#pragma once

#include <setjmp.h>
#include <string.h>

#include "record.h"

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define PRINTS(text, first) __attribute__((format(printf, text, first)))
#define ALIGNED _Alignas(64)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// A loop whose turns are independent, so the compiler may use vectors. The count is a multiple of 16.
#define EACH_LANE(lane, count)                                                                               \
    _Pragma("omp simd") for (size_t lane = 0; lane < (size_t)(count) / 16 * 16; lane++)
#define EACH_BIT(lane, mask)                                                                                 \
    for (u64 lane##_rest = (mask), lane; lane##_rest && (lane = lowest(lane##_rest), true);                  \
         lane##_rest &= lane##_rest - 1)

#define EACH_OPERAND(operand, at)                                                                            \
    for (const Operand *operand = (at)->operands; operand < (at)->operands + (at)->operand_count; operand++)
#define EACH_REGISTER(number, operand)                                                                       \
    for (size_t number = (operand)->first; number < (size_t)(operand)->first + (operand)->count; number++)
#define EACH_TOUCH(touch, at) for (const Touch *touch = (at)->touches; touch->named; touch++)

// Calls an inline function whose first parameter is a size in bytes with a constant, so that copies are
// moves.
#define BY_SIZE(size, function, ...)                                                                         \
    ((size) == 16  ? function(16, __VA_ARGS__)                                                               \
     : (size) == 8 ? function(8, __VA_ARGS__)                                                                \
     : (size) == 4 ? function(4, __VA_ARGS__)                                                                \
     : (size) == 2 ? function(2, __VA_ARGS__)                                                                \
     : (size) == 1 ? function(1, __VA_ARGS__)                                                                \
                   : function(size, __VA_ARGS__))

enum {
    REGISTER_WORDS = REGISTERS / 64,
    MOST_WAVES = 32,
    QUEUE_SIZE = 64,
    MOST_POLLS = 16,
    WIDEST_OPERAND = 32
};

typedef struct Instruction Instruction;
typedef struct Machine Machine;
typedef struct Wave Wave;
typedef struct Workgroup Workgroup;

typedef u32 Row[MOST_LANES];

// One item of up to 16 bytes for each lane, packed.
typedef union {
    ALIGNED u8 bytes[16 * MOST_LANES];
    u16 halves[8 * MOST_LANES];
    u32 words[4 * MOST_LANES];
} Items;

// ---- Containers

typedef struct {
    u8 *bytes;
    size_t size, capacity;
} Buffer;

// Zeroed pages of one size, by a 64-bit key.
typedef struct {
    struct PageSlot *slots;
    size_t capacity, count;
    Buffer pages;
} PageTable;

// ---- Code

// Executes one instruction. `garbage` says that a register that it names holds uninitialised bits.
typedef void Executor(Wave *wave, const Instruction *instruction, bool garbage);

// The registers that an instruction names within one word of a register set.
typedef struct {
    u64 named, inputs, outputs;
    size_t word;
} Touch;

enum { QUICK_TOUCHES = 3 };

struct Instruction {
    Executor *execute;
    u64 quick_named[QUICK_TOUCHES]; // the first `touches` again, to be tested without a loop
    u8 quick_words[QUICK_TOUCHES], touch_count;
    u32 traits;
    const Operand *operands;
    Fields fields;
    const void *table;
    const Touch *touches; // ends with an empty one
    u32 operand_count;
    u32 number; // by which Python knows it
    i64 next_address;
};

// Instructions that run without a branch or barrier.
typedef struct {
    size_t count;
    Instruction instructions[];
} Block;

// A block in one state of the checks that depend only on the path. Python judges each edge once.
typedef struct Node {
    const Block *block; // null if the path breaks a rule
    struct Edge *_Atomic edges;
    u32 number;
    bool is_breakpoint;
} Node;

// ---- The launch, which `native.py` mirrors

enum Check {
    CHECK_WAIT = 1,
    CHECK_RACE = 2,
    CHECK_COHERENCE = 4,
    CHECK_UNINITIALISED = 8,
    CHECK_BOUNDS = 16,
    CHECK_UNCERTAIN = 32,
    CHECK_SOFFSET_RANGE = 64,
    CHECK_BUG = 128,
    CHECK_LDS_READ_RANGE = 256,
};

typedef struct {
    u64 base, size;
    u8 *host;
    PageTable *sparse;   // takes the place of `host`
    const u64 *writable; // the start and end of each range that may be stored to
    u64 writable_count;
    const u8 *undeclared; // for the argument segment: not zero at the bytes that may not be loaded
    u8 *initialised;      // if given: not zero at the bytes that something has written
    u64 dirty_bytes;      // how many of the others start as 0xFF, not as zero
    u64 is_written;       // in this launch
} Region;

enum OriginKind {
    ORIGIN_REGISTER,
    ORIGIN_LANE,
    ORIGIN_HALF,
    ORIGIN_LDS,
    ORIGIN_SCRATCH,
    ORIGIN_ARGUMENT,
    ORIGIN_DISPATCH,
};

// What the firmware puts in a scalar register: a value, plus multiples of the workgroup's id and the wave's.
typedef struct {
    u32 number, value, per_id[3], per_wave;
    u32 garbage, origin_kind, origin_detail;
} InitialScalar;

enum Descriptors { DESCRIPTORS_CDNA, DESCRIPTORS_RDNA, DESCRIPTORS_CDNA5 };

// The ways in and out of LDS. Each has a counter, and only CDNA5 has the last two.
enum Route { ROUTE_DS, ROUTE_LOAD, ROUTE_ASYNC_STORE, ROUTE_TENSOR, ROUTES };

typedef struct {
    u32 wave_size, vgprs, agprs, scratch_bytes, mode, work_item_axes;
    u32 counter_limits[MOST_COUNTERS];
    u32 load_counter, store_counter, lds_counter, scalar_counter;
    u32 route_counters[ROUTES], route_count;
    u32 lds_dma_address_bits;
    u32 descriptors, soffset_is_in_range_check, loads_write_in_order;
    u32 has_several_l2s, barrier_orders_stores, spans_two_units;
    u64 entry_address;
} Kernel;

typedef struct {
    Kernel kernel;
    Node *root;
    Region *regions; // by ascending address
    const InitialScalar *scalars;
    const u32 *chosen;    // the x, y and z of each workgroup in turn, or null for the whole grid
    const u8 *undeclared; // of the argument segment, unless that check is off
    u64 region_count, scalar_count, workgroups, resident, max_steps, arguments, argument_bytes, first_address;
    u64 watched; // the address of a byte whose stores are reported
    u32 grid[3], block[3];
    u32 is_descending, lds_bytes, checks, is_traced;
} Launch;

enum Stop {
    STOP_NONE,
    STOP_DONE,
    STOP_FAULT,
    STOP_NEEDS_EDGE,
    STOP_BREAKPOINT,
    STOP_PAUSE,   // Python may read the trace, and take a signal
    STOP_BETWEEN, // a pause with no workgroup under way
    STOP_OUT_OF_MEMORY,
    STOP_GAVE_UP, // a speculation met something that must happen in order
};

// `cause` may hold `{register 300}` and the like, which `messages.py` spells out.
typedef struct {
    u64 wave; // its number in the launch
    i32 instruction, earlier;
    char kind[16], cause[320];
} Fault;

// What Python reads when the core stops.
typedef struct {
    u64 executed;   // instructions, over all waves
    u64 dispatched; // workgroups
    u64 wave;
    i64 address;
    u32 node, issue_mode;
    u32 *scalars, *vectors;
    u8 *lds;
    Buffer steps, accesses;
    Fault fault;
    Fault unwritten_read; // the first, which stops nothing
    Fault watched_store;  // the latest, which stops nothing either
} Report;

// ---- Waves

// Either the registers' values or, bit for bit, which of them are garbage.
typedef struct {
    u32 *v;
    u32 s[VGPR + WIDEST_OPERAND];
} File;

typedef struct {
    u32 kind, detail;
    const Instruction *reader; // the first to read the garbage
} Origin;

// The memory instructions that complete in order on one counter.
typedef struct {
    u32 oldest, count;
    bool has_unordered;
    u32 issued[QUEUE_SIZE];
    const Instruction *instructions[QUEUE_SIZE];
} Queue;

enum Traffic { LOADS, STORES, SCALARS, TRAFFIC_KINDS };

// How far a wave's memory instructions have got, as values of its clock.
typedef struct {
    u32 issued;
    u32 completed[TRAFFIC_KINDS];
} Progress;

// What a wave may rely on of other waves' accesses. Each is the number of a fact in `coherence.c`.
typedef struct {
    u32 ordered;
    u32 shared_caches, own_cache, scalar_cache; // `ordered` as it was when each was last invalidated
} View;

typedef struct {
    u32 count;
    struct {
        u32 issued, fact;
    } entries[QUEUE_SIZE];
} Lessons;

typedef struct {
    const Instruction *load;
    u64 seen;
} Poll;

enum WaveState { READY, AT_BARRIER, STALLED, ENDED };

struct Wave {
    Machine *machine;
    Workgroup *workgroup;
    const Instruction *at;
    size_t size; // in lanes
    u64 all_lanes;
    u64 doubtful_lanes; // whose bits in EXEC are garbage
    u32 mode, checks;
    u64 pending[REGISTER_WORDS]; // the registers that an outstanding load will write
    u64 tainted[REGISTER_WORDS]; // those that hold any garbage
    u64 marked[REGISTER_WORDS];  // those of them whose bits are in `garbage`; the others were never written
    File values, garbage;

    enum WaveState state;
    u64 number; // in the launch
    u32 index;  // in the workgroup
    const Node *node;
    bool has_entered; // whether `node` is the block about to run, not the last one
    bool has_signalled, has_scratch, has_branched;
    i64 address;
    u32 issue_mode;
    u64 steps;
    const Instruction *stalled_at;
    Poll polls[MOST_POLLS];
    u32 poll_count;

    u32 clock; // counts memory instructions
    u32 oldest_scalar;
    bool loads_overlap;
    u32 lds_done_at_barrier[ROUTES];
    View view, brought;
    u32 published_fact; // what the last barrier told it of the workgroup's other waves
    Buffer unordered, storage, scratch;
    Queue queues[MOST_COUNTERS];
    Lessons lessons[TRAFFIC_KINDS]; // what joins `view.ordered` when an instruction completes
    Origin origins[REGISTERS];
};

struct Workgroup {
    Workgroup *next;
    u64 number; // in the order of dispatch
    u32 turn;
    u64 stalled_state;
    u8 *lds, *lds_garbage, *lds_writers;
    Buffer storage, lds_log;
    size_t next_compaction;
    i64 contested_byte, contested_access;
    View arrived;
    Progress arriving[MOST_WAVES], published[MOST_WAVES];
    Wave *waves[MOST_WAVES];
};

// The part of a wave's access to global memory that lies in one region.
typedef struct {
    Region *region;
    const Instruction *instruction;
    u64 wave, lanes;
    u32 issued, size;
} Access;

// Accesses whose effects are put off.
typedef struct {
    Buffer entries, patterns, data;
    u32 recent_patterns[1024];
} Journal;

typedef struct {
    PageTable cells;
    Buffer split_cells, pasts, facts, stack;
    u32 search;
    Journal early_reads;
    Fault race;
} Coherence;

struct Machine {
    Report report;
    Launch launch;
    u32 waves_per_workgroup;
    u64 end, pause_at;
    Workgroup *running, *waiting, *last_waiting, *spare;
    u64 waiting_count, fruitless_turns;
    Wave *wave;
    bool is_paused, holds_fault;
    Fault held;
    bool speculates;
    Journal speculated;
    Buffer outcomes; // of the workgroups in `speculated`
    Coherence coherence;
    jmp_buf escape;
};

// ---- Small helpers

INLINE u32 lowest(u64 mask) { return (u32)__builtin_ctzll(mask); }
INLINE bool has(const u64 *set, size_t number) { return set[number / 64] >> number % 64 & 1; }
INLINE bool is_vector(const Operand *operand) { return operand->first >= VGPR; }
INLINE u32 *row_of(const Wave *wave, const File *file, size_t number) {
    return file->v + (number - VGPR) * wave->size;
}
INLINE u32 *values_of(const Wave *wave, const Operand *operand) {
    return row_of(wave, &wave->values, operand->first);
}
INLINE u64 exec_of(const Wave *wave) {
    return (wave->values.s[EXEC] | (u64)wave->values.s[EXEC + 1] << 32) & wave->all_lanes;
}

// The bytes of an access's items, up to those of its last lane.
INLINE size_t access_bytes(const Access *access) {
    return (size_t)(MOST_LANES - __builtin_clzll(access->lanes)) * access->size;
}

// A scalar operand of up to two registers.
INLINE u64 scalar_in(const File *file, const Operand *operand, u64 constant) {
    const u32 *words = &file->s[operand->first];
    return operand->count == 1 ? words[0] : operand->count ? words[0] | (u64)words[1] << 32 : constant;
}
INLINE u64 scalar_of(const Wave *wave, const Operand *operand) {
    return scalar_in(&wave->values, operand, operand->constant);
}
INLINE void set_scalar(File *file, const Operand *operand, u64 value) {
    if (operand->count) file->s[operand->first] = (u32)value;
    if (operand->count > 1) file->s[operand->first + 1] = (u32)(value >> 32);
}

// ---- containers.c. Those that allocate return null when memory runs out.

void *extend(Buffer *buffer, size_t size);
void *reserve_aligned(Buffer *buffer, size_t size);
void empty(Buffer *buffer);
void release(Buffer *buffer);
void *find_page(const PageTable *table, u64 key, size_t size);
void *make_page(PageTable *table, u64 key, size_t size);
void empty_table(PageTable *table);
void release_table(PageTable *table);

// ---- faults.c

_Noreturn void stop(Machine *machine, enum Stop why);
void *required(Machine *machine, void *allocated);
void describe(Fault *fault, u64 wave, const Instruction *at, const Instruction *earlier, const char *kind,
              const char *format, ...) PRINTS(6, 7);
void uncertain(Wave *wave, const char *format, ...) PRINTS(2, 3);
void require_all_or_no_lanes(Wave *wave, const char *cause);
#define FAIL_AFTER(wave, earlier, ...)                                                                       \
    (describe(&(wave)->machine->report.fault, (wave)->number, (wave)->at, earlier, __VA_ARGS__),             \
     stop((wave)->machine, STOP_FAULT))
#define FAIL(wave, ...) FAIL_AFTER(wave, NULL, __VA_ARGS__)

// ---- program.c

const Node *follow(const Node *node, i64 address, u32 issue_mode);

// ---- waves.c

void start_workgroup(Machine *machine);
void release_workgroup(Workgroup *workgroup);
enum Stop run_wave(Wave *wave);

// ---- rows.c

void fill_row(const Wave *wave, u32 *row, u32 value);
void write_row(const Wave *wave, u32 *row, const u32 *values, u64 lanes);
void expand_mask(const Wave *wave, u32 *row, u64 lanes);
u64 nonzero_lanes(const Wave *wave, const u32 *row);
u64 lanes_below(const Wave *wave, const u32 *row, i64 limit);

// ---- garbage.c

void expose_garbage(Wave *wave);
void settle_garbage(Wave *wave, Origin origin);
Origin origin_of(const Wave *wave, size_t number);
Origin first_origin(const Wave *wave);
void require_clean(Wave *wave, const Operand *operand, const char *use, u64 lanes);
_Noreturn void garbage_reaches(Wave *wave, Origin origin, const char *use, u64 lanes);

// ---- counters.c

void issue_vector(Wave *wave);
void issue_lds(Wave *wave, enum Route route);
void issue_scalar(Wave *wave);
void wait_for(Wave *wave, u32 counter, u32 count);
u32 completed_on(const Wave *wave, u32 counter);
Progress progress_of(const Wave *wave);
bool has_result(const Instruction *at);
enum Traffic traffic_of(const Instruction *at);

void check_waits(Wave *wave);

// ---- transfer.c

void deliver(Wave *wave, File *file, size_t first, const Transfer *transfer, const Items *items);
void collect(const Wave *wave, const File *file, size_t first, const Transfer *transfer, Items *items);
void transpose(const Wave *wave, const Transfer *transfer, Items *items);
Origin origin_after_load(const Wave *wave, const Operand *result);
extern const Items NO_GARBAGE;

// ---- lds.c and races.c

typedef struct {
    u32 first, last;
} Span;

u64 lanes_turned_off(const Wave *wave, const u32 *addresses);
void copy_to_lds(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size, const Items *items);
void copy_from_lds(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size, Items *items);
void note_lds_access(Wave *wave, enum Route route, const u32 *addresses, u64 lanes, u32 size, Span span,
                     const Items *written);
void judge_lds(Machine *machine, Workgroup *workgroup);
void arrive_in_lds(Wave *wave);
void leave_barrier_in_lds(Machine *machine, Workgroup *workgroup);

// ---- regions.c and memory.c. The accesses of scalar instructions have one lane.

void read_region(const Region *region, const u64 *offsets, u64 lanes, u32 size, Items *items);
void write_region(Machine *machine, Region *region, const u64 *offsets, u64 lanes, u32 size,
                  const Items *items);
void load_global(Wave *wave, const u64 *addresses, u64 lanes, u32 size, Items *items);
void store_global(Wave *wave, const u64 *addresses, u64 lanes, u32 size, const Items *items);
void update_global(Wave *wave, const u64 *addresses, u64 lanes, u32 size, const Items *operands,
                   Items *found);
void commit_store(Machine *machine, Wave *wave, const Access *access, const u64 *offsets, const Items *items);

// ---- atomics.c

u64 apply_atomic(u32 opcode, u64 old, u64 data, u64 expected);

// ---- journal.c

void record_access(Machine *machine, Journal *journal, const Access *access, const u64 *offsets,
                   const Items *items);
size_t journal_length(const Journal *journal);
size_t journal_bytes(const Journal *journal);
const Access *journal_entry(const Journal *journal, size_t index, u64 *offsets, u8 **data);
void empty_journal(Journal *journal);

// ---- coherence.c. `wave` is null for an access by a wave that has synchronised with no other workgroup.

void note_access(Machine *machine, Wave *wave, const Access *access, const u64 *offsets,
                 const Items *written);
void note_first_write(Machine *machine, const Region *region);
bool is_flag(const Access *access, const u64 *offsets);
void note_fence(Wave *wave);
void note_arrival(Wave *wave);
void note_departure(Machine *machine, Workgroup *workgroup);
void reset_coherence(Coherence *coherence);

// ---- speculation.c

void end_speculated_workgroup(Machine *machine);

// ---- scheduler.c

EXPORT void machine_start(Machine *machine, const Launch *launch);

// ---- trace.c

enum Space { SPACE_GLOBAL, SPACE_LDS, SPACE_SCALAR };
void trace_step(Wave *wave, u64 exec, size_t accesses_before);
void trace_access(Wave *wave, enum Space space, bool is_write, u32 size, const u64 *addresses, u64 lanes);

// ---- The executors, which Python names. Each one's comment gives the order of its operands.

// clang-format off
#define EXECUTORS(X)                                                                                         \
    X(nothing) X(refuse) X(branch) X(program_counter) X(set_mode) X(wait_counters) X(barrier)                \
    X(barrier_signal) X(barrier_wait) X(end_program) X(set_vskip) X(start_indexing) X(stop_indexing)         \
    X(cache_control) X(scalar_alu) X(save_exec) X(vector_alu) X(read_lane) X(write_lane) X(swap_rows)        \
    X(swap_registers) X(permute_rows) X(shuffle) X(matrix) X(lds_load) X(lds_store) X(vector_load)           \
    X(vector_store) X(vector_atomic) X(load_to_lds) X(scratch_load) X(scratch_store) X(scalar_load)          \
    X(scalar_store) X(scalar_atomic) X(async_copy) X(tensor_copy) X(widen_eight) X(narrow_eight)
// clang-format on

#define DECLARE_EXECUTOR(name) Executor execute_##name;
EXECUTORS(DECLARE_EXECUTOR)

#define EXECUTOR(name)                                                                                       \
    void execute_##name(__attribute__((unused)) Wave *wave, __attribute__((unused)) const Instruction *at,   \
                        __attribute__((unused)) bool garbage)
