// Repeats the arithmetic that the build traced from Python's rules. formula.py is the other end.

#include "internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// clang-format off
static const char *const FIELD_NAMES[FIELDS] = {
    "m", "n", "k", "batch", "alpha", "beta", "compute_units",
    "a", "ld_a", "batch_stride_a", "b", "ld_b", "batch_stride_b",
    "c", "ld_c", "batch_stride_c", "d", "ld_d", "batch_stride_d",
};
// clang-format on

struct input input_named(const char *name) {
    enum field field = 0;
    while (field < FIELDS && strcmp(name, FIELD_NAMES[field]) != 0) field++;
    return (struct input){name, field};
}

static subtile_status read_count(struct inputs *inputs, enum field field, int64_t count, int least) {
    inputs->fields[field] = (subtile_argument){.number = (double)count};
    if (count >= least) return SUBTILE_OK;
    return FAIL(SUBTILE_INVALID_ARGUMENT, "`%s` is %" PRId64 ", but must be at least %d", FIELD_NAMES[field],
                count, least);
}

static subtile_status read_matrix(struct inputs *inputs, enum field field, subtile_matrix matrix) {
    inputs->fields[field] = (subtile_argument){.pointer = matrix.pointer};
    TRY(read_count(inputs, field + 1, matrix.ld, 0));
    return read_count(inputs, field + 2, matrix.batch_stride, 0);
}

subtile_status read_call(const subtile_call *call, int compute_units, struct inputs *inputs) {
    TRY(read_count(inputs, M, call->m, 0));
    TRY(read_count(inputs, N, call->n, 0));
    TRY(read_count(inputs, K, call->k, 0));
    TRY(read_count(inputs, BATCH, call->batch, 1));
    TRY(read_count(inputs, COMPUTE_UNITS, compute_units, 1));
    TRY(read_matrix(inputs, A, call->a));
    TRY(read_matrix(inputs, B, call->b));
    TRY(read_matrix(inputs, C, call->c));
    TRY(read_matrix(inputs, D, call->d));
    inputs->fields[ALPHA] = (subtile_argument){.number = call->alpha};
    inputs->fields[BETA] = (subtile_argument){.number = call->beta};
    inputs->more = call->more;
    inputs->more_count = call->more_count;
    for (size_t i = 0; i < call->more_count; i++) {
        if (!call->more || !call->more[i].name)
            return FAIL(SUBTILE_INVALID_ARGUMENT, "`more[%zu]` has no name", i);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(call->more[earlier].name, call->more[i].name) == 0)
                return FAIL(SUBTILE_INVALID_ARGUMENT, "`%s` is given twice", call->more[i].name);
    }
    return SUBTILE_OK;
}

const subtile_argument *look_up(const struct inputs *inputs, struct input input) {
    if (input.field < FIELDS) return &inputs->fields[input.field];
    for (size_t i = 0; i < inputs->more_count; i++)
        if (inputs->more[i].name[0] == input.name[0] && strcmp(inputs->more[i].name, input.name) == 0)
            return &inputs->more[i];
    return NULL;
}

static double asked(const struct node *node, const struct inputs *inputs) {
    const subtile_argument *found = look_up(inputs, node->input);
    if (!found) return 0;
    return node->operation == NUMBER ? found->number : node->operation == IS_LISTED || found->pointer;
}

#define EACH_LANE(value)                                                                                     \
    for (size_t i = 0; i < lanes; i++) result[i] = (value);                                                  \
    break

// Inlined, so that the compiler knows `lanes`. A node's operands come before it, so never overlap `result`.
__attribute__((always_inline)) static inline void apply(const struct node *node, struct subject subject,
                                                        const struct inputs *inputs, const double *values,
                                                        double *restrict result, size_t lanes) {
#define X values[node->x * lanes + i]
#define Y values[node->y * lanes + i]
#define Z values[node->z * lanes + i]
    // clang-format off
    switch (node->operation) {
    case CONSTANT: EACH_LANE(node->constant);
    case TERM: EACH_LANE(subject.terms[node->x * subject.stride + i]);
    case HAS_WORD: EACH_LANE(subject.has_word[node->x]);
    case NUMBER: case IS_LISTED: case POINTS: { double answer = asked(node, inputs); EACH_LANE(answer); }
    case ADD: EACH_LANE(X + Y);
    case SUBTRACT: EACH_LANE(X - Y);
    case MULTIPLY: EACH_LANE(X * Y);
    case DIVIDE: EACH_LANE(X / Y);
    case FLOOR: EACH_LANE(__builtin_floor(X));
    case CEIL: EACH_LANE(__builtin_ceil(X));
    case SQRT: EACH_LANE(__builtin_sqrt(X));
    case MINIMUM: EACH_LANE(X < Y ? X : Y);
    case MAXIMUM: EACH_LANE(X > Y ? X : Y);
    case LESS: EACH_LANE(X < Y);
    case EQUAL: EACH_LANE(X == Y);
    case WHERE: EACH_LANE(X != 0 ? Y : Z);
    case OPERATIONS: break;
    }
    // clang-format on
}

void evaluate(const struct formula *formula, struct subject subject, const struct inputs *inputs,
              double *values) {
    for (size_t i = 0; i < formula->node_count; i++)
        apply(&formula->nodes[i], subject, inputs, values, values + i, 1);
}

__attribute__((always_inline)) static inline void
evaluate_in_lanes(const struct formula *formula, struct subject subject, const struct inputs *inputs,
                  size_t count, double *values, double *results, size_t lanes) {
    for (size_t first = 0; first < count; first += lanes, subject.terms += lanes) {
        for (size_t i = 0; i < formula->node_count; i++)
            if (first == 0 || formula->nodes[i].differs_by_kernel)
                apply(&formula->nodes[i], subject, inputs, values, values + i * lanes, lanes);
        memcpy(results + first, values + formula->outputs[0].node * lanes, lanes * sizeof *results);
    }
}

void evaluate_many(const struct formula *formula, struct subject subject, const struct inputs *inputs,
                   size_t count, double *values, double *results) {
    if (count < MANY_LANES)
        evaluate_in_lanes(formula, subject, inputs, count, values, results, FEW_LANES);
    else
        evaluate_in_lanes(formula, subject, inputs, count, values, results, MANY_LANES);
}

const struct check *first_broken(const struct formula *formula, const double *values) {
    for (uint32_t i = 0; i < formula->check_count; i++)
        if (values[formula->checks[i].is_broken] != 0) return &formula->checks[i];
    return NULL;
}

void word_check(const struct check *check, const double *values, char message[LONGEST_MESSAGE]) {
    enum { LONGEST_NUMBER = 32 };
    size_t size = 0, used = 0;
    for (const char *next = check->message; *next && size + LONGEST_NUMBER < LONGEST_MESSAGE; next++) {
        if (next[0] == '{' && next[1] == '}' && used < check->number_count) {
            size += (size_t)snprintf(message + size, LONGEST_NUMBER, "%.17g", values[check->numbers[used++]]);
            next++;
        } else {
            message[size++] = *next;
        }
    }
    message[size] = '\0';
}
