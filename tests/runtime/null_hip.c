/* A HIP runtime that does nothing, for timing the host and for seeing which copy of HIP gets called.
 * NULL_HIP_TARGET names its GPU. `null_hip_last` describes the last launch. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define DOES_NOTHING(name)                                                                                   \
    EXPORT int name(void) { return 0; }

enum { COMPUTE_UNITS_AT = 388, NAME_AT = 1160, PROPERTIES_BYTES = 1472, MOST_ARGUMENT_BYTES = 512 };

EXPORT struct {
    uint64_t launches, stream, workgroups, size;
    unsigned char arguments[MOST_ARGUMENT_BYTES];
} null_hip_last;

static int handle(void **result) {
    *result = (void *)0x100000;
    return 0;
}

EXPORT int hipGetDeviceCount(int *count) { return *count = 1, 0; }
EXPORT int hipGetDevice(int *device) { return *device = 0; }
EXPORT int hipStreamGetCaptureInfo(void *stream, int *status) { return (void)stream, *status = 0; }
EXPORT const char *hipGetErrorName(void) { return "hipErrorUnknown"; }
EXPORT int hipMalloc(void **memory) { return handle(memory); }
EXPORT int hipStreamCreateWithFlags(void **stream) { return handle(stream); }
EXPORT int hipModuleLoadData(void **module) { return handle(module); }
EXPORT int hipModuleGetFunction(void **function) { return handle(function); }
DOES_NOTHING(hipFree)
DOES_NOTHING(hipGetLastError)
DOES_NOTHING(hipMemcpyAsync)
DOES_NOTHING(hipMemsetAsync)
DOES_NOTHING(hipModuleUnload)
DOES_NOTHING(hipStreamDestroy)
DOES_NOTHING(hipStreamSynchronize)
DOES_NOTHING(hipThreadExchangeStreamCaptureMode)

EXPORT int hipGetDevicePropertiesR0600(char *properties) {
    const char *target = getenv("NULL_HIP_TARGET");
    const int compute_units = 256;
    memset(properties, 0, PROPERTIES_BYTES);
    memcpy(properties + COMPUTE_UNITS_AT, &compute_units, sizeof compute_units);
    strncpy(properties + NAME_AT, target ? target : "gfx950:sramecc+:xnack-", 255);
    return 0;
}

EXPORT int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds,
                                 void *stream, void **parameters, void **extra) {
    (void)function, (void)grid_y, (void)grid_z, (void)block_x, (void)block_y, (void)block_z;
    (void)lds, (void)parameters;
    null_hip_last.launches++;
    null_hip_last.stream = (uintptr_t)stream;
    null_hip_last.workgroups = grid_x;
    null_hip_last.size = *(size_t *)extra[3];
    if (null_hip_last.size > MOST_ARGUMENT_BYTES) return 1;
    memcpy(null_hip_last.arguments, extra[1], null_hip_last.size);
    return 0;
}
