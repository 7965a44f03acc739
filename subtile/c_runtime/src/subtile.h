/* subtile's C runtime: opens a built library, selects a kernel for a GEMM and launches it on a HIP stream.
 *
 * Matrices are column-major and on the GPU. Sizes and strides count elements.
 * Any thread may call any function at any time, except on a handle that is being closed or destroyed.
 */
#ifndef SUBTILE_H
#define SUBTILE_H

#include <stddef.h>
#include <stdint.h>

/* The release of this header. Later ones with the same soname only add to it. */
#define SUBTILE_VERSION_MAJOR 0
#define SUBTILE_VERSION_MINOR 2
#define SUBTILE_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define SUBTILE_API __attribute__((visibility("default")))
#else
#define SUBTILE_API
#endif

typedef enum subtile_status {
    SUBTILE_OK = 0,
    SUBTILE_INVALID_ARGUMENT = 1, /* the call describes no problem, whichever kernels there are */
    SUBTILE_UNSUPPORTED = 2,      /* no kernel of this library computes it */
    SUBTILE_INVALID_LIBRARY = 3,  /* a file is missing, damaged, or from another release or build */
    SUBTILE_HIP_ERROR = 4,        /* HIP is missing, or one of its calls failed */
    SUBTILE_OUT_OF_MEMORY = 5
} subtile_status;

/* The kernels of one target. */
typedef struct subtile_library subtile_library;

/* Those of a library's kernels that compute one type of problem, and the choices made among them. */
typedef struct subtile_gemm subtile_gemm;

typedef struct subtile_matrix {
    const void *pointer;
    int64_t ld;
    int64_t batch_stride;
} subtile_matrix;

/* A further argument, by the kernel's name for it: {"bias", pointer, 0} or {"ld_aux", NULL, 4096}. */
typedef struct subtile_argument {
    const char *name;
    const void *pointer;
    double number;
} subtile_argument;

/* D = alpha * A B + beta * C, and whatever else the type of problem says. */
typedef struct subtile_call {
    int64_t m, n, k;
    int64_t batch; /* at least 1 */
    double alpha, beta;
    subtile_matrix a, b, c, d; /* C may be null if beta is 0, and may be D */
    const subtile_argument *more;
    size_t more_count;
} subtile_call;

typedef struct subtile_choice {
    const char *solution; /* its name, which lasts as long as the library */
    size_t scratch_bytes;
    size_t zeros_bytes;
} subtile_choice;

/* GPU memory, aligned to 16 bytes, that launches on one stream may share, from any thread. */
typedef struct subtile_workspace {
    void *scratch; /* may hold anything */
    size_t scratch_bytes;
    void *zeros; /* zero it once: every launch leaves it so */
    size_t zeros_bytes;
} subtile_workspace;

/* Why this thread's last failed call failed. */
SUBTILE_API const char *subtile_last_error(void);

/* Opens `out/lib`, an installed `lib/subtile` or one target's folder, for the GPU that is current. */
SUBTILE_API subtile_status subtile_open(const char *path, subtile_library **library);

/* Opens it with no GPU and no HIP, to select but not to launch. 0 compute units means the whole target's. */
SUBTILE_API subtile_status subtile_open_for(const char *path, const char *target, int compute_units,
                                            subtile_library **library);

/* Destroy its GEMMs and wait for its launches first. */
SUBTILE_API void subtile_close(subtile_library *library);

/* `type` has a spec's keys, as in "a=bf16 b=bf16 d=bf16 layout=TN bias=f32 activation=relu".
 * The first four are required. With "solution=NAME", that kernel runs or the call fails. */
SUBTILE_API subtile_status subtile_gemm_create(subtile_library *library, const char *type,
                                               subtile_gemm **gemm);

SUBTILE_API void subtile_gemm_destroy(subtile_gemm *gemm);

/* The kernel that `subtile_launch` runs for this call, and the workspace that it needs. Reads no pointer. */
SUBTILE_API subtile_status subtile_select(subtile_gemm *gemm, const subtile_call *call,
                                          subtile_choice *choice);

/* A number about that kernel, such as "microseconds" (modelled) or "tiling_b.rows". */
SUBTILE_API subtile_status subtile_query(subtile_gemm *gemm, const subtile_call *call, const char *name,
                                         double *value);

/* Queues the call on `stream`, a hipStream_t. `workspace` may be null if the kernel needs none.
 * Only a kernel's first launch allocates memory or reads a file. */
SUBTILE_API subtile_status subtile_launch(subtile_gemm *gemm, const subtile_call *call,
                                          const subtile_workspace *workspace, void *stream);

#ifdef __cplusplus
}
#endif

#endif
