// The bytes of a region of global memory: the caller's array, or pages that exist only where they are
// written.

#include <stdlib.h>

#include "items.h"

enum { PAGE_BYTES = 256 };

EXPORT PageTable *sparse_new(void) { return calloc(1, sizeof(PageTable)); }

EXPORT void sparse_free(PageTable *table) {
    release_table(table);
    free(table);
}

// Read `count` runs of `size` bytes, each from its own offset.
EXPORT void sparse_read(const PageTable *table, const u64 *offsets, u64 count, u64 size, u8 *bytes) {
    for (size_t run = 0; run < count; run++) {
        for (u64 offset = offsets[run], end = offset + size, length; offset < end;
             offset += length, bytes += length) {
            const u8 *page = find_page(table, offset / PAGE_BYTES, PAGE_BYTES);
            length = MIN(end - offset, PAGE_BYTES - offset % PAGE_BYTES);
            page ? memcpy(bytes, page + offset % PAGE_BYTES, length) : memset(bytes, 0, length);
        }
    }
}

// Returns null if memory runs out.
EXPORT void *sparse_write(PageTable *table, const u64 *offsets, u64 count, u64 size, const u8 *bytes) {
    for (size_t run = 0; run < count; run++) {
        for (u64 offset = offsets[run], end = offset + size, length; offset < end;
             offset += length, bytes += length) {
            u8 *page = make_page(table, offset / PAGE_BYTES, PAGE_BYTES);
            if (!page) return NULL;
            length = MIN(end - offset, PAGE_BYTES - offset % PAGE_BYTES);
            memcpy(page + offset % PAGE_BYTES, bytes, length);
        }
    }
    return table;
}

void read_region(const Region *region, const u64 *offsets, u64 lanes, u32 size, Items *items) {
    if (region->sparse) {
        EACH_BIT(lane, lanes)
            sparse_read(region->sparse, &offsets[lane], 1, size, items->bytes + lane * size);
    } else {
        BY_SIZE(size, gather_far, region->host, offsets, lanes, items->bytes);
    }
}

void write_region(Machine *machine, Region *region, const u64 *offsets, u64 lanes, u32 size,
                  const Items *items) {
    if (region->sparse) {
        EACH_BIT(lane, lanes)
            required(machine,
                     sparse_write(region->sparse, &offsets[lane], 1, size, items->bytes + lane * size));
    } else {
        BY_SIZE(size, scatter_far, region->host, offsets, lanes, items->bytes);
    }
}
