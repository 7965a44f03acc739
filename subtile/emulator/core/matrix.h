// What the files that run MFMA and WMMA share.
#pragma once

#include "machine.h"

enum Format {
    F64,
    F32,
    XF32,
    F16,
    BF16,
    I32,
    I8,
    U8,
    I4,
    U4,
    E4M3,
    E5M2,
    E4M3FNUZ,
    E5M2FNUZ,
    E2M3,
    E3M2,
    E2M1,
    E8M0, // these two only as scales
    E5M3
};
enum MatrixOperand { A, B, A_SCALE, B_SCALE, C, D };
enum { MOST_ITEMS = 32, MOST_RESULTS = 16, MOST_RUNS = 16, MOST_SCALES = 128, BOTH_HALVES = 2 };

// Which element each lane holds, as `ops/matrix_layout.py` works it out. A "row" of B is its column.
//
// Factors and results are both arrays of (item, lane). A lane holds runs of consecutive k, and neighbouring
// lanes hold neighbouring rows of a factor, or neighbouring columns of the result.
typedef struct {
    u32 size, blocks;
    u32 lanes; // that hold one copy of a factor
    u32 run_count, run_length;
    u32 formats[2], registers[2], broadcasts[2];
    u32 result, result_items;
    u32 result_half; // that a 16-bit result takes
    u32 flushes;     // whether denormal factors count as zero whatever the MODE
    u32 saturates;
    u32 scale_block, scale_formats[2]; // the k that share a scale, or 0
    u32 is_cdna5;                      // whose EXEC must be full, and whose f32 factors ignore MODE
    u32 is_tall;                       // whether A and D have a second 16 rows, in their later registers
    u16 run_starts[2][MOST_RUNS];      // for A and for B
    u16 row_starts[MOST_LANES];        // in the result, for each row of each block
    u8 origins[2][MOST_LANES];         // with a broadcast, the lane from which each lane takes its factor
} Layout;

void unpack_factor(const Wave *wave, const Layout *layout, size_t side, const u32 *registers, float *items);
void unpack_scales(const Wave *wave, const Layout *layout, size_t side, const Operand *operand,
                   double *scales);
void check_copies(Wave *wave, const Layout *layout, size_t side);
