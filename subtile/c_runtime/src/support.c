// Messages, memory, files and zlib.

#include "internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static _Thread_local char last_error[2 * LONGEST_MESSAGE];

const char *subtile_last_error(void) { return last_error; }

void explain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
}

struct block {
    struct block *previous;
    max_align_t content[];
};

void *allocate(struct arena *arena, size_t count, size_t size) {
    if (size && count > (SIZE_MAX - sizeof(struct block)) / size) return NULL;
    struct block *block = calloc(1, sizeof(struct block) + count * size);
    if (!block) return NULL;
    block->previous = arena->last;
    arena->last = block;
    return block->content;
}

void release(struct arena *arena) {
    while (arena->last) {
        struct block *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
}

static subtile_status unreadable(const char *path, const char *reason) {
    return FAIL(SUBTILE_INVALID_LIBRARY, "cannot read %s: %s; " REMEDY, path, reason);
}

static subtile_status read_open_file(struct arena *arena, const char *path, int file, struct bytes *content) {
    struct stat facts;
    if (fstat(file, &facts) || !S_ISREG(facts.st_mode)) return unreadable(path, "it is not a file");
    size_t size = (size_t)facts.st_size, done = 0;
    unsigned char *start = allocate(arena, size, 1);
    if (!start) return OUT_OF_MEMORY;
    while (done < size) {
        ssize_t more = read(file, start + done, size - done);
        if (more == 0) break;
        if (more < 0 && errno != EINTR) return unreadable(path, strerror(errno));
        if (more > 0) done += (size_t)more;
    }
    *content = (struct bytes){start, done};
    return SUBTILE_OK;
}

subtile_status read_file(struct arena *arena, const char *path, struct bytes *content) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // opening a pipe would wait for a writer
    if (file < 0) return unreadable(path, strerror(errno));
    subtile_status status = read_open_file(arena, path, file, content);
    close(file);
    return status;
}

bool find_function(void *shared_library, const char *name, void *pointer) {
    void *address = dlsym(shared_library, name);
    memcpy(pointer, &address, sizeof address);
    return address != NULL;
}

// The toolchain has no zlib to link against. Every system with ROCm has one to load.
subtile_status find_zlib(struct zlib *zlib) {
    void *shared = dlopen("libz.so.1", RTLD_NOW);
    if (shared && find_function(shared, "crc32_z", &zlib->crc32_z) &&
        find_function(shared, "uncompress", &zlib->uncompress))
        return SUBTILE_OK;
    return FAIL(SUBTILE_INVALID_LIBRARY, "reading an index needs zlib 1.2.9 or later: %s", dlerror());
}
