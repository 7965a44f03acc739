// Finds the one HIP runtime that the process may use. Streams and memory of one copy mean nothing to
// another, and PyTorch brings its own, so we link against none.

#include "internal.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HIP_FILE "libamdhip64.so"

// What we read of hipDeviceProp_tR0600, whose layout is fixed from ROCm 6 on.
struct properties {
    _Alignas(8) char before[388];
    int multiProcessorCount;
    char between[768];
    char gcnArchName[LONGEST_TARGET];
    char after[56];
};

struct loaded {
    int count;
    char paths[2][LONGEST_PATH];
};

static int note_if_hip(struct dl_phdr_info *object, size_t size, void *into) {
    (void)size;
    struct loaded *loaded = into;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : object->dlpi_name, HIP_FILE, strlen(HIP_FILE)) == 0)
        snprintf(loaded->paths[loaded->count++], LONGEST_PATH, "%s", object->dlpi_name);
    return loaded->count == 2;
}

// The loader's search comes first, so that LD_LIBRARY_PATH decides.
static subtile_status load_installed(void **shared) {
    const char *rocm = secure_getenv("ROCM_PATH");
    char in_rocm[LONGEST_PATH];
    snprintf(in_rocm, sizeof in_rocm, "%s/lib/" HIP_FILE, rocm && *rocm ? rocm : "/opt/rocm");
    const char *const paths[] = {HIP_FILE, HIP_FILE ".7", HIP_FILE ".6", in_rocm};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        *shared = dlopen(paths[i], RTLD_NOW);
        if (*shared) return SUBTILE_OK;
    }
    return FAIL(SUBTILE_HIP_ERROR, "ROCm is not installed, or not on the library path: %s. Set ROCM_PATH",
                dlerror());
}

// The one that the program's own calls reach; else one that it has loaded privately; else ROCm's.
static subtile_status find_runtime(void **shared) {
    *shared = RTLD_DEFAULT;
    if (dlsym(RTLD_DEFAULT, "hipModuleLaunchKernel")) return SUBTILE_OK;
    struct loaded loaded = {0};
    dl_iterate_phdr(note_if_hip, &loaded);
    if (loaded.count > 1)
        return FAIL(SUBTILE_HIP_ERROR, "this process has several HIP runtimes, %s and %s; load only one",
                    loaded.paths[0], loaded.paths[1]);
    if (loaded.count) *shared = dlopen(loaded.paths[0], RTLD_NOW | RTLD_NOLOAD);
    return *shared ? SUBTILE_OK : load_installed(shared);
}

subtile_status find_hip(struct hip *hip) {
    void *shared;
    TRY(find_runtime(&shared));
    const struct {
        const char *name;
        void *pointer;
    } functions[] = {
        {"hipGetErrorName", &hip->GetErrorName},
        {"hipGetLastError", &hip->GetLastError},
        {"hipGetDevice", &hip->GetDevice},
        {"hipGetDevicePropertiesR0600", &hip->GetDeviceProperties},
        {"hipModuleLoadData", &hip->ModuleLoadData},
        {"hipModuleUnload", &hip->ModuleUnload},
        {"hipModuleGetFunction", &hip->ModuleGetFunction},
        {"hipModuleLaunchKernel", &hip->ModuleLaunchKernel},
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (!find_function(shared, functions[i].name, functions[i].pointer))
            return FAIL(SUBTILE_HIP_ERROR, "HIP has no %s; subtile needs ROCm 6 or later", functions[i].name);
    return SUBTILE_OK;
}

// From HIP 7 on, an error stays until it is read, and the program would blame its own next launch.
subtile_status hip_status(const struct hip *hip, const char *function, int error) {
    if (!error) return SUBTILE_OK;
    hip->GetLastError();
    return FAIL(SUBTILE_HIP_ERROR, "%s failed with %s", function, hip->GetErrorName(error));
}

subtile_status describe_gpu(const struct hip *hip, int device, char target[LONGEST_TARGET],
                            int *compute_units) {
    struct properties properties = {0};
    TRY(CALL_HIP(hip, GetDeviceProperties, &properties, device));
    snprintf(target, LONGEST_TARGET, "%.*s", LONGEST_TARGET - 1, properties.gcnArchName);
    *compute_units = properties.multiProcessorCount;
    return SUBTILE_OK;
}
