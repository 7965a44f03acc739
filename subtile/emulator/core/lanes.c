// Instructions that move whole values between lanes, or between a lane and a scalar.

#include "machine.h"

typedef void Move(Wave *wave, const Instruction *at, File *file);

// Move the garbage, if there is any, just as the values move.
INLINE void move_both(Wave *wave, const Instruction *at, bool garbage, Move *move) {
    if (garbage) {
        expose_garbage(wave);
        move(wave, at, &wave->garbage);
        settle_garbage(wave, first_origin(wave));
    }
    move(wave, at, &wave->values);
}

static size_t selected_lane(const Wave *wave, const Instruction *at) {
    if (at->operand_count > 2) return scalar_of(wave, &at->operands[2]) & (wave->size - 1);
    return exec_of(wave) ? lowest(exec_of(wave)) : 0;
}

static void read_lane(Wave *wave, const Instruction *at, File *file) {
    set_scalar(file, &at->operands[0], row_of(wave, file, at->operands[1].first)[selected_lane(wave, at)]);
}

// Operands: the scalar; the vector; the lane, unless it is the first that is on.
EXECUTOR(read_lane) {
    if (garbage && at->operand_count > 2) require_clean(wave, &at->operands[2], "a lane select", 1);
    move_both(wave, at, garbage, read_lane);
}

static void write_lane(Wave *wave, const Instruction *at, File *file) {
    const Operand *value = &at->operands[1];
    u64 bits = scalar_in(file, value, file == &wave->values ? value->constant : 0);
    row_of(wave, file, at->operands[0].first)[selected_lane(wave, at)] = (u32)bits;
}

// Operands: the vector; the scalar; the lane.
EXECUTOR(write_lane) {
    if (garbage) require_clean(wave, &at->operands[2], "a lane select", 1);
    move_both(wave, at, garbage, write_lane);
}

// Exchange the odd runs of `width` lanes in the first register with the even runs in the second.
static void swap_rows(Wave *wave, const Instruction *at, File *file) {
    u32 *first = row_of(wave, file, at->operands[0].first),
        *second = row_of(wave, file, at->operands[1].first);
    size_t width = at->fields.lanes.width;
    ALIGNED Row new_first, new_second;
    for (size_t start = 0; start < wave->size; start += 16) {
        memcpy(new_first + start, start & width ? second + start - width : first + start, 16 * sizeof(u32));
        memcpy(new_second + start, start & width ? second + start : first + start + width, 16 * sizeof(u32));
    }
    write_row(wave, first, new_first, exec_of(wave));
    write_row(wave, second, new_second, exec_of(wave));
}

// Operands: the two registers.
EXECUTOR(swap_rows) {
    require_all_or_no_lanes(wave, "the result of a lane swap under a partial EXEC is uncertain");
    move_both(wave, at, garbage, swap_rows);
}

static void swap_registers(Wave *wave, const Instruction *at, File *file) {
    u32 *first = row_of(wave, file, at->operands[0].first),
        *second = row_of(wave, file, at->operands[1].first);
    ALIGNED Row old;
    memcpy(old, first, wave->size * sizeof(u32));
    write_row(wave, first, second, exec_of(wave));
    write_row(wave, second, old, exec_of(wave));
}

// Operands: the two registers.
EXECUTOR(swap_registers) { move_both(wave, at, garbage, swap_registers); }

// Two scalars give each lane of a row of 16 the lane to read, in its own row or in the other one.
static void permute_rows(Wave *wave, const Instruction *at, File *file) {
    u64 selects = (u32)scalar_of(wave, &at->operands[2]) | scalar_of(wave, &at->operands[3]) << 32;
    u64 exec = exec_of(wave);
    const u32 *from = row_of(wave, file, at->operands[1].first);
    ALIGNED Row moved = {0};
    EACH_BIT(lane, exec) {
        size_t origin =
            ((lane & 16) ^ (at->fields.lanes.is_across ? 16 : 0)) | (selects >> 4 * (lane & 15) & 15);
        if (!(exec >> origin & 1) && !at->fields.lanes.reads_inactive)
            FAIL(wave, "unmodelled", "the emulator does not model v_permlane from a lane that is off");
        moved[lane] = from[origin];
    }
    write_row(wave, row_of(wave, file, at->operands[0].first), moved, exec);
}

// Operands: the result; the vector; the two scalars.
EXECUTOR(permute_rows) {
    for (size_t index = 2; garbage && index < 4; index++)
        require_clean(wave, &at->operands[index], "a lane select", 1);
    move_both(wave, at, garbage, permute_rows);
}

static void shuffle(Wave *wave, const Instruction *at, File *file) {
    const u8 *fixed = at->table;
    const u32 *from = row_of(wave, file, at->operands[1].first);
    u64 exec = exec_of(wave);
    ALIGNED Row moved = {0};
    EACH_BIT(lane, exec) {
        size_t other =
            fixed ? fixed[lane] : (values_of(wave, &at->operands[2])[lane] + at->fields.lanes.offset) / 4;
        other &= wave->size - 1;
        if (at->fields.lanes.pushes) {
            moved[other] = from[lane];
        } else if (exec >> other & 1) { // a lane that is off gives zero
            moved[lane] = from[other];
        }
    }
    write_row(wave, row_of(wave, file, at->operands[0].first), moved, exec);
}

// The permutes and swizzles that go through the LDS unit. Operands: the result; the data; the other lane's
// address, unless the table gives the lane.
EXECUTOR(shuffle) {
    if (garbage && !at->table) require_clean(wave, &at->operands[2], "a lane select", exec_of(wave));
    issue_lds(wave, ROUTE_DS);
    move_both(wave, at, garbage, shuffle);
}
