// Buffer, global and flat loads, stores and atomics, and loads to LDS. `addressing.h` lists their operands.

#include "addressing.h"

static void offset_addresses(const Wave *wave, const Located *located, size_t dword, u64 *addresses) {
    EACH_LANE(lane, wave->size) addresses[lane] = located->addresses[lane] + 4 * dword;
}

static void fetch(Wave *wave, const Located *located, u32 size, Items *items) {
    if (!located->is_cut) {
        load_global(wave, located->addresses, located->lanes, size, items);
        return;
    }
    for (size_t dword = 0; dword < size / 4; dword++) {
        ALIGNED u64 addresses[MOST_LANES];
        Items part;
        offset_addresses(wave, located, dword, addresses);
        load_global(wave, addresses, located->dwords[dword], 4, &part);
        for (size_t lane = 0; lane < wave->size; lane++)
            items->words[lane * (size / 4) + dword] = part.words[lane];
    }
}

static void deliver_result(Wave *wave, const Transfer *transfer, const Items *items, bool garbage) {
    const Operand *result = &wave->at->operands[RESULT];
    deliver(wave, &wave->values, result->first, transfer, items);
    if (!garbage) return;
    expose_garbage(wave);
    deliver(wave, &wave->garbage, result->first, transfer, &NO_GARBAGE);
    settle_garbage(wave, origin_after_load(wave, result));
}

EXECUTOR(vector_load) {
    const Transfer *transfer = &at->fields.memory.transfer;
    Located located;
    Items items;
    locate(wave, transfer->size, garbage, &located);
    fetch(wave, &located, transfer->size, &items);
    if (transfer->transposed_bits) {
        require_all_or_no_lanes(wave, "a transposed load needs every lane on in EXEC");
        transpose(wave, transfer, &items);
    }
    deliver_result(wave, transfer, &items, garbage);
}

static void require_aligned(Wave *wave, const Located *located, u32 alignment, u32 lds_start) {
#define MISALIGNED "the result of a misaligned load to LDS is uncertain: "
    if (lds_start % 4 && exec_of(wave)) uncertain(wave, MISALIGNED "the LDS address is %u", lds_start);
    ALIGNED Row excess;
    size_t lanes = wave->size;
    EACH_LANE(lane, lanes) excess[lane] = (u32)located->addresses[lane] & (alignment - 1);
    EACH_BIT(lane, located->dwords[0] & nonzero_lanes(wave, excess))
        uncertain(wave, MISALIGNED "lane %zu's address is %u past a multiple of %u", (size_t)lane,
                  excess[lane], alignment);
}

EXECUTOR(load_to_lds) {
    const Transfer *transfer = &at->fields.memory.transfer;
    u32 size = transfer->size, stride = size <= 4 ? 4 : 16;
    Located located;
    locate(wave, size, garbage, &located);
    if (garbage) require_clean(wave, &at->operands[DATA], "an LDS address", exec_of(wave));
    u32 start = (u32)scalar_of(wave, &at->operands[DATA]) &
                ((1u << wave->machine->launch.kernel.lds_dma_address_bits) - 1);
    start += (u32)at->fields.memory.offset;
    require_aligned(wave, &located, MIN(size, 4), start);
    Items items;
    fetch(wave, &located, size, &items);
    size_t lanes = wave->size;
    if (size < 4) {
        u32 sign = transfer->is_signed << (8 * size - 1);
        for (size_t lane = lanes; lane--;)
            items.words[lane] = ((size == 1 ? items.bytes[lane] : items.halves[lane]) ^ sign) - sign;
    }
    ALIGNED Row addresses;
    EACH_LANE(lane, lanes) addresses[lane] = start + (u32)lane * stride;
    copy_to_lds(wave, ROUTE_LOAD, addresses, exec_of(wave), MAX(size, 4), &items);
}

// CDNA5's copy in either direction, where each lane has its own LDS address.
EXECUTOR(async_copy) {
    u32 size = at->fields.memory.transfer.size, offset = (u32)at->fields.memory.offset;
    enum Route route = at->traits & TRAIT_STORE ? ROUTE_ASYNC_STORE : ROUTE_LOAD;
    for (size_t index = 0; garbage && index <= DATA; index++)
        require_clean(wave, &at->operands[index], index == DATA ? "an LDS address" : "an address",
                      exec_of(wave));
    issue_lds(wave, route);
    Located located;
    locate_globally(wave, &located);
    ALIGNED Row addresses;
    const u32 *given = values_of(wave, &at->operands[DATA]);
    EACH_LANE(lane, wave->size) addresses[lane] = given[lane] + offset;
    u64 lanes = located.lanes & ~lanes_turned_off(wave, addresses);
    if (wave->machine->launch.is_traced)
        trace_access(wave, SPACE_GLOBAL, route == ROUTE_ASYNC_STORE, size, located.addresses, lanes);
    Items items;
    if (route == ROUTE_LOAD) {
        load_global(wave, located.addresses, lanes, size, &items);
        copy_to_lds(wave, route, addresses, lanes, size, &items);
    } else {
        copy_from_lds(wave, route, addresses, lanes, size, &items);
        store_global(wave, located.addresses, lanes, size, &items);
    }
}

static void require_clean_data(Wave *wave, const Located *located) {
    const Operand *data = &wave->at->operands[DATA];
    const Transfer *transfer = &wave->at->fields.memory.transfer;
    u32 stored = transfer->size >= 4 ? UINT32_MAX : ((1u << 8 * transfer->size) - 1) << transfer->shift;
    expose_garbage(wave);
    for (size_t index = 0; index < data->count; index++) {
        ALIGNED Row bits;
        const u32 *garbage = row_of(wave, &wave->garbage, data->first + index);
        EACH_LANE(lane, wave->size) bits[lane] = garbage[lane] & stored;
        u64 lanes = located->dwords[index % 4] & nonzero_lanes(wave, bits);
        if (lanes) garbage_reaches(wave, origin_of(wave, data->first + index), "a stored result", lanes);
    }
}

EXECUTOR(vector_store) {
    const Transfer *transfer = &at->fields.memory.transfer;
    Located located;
    Items items;
    locate(wave, transfer->size, garbage, &located);
    if (garbage) require_clean_data(wave, &located);
    if (!located.is_cut) {
        if (!located.lanes) return;
        collect(wave, &wave->values, at->operands[DATA].first, transfer, &items);
        store_global(wave, located.addresses, located.lanes, transfer->size, &items);
        return;
    }
    for (size_t dword = 0; dword < transfer->size / 4; dword++) {
        ALIGNED u64 addresses[MOST_LANES];
        offset_addresses(wave, &located, dword, addresses);
        collect(wave, &wave->values, at->operands[DATA].first + dword, &(Transfer){.size = 4}, &items);
        store_global(wave, addresses, located.dwords[dword], 4, &items);
    }
}

EXECUTOR(vector_atomic) {
    const Transfer *transfer = &at->fields.memory.transfer;
    const Operand *data = &at->operands[DATA];
    Located located;
    Items operands[2], found;
    locate(wave, transfer->size, garbage, &located);
    for (size_t dword = 0; dword < 4; dword++) located.dwords[dword] = located.lanes;
    if (garbage) require_clean_data(wave, &located);
    collect(wave, &wave->values, data->first, transfer, &operands[0]);
    collect(wave, &wave->values, data->first + data->count / 2 * (4u * data->count > transfer->size),
            transfer, &operands[1]);
    update_global(wave, located.addresses, located.lanes, transfer->size, operands, &found);
    if (at->operands[RESULT].count) deliver_result(wave, transfer, &found, garbage);
}
