// Branches, waits, barriers and other instructions that steer a wave.

#include "machine.h"

// An issue mode changes what vector instructions mean. `ops/issue_modes.py` reads it.
enum { MODE_SKIPS = 1, MODE_OPERANDS_SHIFT = 4, MODE_OFFSET_SHIFT = 8 };
enum { INDEX_BITS_OF_M0 = 0xF0FF };

static void require_clean_sources(Wave *wave, const Instruction *at) {
    EACH_OPERAND(operand, at)
        if (operand->role & ROLE_READ) require_clean(wave, operand, "a branch", 1);
}

EXECUTOR(nothing) {}

// Python knows why it could not decode the instruction.
EXECUTOR(refuse) { FAIL(wave, at->fields.is_out_of_bounds ? "bounds" : "unmodelled", "{refusal}"); }

// Operand: what is tested for zero.
EXECUTOR(branch) {
    if (garbage) require_clean_sources(wave, at);
    wave->has_branched = (scalar_of(wave, at->operands) == 0) == at->fields.branch.if_zero;
    if (wave->has_branched) wave->address += at->fields.branch.offset;
}

// Operands: where the next instruction's address is saved; where to jump. Either may be empty.
EXECUTOR(program_counter) {
    if (garbage) require_clean_sources(wave, at);
    u64 entry = wave->machine->launch.kernel.entry_address;
    wave->has_branched = at->operands[1].count;
    if (wave->has_branched) wave->address = (i64)(scalar_of(wave, &at->operands[1]) - entry);
    set_scalar(&wave->values, &at->operands[0], entry + (u64)at->next_address);
}

EXECUTOR(set_mode) {
    wave->mode = (wave->mode & ~at->fields.mode.field) | at->fields.mode.value;
    if (at->fields.mode.sets_issue_mode) wave->issue_mode = at->fields.mode.issue_mode;
}

EXECUTOR(wait_counters) {
    for (u32 counter = 0; counter < MOST_COUNTERS; counter++)
        if (at->fields.counts[counter] >= 0) wait_for(wave, counter, (u32)at->fields.counts[counter]);
}

static void arrive(Wave *wave) {
    arrive_in_lds(wave);
    note_arrival(wave);
}

EXECUTOR(barrier) {
    arrive(wave);
    wave->state = AT_BARRIER;
}

EXECUTOR(barrier_signal) {
    if (wave->has_signalled)
        FAIL(wave, "hang", "the wave signals the barrier again before it has waited for it");
    wave->has_signalled = true;
    arrive(wave);
}

EXECUTOR(barrier_wait) {
    if (!wave->has_signalled) FAIL(wave, "hang", "the wave waits for a barrier that it has not signalled");
    wave->has_signalled = false;
    wave->state = AT_BARRIER;
}

EXECUTOR(end_program) {
    if (wave->has_signalled)
        FAIL(wave, "hang", "the wave ends after signalling the barrier, which can leave it unusable");
    for (u32 counter = 0; counter < MOST_COUNTERS; counter++)
        wait_for(wave, counter, 0); // as the hardware does
    arrive(wave);
    wave->state = ENDED;
}

// Operands: a word; which of its bits says to skip.
EXECUTOR(set_vskip) {
    if (garbage) require_clean_sources(wave, at);
    u64 skips = scalar_of(wave, &at->operands[0]) >> (scalar_of(wave, &at->operands[1]) & 31) & 1;
    wave->issue_mode = (wave->issue_mode & ~(u32)MODE_SKIPS) | (u32)skips;
}

// Operands: the index; M0.
EXECUTOR(start_indexing) {
    if (garbage) require_clean_sources(wave, at);
    u32 index = scalar_of(wave, &at->operands[0]) & 0xFF, operands = at->fields.indexed_operands;
    u32 *m0 = &wave->values.s[at->operands[1].first];
    *m0 = (*m0 & ~(u32)INDEX_BITS_OF_M0) | operands << 12 | index;
    wave->issue_mode =
        (wave->issue_mode & MODE_SKIPS) | operands << MODE_OPERANDS_SHIFT | index << MODE_OFFSET_SHIFT;
}

EXECUTOR(stop_indexing) { wave->issue_mode &= MODE_SKIPS; }

// There is one copy of memory here, so caches matter only to the coherence check.
EXECUTOR(cache_control) {
    if (at->fields.is_counted) issue_vector(wave);
    note_fence(wave);
}
