// From a type of problem, in a spec's words, to the solutions that serve it.

#include "internal.h"

#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t\r\n,"
#define BY_NAME "solution="

// A word is `key=value`. The problem has one for each of the index's keys.
struct problem {
    struct texts words;
    const char *solution; // or null
};

// Of the solutions that do not serve the problem, the one that met most of its needs.
struct near_miss {
    ptrdiff_t needs_met;
    const char *reason;
};

static bool has_key_of(const char *word, const char *other) {
    return strncmp(word, other, strcspn(other, "=") + 1) == 0;
}

static subtile_status take_word(const struct texts *keys, struct problem *problem, const char *word) {
    const char **place = has_key_of(word, BY_NAME) ? &problem->solution : NULL;
    int key_size = (int)strcspn(word, "=");
    for (uint32_t i = 0; i < keys->count; i++)
        if (has_key_of(word, keys->each[i])) place = &problem->words.each[i];
    if (!word[key_size] || !word[key_size + 1])
        return FAIL(SUBTILE_INVALID_ARGUMENT, "the type has `%s`, where it needs `key=value`", word);
    if (!place) return FAIL(SUBTILE_INVALID_ARGUMENT, "this library knows no key `%.*s`", key_size, word);
    if (*place) return FAIL(SUBTILE_INVALID_ARGUMENT, "the type has `%.*s` twice", key_size, word);
    *place = word;
    return SUBTILE_OK;
}

static subtile_status read_problem(subtile_gemm *gemm, const char *type, struct problem *problem) {
    const struct texts *keys = &gemm->library->index.keys;
    char *copy = allocate(&gemm->arena, strlen(type) + 1, 1), *rest;
    *problem = (struct problem){{keys->count, allocate(&gemm->arena, keys->count, sizeof(char *))}, NULL};
    if (!copy || !problem->words.each) return OUT_OF_MEMORY;
    memcpy(copy, type, strlen(type) + 1);
    for (char *word = strtok_r(copy, SEPARATORS, &rest); word; word = strtok_r(NULL, SEPARATORS, &rest))
        TRY(take_word(keys, problem, word));
    for (uint32_t i = 0; i < keys->count; i++) {
        const char *equals = strchr(keys->each[i], '=');
        if (problem->words.each[i]) continue;
        if (!equals || !equals[1])
            return FAIL(SUBTILE_INVALID_ARGUMENT, "the type lacks `%s`", keys->each[i]);
        problem->words.each[i] = keys->each[i];
    }
    if (problem->solution) problem->solution += strlen(BY_NAME);
    return SUBTILE_OK;
}

static bool has_word(const struct problem *problem, const char *word) {
    for (uint32_t i = 0; i < problem->words.count; i++)
        if (strcmp(problem->words.each[i], word) == 0) return true;
    return false;
}

static bool has_type(const struct problem *problem, const struct table *table) {
    for (uint32_t i = 0; i < table->type.count; i++)
        if (!has_word(problem, table->type.each[i])) return false;
    return true;
}

static bool serves(const struct problem *problem, const struct part *part, uint32_t row,
                   struct near_miss *nearest) {
    const struct table *table = part->table;
    const struct specialisation *specialisation = table->rows[row].specialisation;
    const struct inputs no_call = {0};
    double values[MOST_NODES];
    evaluate(&specialisation->serves, (struct subject){table->terms + row, table->row_count, part->has_word},
             &no_call, values);
    const struct check *broken = first_broken(&specialisation->serves, values);
    if (!broken && (problem->solution || !specialisation->only_by_name)) return true;
    struct near_miss miss = {specialisation->serves.check_count,
                             "it computes something of its own, so runs only by name"};
    if (broken) miss = (struct near_miss){broken - specialisation->serves.checks, broken->message};
    if (!nearest->reason || miss.needs_met > nearest->needs_met) *nearest = miss;
    return false;
}

static subtile_status find_members(subtile_gemm *gemm, const struct problem *problem, struct part *part,
                                   struct near_miss *nearest) {
    enum verdict { UNKNOWN, SERVES, DOES_NOT };
    const struct table *table = part->table;
    enum verdict *verdicts = allocate(&gemm->arena, table->specialisation_count, sizeof *verdicts);
    part->has_word = allocate(&gemm->arena, table->words.count, sizeof *part->has_word);
    part->rows = allocate(&gemm->arena, table->row_count, sizeof *part->rows);
    if (!verdicts || !part->has_word || !part->rows) return OUT_OF_MEMORY;
    for (uint32_t i = 0; i < table->words.count; i++)
        part->has_word[i] = has_word(problem, table->words.each[i]);
    for (uint32_t row = 0; row < table->row_count; row++) {
        const struct specialisation *specialisation = table->rows[row].specialisation;
        if (specialisation->speed != part->speed) continue;
        if (problem->solution && strcmp(problem->solution, table->rows[row].name) != 0) continue;
        enum verdict *verdict = &verdicts[specialisation - table->specialisations];
        if (*verdict == UNKNOWN) *verdict = serves(problem, part, row, nearest) ? SERVES : DOES_NOT;
        if (*verdict == SERVES) part->rows[part->count++] = row;
    }
    return SUBTILE_OK;
}

// Reads the tables of the problem's types, and counts the parts that they could give.
static subtile_status read_tables(struct index *index, const struct problem *problem, size_t *most_parts) {
    for (struct table *table = index->tables; table < index->tables + index->table_count; table++) {
        if (!has_type(problem, table)) continue;
        TRY(read_table(index, table));
        *most_parts += table->speed_count;
    }
    return SUBTILE_OK;
}

static subtile_status find_parts(subtile_gemm *gemm, const char *type) {
    struct index *index = &gemm->library->index;
    struct problem problem;
    struct near_miss nearest = {0};
    size_t most_parts = 0;
    TRY(read_problem(gemm, type, &problem));
    pthread_mutex_lock(&gemm->library->lock);
    subtile_status status = read_tables(index, &problem, &most_parts);
    pthread_mutex_unlock(&gemm->library->lock);
    TRY(status);
    gemm->parts = allocate(&gemm->arena, most_parts, sizeof *gemm->parts);
    if (!gemm->parts) return OUT_OF_MEMORY;
    for (const struct table *table = index->tables; table < index->tables + index->table_count; table++) {
        if (!has_type(&problem, table)) continue;
        for (uint32_t i = 0; i < table->speed_count; i++) {
            struct part part = {.table = table, .speed = &table->speeds[i]};
            TRY(find_members(gemm, &problem, &part, &nearest));
            if (part.count) gemm->parts[gemm->part_count++] = part;
        }
    }
    if (gemm->part_count) return prepare_selection(gemm);
    if (nearest.reason)
        return FAIL(SUBTILE_UNSUPPORTED, "no %s solution computes `%s`. Of the nearest: %s", index->target,
                    type, nearest.reason);
    return FAIL(SUBTILE_UNSUPPORTED, "no %s solution computes `%s`: none has those types%s", index->target,
                type, problem.solution ? " and that name" : "");
}

subtile_status subtile_gemm_create(subtile_library *library, const char *type, subtile_gemm **result) {
    if (result) *result = NULL;
    if (!library || !type || !result)
        return FAIL(SUBTILE_INVALID_ARGUMENT, "the library, the type and the result must not be null");
    subtile_gemm *gemm = calloc(1, sizeof *gemm);
    if (!gemm) return OUT_OF_MEMORY;
    gemm->library = library;
    pthread_mutex_init(&gemm->lock, NULL);
    subtile_status status = find_parts(gemm, type);
    if (status)
        subtile_gemm_destroy(gemm);
    else
        *result = gemm;
    return status;
}

void subtile_gemm_destroy(subtile_gemm *gemm) {
    if (!gemm) return;
    release(&gemm->arena);
    pthread_mutex_destroy(&gemm->lock);
    free(gemm);
}
