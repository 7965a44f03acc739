// Tracks uninitialised bits through registers, bit by bit and lane by lane.
//
// Such bits are called garbage, and a register that holds any is tainted. Computing with garbage is harmless.
// It is a fault only when it reaches an address, a branch, EXEC or a stored result. An executor that meets
// garbage exposes it, moves it through `wave->garbage` as the values move through `wave->values`, and settles
// it.

#include <stdio.h>

#include "machine.h"

static void expose(Wave *wave, size_t number) {
    bool is_tainted = has(wave->tainted, number);
    if (is_tainted && has(wave->marked, number)) return;
    u32 bits = is_tainted ? UINT32_MAX : 0;
    if (number >= VGPR) {
        fill_row(wave, row_of(wave, &wave->garbage, number), bits);
    } else {
        wave->garbage.s[number] = bits;
    }
}

// Make `wave->garbage` true for every register that the instruction names.
void expose_garbage(Wave *wave) {
    EACH_OPERAND(operand, wave->at)
        EACH_REGISTER(number, operand) expose(wave, number);
}

static bool is_lane_wise(const Instruction *at) {
    u64 scalar_outputs = 0;
    EACH_TOUCH(touch, at)
        if (touch->word < VGPR / 64) scalar_outputs |= touch->outputs;
    return at->execute == execute_vector_alu && !at->traits && !scalar_outputs;
}

static bool is_move_to_exec(const Instruction *at) {
    return at->execute == execute_scalar_alu && at->fields.scalar.is_move && at->operands[0].first == EXEC;
}

// EXEC may hold garbage over one lane-wise instruction, whose result is then garbage in those lanes.
// hipBLASLt's gfx12 kernels divide an unset register in this way, and never use the quotient.
static bool starts_brief_mask(const Wave *wave) {
    const Instruction *at = wave->at, *end = wave->node->block->instructions + wave->node->block->count;
    return end - at > 2 && is_move_to_exec(at) && is_lane_wise(at + 1) && is_move_to_exec(at + 2) &&
           at[2].operands[0].count == at->operands[0].count && !at[2].operands[1].count;
}

static void settle(Wave *wave, size_t number, Origin origin) {
    u64 bit = (u64)1 << number % 64;
    u64 found =
        number < VGPR ? wave->garbage.s[number] : nonzero_lanes(wave, row_of(wave, &wave->garbage, number));
    wave->tainted[number / 64] &= ~bit;
    if (!found) return;
    wave->origins[number] = origin;
    if (number >= EXEC && number < EXEC + wave->size / 32) {
        if (!starts_brief_mask(wave)) garbage_reaches(wave, origin, "EXEC", 0);
        wave->origins[EXEC] = origin;
        wave->doubtful_lanes |= number == EXEC ? found : found << 32;
        return;
    }
    wave->tainted[number / 64] |= bit;
    wave->marked[number / 64] |= bit;
}

// Take note of the garbage that the instruction has left in the registers that it writes.
void settle_garbage(Wave *wave, Origin origin) {
    u64 doubtful = wave->doubtful_lanes;
    wave->doubtful_lanes = 0;
    EACH_OPERAND(operand, wave->at) {
        if (!(operand->role & ROLE_WRITE)) continue;
        EACH_REGISTER(number, operand) {
            if (number >= VGPR)
                EACH_BIT(lane, doubtful) row_of(wave, &wave->garbage, number)[lane] = UINT32_MAX;
            settle(wave, number, doubtful ? wave->origins[EXEC] : origin);
        }
    }
}

Origin origin_of(const Wave *wave, size_t number) {
    Origin origin =
        has(wave->marked, number) ? wave->origins[number] : (Origin){ORIGIN_REGISTER, (u32)number, NULL};
    if (!origin.reader) origin.reader = wave->at;
    return origin;
}

// Find the origin of the first tainted register that the instruction reads or, failing that, writes.
Origin first_origin(const Wave *wave) {
    for (int role = ROLE_READ; role <= ROLE_WRITE; role++)
        EACH_OPERAND(operand, wave->at)
            EACH_REGISTER(number, operand)
                if (operand->role & role && has(wave->tainted, number)) return origin_of(wave, number);
    return (Origin){0};
}

// Fault if the operand holds garbage in one of `lanes`. A scalar counts as being in every lane.
void require_clean(Wave *wave, const Operand *operand, const char *use, u64 lanes) {
    EACH_REGISTER(number, operand) {
        if (!lanes || !has(wave->tainted, number)) continue;
        if (number < VGPR) garbage_reaches(wave, origin_of(wave, number), use, 0);
        expose(wave, number);
        u64 found = lanes & nonzero_lanes(wave, row_of(wave, &wave->garbage, number));
        if (found) garbage_reaches(wave, origin_of(wave, number), use, found);
    }
}

// `lanes` is 0 for a scalar.
_Noreturn void garbage_reaches(Wave *wave, Origin origin, const char *use, u64 lanes) {
    char where[24] = "";
    if (lanes) (void)snprintf(where, sizeof where, " in lane %u", lowest(lanes));
    FAIL_AFTER(wave, origin.reader == wave->at ? NULL : origin.reader,
               origin.kind == ORIGIN_ARGUMENT ? "argument" : "uninitialised", "{origin %u %u} reaches %s%s",
               origin.kind, origin.detail, use, where);
}
