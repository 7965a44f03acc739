// A target's folder: its index, and its code objects, each loaded on first use.

#include "internal.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INDEX_FILE "subtile.index"

_Static_assert(LONGEST_PATH >= PATH_MAX, "realpath needs this much room");

struct module {
    struct module *next;
    const char *digest;
    void *handle;
    struct arena image; // HIP may read it for as long as the module is loaded
};

static bool join(char path[LONGEST_PATH], const char *folder, const char *name) {
    return snprintf(path, LONGEST_PATH, "%s/%s", folder, name) < LONGEST_PATH;
}

static bool has_index(const char *folder, char index[LONGEST_PATH]) {
    return join(index, folder, INDEX_FILE) && access(index, F_OK) == 0;
}

static subtile_status open_index(subtile_library *library, const char *path, const char *target_id) {
    char target[LONGEST_TARGET], top[LONGEST_PATH];
    snprintf(target, sizeof target, "%.*s", (int)strcspn(target_id, ":"), target_id); // without `:xnack-`
    // Code objects are read later, perhaps after a change of directory.
    if (!realpath(path, top))
        return FAIL(SUBTILE_INVALID_LIBRARY, "cannot open %s: %s", path, strerror(errno));
    char *index = allocate(&library->index.arena, LONGEST_PATH, 1);
    if (!index) return OUT_OF_MEMORY;
    if (has_index(top, index))
        memcpy(library->folder, top, strlen(top) + 1);
    else if (!join(library->folder, top, target) || !has_index(library->folder, index))
        return FAIL(SUBTILE_INVALID_LIBRARY, "%s has no library for %s: it has no %s/" INDEX_FILE, top,
                    target, target);
    struct bytes content;
    TRY(read_file(&library->index.arena, index, &content));
    TRY(read_index(&library->index, index, content));
    if (strcmp(library->index.target, target) != 0)
        return FAIL(SUBTILE_INVALID_LIBRARY, "%s is an index for %s, not %s", index, library->index.target,
                    target);
    if (library->compute_units <= 0) library->compute_units = (int)library->index.compute_units;
    return SUBTILE_OK;
}

static subtile_status open_on_gpu(subtile_library *library, const char *path) {
    char target[LONGEST_TARGET];
    TRY(find_hip(&library->hip));
    TRY(CALL_HIP(&library->hip, GetDevice, &library->device));
    TRY(describe_gpu(&library->hip, library->device, target, &library->compute_units));
    library->has_gpu = true;
    return open_index(library, path, target);
}

// A null target is the current GPU's.
static subtile_status open_library(const char *path, const char *target, int compute_units,
                                   subtile_library **result) {
    if (!path || !result) return FAIL(SUBTILE_INVALID_ARGUMENT, "the path and the result must not be null");
    subtile_library *library = calloc(1, sizeof *library);
    if (!library) return OUT_OF_MEMORY;
    pthread_mutex_init(&library->lock, NULL);
    library->compute_units = compute_units;
    subtile_status status = target ? open_index(library, path, target) : open_on_gpu(library, path);
    if (status)
        subtile_close(library);
    else
        *result = library;
    return status;
}

subtile_status subtile_open(const char *path, subtile_library **library) {
    if (library) *library = NULL;
    return open_library(path, NULL, 0, library);
}

subtile_status subtile_open_for(const char *path, const char *target, int compute_units,
                                subtile_library **library) {
    if (library) *library = NULL;
    if (!target || compute_units < 0)
        return FAIL(SUBTILE_INVALID_ARGUMENT, "the target must not be null, nor the compute units negative");
    return open_library(path, target, compute_units, library);
}

void subtile_close(subtile_library *library) {
    if (!library) return;
    for (struct module *module = library->modules; module; module = module->next) {
        if (library->hip.ModuleUnload(module->handle)) library->hip.GetLastError();
        release(&module->image);
    }
    release(&library->index.arena);
    pthread_mutex_destroy(&library->lock);
    free(library);
}

static subtile_status load_module(subtile_library *library, const struct code_object *wanted,
                                  struct module *module) {
    char path[LONGEST_PATH], digest[DIGEST_LETTERS + 1];
    struct bytes image;
    if (!join(path, library->folder, wanted->file))
        return FAIL(SUBTILE_INVALID_LIBRARY, "the path of %s is too long", wanted->file);
    TRY(read_file(&module->image, path, &image));
    sha256(image, digest);
    if (strcmp(digest, wanted->digest) != 0)
        return FAIL(SUBTILE_INVALID_LIBRARY,
                    "%s is damaged, or from another build than the open index; " REMEDY, path);
    return CALL_HIP(&library->hip, ModuleLoadData, &module->handle, image.start);
}

static subtile_status module_of(subtile_library *library, const struct code_object *wanted,
                                struct module **found) {
    for (*found = library->modules; *found; *found = (*found)->next)
        if (strcmp((*found)->digest, wanted->digest) == 0) return SUBTILE_OK;
    struct module module = {.next = library->modules, .digest = wanted->digest};
    *found = allocate(&library->index.arena, 1, sizeof module);
    subtile_status status = *found ? load_module(library, wanted, &module) : OUT_OF_MEMORY;
    if (status) {
        release(&module.image);
        return status;
    }
    **found = module;
    library->modules = *found;
    return SUBTILE_OK;
}

static subtile_status load_function(subtile_library *library, const struct row *row, uint32_t step,
                                    void **function) {
    struct module *module;
    char symbol[LONGEST_MESSAGE];
    TRY(module_of(library, row->code_object, &module));
    snprintf(symbol, sizeof symbol, "%s%s", row->name, row->specialisation->steps[step].suffix);
    return CALL_HIP(&library->hip, ModuleGetFunction, function, module->handle, symbol);
}

subtile_status function_of(subtile_library *library, struct row *row, uint32_t step, void **function) {
    *function = atomic_load_explicit(&row->functions[step], memory_order_acquire);
    if (*function) return SUBTILE_OK;
    pthread_mutex_lock(&library->lock);
    subtile_status status = load_function(library, row, step, function);
    pthread_mutex_unlock(&library->lock);
    if (!status) atomic_store_explicit(&row->functions[step], *function, memory_order_release);
    return status;
}
