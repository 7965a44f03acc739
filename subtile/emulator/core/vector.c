// Runs a vector ALU instruction: fetches its sources, applies modifiers, and writes its results under EXEC.
// A packed or dual instruction has two parts, and both read before either writes.

#include "vector.h"

enum { KEEPS_INPUTS = 1, KEEPS_RESULTS = 2, NO_LANE = 255, PACKS_SHIFT = 2 };

// DPP: the first source comes from another lane.
typedef struct {
    u8 origins[MOST_LANES];
    u64 selected; // by the row and bank masks
    u32 zero_if_missing, reads_inactive;
} Dpp;

typedef struct {
    ALIGNED Row low, high;
} Pair;

// An opcode with its operands, and room for those that cannot be used where they lie.
typedef struct {
    Pair sources[MOST_SOURCES], result;
    Row carry;
    const VectorOpcode *opcode;
    const Operand *operands;
    Evaluation io;
} Part;

INLINE u32 width_of_kind(u32 kind) {
    return kind >= KIND_u64 ? 64 : kind >= KIND_u32 ? 32 : kind > KIND_mask ? 16 : 1;
}
INLINE size_t operand_count(const VectorOpcode *opcode) {
    return opcode->source_count + 1u + opcode->has_carry;
}

INLINE const u32 *broadcast(size_t lanes, u32 *row, u32 value) {
    EACH_LANE(lane, lanes) row[lane] = value;
    return row;
}

static u64 present_lanes(const Wave *wave, const Dpp *dpp) {
    u64 present = 0, readable = dpp->reads_inactive ? UINT64_MAX : exec_of(wave);
    for (size_t lane = 0; lane < wave->size; lane++)
        if (dpp->origins[lane] != NO_LANE) present |= (readable >> dpp->origins[lane] & 1) << lane;
    return present;
}

static const u32 *shuffled(const Wave *wave, const Dpp *dpp, const u32 *from, u32 *to) {
    Row moved = {0};
    EACH_BIT(lane, present_lanes(wave, dpp)) moved[lane] = from[dpp->origins[lane]];
    return memcpy(to, moved, sizeof moved);
}

// Point `io` at the raw bits of one source, which are values or garbage as `file` is.
INLINE void fetch(const Wave *wave, const File *file, const Part *part, size_t index, Pair *room,
                  Evaluation *io) {
    const Operand *operand = &part->operands[index];
    size_t lanes = wave->size;
    u32 kind = part->opcode->sources[index];
    const u32 *low = room->low, *high = room->high;
    if (is_vector(operand)) {
        low = row_of(wave, file, operand->first);
        high = low + lanes;
    } else {
        u64 value = scalar_in(file, operand, file == &wave->values ? operand->constant : 0);
        kind == KIND_mask ? expand_mask(wave, room->low, value)
                          : (void)broadcast(lanes, room->low, (u32)value);
        if (kind >= KIND_u64) broadcast(lanes, room->high, (u32)(value >> 32));
    }
    if (operand->width) {
        u32 up = 32u - operand->shift - operand->width, down = 32u - operand->width;
        u32 kept = operand->modifiers & MODIFIER_SIGN_EXTEND ? UINT32_MAX : UINT32_MAX >> down;
        EACH_LANE(lane, lanes) room->low[lane] = (u32)((i32)(low[lane] << up) >> down) & kept;
        low = room->low;
    }
    if (!index && wave->at->table) {
        low = shuffled(wave, wave->at->table, low, room->low);
        if (kind >= KIND_u64) high = shuffled(wave, wave->at->table, high, room->high);
    }
    io->low[index] = low;
    io->high[index] = high;
}

static u32 denormal_mode(const Wave *wave, u32 kind) {
    if (kind == KIND_f32) return wave->mode >> F32_DENORMAL_SHIFT;
    return kind == KIND_f16 || kind == KIND_f64 ? wave->mode >> F16_DENORMAL_SHIFT
                                                : KEEPS_INPUTS | KEEPS_RESULTS;
}

static void flush(size_t lanes, u32 kind, const u32 *low, const u32 *high, Pair *to) {
    u32 exponent = kind == KIND_f16 ? 0x7C00 : kind == KIND_f32 ? 0x7F800000 : 0x7FF00000;
    u32 sign = kind == KIND_f16 ? 0x8000 : 0x80000000;
    if (kind == KIND_f64) {
        EACH_LANE(lane, lanes) to->low[lane] = high[lane] & exponent ? low[lane] : 0;
        EACH_LANE(lane, lanes) to->high[lane] = high[lane] & exponent ? high[lane] : high[lane] & sign;
    } else {
        EACH_LANE(lane, lanes) to->low[lane] = low[lane] & exponent ? low[lane] : low[lane] & sign;
    }
}

INLINE void modify(const Wave *wave, Part *part, size_t index) {
    u32 kind = part->opcode->sources[index], modifiers = part->operands[index].modifiers;
    Evaluation *io = &part->io;
    Pair *room = &part->sources[index];
    if (modifiers & (MODIFIER_NEGATE | MODIFIER_ABSOLUTE)) {
        u32 sign = width_of_kind(kind) == 16 ? 0x8000 : 0x80000000;
        u32 kept = modifiers & MODIFIER_ABSOLUTE ? ~sign : UINT32_MAX,
            flipped = modifiers & MODIFIER_NEGATE ? sign : 0;
        const u32 **top = kind >= KIND_u64 ? &io->high[index] : &io->low[index], *from = *top;
        u32 *to = kind >= KIND_u64 ? room->high : room->low;
        size_t lanes = wave->size;
        EACH_LANE(lane, lanes) to[lane] = (from[lane] & kept) ^ flipped;
        *top = to;
    }
    if ((wave->mode & KEEP_DENORMALS) != KEEP_DENORMALS && !(denormal_mode(wave, kind) & KEEPS_INPUTS)) {
        flush(wave->size, kind, io->low[index], io->high[index], room);
        io->low[index] = room->low;
        io->high[index] = room->high;
    }
}

// Limit f16 or f32 results to the range from 0 to 1. A NaN becomes 0.
static void clamp(size_t lanes, u32 kind, u32 *bits) {
    u32 one = kind == KIND_f16 ? 0x3C00 : 0x3F800000, infinity = kind == KIND_f16 ? 0x7C00 : 0x7F800000;
    EACH_LANE(lane, lanes) bits[lane] = bits[lane] > infinity ? 0 : MIN(bits[lane], one);
}

static void compute(const Wave *wave, Part *part) {
    const VectorOpcode *opcode = part->opcode;
    for (size_t index = 0; index < opcode->source_count; index++) {
        fetch(wave, &wave->values, part, index, &part->sources[index], &part->io);
        modify(wave, part, index);
    }
    Pair *result = &part->result;
    part->io.result_low = result->low;
    part->io.result_high = result->high;
    part->io.carry = part->carry;
    part->io.lanes = wave->size;
    part->io.saturates = wave->mode & FP16_OVERFLOW;
    opcode->evaluate(&part->io);
    if (wave->at->fields.vector.clamps) clamp(wave->size, opcode->result, result->low);
    if (!(denormal_mode(wave, opcode->result) & KEEPS_RESULTS))
        flush(wave->size, opcode->result, result->low, result->high, result);
}

INLINE void store_row(const Wave *wave, u32 *row, const u32 *bits, u64 lanes) {
    size_t size = wave->size;
    if (lanes == wave->all_lanes) {
        EACH_LANE(lane, size) row[lane] = bits[lane];
    } else {
        write_row(wave, row, bits, lanes);
    }
}

INLINE void store(const Wave *wave, File *file, const Operand *operand, u32 kind, Pair *bits, u64 lanes) {
    if (!is_vector(operand)) { // a lane mask, or the result of a scalar instruction that borrows the opcode
        bool is_mask = kind == KIND_mask && operand->first != SCC;
        set_scalar(file, operand, is_mask ? nonzero_lanes(wave, bits->low) & lanes : bits->low[0]);
        return;
    }
    u32 *row = row_of(wave, file, operand->first);
    if (operand->width) {
        u32 unused = 32u - operand->width, shift = operand->shift, field = UINT32_MAX >> unused << shift;
        u32 filled = operand->modifiers & MODIFIER_SIGN_EXTEND ? UINT32_MAX : field;
        u32 kept = operand->modifiers & MODIFIER_PRESERVE ? ~field : 0;
        size_t size = wave->size;
        EACH_LANE(lane, size)
            bits->low[lane] =
                ((u32)((i32)(bits->low[lane] << unused) >> unused) << shift & filled) | (row[lane] & kept);
    }
    store_row(wave, row, bits->low, lanes);
    if (kind >= KIND_u64) store_row(wave, row + wave->size, bits->high, lanes);
}

static void store_results(const Wave *wave, File *file, const Part *part, Pair *bits, const u32 *carry,
                          u64 lanes) {
    const Operand *results = part->operands + part->opcode->source_count;
    store(wave, file, results, part->opcode->result, bits, lanes);
    if (part->opcode->has_carry) set_scalar(file, results + 1, nonzero_lanes(wave, carry) & lanes);
}

// Add the result bits that depend on the garbage of the sources in `suspects`. Where each depends on at most
// one bit of each source, it is enough to try every source's garbage as all zeros and as all ones.
static void spread(const Wave *wave, const Part *part, const Evaluation *garbage, u32 suspects, Pair *found) {
    size_t lanes = wave->size;
    Pair tried[MOST_SOURCES], result, spoiled = {{0}, {0}};
    ALIGNED Row carry;
    bool is_wide = part->opcode->result >= KIND_u64;
    Evaluation trial = part->io;
    trial.result_low = result.low, trial.result_high = result.high, trial.carry = carry;
    for (u32 ones = 0; ones <= suspects; ones++) {
        if (ones & ~suspects) continue;
        EACH_BIT(index, suspects) {
            u32 set = -(ones >> index & 1);
            const u32 *low = part->io.low[index], *low_garbage = garbage->low[index];
            const u32 *high = part->io.high[index], *high_garbage = garbage->high[index];
            EACH_LANE(lane, lanes)
                tried[index].low[lane] = (low[lane] & ~low_garbage[lane]) | (set & low_garbage[lane]);
            if (part->opcode->sources[index] >= KIND_u64)
                EACH_LANE(lane, lanes)
                    tried[index].high[lane] = (high[lane] & ~high_garbage[lane]) | (set & high_garbage[lane]);
            trial.low[index] = tried[index].low, trial.high[index] = tried[index].high;
        }
        part->opcode->evaluate(&trial);
        EACH_LANE(lane, lanes) spoiled.low[lane] |= result.low[lane] ^ part->result.low[lane];
        if (is_wide)
            EACH_LANE(lane, lanes) spoiled.high[lane] |= result.high[lane] ^ part->result.high[lane];
    }
    u32 above = part->opcode->flags & CARRIES ? UINT32_MAX : 0;
    u32 within = width_of_kind(part->opcode->result) == 16 ? 0xFFFF : UINT32_MAX;
    EACH_LANE(lane, lanes) {
        u32 low = spoiled.low[lane], high = spoiled.high[lane];
        found->low[lane] |= low | (-low & above & within);
        found->high[lane] |= high | ((-high | -(u32)(low != 0)) & above);
    }
}

// Find the garbage of a part's result, and in `anywhere` the lanes in which any source has some.
static void find_garbage(const Wave *wave, const Part *part, Pair *found, u32 *anywhere) {
    const VectorOpcode *opcode = part->opcode;
    size_t lanes = wave->size;
    Pair rooms[MOST_SOURCES];
    Evaluation garbage;
    u32 suspects = 0, packed_width = (opcode->flags & (PACKS_4 | PACKS_8 | PACKS_16)) >> PACKS_SHIFT;
    u32 whole = UINT32_MAX >> (32 - MIN(width_of_kind(opcode->result), 32));
    memset(found, 0, sizeof *found);
    memset(anywhere, 0, sizeof(Row));
    for (size_t index = 0; index < opcode->source_count; index++) {
        if (!part->operands[index].count) continue;
        fetch(wave, &wave->garbage, part, index, &rooms[index], &garbage);
        u32 kind = opcode->sources[index], used = width_of_kind(kind) == 16 ? 0xFFFF : UINT32_MAX, any = 0;
        const u32 *low = garbage.low[index], *high = kind >= KIND_u64 ? garbage.high[index] : low;
        bool is_bitwise = index < 3 && opcode->flags >> index & 1;
        u32 spoils = is_bitwise                  ? 0
                     : packed_width && index < 2 ? ((1u << packed_width) - 1) << packed_width * index
                                                 : whole;
#pragma omp simd reduction(| : any)
        for (size_t lane = 0; lane < lanes / 16 * 16; lane++) {
            u32 here = -(u32)(((low[lane] | high[lane]) & used) != 0);
            any |= here;
            anywhere[lane] |= here;
            found->low[lane] |= here & spoils;
            found->high[lane] |= here & spoils;
        }
        if (any && is_bitwise) suspects |= 1u << index;
    }
    if (suspects) spread(wave, part, &garbage, suspects, found);
}

static void pass_garbage_on(Wave *wave, const Part *parts, size_t count, u64 lanes) {
    Pair found[2];
    ALIGNED Row anywhere[2];
    expose_garbage(wave);
    for (size_t index = 0; index < count; index++)
        find_garbage(wave, &parts[index], &found[index], anywhere[index]);
    for (size_t index = 0; index < count; index++)
        store_results(wave, &wave->garbage, &parts[index], &found[index], anywhere[index], lanes);
    settle_garbage(wave, first_origin(wave));
}

static __attribute__((noinline)) void run_in_full(Wave *wave, const Instruction *at, bool garbage) {
    Part parts[2];
    size_t count = MIN(at->fields.vector.parts, COUNT(parts));
    const Operand *operands = at->operands;
    for (size_t index = 0; index < count; index++) {
        parts[index].opcode = &VECTOR_OPCODES[at->fields.vector.opcodes[index]];
        parts[index].operands = operands;
        operands += operand_count(parts[index].opcode);
        compute(wave, &parts[index]);
    }
    u64 lanes = exec_of(wave);
    const Dpp *dpp = at->table;
    if (dpp) lanes &= dpp->selected & (dpp->zero_if_missing ? UINT64_MAX : present_lanes(wave, dpp));
    if (garbage) pass_garbage_on(wave, parts, count, lanes);
    for (Part *part = parts; part < parts + count; part++)
        store_results(wave, &wave->values, part, &part->result, part->carry, lanes);
}

// Operands, for each part: its sources; its result; its carry, if it has one.
EXECUTOR(vector_alu) {
    bool keeps_denormals = (wave->mode & KEEP_DENORMALS) == KEEP_DENORMALS;
    if (garbage || !at->fields.vector.is_plain || !keeps_denormals || exec_of(wave) != wave->all_lanes) {
        run_in_full(wave, at, garbage);
        return;
    }
    // The usual case, straight from registers to a register.
    ALIGNED Row rooms[MOST_SOURCES];
    Evaluation io;
    io.lanes = wave->size;
    io.saturates = wave->mode & FP16_OVERFLOW;
    const Operand *operand = at->operands;
    for (size_t part = 0; part < at->fields.vector.parts; part++) {
        const VectorOpcode *opcode = &VECTOR_OPCODES[at->fields.vector.opcodes[part]];
        for (size_t index = 0; index < opcode->source_count; index++, operand++)
            io.low[index] = is_vector(operand)
                                ? values_of(wave, operand)
                                : broadcast(io.lanes, rooms[index], (u32)scalar_of(wave, operand));
        io.result_low = values_of(wave, operand++);
        opcode->evaluate(&io);
    }
}
