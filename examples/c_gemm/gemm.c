// D = A B on the GPU, with f16 inputs and f32 results, checked against the host.

#include <stdio.h>
#include <stdlib.h>
#include <subtile.h>

// As in hip_runtime_api.h. They are here so that the example builds without ROCm's headers.
enum { hipMemcpyHostToDevice = 1, hipMemcpyDeviceToHost = 2 };
int hipMalloc(void **memory, size_t size);
int hipMemcpy(void *to, const void *from, size_t size, int kind);
int hipMemset(void *memory, int value, size_t size);

enum { M = 40, N = 24, K = 2000 };
static const uint16_t F16[] = {0x0000, 0x3C00, 0x4000, 0x4200, 0x4400}; // 0 to 4

static int a_at(int m, int k) { return (m * k + m / 5) % 5; }
static int b_at(int k, int n) { return (k + n * n + k / 7) % 5; }

static void check(subtile_status status) {
    if (status == SUBTILE_OK) return;
    fprintf(stderr, "%s\n", subtile_last_error());
    exit(1);
}

static void check_hip(int error) {
    if (error == 0) return;
    fprintf(stderr, "HIP failed with error %d\n", error);
    exit(1);
}

static void *on_gpu(const void *content, size_t size) {
    void *memory = NULL;
    if (size) check_hip(hipMalloc(&memory, size));
    if (size && content) check_hip(hipMemcpy(memory, content, size, hipMemcpyHostToDevice));
    return memory;
}

int main(int count, char **words) {
    static uint16_t a[M][K], b[N][K]; // layout TN: K is contiguous in both
    static float d[N][M];
    for (int k = 0; k < K; k++) {
        for (int m = 0; m < M; m++) a[m][k] = F16[a_at(m, k)];
        for (int n = 0; n < N; n++) b[n][k] = F16[b_at(k, n)];
    }

    subtile_library *library;
    subtile_gemm *gemm;
    check(subtile_open(count > 1 ? words[1] : KERNELS, &library));
    check(subtile_gemm_create(library, "a=f16 b=f16 d=f32 layout=TN", &gemm));

    subtile_call call = {.m = M, .n = N, .k = K, .batch = 1, .alpha = 1};
    call.a = (subtile_matrix){.pointer = on_gpu(a, sizeof a), .ld = K};
    call.b = (subtile_matrix){.pointer = on_gpu(b, sizeof b), .ld = K};
    call.d = (subtile_matrix){.pointer = on_gpu(NULL, sizeof d), .ld = M};

    subtile_choice choice;
    check(subtile_select(gemm, &call, &choice));
    subtile_workspace workspace = {on_gpu(NULL, choice.scratch_bytes), choice.scratch_bytes,
                                   on_gpu(NULL, choice.zeros_bytes), choice.zeros_bytes};
    if (workspace.zeros) check_hip(hipMemset(workspace.zeros, 0, workspace.zeros_bytes));
    check(subtile_launch(gemm, &call, &workspace, NULL));
    check_hip(hipMemcpy(d, call.d.pointer, sizeof d, hipMemcpyDeviceToHost));

    int wrong = 0;
    for (int n = 0; n < N; n++)
        for (int m = 0; m < M; m++) {
            int sum = 0;
            for (int k = 0; k < K; k++) sum += a_at(m, k) * b_at(k, n);
            wrong += d[n][m] != (float)sum;
        }
    printf("%s: %d of %d results are wrong\n", choice.solution, wrong, M * N);
    subtile_gemm_destroy(gemm);
    subtile_close(library);
    return wrong != 0;
}
