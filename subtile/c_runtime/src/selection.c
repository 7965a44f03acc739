// Which solution a call gets: of those whose limits it meets, one that prefers its size, else the fastest by
// the model. Of equal times, the first wins. runtime/selection.py does the same.

#include "internal.h"

#include <string.h>

enum { SET_BITS = 8, WAYS = 8, REMEMBERED = WAYS << SET_BITS, LONGEST_KEY = 32 };

// A part's terms lie side by side, and the last member's fill its last lanes.
static subtile_status gather_terms(subtile_gemm *gemm, struct part *part) {
    const struct table *table = part->table;
    part->padded = ((size_t)part->count + MANY_LANES - 1) / MANY_LANES * MANY_LANES;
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
        for (uint32_t i = 0; i < table->specialisation_count; i++)
            TRY(add_inputs_to_key(gemm, &table->specialisations[i].limits));
        if (part->speed->node_count > most_nodes) most_nodes = part->speed->node_count;
    }
    gemm->values = allocate(&gemm->arena, most_nodes * MANY_LANES, sizeof(double));
    gemm->remembered_keys = allocate(&gemm->arena, (size_t)REMEMBERED * gemm->key_size, sizeof(double));
    gemm->remembered = allocate(&gemm->arena, REMEMBERED, sizeof *gemm->remembered);
    return gemm->values && gemm->remembered_keys && gemm->remembered ? SUBTILE_OK : OUT_OF_MEMORY;
}

static const struct check *broken_limit(struct member member, const struct inputs *inputs, double *values) {
    const struct formula *limits = &row_of(member)->specialisation->limits;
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
    for (const struct part *part = gemm->parts; part < gemm->parts + gemm->part_count; part++) {
        struct member member = {part, 0};
        double least = part->times[0];
        for (uint32_t place = 1; place < part->count; place++)
            if (part->times[place] < least) least = part->times[member.place = place];
        if (is_faster(member, best)) best = member;
    }
    return best;
}

static subtile_status choose_afresh(subtile_gemm *gemm, const struct inputs *inputs, struct member *best) {
    const struct part *end = gemm->parts + gemm->part_count;
    double values[MOST_NODES];
    *best = (struct member){0};
    for (const struct part *part = gemm->parts; part < end; part++) {
        struct subject subject = subject_of((struct member){part, 0});
        evaluate_many(part->speed, subject, inputs, part->count, gemm->values, part->times);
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
    return (size_t)(hash >> (64 - SET_BITS));
}

static subtile_status recall_or_choose(subtile_gemm *gemm, const struct inputs *inputs, const double *key,
                                       size_t set, struct member *chosen) {
    double *keys = gemm->remembered_keys + set * WAYS * gemm->key_size;
    struct member *members = gemm->remembered + set * WAYS;
    size_t key_bytes = gemm->key_size * sizeof *key;
    for (size_t way = 0; way < WAYS && members[way].part; way++) {
        *chosen = members[way];
        if (memcmp(key, keys + way * gemm->key_size, key_bytes) == 0) return SUBTILE_OK;
    }
    TRY(choose_afresh(gemm, inputs, chosen));
    memmove(members + 1, members, (WAYS - 1) * sizeof *members);
    memmove(keys + gemm->key_size, keys, (WAYS - 1) * key_bytes);
    members[0] = *chosen;
    memcpy(keys, key, key_bytes);
    return SUBTILE_OK;
}

// A key belongs to a set that keeps its latest choices. So the memory is fixed, however many sizes come.
subtile_status choose(subtile_gemm *gemm, const struct inputs *inputs, struct member *chosen) {
    double key[LONGEST_KEY];
    size_t set = read_key(gemm, inputs, key);
    pthread_mutex_lock(&gemm->lock);
    subtile_status status = recall_or_choose(gemm, inputs, key, set, chosen);
    pthread_mutex_unlock(&gemm->lock);
    return status;
}
