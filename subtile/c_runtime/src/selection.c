// Which solution a call gets: of those whose limits it meets, one that prefers its size, else the fastest by
// the model. Of equal times, the first wins. runtime/selection.py does the same.

#include "internal.h"

#include <string.h>

enum { REMEMBERED_BITS = 11, REMEMBERED = 1 << REMEMBERED_BITS, LONGEST_KEY = 32 };

// A part's terms lie side by side, and the last member's fill its last lanes.
static subtile_status gather_terms(subtile_gemm *gemm, struct part *part) {
    const struct table *table = part->table;
    part->padded = ((size_t)part->count + LANES - 1) / LANES * LANES;
    part->terms = allocate(&gemm->arena, part->padded * (table->term_count + (size_t)1), sizeof(double));
    if (!part->terms) return OUT_OF_MEMORY;
    part->times = part->terms + part->padded * table->term_count;
    for (size_t term = 0; term < table->term_count; term++)
        for (size_t place = 0; place < part->padded; place++) {
            uint32_t row = part->rows[place < part->count ? place : part->count - 1];
            part->terms[term * part->padded + place] = table->terms[term * table->row_count + row];
        }
    return SUBTILE_OK;
}

static subtile_status add_to_key(subtile_gemm *gemm, struct input input) {
    for (uint32_t i = 0; i < gemm->key_size; i++)
        if (strcmp(gemm->key[i].name, input.name) == 0) return SUBTILE_OK;
    if (gemm->key_size == LONGEST_KEY)
        return FAIL(SUBTILE_INVALID_LIBRARY, "%s selects by too many numbers", gemm->library->index.path);
    gemm->key[gemm->key_size++] = input;
    return SUBTILE_OK;
}

static subtile_status add_inputs_to_key(subtile_gemm *gemm, const struct formula *formula) {
    for (uint32_t i = 0; i < formula->node_count; i++)
        if (formula->nodes[i].operation == NUMBER) TRY(add_to_key(gemm, formula->nodes[i].input));
    return SUBTILE_OK;
}

subtile_status prepare_selection(subtile_gemm *gemm) {
    size_t most_nodes = 0;
    gemm->key = allocate(&gemm->arena, LONGEST_KEY, sizeof *gemm->key);
    if (!gemm->key) return OUT_OF_MEMORY;
    for (struct part *part = gemm->parts; part < gemm->parts + gemm->part_count; part++) {
        const struct table *table = part->table;
        TRY(gather_terms(gemm, part));
        TRY(add_inputs_to_key(gemm, part->speed));
        for (uint32_t i = 0; i < table->form_count; i++)
            TRY(add_inputs_to_key(gemm, &table->forms[i].limits));
        if (part->speed->node_count > most_nodes) most_nodes = part->speed->node_count;
    }
    gemm->values = allocate(&gemm->arena, most_nodes * LANES, sizeof(double));
    gemm->remembered_keys = allocate(&gemm->arena, (size_t)REMEMBERED * gemm->key_size, sizeof(double));
    gemm->remembered = allocate(&gemm->arena, REMEMBERED, sizeof *gemm->remembered);
    return gemm->values && gemm->remembered_keys && gemm->remembered ? SUBTILE_OK : OUT_OF_MEMORY;
}

static void work_out_times(subtile_gemm *gemm, const struct part *part, const struct inputs *inputs) {
    const struct formula *speed = part->speed;
    const double *times = gemm->values + (size_t)speed->outputs[0].node * LANES;
    for (uint32_t first = 0; first < part->count; first += LANES) {
        evaluate_lanes(speed, subject_of((struct member){part, first}), inputs, gemm->values);
        memcpy(part->times + first, times, LANES * sizeof *times);
    }
}

static const struct check *broken_limit(struct member member, const struct inputs *inputs, double *values) {
    const struct formula *limits = &row_of(member)->form->limits;
    evaluate(limits, subject_of(member), inputs, values);
    return first_broken(limits, values);
}

static bool is_faster(struct member member, struct member than) {
    if (!than.part) return true;
    double time = member.part->times[member.place], other = than.part->times[than.place];
    if (time != other) return time < other;
    if (member.part->table != than.part->table) return member.part->table < than.part->table;
    return row_of(member) < row_of(than);
}

static void consider(struct member member, const struct inputs *inputs, double *values, struct member *best) {
    if (is_faster(member, *best) && !broken_limit(member, inputs, values)) *best = member;
}

static bool is_for(const struct preference *preference, const struct inputs *inputs) {
    const subtile_argument *call = inputs->fields;
    return preference->m == call[M].number && preference->n == call[N].number &&
           preference->k == call[K].number &&
           (preference->compute_units == 0 || preference->compute_units == call[COMPUTE_UNITS].number);
}

// A table's preferences and a part's members are both in order of row.
static void consider_preferred(const struct part *part, const struct inputs *inputs, double *values,
                               struct member *best) {
    uint32_t place = 0;
    for (uint32_t i = 0; i < part->table->preference_count; i++) {
        const struct preference *preference = &part->table->preferences[i];
        if (!is_for(preference, inputs)) continue;
        while (place + 1 < part->count && part->rows[place] < preference->row) place++;
        if (part->rows[place] == preference->row)
            consider((struct member){part, place}, inputs, values, best);
    }
}

static struct member fastest(const subtile_gemm *gemm) {
    struct member best = {gemm->parts, 0};
    for (const struct part *part = gemm->parts; part < gemm->parts + gemm->part_count; part++)
        for (struct member member = {part, 0}; member.place < part->count; member.place++)
            if (is_faster(member, best)) best = member;
    return best;
}

static subtile_status choose_afresh(subtile_gemm *gemm, const struct inputs *inputs, struct member *best) {
    const struct part *end = gemm->parts + gemm->part_count;
    double values[MOST_NODES];
    *best = (struct member){0};
    for (const struct part *part = gemm->parts; part < end; part++) {
        work_out_times(gemm, part, inputs);
        consider_preferred(part, inputs, values, best);
    }
    if (best->part) return SUBTILE_OK;

    struct member first = fastest(gemm);
    const struct check *broken = broken_limit(first, inputs, values);
    if (!broken) {
        *best = first;
        return SUBTILE_OK;
    }
    for (const struct part *part = gemm->parts; part < end; part++)
        for (uint32_t place = 0; place < part->count; place++)
            consider((struct member){part, place}, inputs, values, best);
    if (best->part) return SUBTILE_OK;

    char reason[LONGEST_MESSAGE];
    broken_limit(first, inputs, values); // for its numbers
    word_check(broken, values, reason);
    return FAIL(broken->status, "%s cannot run the problem: %s", row_of(first)->name, reason);
}

static size_t read_key(const subtile_gemm *gemm, const struct inputs *inputs, double *key) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < gemm->key_size; i++) {
        const subtile_argument *found = look_up(inputs, gemm->key[i]);
        uint64_t bits;
        key[i] = found ? found->number : 0;
        memcpy(&bits, &key[i], sizeof bits);
        hash ^= bits;
        hash = (hash ^ hash >> 32) * golden_ratio;
    }
    return (size_t)(hash >> (64 - REMEMBERED_BITS));
}

// Each key has one slot, which the latest choice takes. So the memory is fixed, however many sizes come.
subtile_status choose(subtile_gemm *gemm, const struct inputs *inputs, struct member *chosen) {
    double key[LONGEST_KEY];
    size_t slot = read_key(gemm, inputs, key), key_bytes = gemm->key_size * sizeof *key;
    double *remembered_key = gemm->remembered_keys + slot * gemm->key_size;
    subtile_status status = SUBTILE_OK;
    pthread_mutex_lock(&gemm->lock);
    *chosen = gemm->remembered[slot];
    if (!chosen->part || memcmp(key, remembered_key, key_bytes) != 0) {
        status = choose_afresh(gemm, inputs, chosen);
        gemm->remembered[slot] = *chosen;
        memcpy(remembered_key, key, key_bytes);
    }
    pthread_mutex_unlock(&gemm->lock);
    return status;
}
