// What the runtime's files share. docs/index-format.md describes the tables that these structures hold.
#ifndef SUBTILE_INTERNAL_H
#define SUBTILE_INTERNAL_H

#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "subtile.h"

enum {
    MOST_NODES = 2048,
    MOST_STEPS = 4,
    MOST_ARGUMENT_BYTES = 1024,
    FEW_LANES = 8, // kernels whose times are worked out together
    MANY_LANES = 32,
    LONGEST_MESSAGE = 1024,
    LONGEST_PATH = 4096,
    LONGEST_TARGET = 256,
    DIGEST_LETTERS = 64,
};

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        subtile_status tried = (call);                                                                       \
        if (tried) return tried;                                                                             \
    } while (0)

// support.c

// Sets this thread's message.
__attribute__((format(printf, 1, 2))) void explain(const char *format, ...);
#define FAIL(status, ...) (explain(__VA_ARGS__), status)
#define OUT_OF_MEMORY FAIL(SUBTILE_OUT_OF_MEMORY, "the host is out of memory")
#define REMEDY "rebuild or reinstall the library"

// Zeroed allocations that are freed together.
struct arena {
    struct block *last;
};
void *allocate(struct arena *arena, size_t count, size_t size);
void release(struct arena *arena);

struct bytes {
    const unsigned char *start;
    size_t size;
};
subtile_status read_file(struct arena *arena, const char *path, struct bytes *content);

struct zlib {
    unsigned long (*crc32_z)(unsigned long, const unsigned char *, size_t);
    int (*uncompress)(unsigned char *, unsigned long *, const unsigned char *, unsigned long);
};
subtile_status find_zlib(struct zlib *zlib);
// Sets a pointer to a function, which ISO C does not let dlsym's result be assigned to.
bool find_function(void *shared_library, const char *name, void *pointer);

// sha256.c

void sha256(struct bytes content, char letters[DIGEST_LETTERS + 1]);

// formula.c

// clang-format off
enum operation {
    CONSTANT, TERM, HAS_WORD, NUMBER, IS_LISTED, POINTS,
    ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR, CEIL, SQRT, MINIMUM, MAXIMUM, LESS, EQUAL, WHERE,
    OPERATIONS
};
enum field {
    M, N, K, BATCH, ALPHA, BETA, COMPUTE_UNITS,
    A, LD_A, STRIDE_A, B, LD_B, STRIDE_B, C, LD_C, STRIDE_C, D, LD_D, STRIDE_D,
    FIELDS
};
// clang-format on

struct input {
    const char *name;
    enum field field; // FIELDS if it is among the call's further arguments
};

struct node {
    enum operation operation;
    uint32_t x, y, z; // earlier nodes; or in `x`, a term or a word
    bool differs_by_kernel;
    double constant;
    struct input input;
};

struct check {
    uint32_t is_broken;
    subtile_status status;
    const char *message; // with a {} for each of the numbers
    uint32_t number_count, *numbers;
};

struct output {
    const char *name;
    uint32_t node;
};

struct formula {
    uint32_t node_count, check_count, output_count;
    struct node *nodes;
    struct check *checks;
    struct output *outputs;
};

// What a formula can ask of a call.
struct inputs {
    subtile_argument fields[FIELDS];
    const subtile_argument *more;
    size_t more_count;
};

// What it can ask of a kernel and of the type of problem. Term `t` is at `terms[t * stride]`.
struct subject {
    const double *terms;
    size_t stride;
    const bool *has_word;
};

struct input input_named(const char *name);
subtile_status read_call(const subtile_call *call, int compute_units, struct inputs *inputs);
// Null if the call does not list it.
const subtile_argument *look_up(const struct inputs *inputs, struct input input);
void evaluate(const struct formula *formula, struct subject subject, const struct inputs *inputs,
              double *values);
// Its first output for each of `count` kernels, whose terms and results have room up to whole `MANY_LANES`.
// `values` has room for that many of each node.
void evaluate_many(const struct formula *formula, struct subject subject, const struct inputs *inputs,
                   size_t count, double *values, double *results);
const struct check *first_broken(const struct formula *formula, const double *values);
void word_check(const struct check *check, const double *values, char message[LONGEST_MESSAGE]);

// index.c

enum argument_kind { U32, I32, F32, F64, POINTER, IN_SCRATCH, IN_ZEROS, ARGUMENT_KINDS };
enum { SCRATCH_BYTES, ZEROS_BYTES, FIRST_OUTPUTS }; // of a specialisation's `launch`

struct argument {
    enum argument_kind kind;
    struct input input;
    uint32_t node; // its value; or its offset in the workspace, which is negative for a null pointer
};

struct step {
    const char *suffix;
    uint32_t workgroups, threads; // nodes
    uint32_t argument_count;
    struct argument *arguments;
};

// What solutions share that differ only in their terms.
struct specialisation {
    bool only_by_name;
    const struct formula *speed; // one of its table's
    struct formula serves, limits, launch;
    uint32_t step_count;
    struct step *steps;
};

struct code_object {
    const char *file, *digest;
};

struct row {
    const char *name;
    const struct specialisation *specialisation;
    const struct code_object *code_object;
    _Atomic(void *) functions[MOST_STEPS];
};

struct preference {
    uint32_t row;
    double m, n, k, compute_units; // 0 units is any number
};

struct stream {
    struct bytes deflated;
    uint32_t inflated_size;
};

struct texts {
    uint32_t count;
    const char **each;
};

struct table {
    struct texts type; // words that a problem must have
    struct stream stream;
    bool is_read; // the rest is read on first use
    struct texts words;
    uint32_t row_count, term_count, speed_count, specialisation_count, preference_count;
    double *terms; // term by term
    struct formula *speeds;
    struct specialisation *specialisations;
    struct row *rows;
    struct preference *preferences;
};

struct index {
    struct arena arena;
    struct zlib zlib;
    const char *path, *target;
    uint32_t compute_units, table_count;
    struct texts keys; // each as `key=default`, or `key=` if it is required
    struct table *tables;
};

// `path` and `content` must last as long as the index.
subtile_status read_index(struct index *index, const char *path, struct bytes content);
subtile_status read_table(struct index *index, struct table *table);
size_t argument_size(enum argument_kind kind);

// hip.c

struct hip {
    const char *(*GetErrorName)(int);
    int (*GetLastError)(void);
    int (*GetDevice)(int *);
    int (*GetDeviceProperties)(void *, int);
    int (*ModuleLoadData)(void **, const void *);
    int (*ModuleUnload)(void *);
    int (*ModuleGetFunction)(void **, void *, const char *);
    int (*ModuleLaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                              void *, void **, void **);
};

subtile_status find_hip(struct hip *hip);
subtile_status hip_status(const struct hip *hip, const char *function, int error);
#define CALL_HIP(hip, function, ...) hip_status(hip, "hip" #function, (hip)->function(__VA_ARGS__))
subtile_status describe_gpu(const struct hip *hip, int device, char target[LONGEST_TARGET],
                            int *compute_units);

// library.c

struct subtile_library {
    pthread_mutex_t lock; // of the index's arena and unread tables, and of the modules
    struct index index;
    char folder[LONGEST_PATH];
    bool has_gpu;
    struct hip hip;
    int device, compute_units;
    struct module *modules;
};

subtile_status function_of(subtile_library *library, struct row *row, uint32_t step, void **function);

// gemm.c and selection.c

// The members that lie in one table and share a formula for their speed.
struct part {
    const struct table *table;
    const struct formula *speed;
    bool *has_word;
    uint32_t count, *rows;
    size_t padded; // `count`, in whole `MANY_LANES`
    double *terms, *times;
};

struct member {
    const struct part *part;
    uint32_t place;
};

struct subtile_gemm {
    subtile_library *library;
    struct arena arena;
    uint32_t part_count;
    struct part *parts;
    uint32_t key_size;
    struct input *key;    // all that a choice depends on
    pthread_mutex_t lock; // of what follows, and of each part's `times`
    double *values;
    double *remembered_keys;
    struct member *remembered;
};

subtile_status prepare_selection(subtile_gemm *gemm);
subtile_status choose(subtile_gemm *gemm, const struct inputs *inputs, struct member *chosen);

static inline struct row *row_of(struct member member) {
    return &member.part->table->rows[member.part->rows[member.place]];
}

static inline struct subject subject_of(struct member member) {
    return (struct subject){member.part->terms + member.place, member.part->padded, member.part->has_word};
}

#endif
