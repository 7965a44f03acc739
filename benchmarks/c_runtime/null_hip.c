// A HIP that does nothing, with all that hipBLASLt and libsubtile call. TARGET and UNITS describe its GPU.

#include <stdint.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define DOES_NOTHING(name)                                                                                   \
    EXPORT int name(void) { return 0; }
#define GIVES_A_HANDLE(name)                                                                                 \
    EXPORT int name(void **handle) { return *handle = (void *)0x100000, 0; }
#define COUNTS_A_LAUNCH(name)                                                                                \
    EXPORT int name(void) { return null_hip_launches++, 0; }

// Offsets in hipDeviceProp_tR0600.
enum {
    LDS_AT = 296,
    CLOCK_AT = 348,
    UNITS_AT = 388,
    L2_AT = 616,
    NAME_AT = 1160,
    UNIT_LDS_AT = 1416,
    SIZE = 1472
};

EXPORT long null_hip_launches;

EXPORT int hipGetDevice(int *device) { return *device = 0; }
EXPORT int hipGetDeviceCount(int *count) { return *count = 1, 0; }
EXPORT int hipRuntimeGetVersion(int *version) { return *version = 70253211, 0; }
EXPORT int hipDeviceGetAttribute(int *value) { return *value = UNITS, 0; } // hipBLASLt asks only for that
EXPORT const char *hipGetErrorName(void) { return "hipErrorUnknown"; }
EXPORT const char *hipGetErrorString(void) { return "unknown error"; }

EXPORT int hipGetDevicePropertiesR0600(char *properties) {
    const int32_t fields[][2] = {
        {LDS_AT, 65536}, {UNIT_LDS_AT, 65536}, {CLOCK_AT, 2000000}, {UNITS_AT, UNITS}, {L2_AT, 8 << 20}};
    memset(properties, 0, SIZE);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        memcpy(properties + fields[i][0], &fields[i][1], sizeof(int32_t));
    memcpy(properties + NAME_AT, TARGET, sizeof TARGET);
    return 0;
}

COUNTS_A_LAUNCH(hipExtModuleLaunchKernel)
COUNTS_A_LAUNCH(hipModuleLaunchKernel)
GIVES_A_HANDLE(hipMalloc)
GIVES_A_HANDLE(hipHostMalloc)
GIVES_A_HANDLE(hipModuleGetFunction)
GIVES_A_HANDLE(hipModuleLoad)
GIVES_A_HANDLE(hipModuleLoadData)
DOES_NOTHING(hipDeviceSynchronize)
DOES_NOTHING(hipEventRecord)
DOES_NOTHING(hipFree)
DOES_NOTHING(hipGetLastError)
DOES_NOTHING(hipMemcpy)
DOES_NOTHING(hipMemcpyAsync)
DOES_NOTHING(hipMemset)
DOES_NOTHING(hipModuleUnload)
