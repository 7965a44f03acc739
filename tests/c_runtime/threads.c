// Threads share one library and one GEMM from their first use on. Each launch must be what a library of the
// thread's own gives, and a launch that is repeated must not allocate.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recording_hip.h"
#include "subtile.h"

enum { THREADS = 6, SIZES = 300 };
#define TYPE "a=bf16 b=bf16 d=bf16 layout=TN"

static const char *folder;
static subtile_library *shared_library;
static subtile_gemm *shared_gemm;
static pthread_barrier_t start;
static _Thread_local long allocations;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s (%s)\n", what, subtile_last_error());
    exit(1);
}

// Under ThreadSanitizer the allocator is the sanitizer's, and counts nothing.
#ifdef COUNT_ALLOCATIONS
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *memory, size_t size) { return allocations++, __libc_realloc(memory, size); }
#endif

static struct recorded_launch first_launch(subtile_gemm *gemm, int64_t seed) {
    static char memory[1] __attribute__((aligned(16)));
    const subtile_workspace workspace = {memory, SIZE_MAX, memory, SIZE_MAX};
    int64_t m = seed * seed % 5000 + 1, n = seed * 37 % 900 + 1, k = seed * 911 % 20000 + 1;
    subtile_call call = {m, n, k, 1, 1, 0, {memory, k, 0}, {memory, k, 0}, {0}, {memory, m, 0}, NULL, 0};
    this_recording()->count = 0;
    require(!subtile_launch(gemm, &call, &workspace, NULL), "a launch failed");
    return this_recording()->launches[0];
}

static void *work(void *number) {
    subtile_library *library;
    subtile_gemm *own, *other_type;
    char wrong[32];
    require(!subtile_open(folder, &library) && !subtile_gemm_create(library, TYPE, &own), "cannot open");
    snprintf(wrong, sizeof wrong, "key%d=1", *(int *)number);
    require(subtile_gemm_create(shared_library, wrong, &other_type), "a wrong key was taken");
    pthread_barrier_wait(&start);
    require(!subtile_gemm_create(shared_library, "a=f16 b=f16 d=bf16 layout=TN", &other_type), "no f16");
    for (int i = 0; i < SIZES; i++) {
        struct recorded_launch x = first_launch(shared_gemm, i + *(int *)number % 2 * SIZES);
        struct recorded_launch y = first_launch(own, i + *(int *)number % 2 * SIZES);
        require(!strcmp(x.kernel, y.kernel) && x.workgroups == y.workgroups && x.size == y.size &&
                    !memcmp(x.arguments, y.arguments, x.size),
                "a shared handle gave another launch");
    }
    *strchr(wrong, '=') = '\0';
    require(strstr(subtile_last_error(), wrong) != NULL, "another thread's message came");
    long at_first = allocations;
    for (int i = 0; i < SIZES; i++) first_launch(own, i + *(int *)number % 2 * SIZES);
    printf("allocations: %ld at first, %ld when repeated\n", at_first, allocations - at_first);
    subtile_gemm_destroy(other_type);
    subtile_gemm_destroy(own);
    subtile_close(library);
    return NULL;
}

int main(int count, char **words) {
    pthread_t threads[THREADS];
    int numbers[THREADS];
    folder = words[count - 1];
    require(!subtile_open(folder, &shared_library), "cannot open");
    require(!subtile_gemm_create(shared_library, TYPE, &shared_gemm), "no bf16");
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, work, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    subtile_gemm_destroy(shared_gemm);
    subtile_close(shared_library);
    return recorded_gpu.modules;
}
