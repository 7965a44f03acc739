// CDNA5's Tensor Data Mover, which copies a tile between global memory and LDS. See 10.11 of the ISA guide.
//
// A tile is cut into pieces of up to 16 bytes, which go through the checks as if each were a lane's.

#include "machine.h"

enum { AXES = 5, BATCH = 32, MOST_IN_FLIGHT = 10, LARGEST_TILE = 1 << 20 };
enum Group { GROUP_0 = 0, GROUP_1 = 128, GROUP_2 = 384, GROUP_3 = 512, DESCRIPTOR_BITS = 640 };

typedef struct {
    u32 words[DESCRIPTOR_BITS / 32 + 2];
} Descriptor;

// Axis 0 is in bytes, and so are the strides.
typedef struct {
    u64 start, sides[AXES], extents[AXES], strides[AXES];
    u32 lds_start, element, interval, padding;
    u32 index_bits; // of a gathered row's number, or 0
} Tile;

typedef struct {
    ALIGNED u64 addresses[MOST_LANES];
    Row lds;
    u64 inside; // the pieces that lie within the tensor
    u32 size, count;
} Batch;

static u64 field(const Descriptor *descriptor, u32 low, u32 width) {
    u64 bits;
    memcpy(&bits, (const u8 *)descriptor->words + low / 8, sizeof bits);
    return bits >> low % 8 & (((u64)1 << width) - 1);
}

static void read_padding(Wave *wave, const Descriptor *descriptor, Tile *tile) {
    if (!field(descriptor, GROUP_1 + 20, 1) || wave->at->traits & TRAIT_STORE) return;
    tile->interval = 8u << field(descriptor, GROUP_1 + 22, 3);
    tile->padding = 4 * ((u32)field(descriptor, GROUP_1 + 25, 7) + 1);
    if (tile->sides[0] % 4)
        uncertain(wave, "a padded tile's rows must be whole dwords, not %zu bytes", (size_t)tile->sides[0]);
}

static Tile tile_of(Wave *wave, const Descriptor *descriptor) {
    static const u32 SIDES[] = {GROUP_1 + 112, GROUP_1 + 128, GROUP_1 + 144, GROUP_2 + 112, GROUP_3 + 80};
    static const u32 EXTENTS[] = {GROUP_1 + 48, GROUP_1 + 80, GROUP_2, GROUP_2 + 32, GROUP_3 + 48};
    static const u32 STRIDES[] = {0, GROUP_1 + 160, GROUP_1 + 208, GROUP_2 + 64, GROUP_3};
    if (field(descriptor, 0, 30) != 1 || field(descriptor, 121, 7) != 2 << 5)
        FAIL(wave, "uncertain",
             "the tensor descriptor needs a count of 1, a type of 2, and 0 in its reserved bits");
    if (field(descriptor, GROUP_1 + 18, 2) ||
        (field(descriptor, GROUP_1, 16) && !(wave->at->traits & TRAIT_STORE)))
        FAIL(wave, "unmodelled",
             "the emulator does not model a tensor's multicast, iteration or LDS barrier");
    Tile tile = {.start = field(descriptor, 64, 57),
                 .lds_start = descriptor->words[1],
                 .element = 1u << field(descriptor, GROUP_1 + 16, 2),
                 .interval = LARGEST_TILE,
                 .index_bits = field(descriptor, 31, 1) ? 16u << field(descriptor, 30, 1) : 0};
    u64 bytes = tile.element;
    for (size_t axis = 0; axis < AXES; axis++) {
        u64 side = tile.index_bits && axis > 1 ? 0 : field(descriptor, SIDES[axis], 16);
        bool is_unused = !side && axis > (tile.index_bits ? 1 : 0);
        tile.sides[axis] = is_unused ? 1 : side;
        tile.extents[axis] = is_unused ? 1 : field(descriptor, EXTENTS[axis], 32);
        tile.strides[axis] = axis ? field(descriptor, STRIDES[axis], 48) * tile.element : 1;
        bytes = MIN(bytes * tile.sides[axis], (u64)LARGEST_TILE);
    }
    if (bytes == LARGEST_TILE) FAIL(wave, "bounds", "the tile is larger than LDS");
    if (tile.sides[1] * tile.index_bits > 256)
        FAIL(wave, "bounds", "the tile gathers more rows than it has numbers for");
    tile.sides[0] *= tile.element;
    tile.extents[0] *= tile.element;
    read_padding(wave, descriptor, &tile);
    return tile;
}

// Beyond the tensor, a load gives zero and a store is dropped.
static void flush(Wave *wave, Batch *batch) {
    bool is_store = wave->at->traits & TRAIT_STORE;
    if (!batch->count) return;
    if (wave->machine->launch.is_traced)
        trace_access(wave, SPACE_GLOBAL, is_store, batch->size, batch->addresses, batch->inside);
    Items items;
    if (is_store) {
        copy_from_lds(wave, ROUTE_TENSOR, batch->lds, batch->inside, batch->size, &items);
        store_global(wave, batch->addresses, batch->inside, batch->size, &items);
    } else {
        load_global(wave, batch->addresses, batch->inside, batch->size, &items);
        copy_to_lds(wave, ROUTE_TENSOR, batch->lds, ((u64)1 << batch->count) - 1, batch->size, &items);
    }
    batch->inside = batch->count = 0;
}

INLINE void add_piece(Wave *wave, Batch *batch, u64 address, u32 lds, bool is_inside) {
    batch->addresses[batch->count] = address;
    batch->lds[batch->count] = lds;
    batch->inside |= (u64)is_inside << batch->count;
    if (++batch->count == BATCH) flush(wave, batch);
}

// A piece that the tensor's edge cuts goes element by element, in the second batch.
static void copy_row(Wave *wave, const Tile *tile, u64 row, u64 address, u64 valid, Batch *batches) {
    u32 size = batches[0].size, interval_bits = lowest(tile->interval);
    for (u64 byte = 0; byte < tile->sides[0]; byte += size) {
        u32 copied = (u32)(row * tile->sides[0] + byte);
        u32 lds = tile->lds_start + copied + (copied >> interval_bits) * tile->padding;
        if (byte + size <= valid || byte >= valid) {
            add_piece(wave, &batches[0], address + byte, lds, byte < valid);
            continue;
        }
        for (u32 part = 0; part < size; part += tile->element)
            add_piece(wave, &batches[1], address + byte + part, lds + part, byte + part < valid);
    }
}

static void copy_tile(Wave *wave, const Descriptor *descriptor) {
    Tile tile = tile_of(wave, descriptor);
    Batch batches[2] = {{.size = 1u << lowest(16 | tile.sides[0] | tile.interval)}, {.size = tile.element}};
    u64 rows = tile.sides[0] ? tile.sides[1] * tile.sides[2] * tile.sides[3] * tile.sides[4] : 0;
    bool has_left = false;
    for (u64 row = 0; row < rows; row++) {
        u64 address = tile.start, rest = row;
        bool is_inside = true;
        for (size_t axis = 1; axis < AXES; axis++) {
            u64 index = rest % tile.sides[axis];
            rest /= tile.sides[axis];
            if (tile.index_bits && axis == 1)
                index = field(descriptor, GROUP_2 + (u32)index * tile.index_bits, tile.index_bits);
            address += index * tile.strides[axis];
            is_inside &= index < tile.extents[axis];
        }
        if (tile.index_bits && is_inside && has_left)
            uncertain(wave, "a gathered row beyond the tensor may be followed only by others beyond it");
        has_left |= !is_inside;
        copy_row(wave, &tile, row, address, is_inside ? tile.extents[0] : 0, batches);
    }
    flush(wave, &batches[0]);
    flush(wave, &batches[1]);
}

// Operands: the descriptor's four groups, of which the last two may be empty. EXEC plays no part.
EXECUTOR(tensor_copy) {
    static const u32 STARTS[] = {GROUP_0, GROUP_1, GROUP_2, GROUP_3};
    Descriptor descriptor = {{0}};
    for (size_t index = 0; index < COUNT(STARTS); index++) {
        const Operand *group = &at->operands[index];
        if (garbage) require_clean(wave, group, "a tensor descriptor", 1);
        memcpy(&descriptor.words[STARTS[index] / 32], &wave->values.s[group->first],
               group->count * sizeof(u32));
    }
    u32 counter = wave->machine->launch.kernel.route_counters[ROUTE_TENSOR];
    if (wave->checks & CHECK_BUG && wave->queues[counter].count > MOST_IN_FLIGHT) // Triton's LLVM avoids it
        FAIL(wave, "bug", "too many tensor instructions may be in flight; this one needs {wait %u %u}",
             counter, MOST_IN_FLIGHT);
    issue_lds(wave, ROUTE_TENSOR);
    if (field(&descriptor, 0, 2)) copy_tile(wave, &descriptor); // a count of 0 turns it off
}
