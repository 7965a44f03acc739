// Times f16 TN GEMMs through libsubtile and through hipBLASLt, by turns, and prints each round's figures.

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <subtile.h>
#include <time.h>

// As in hipblaslt.h and library_types.h, whose handles are all pointers.
enum { R_32F = 0, R_16F = 2, COMPUTE_32F = 2, DESC_TRANSA = 0, OP_T = 112, PREF_MAX_WORKSPACE_BYTES = 1 };
struct heuristic {
    _Alignas(8) char algorithm_and_more[64];
};
int hipblasLtCreate(void **);
int hipblasLtMatmulDescCreate(void **, int, int);
int hipblasLtMatmulDescSetAttribute(void *, int, const void *, size_t);
int hipblasLtMatmulPreferenceCreate(void **);
int hipblasLtMatmulPreferenceSetAttribute(void *, int, const void *, size_t);
int hipblasLtMatrixLayoutCreate(void **, int, uint64_t, uint64_t, int64_t);
int hipblasLtMatmulAlgoGetHeuristic(void *, void *, void *, void *, void *, void *, void *, int,
                                    struct heuristic *, int *);
int hipblasLtMatmul(void *, void *, const void *, const void *, void *, const void *, void *, const void *,
                    const void *, void *, void *, void *, const void *, void *, size_t, void *);
extern long null_hip_launches;

enum { ROUNDS = 9, SIZES = 100, REPEATS = 50 };
static const size_t WORKSPACE_BYTES = (size_t)1 << 32;
#define MEMORY(number) ((void *)((uintptr_t)(number) << 36))

struct problem {
    subtile_call call;
    void *a, *b, *d; // hipBLASLt's layouts, which are made before the clock starts
    struct heuristic choice;
};

static subtile_gemm *gemm;
static void *handle, *description, *preference;

static void check(int status, const char *what) {
    if (!status) return;
    fprintf(stderr, "%s failed with %d. %s\n", what, status, subtile_last_error());
    exit(1);
}

static void ours(struct problem *problem) {
    const subtile_workspace workspace = {MEMORY(4), WORKSPACE_BYTES, MEMORY(5), WORKSPACE_BYTES};
    check(subtile_launch(gemm, &problem->call, &workspace, NULL), "subtile_launch");
}

static void theirs_as_chosen(struct problem *x) {
    const float alpha = 1, beta = 0;
    check(hipblasLtMatmul(handle, description, &alpha, MEMORY(1), x->a, MEMORY(2), x->b, &beta, MEMORY(3),
                          x->d, MEMORY(3), x->d, &x->choice, MEMORY(4), WORKSPACE_BYTES, NULL),
          "hipblasLtMatmul");
}

static void theirs(struct problem *x) {
    int found = 0;
    hipblasLtMatmulAlgoGetHeuristic(handle, description, x->a, x->b, x->d, x->d, preference, 1, &x->choice,
                                    &found);
    check(!found, "hipblasLtMatmulAlgoGetHeuristic");
    theirs_as_chosen(x);
}

static struct problem random_problem(void) {
    int64_t m = 8 * (1 + rand() % 1024), n = 1 + rand() % 4096, k = 8 * (1 + rand() % 1024);
    struct problem x = {.call = {.m = m, .n = n, .k = k, .batch = 1, .alpha = 1}};
    x.call.a = (subtile_matrix){MEMORY(1), k, 0};
    x.call.b = (subtile_matrix){MEMORY(2), k, 0};
    x.call.d = (subtile_matrix){MEMORY(3), m, 0};
    check(hipblasLtMatrixLayoutCreate(&x.a, R_16F, k, m, k) ||
              hipblasLtMatrixLayoutCreate(&x.b, R_16F, k, n, k) ||
              hipblasLtMatrixLayoutCreate(&x.d, R_16F, m, n, m),
          "hipblasLtMatrixLayoutCreate");
    return x;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static void measure(void (*call)(struct problem *), struct problem *problems, int repeats) {
    long launches = null_hip_launches;
    double start = now();
    for (int repeat = 0; repeat < repeats; repeat++)
        for (int i = 0; i < SIZES; i++) call(&problems[i]);
    printf("%f ", (now() - start) / SIZES / repeats);
    check(null_hip_launches - launches < (long)SIZES * repeats, "launching");
}

int main(int count, char **words) {
    subtile_library *library;
    check(subtile_open(words[count - 1], &library), "subtile_open");
    check(subtile_gemm_create(library, "a=f16 b=f16 d=f16 layout=TN", &gemm), "subtile_gemm_create");
    check(hipblasLtCreate(&handle) || hipblasLtMatmulDescCreate(&description, COMPUTE_32F, R_32F) ||
              hipblasLtMatmulDescSetAttribute(description, DESC_TRANSA, &(int){OP_T}, sizeof(int)) ||
              hipblasLtMatmulPreferenceCreate(&preference) ||
              hipblasLtMatmulPreferenceSetAttribute(preference, PREF_MAX_WORKSPACE_BYTES, &WORKSPACE_BYTES,
                                                    sizeof WORKSPACE_BYTES),
          "setting hipBLASLt up");
    for (int round = 0; round < ROUNDS; round++) {
        static struct problem problems[SIZES];
        for (int i = 0; i < SIZES; i++) problems[i] = random_problem();
        measure(ours, problems, 1);
        measure(theirs, problems, 1);
        measure(ours, problems, REPEATS);
        measure(theirs, problems, REPEATS);
        measure(theirs_as_chosen, problems, REPEATS);
        printf("\n");
    }
    return 0;
}
