// For libFuzzer: opens the input as an index, and then selects and launches from each of its tables.
//
// Mutations would never get past a checksum or a zlib stream, so the linker wraps those functions: here the
// checksum is always right, and a stream is stored as it is. A code object holds its own name.

#include "internal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct bytes input;
static unsigned long launched;

static unsigned long stated_checksum(unsigned long start, const unsigned char *content, size_t size) {
    (void)start, (void)size;
    uint32_t stated;
    memcpy(&stated, content - sizeof stated, sizeof stated);
    return stated;
}

static int stored(unsigned char *into, unsigned long *room, const unsigned char *from, unsigned long size) {
    if (size > *room) return -1;
    memcpy(into, from, *room = size);
    return 0;
}

subtile_status __wrap_find_zlib(struct zlib *zlib) {
    *zlib = (struct zlib){stated_checksum, stored};
    return SUBTILE_OK;
}

subtile_status __wrap_read_file(struct arena *arena, const char *path, struct bytes *content) {
    (void)arena;
    const char *name = strrchr(path, '/') + 1;
    *content =
        strcmp(name, "subtile.index") ? (struct bytes){(const unsigned char *)name, strlen(name)} : input;
    return SUBTILE_OK;
}

static void use(subtile_library *library, const char *type) {
    static const int64_t sizes[][3] = {
        {64, 64, 256}, {4096, 16, 8192}, {3, 5, 7}, {0, 1, 0}, {1 << 30, 9, 64}};
    static char memory[1] __attribute__((aligned(16)));
    const subtile_argument more[] = {{"bias", strstr(type, "bias=") ? memory : NULL, 0}};
    const subtile_workspace workspace = {memory, SIZE_MAX, memory, SIZE_MAX};
    subtile_gemm *gemm;
    if (subtile_gemm_create(library, type, &gemm)) return;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        int64_t m = sizes[i][0], n = sizes[i][1], k = sizes[i][2];
        subtile_call call = {m, n, k, 1, 1, 0, {memory, k, 0}, {memory, k, 0}, {0}, {memory, m, 0}, more, 1};
        double time;
        subtile_query(gemm, &call, "microseconds", &time);
        launched += subtile_launch(gemm, &call, &workspace, NULL) == SUBTILE_OK;
    }
    subtile_gemm_destroy(gemm);
}

size_t LLVMFuzzerMutate(unsigned char *data, size_t size, size_t most);

// Most of libFuzzer's own mutations shift what follows, which the reader refuses at once. These keep the
// layout, and so reach selection and launching with a wrong reference, operation or number.
size_t LLVMFuzzerCustomMutator(unsigned char *data, size_t size, size_t most, unsigned seed) {
    static const double numbers[] = {0, -1, 0.5, 0x1p31, 0x1p32, 0x1p63, -1e300, INFINITY, NAN};
    if (size <= sizeof(double) || rand_r(&seed) % 4 == 0) return LLVMFuzzerMutate(data, size, most);
    unsigned char *place = data + (size_t)rand_r(&seed) % (size - sizeof(double));
    if (rand_r(&seed) % 4 == 0) {
        memcpy(place, &numbers[(size_t)rand_r(&seed) % (sizeof numbers / sizeof *numbers)], sizeof(double));
        return size;
    }
    while (!*place && place + 1 < data + size) place++; // to the low byte of a number
    *place = (unsigned char)(rand_r(&seed) % 2 ? *place + rand_r(&seed) % 5 - 2 : rand_r(&seed));
    return size;
}

static void report(void) { fprintf(stderr, "launched %lu calls\n", launched); }

int LLVMFuzzerInitialize(void) { return atexit(report); }

// The current folder must have a `subtile.index`, which is never read.
int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    subtile_library *library;
    input = (struct bytes){data, size};
    if (subtile_open(".", &library)) return 0;
    use(library, "a=bf16 b=bf16 d=bf16 layout=TN");
    use(library, "a=bf16 b=bf16 d=bf16 layout=TN bias=f32 activation=relu");
    use(library, "a=bf16 b=bf16 d=bf16 layout=NN");
    subtile_close(library);
    return 0;
}
