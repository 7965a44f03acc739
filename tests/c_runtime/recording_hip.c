// A HIP that runs nothing, and keeps each thread's launches for a test to read.

#define _GNU_SOURCE
#include "recording_hip.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COMPUTE_UNITS_AT = 388, NAME_AT = 1160, INVALID_VALUE = 1 };

struct recorded_gpu recorded_gpu = {.target = "gfx950:sramecc+:xnack-", .compute_units = 256};
static _Thread_local struct recording recording;

// A function is its name, which lasts as long as its module.
struct function {
    struct function *next;
    char name[];
};

struct recording *this_recording(void) { return &recording; }

EXPORT const char *hipGetErrorName(int error) {
    return error == INVALID_VALUE ? "hipErrorInvalidValue" : "?";
}

EXPORT int hipGetLastError(void) {
    int error = recorded_gpu.last_error;
    recorded_gpu.last_error = 0;
    return error;
}

EXPORT int hipGetDevice(int *device) { return *device = recorded_gpu.device, 0; }

EXPORT int hipGetDevicePropertiesR0600(char *properties, int device) {
    (void)device;
    memcpy(properties + COMPUTE_UNITS_AT, &recorded_gpu.compute_units, sizeof recorded_gpu.compute_units);
    memcpy(properties + NAME_AT, recorded_gpu.target, sizeof recorded_gpu.target);
    return 0;
}

EXPORT int hipModuleLoadData(struct function ***module, const void *image) {
    (void)image;
    *module = calloc(1, sizeof **module);
    recorded_gpu.modules++;
    return 0;
}

EXPORT int hipModuleUnload(struct function **module) {
    for (struct function *each = *module, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    free(module);
    recorded_gpu.modules--;
    return 0;
}

EXPORT int hipModuleGetFunction(const char **result, struct function **module, const char *name) {
    struct function *function = malloc(sizeof *function + strlen(name) + 1);
    function->next = *module;
    *module = function;
    *result = memcpy(function->name, name, strlen(name) + 1);
    return 0;
}

EXPORT int hipModuleLaunchKernel(const char *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds,
                                 void *stream, void **parameters, void **extra) {
    if (block_y * block_z != 1 || lds || parameters || recorded_gpu.fails)
        return recorded_gpu.last_error = INVALID_VALUE;
    if (recorded_gpu.pause) {
        static struct recording *_Atomic latest;
        if (atomic_exchange(&latest, &recording) != &recording && recording.count) recorded_gpu.interleaved++;
        usleep((unsigned)recorded_gpu.pause);
    }
    if (extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] != (void *)3) return INVALID_VALUE;
    struct recorded_launch *launch = &recording.launches[recording.count++ % MOST_RECORDED];
    *launch = (struct recorded_launch){function, stream,          grid_x, block_x, *(size_t *)extra[3],
                                       {0},      {grid_y, grid_z}};
    memcpy(launch->arguments, extra[1], launch->size);
    return 0;
}
