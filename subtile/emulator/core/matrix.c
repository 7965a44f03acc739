// MFMA and WMMA. Each result sums its products in the order of k with fused multiply-adds, and then adds C.

#include "matrix.h"
#include "floats.h"

typedef struct {
    ALIGNED float items[2][MOST_ITEMS * MOST_LANES];
} Factors;

// Multiply over the runs from `first` to before `end`, for one block of 16 or 32 rows.
static void multiply(const Layout *layout, const Factors *factors, size_t first, size_t end,
                     float *products) {
    size_t lanes = layout->lanes;
    for (size_t column = 0; column < layout->size; column += FLOATS) {
        for (size_t top = 0; top < layout->size; top += ACCUMULATORS) {
            Floats sums[ACCUMULATORS];
#pragma GCC unroll 16
            for (size_t row = 0; row < ACCUMULATORS; row++) sums[row] = (Floats){0};
            for (size_t run = first; run < end; run++) {
                const float *a = factors->items[A] + layout->run_starts[A][run] + top;
                const float *b = factors->items[B] + layout->run_starts[B][run] + column;
                for (size_t k = layout->run_length; k; k--, a += lanes, b += lanes) {
                    Floats columns;
                    memcpy(&columns, b, sizeof columns);
#pragma GCC unroll 16
                    for (size_t row = 0; row < ACCUMULATORS; row++)
                        sums[row] = multiply_add(a[row], columns, sums[row]);
                }
            }
#pragma GCC unroll 16
            for (size_t row = 0; row < ACCUMULATORS; row++)
                memcpy(products + layout->row_starts[top + row] + column, &sums[row], sizeof *sums);
        }
    }
}

// Multiply sixteen blocks of 4x4. A lane holds all of k, and result i of a lane is row i of the lane's block.
static void multiply_blocks(const Layout *layout, const Factors *factors, float *products) {
    memset(products, 0, sizeof(float[4][MOST_LANES]));
    for (size_t k = 0; k < layout->run_length; k++) {
        const float *a = factors->items[A] + k * MOST_LANES, *b = factors->items[B] + k * MOST_LANES;
        for (size_t row = 0; row < 4; row++) {
            ALIGNED float spread[MOST_LANES];
            float *sums = products + row * MOST_LANES;
#pragma GCC unroll 16
            for (size_t first = 0; first < MOST_LANES; first += 4)
                spread[first] = spread[first + 1] = spread[first + 2] = spread[first + 3] = a[first + row];
            EACH_LANE(lane, MOST_LANES) sums[lane] = fmaf(spread[lane], b[lane], sums[lane]);
        }
    }
}

// Give C's registers, or fill `room` with its constant.
static const u32 *addend(const Wave *wave, const Layout *layout, const Operand *operands, u32 *room) {
    const Operand *c = &operands[C];
    if (c->count) return values_of(wave, c);
    for (size_t index = 0; index < operands[D].count; index++)
        fill_row(wave, room + index * wave->size,
                 (u32)(c->constant >> (layout->result == F64 ? index % 2 * 32 : 0)));
    return room;
}

// Each block of k is summed in f32 and scaled in f64, as the two scales may each be beyond f32 while their
// product is not.
static void multiply_scaled(const Wave *wave, const Layout *layout, const Operand *operands,
                            const Factors *factors, const u32 *c, u32 *d) {
    ALIGNED double scales[2][MOST_SCALES], totals[MOST_RESULTS * MOST_LANES];
    ALIGNED float products[MOST_RESULTS * MOST_LANES];
    for (size_t side = A; side <= B; side++)
        unpack_scales(wave, layout, side, &operands[A_SCALE + side], scales[side]);
    size_t size = layout->size, runs = layout->scale_block / layout->run_length, count = size * size;
    memset(totals, 0, count * sizeof *totals);
    for (size_t block = 0; block * runs < layout->run_count; block++) {
        multiply(layout, factors, block * runs, (block + 1) * runs, products);
        for (size_t row = 0; row < size; row++) {
            const double of_row = scales[A][block * size + row], *of_columns = scales[B] + block * size;
            size_t start = layout->row_starts[row];
            EACH_LANE(column, size)
                totals[start + column] += products[start + column] * (of_row * of_columns[column]);
        }
    }
    EACH_LANE(item, count) d[item] = float_result((float)(totals[item] + as_float(c[item])));
}

static void multiply_f64(const Wave *wave, const Layout *layout, const Operand *operands, const u32 *c,
                         u32 *d) {
    ALIGNED double factors[2][MOST_LANES], sums[4 * MOST_LANES] = {0};
    for (size_t side = A; side <= B; side++) {
        const u32 *low = values_of(wave, &operands[side]);
        EACH_LANE(lane, MOST_LANES)
            factors[side][lane] = as_double(low[lane] | (u64)low[MOST_LANES + lane] << 32);
    }
    for (size_t run = 0; run < layout->run_count; run++) {
        const double *a = factors[A] + layout->run_starts[A][run],
                     *b = factors[B] + layout->run_starts[B][run];
        for (size_t row = 0; row < 16; row++) {
            double *sum = sums + layout->row_starts[row];
            if (layout->blocks == 1) {
                EACH_LANE(column, 16) sum[column] = fma(a[row], b[column], sum[column]);
            } else {
                for (size_t column = 0; column < 4; column++)
                    sum[column] = fma(a[row], b[row / 4 * 4 + column], sum[column]);
            }
        }
    }
    for (size_t item = 0; item < layout->result_items;
         item++, c += (size_t)2 * MOST_LANES, d += (size_t)2 * MOST_LANES) {
        EACH_LANE(lane, MOST_LANES) {
            u64 bits = double_result(sums[item * MOST_LANES + lane] +
                                     as_double(c[lane] | (u64)c[MOST_LANES + lane] << 32));
            d[lane] = (u32)bits;
            d[MOST_LANES + lane] = (u32)(bits >> 32);
        }
    }
}

// Give the register and the half in which a 16-bit result lies.
INLINE size_t register_of(const Layout *layout, size_t item) {
    return layout->result_half == BOTH_HALVES ? item / 2 : item;
}
INLINE u32 shift_of(const Layout *layout, size_t item) {
    return 16 * (layout->result_half == BOTH_HALVES ? (u32)item % 2 : layout->result_half);
}

static void accumulate_halves(const Wave *wave, const Layout *layout, const float *products, const u32 *c,
                              u32 *d) {
    for (size_t item = 0; item < layout->result_items; item++) {
        size_t start = register_of(layout, item) * wave->size;
        u32 shift = shift_of(layout, item);
        for (size_t lane = 0; lane < wave->size; lane++) {
            u32 old = c[start + lane] >> shift;
            float sum =
                products[item * wave->size + lane] + (layout->result == F16 ? from_f16(old) : from_bf16(old));
            sum = as_float(float_result(sum));
            u32 bits = layout->result == F16 ? to_f16(sum, layout->is_cdna5 && wave->mode & FP16_OVERFLOW)
                                             : to_bf16(sum);
            d[start + lane] = (d[start + lane] & ~(0xFFFFu << shift)) | bits << shift;
        }
    }
}

static void accumulate(const Wave *wave, const Layout *layout, const float *products, const u32 *c, u32 *d) {
    size_t count = layout->result_items * wave->size;
    if (layout->result == F32) {
        EACH_LANE(item, count) d[item] = float_result(products[item] + as_float(c[item]));
    } else if (layout->result != I32) {
        accumulate_halves(wave, layout, products, c, d);
    } else if (layout->saturates) {
        EACH_LANE(item, count)
            d[item] = (u32)MIN(MAX((i64)(i32)products[item] + (i32)c[item], INT32_MIN), INT32_MAX);
    } else {
        EACH_LANE(item, count) d[item] = (u32)(i32)products[item] + c[item];
    }
}

// Find the rows of a factor that hold any garbage, or whose scales do.
static u64 spoiled_rows(const Wave *wave, const Layout *layout, const Operand *operands, size_t side) {
    const Operand *factor = &operands[side], *scale = &operands[A_SCALE + side];
    u64 held = 0, lanes = 0, rows = 0;
    for (size_t index = 0; index < factor->count; index++)
        held |= nonzero_lanes(wave, row_of(wave, &wave->garbage, factor->first + index));
    for (size_t lane = 0; lane < wave->size; lane++)
        lanes |= (held >> (layout->broadcasts[side] ? layout->origins[side][lane] : lane) & 1) << lane;
    if (scale->count && !is_vector(scale) && wave->garbage.s[scale->first] & 0xFF) lanes = wave->all_lanes;
    for (size_t index = 0; is_vector(scale) && index < scale->count; index++) {
        const u32 *bits = row_of(wave, &wave->garbage, scale->first + index);
        if (wave->size < MOST_LANES) lanes |= nonzero_lanes(wave, bits) >> scale->shift & 0xFFFF;
        for (size_t lane = 0; wave->size == MOST_LANES && lane < MOST_LANES; lane++)
            lanes |= (u64)((bits[lane] >> scale->shift & 0xFF) != 0) << lane;
    }
    EACH_BIT(lane, lanes) rows |= (u64)1 << (lane & (layout->size * layout->blocks - 1));
    return rows;
}

// Garbage in a row of A or a column of B spoils only that row or column of D.
static void spoil_results(Wave *wave, const Layout *layout, const Operand *operands) {
    u64 rows = spoiled_rows(wave, layout, operands, A), columns = spoiled_rows(wave, layout, operands, B);
    ALIGNED u32 spoiled[MOST_RESULTS * MOST_LANES] = {0};
    size_t size = layout->size, lanes = wave->size, words = layout->result == F64 ? 2 : 1;
    for (size_t row = 0; row < size * layout->blocks; row++) {
        u64 here = rows >> row & 1 ? UINT64_MAX : columns >> row / size * size;
        for (size_t column = 0; column < size; column++)
            spoiled[layout->row_starts[row] + column] = here >> column & 1;
    }
    const Operand *c = &operands[C];
    bool is_half = layout->result == F16 || layout->result == BF16;
    for (size_t item = 0; c->count && item < layout->result_items; item++) {
        const u32 *low =
            row_of(wave, &wave->garbage, c->first + (is_half ? register_of(layout, item) : words * item));
        const u32 *high = low + (words - 1) * lanes,
                  bits = is_half ? 0xFFFFu << shift_of(layout, item) : UINT32_MAX;
        EACH_LANE(lane, lanes) spoiled[item * lanes + lane] |= (low[lane] | high[lane]) & bits;
    }
    for (size_t item = 0; item < layout->result_items; item++) {
        size_t first = operands[D].first + (is_half ? register_of(layout, item) : words * item);
        u32 bits = is_half ? 0xFFFFu << shift_of(layout, item) : UINT32_MAX;
        for (size_t word = 0; word < words; word++) {
            u32 *d = row_of(wave, &wave->garbage, first + word);
            EACH_LANE(lane, lanes) d[lane] = (d[lane] & ~bits) | (spoiled[item * lanes + lane] ? bits : 0);
        }
    }
}

static void run(Wave *wave, const Layout *layout, const Operand *operands) {
    ALIGNED u32 room[MOST_RESULTS * MOST_LANES];
    const u32 *c = addend(wave, layout, operands, room);
    u32 *d = values_of(wave, &operands[D]);
    if (c != d && c != room)
        c = memcpy(room, c, operands[D].count * wave->size * sizeof *c); // they may overlap
    if (layout->result == F64) {
        multiply_f64(wave, layout, operands, c, d);
        return;
    }
    Factors factors;
    for (size_t side = A; side <= B; side++)
        unpack_factor(wave, layout, side, values_of(wave, &operands[side]), factors.items[side]);
    if (layout->scale_block) {
        multiply_scaled(wave, layout, operands, &factors, c, d);
        return;
    }
    ALIGNED float products[MOST_RESULTS * MOST_LANES];
    if (layout->blocks > 1) {
        multiply_blocks(layout, &factors, products);
    } else {
        multiply(layout, &factors, 0, layout->run_count, products);
    }
    accumulate(wave, layout, products, c, d);
}

// Give the operands for 16 of a tall instruction's 32 rows.
static void take_half(const Operand *whole, u32 half, Operand *operands) {
    memcpy(operands, whole, (D + 1) * sizeof *whole);
    EACH_BIT(index, 1 << A | 1 << C | 1 << D) {
        operands[index].count /= 2;
        operands[index].first += half * operands[index].count;
    }
    operands[A_SCALE].shift = (u8)(16 * half);
}

// Operands: A; B; their scales, or nothing; C; D. Before CDNA5, EXEC plays no part.
EXECUTOR(matrix) {
    const Layout *layout = at->table;
    if (layout->is_cdna5 && exec_of(wave) != wave->all_lanes)
        uncertain(wave, "a WMMA needs every lane on in EXEC");
    if (layout->lanes < wave->size && wave->checks & CHECK_UNCERTAIN) {
        check_copies(wave, layout, A);
        check_copies(wave, layout, B);
    }
    if (garbage) expose_garbage(wave);
    for (u32 half = 0; half <= layout->is_tall; half++) {
        Operand halved[D + 1];
        if (layout->is_tall) take_half(at->operands, half, halved);
        const Operand *operands = layout->is_tall ? halved : at->operands;
        if (garbage) spoil_results(wave, layout, operands);
        run(wave, layout, operands);
    }
    if (garbage) settle_garbage(wave, first_origin(wave));
}
