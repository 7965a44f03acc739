// Growing buffers and tables of pages. A machine keeps them between launches, as fresh memory is slow.

#include <stdlib.h>

#include "machine.h"

enum { LARGEST_KEPT = 32 << 20, FIRST_CAPACITY = 1024, LINE = 64 };

struct PageSlot {
    u64 key;
    size_t end; // of the page in `pages`; 0 in a free slot
};

// Append `size` bytes, which may move the earlier ones.
void *extend(Buffer *buffer, size_t size) {
    if (buffer->size + size > buffer->capacity || !buffer->bytes) {
        size_t capacity = MAX(buffer->size + size, buffer->capacity + buffer->capacity / 2) + FIRST_CAPACITY;
        u8 *bytes = realloc(buffer->bytes, capacity);
        if (!bytes) return NULL;
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

// Use the buffer as one run of `size` bytes that starts on a cache line.
void *reserve_aligned(Buffer *buffer, size_t size) {
    buffer->size = 0;
    u8 *bytes = extend(buffer, size + LINE);
    return bytes ? bytes + -(uintptr_t)bytes % LINE : NULL;
}

void release(Buffer *buffer) {
    free(buffer->bytes);
    *buffer = (Buffer){0};
}

void empty(Buffer *buffer) {
    buffer->size = 0;
    if (buffer->capacity > LARGEST_KEPT) release(buffer);
}

static struct PageSlot *slot_for(struct PageSlot *slots, size_t capacity, u64 key) {
    size_t index = key * 0x9E3779B97F4A7C15u >> 32;
    while (slots[index &= capacity - 1].end && slots[index].key != key) index++;
    return &slots[index];
}

void *find_page(const PageTable *table, u64 key, size_t size) {
    size_t end = table->count ? slot_for(table->slots, table->capacity, key)->end : 0;
    return end ? table->pages.bytes + end - size : NULL;
}

static bool grow(PageTable *table) {
    size_t capacity = MAX(4 * table->capacity, (size_t)FIRST_CAPACITY);
    struct PageSlot *slots = calloc(capacity, sizeof *slots);
    if (!slots) return false;
    for (size_t index = 0; index < table->capacity; index++)
        if (table->slots[index].end)
            *slot_for(slots, capacity, table->slots[index].key) = table->slots[index];
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
    return true;
}

// Find a page or add it, which may move the others.
void *make_page(PageTable *table, u64 key, size_t size) {
    if (2 * table->count >= table->capacity && !grow(table)) return NULL;
    struct PageSlot *slot = slot_for(table->slots, table->capacity, key);
    if (slot->end) return table->pages.bytes + slot->end - size;
    void *page = extend(&table->pages, size);
    if (!page) return NULL;
    *slot = (struct PageSlot){key, table->pages.size};
    table->count++;
    return memset(page, 0, size);
}

void empty_table(PageTable *table) {
    free(table->slots);
    empty(&table->pages);
    *table = (PageTable){.pages = table->pages};
}

void release_table(PageTable *table) {
    empty_table(table);
    release(&table->pages);
}
