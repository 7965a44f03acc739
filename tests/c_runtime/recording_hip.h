#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

enum { MOST_RECORDED = 8 };

struct recorded_gpu {
    char target[32];
    int compute_units, device, fails;
    _Atomic int modules; // that are loaded
    int last_error;
    int pause;       // microseconds that each launch takes
    int interleaved; // calls whose launches another thread came between, while they pause
};

struct recorded_launch {
    const char *kernel;
    void *stream;
    unsigned workgroups, threads;
    size_t size;
    unsigned char arguments[1024];
    unsigned rows[2];
};

struct recording {
    size_t count;
    struct recorded_launch launches[MOST_RECORDED];
};

EXPORT extern struct recorded_gpu recorded_gpu;
EXPORT struct recording *this_recording(void);
