"""The Triton source of the witnesses. Only `regenerate.py` imports this file."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def whole_tiles(
    a, b, d, depth, lda, ldb, ldd,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
    A_ALONG_K: tl.constexpr, B_ALONG_K: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Row-major D = A x B, on sizes that are whole tiles."""
    tl.assume(lda > 0)
    tl.assume(ldb > 0)
    tl.assume(ldd > 0)
    rows = (tl.program_id(0) * TILE_M + tl.arange(0, TILE_M))[:, None]
    columns = (tl.program_id(1) * TILE_N + tl.arange(0, TILE_N))[None, :]
    k = tl.arange(0, TILE_K)
    a_tile = a + rows * lda + k[None, :] if A_ALONG_K else a + rows + k[None, :] * lda
    b_tile = b + k[:, None] + columns * ldb if B_ALONG_K else b + k[:, None] * ldb + columns
    floats: tl.constexpr = tl.float64 if a.dtype.element_ty == tl.float64 else tl.float32
    total = tl.zeros((TILE_M, TILE_N), tl.int32 if a.dtype.element_ty == tl.int8 else floats)
    for _ in range(depth // TILE_K):
        total = tl.dot(tl.load(a_tile), tl.load(b_tile), total, PRECISION, out_dtype=total.dtype)
        a_tile += TILE_K if A_ALONG_K else TILE_K * lda
        b_tile += TILE_K if B_ALONG_K else TILE_K * ldb
    tl.store(d + rows * ldd + columns, total.to(d.dtype.element_ty))


@gluon.jit
def dot_products(a, b, d, SIDE: gl.constexpr):
    """Row-major D = (A x B + D) * D, of squares, without matrix instructions."""
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [4, 8], [1, 1], [1, 0])
    rows = gl.arange(0, SIDE, gl.SliceLayout(1, layout))[:, None]
    places = rows * SIDE + gl.arange(0, SIDE, gl.SliceLayout(0, layout))[None, :]
    left = gl.convert_layout(gl.load(a + places), gl.DotOperandLayout(0, layout, 0))
    right = gl.convert_layout(gl.load(b + places), gl.DotOperandLayout(1, layout, 0))
    c = gl.load(d + places)  # which is used again, so the first sum cannot be in place
    gl.store(d + places, gl.dot_fma(left, right, c) * c)


@triton.jit
def block_scaled(
    a, b, d, a_scales, b_scales, depth, lda, ldb, ldd, ld_scales,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
    A_FORMAT: tl.constexpr, B_FORMAT: tl.constexpr, ALONG_K: tl.constexpr,
):  # fmt: skip
    """The same for MX types, with a scale for each 32 of K. Unless `ALONG_K`, a byte is fp4 of two rows."""
    tl.assume(lda > 0)
    tl.assume(ldb > 0)
    tl.assume(ldd > 0)
    tl.assume(ld_scales > 0)
    a_bytes: tl.constexpr = TILE_K // 2 if A_FORMAT == "e2m1" else TILE_K
    b_bytes: tl.constexpr = TILE_K // 2 if B_FORMAT == "e2m1" else TILE_K
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    a_tile = a + rows[:, None] * lda + tl.arange(0, a_bytes)[None, :]
    b_tile = b + tl.arange(0, b_bytes)[:, None] + columns[None, :] * ldb
    if not ALONG_K:
        k = tl.arange(0, TILE_K)
        a_tile = a + (tl.program_id(0) * TILE_M // 2 + tl.arange(0, TILE_M // 2))[:, None] + k[None, :] * lda
        b_tile = b + (tl.program_id(1) * TILE_N // 2 + tl.arange(0, TILE_N // 2))[None, :] + k[:, None] * ldb
    blocks = tl.arange(0, TILE_K // 32)[None, :]
    a_scale = a_scales + rows[:, None] * ld_scales + blocks
    b_scale = b_scales + columns[:, None] * ld_scales + blocks
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for _ in range(depth // TILE_K):
        total = tl.dot_scaled(
            tl.load(a_tile), tl.load(a_scale), A_FORMAT, tl.load(b_tile), tl.load(b_scale), B_FORMAT, total,
            lhs_k_pack=ALONG_K, rhs_k_pack=ALONG_K,
        )  # fmt: skip
        a_tile += a_bytes if ALONG_K else TILE_K * lda
        b_tile += b_bytes if ALONG_K else TILE_K * ldb
        a_scale += TILE_K // 32
        b_scale += TILE_K // 32
    tl.store(d + rows[:, None] * ldd + columns[None, :], total.to(d.dtype.element_ty))


@triton.jit
def any_size(
    a, b, c, d, bias, m, n, depth, lda, ldb, ldd, alpha, beta,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
    A_ALONG_K: tl.constexpr, B_ALONG_K: tl.constexpr, PRECISION: tl.constexpr, EPILOGUE: tl.constexpr,
):  # fmt: skip
    """A GEMM as people write one: masks, a grouped tile order, an epilogue, and split K by atomics."""
    tiles_in_group = 2 * tl.cdiv(n, TILE_N)
    first_row = tl.program_id(0) // tiles_in_group * 2
    group_rows = tl.minimum(tl.cdiv(m, TILE_M) - first_row, 2)
    within = tl.program_id(0) % tiles_in_group
    rows = ((first_row + within % group_rows) * TILE_M + tl.arange(0, TILE_M))[:, None]
    columns = (within // group_rows * TILE_N + tl.arange(0, TILE_N))[None, :]
    total = tl.zeros((TILE_M, TILE_N), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for step in range(
        tl.program_id(1), tl.cdiv(depth, TILE_K), tl.num_programs(1) if EPILOGUE == "atomic" else 1
    ):
        k = step * TILE_K + tl.arange(0, TILE_K)
        a_tile = a + rows * lda + k[None, :] if A_ALONG_K else a + rows + k[None, :] * lda
        b_tile = b + k[:, None] + columns * ldb if B_ALONG_K else b + k[:, None] * ldb + columns
        a_values = tl.load(a_tile, (rows < m) & (k[None, :] < depth), 0.0)
        b_values = tl.load(b_tile, (columns < n) & (k[:, None] < depth), 0.0)
        total = tl.dot(a_values, b_values, total, PRECISION, out_dtype=total.dtype)

    inside = (rows < m) & (columns < n)
    if EPILOGUE == "atomic":
        tl.atomic_add(d + rows * ldd + columns, total.to(d.dtype.element_ty), inside, sem="relaxed")
    elif EPILOGUE == "none":
        tl.store(d + rows * ldd + columns, total.to(d.dtype.element_ty), inside)
    else:
        x = alpha * total.to(tl.float32) + beta * tl.load(c + rows * ldd + columns, inside).to(tl.float32)
        x += tl.load(bias + columns, columns < n).to(tl.float32)
        if EPILOGUE == "relu":
            x = tl.maximum(x, 0.0)
        elif EPILOGUE == "clamp":
            x = tl.clamp(x, -24.0, 24.0)
        elif EPILOGUE == "silu":
            x = x * tl.sigmoid(x)
        elif EPILOGUE == "gelu":
            x = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))
        tl.store(d + rows * ldd + columns, x.to(d.dtype.element_ty), inside)


@triton.jit
def _store_rows(out, index, count: tl.constexpr, rows):
    for row in tl.static_range(len(rows)):
        tl.store(out + row * count + index, rows[row].to(out.dtype.element_ty))


@triton.jit
def integers(inputs, out, COUNT: tl.constexpr, UNIFORM: tl.constexpr):
    """Integer arithmetic. With one item a workgroup, the compiler uses the scalar ALU."""
    index = tl.program_id(0) if UNIFORM else tl.arange(0, COUNT)
    x, y, z = tl.load(inputs + index), tl.load(inputs + COUNT + index), tl.load(inputs + 2 * COUNT + index)
    i, j, k = x.to(tl.int32), y.to(tl.int32), z.to(tl.int32)
    wide_x, wide_y = x.to(tl.uint64) << 32 | y, z.to(tl.uint64) << 32 | x
    rows = (
        x - y, 77 - z, x + y + z, x * y, tl.umulhi(x, y), (i.to(tl.int64) * k.to(tl.int64)) >> 32,
        x // (y | 1), z % (y >> 20 | 1), i // (k >> 12 | 1),
        tl.minimum(x, y), tl.maximum(x, z), tl.minimum(i, k), tl.maximum(j, k),
        tl.minimum(tl.maximum(i >> 20, -100), 1000), tl.minimum(tl.maximum(y >> 20, 100), 1000),
        x << (y & 31), x >> (z & 31), i >> (j & 31), (x >> 5) & 0x7F, (j << 9) >> 20,
        x & y | z, x ^ z, y & ~z, ~x, z & y | ~z & x, (y << 7) | z, (x << 3) + y, (y + z) << 2,
        (z << 1) + x, (z << 2) + y, (y << 4) + x, ((x * 0 + 1) << (y & 31)) - 1,
        (x & 0xFFFFFF) * (y >> 8), (z >> 8) * (y & 0xFFFFFF) + x,
        (i >> 8) * (k >> 8), (i >> 9) * (j >> 8) + k,
        x >> 8 | y << 24, (y & 0xFF00) << 16 | z >> 16 & 0xFF, x & 0xFFFF | z << 16,
        (wide_x + wide_y) >> 16, (wide_x - wide_y) >> 16, (wide_x << (z & 63)) >> 32, wide_y >> (y & 63),
        tl.where(x < y, z, 3), tl.where(x <= z, y, 5), tl.where(y > z, x, 7), tl.where(y >= x >> 1, z, 9),
        tl.where(i < j, y, 11), tl.where(i <= k, z, 13), tl.where(j > k, y, 15), tl.where(j >= i >> 1, x, 17),
        tl.where(x == y, z, 19), tl.where(x != z, y, 21), tl.where((wide_x & 0x300000001) == 0, z, 23),
        tl.where((wide_y & 0x100000003) != 0, y, 25), (x & 0xFFF) // ((y & 0xFF) + 1),
    )  # fmt: skip
    _store_rows(out, index, COUNT, rows)


@triton.jit
def uniform_sum(inputs, out, COUNT: tl.constexpr):
    """A weighted sum of neighbouring scalars, whose loads the compiler merges."""
    total = 0
    for index in tl.static_range(COUNT):
        total = total * 3 + tl.load(inputs + index)
    tl.store(out, total)


@triton.jit
def floats(inputs, out, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    x, y, z = tl.load(inputs + index), tl.load(inputs + COUNT + index), tl.load(inputs + 2 * COUNT + index)
    rows = (
        x + y, y - z, x * z, tl.fma(x, y, z), tl.fma(-y, tl.abs(z), 3.0), x / y, (x * 1e30) / (z * 1e-6),
        (y * 1e-32) / (z * 1e7) * 1e38, tl.exp2(z), tl.maximum(x, y),
        tl.minimum(y, z), tl.clamp(x, -2.0, 3.0),
        tl.floor(y), (x * 100).to(tl.int32), tl.abs(y * 100).to(tl.uint32), z.to(tl.int32, bitcast=True) >> 8,
        tl.where(x < y, z, 1.0), tl.where(x > z, y, 2.0), tl.where(x != x, y, z), tl.where(x == x, y, 4.0),
        y.to(tl.float16).to(tl.float32) * z + x,
    )  # fmt: skip
    _store_rows(out, index, COUNT, rows)


@triton.jit
def doubles(inputs, out, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    x, y, z = tl.load(inputs + index), tl.load(inputs + COUNT + index), tl.load(inputs + 2 * COUNT + index)
    rows = (
        x + y, y - z, x * z, tl.fma(x, y, z), tl.fma(-y, tl.abs(z), 3.0), x * 100.0, tl.maximum(x, y),
        tl.minimum(y, z), tl.floor(y), (x * 100).to(tl.int32), x.to(tl.float32),
        tl.where(x < y, z, 1.0), tl.where(x > z, y, 2.0), tl.where(x != x, y, z),
    )  # fmt: skip
    _store_rows(out, index, COUNT, rows)


@triton.jit
def convert(inputs, out, COUNT: tl.constexpr, STEP: tl.constexpr):
    """A change of type. With a step, accesses cannot be merged and keep their element's width."""
    index = tl.arange(0, COUNT) * STEP
    values = tl.load(inputs + index)
    if inputs.dtype.element_ty != out.dtype.element_ty:
        values = values.to(tl.float32)
    tl.store(out + index, values.to(out.dtype.element_ty))


@triton.jit
def transpose(inputs, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Moves items between lanes, which the compiler does through LDS, shuffles or lane swaps."""
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    tl.store(out + rows + columns * ROWS, tl.load(inputs + rows * COLUMNS + columns))


@triton.jit
def row_sums(inputs, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """A reduction across lanes, which the compiler does with DPP."""
    rows, columns = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    tl.store(out + rows, tl.sum(tl.load(inputs + rows[:, None] * COLUMNS + columns[None, :]), axis=1))


@triton.jit
def last_one_sums(parts, flags, out, COUNT: tl.constexpr, WORKGROUPS: tl.constexpr):
    """Split K's ending: each workgroup stores its part and counts itself, and the last adds them up."""
    index, me = tl.arange(0, COUNT), tl.program_id(0)
    tl.store(parts + me * COUNT + index, index + me)
    tl.debug_barrier()
    if tl.atomic_add(flags, 1, sem="acq_rel") == WORKGROUPS - 1:
        total = tl.zeros((COUNT,), tl.int32)
        for other in tl.static_range(WORKGROUPS):
            total += tl.load(parts + other * COUNT + index)
        tl.store(out + index, total)


@triton.jit
def first_one_waits(parts, flags, out, COUNT: tl.constexpr, WORKGROUPS: tl.constexpr):
    """Stream-K's ending: workgroup 0 polls each other one's flag, clears it, and adds that one's part."""
    index, me = tl.arange(0, COUNT), tl.program_id(0)
    if me > 0:
        tl.store(parts + me * COUNT + index, index + me)
        tl.debug_barrier()
        tl.atomic_xchg(flags + me, 1, sem="release")
    else:
        total = index
        for other in range(1, WORKGROUPS):
            while tl.atomic_cas(flags + other, 1, 0, sem="acquire") != 1:
                pass
            total += tl.load(parts + other * COUNT + index)
        tl.store(out + index, total)


@triton.jit
def each_takes_a_lock(parts, flags, out, COUNT: tl.constexpr, WORKGROUPS: tl.constexpr):
    """The lock of Triton's tutorial on layer normalisation."""
    index, me = tl.arange(0, COUNT), tl.program_id(0)
    while tl.atomic_cas(flags, 0, 1) == 1:
        pass
    tl.store(out + index, tl.load(out + index) + index + me)
    tl.debug_barrier()
    tl.atomic_xchg(flags, 0)


@triton.jit
def atomics(cells, values, COUNT: tl.constexpr):
    """Each leaves its result in a row of `cells`, and what it found there in a later row."""
    index = tl.arange(0, COUNT)
    value, row = tl.load(values + index), cells + index
    tl.store(row + 3 * COUNT, tl.atomic_add(row, value, sem="relaxed"))
    tl.store(row + 4 * COUNT, tl.atomic_max(row + COUNT, value, sem="relaxed"))
    tl.store(row + 5 * COUNT, tl.atomic_xchg(row + 2 * COUNT, value, sem="relaxed"))


@triton.jit
def narrow_weights(a, scales, b, d, NARROW: tl.constexpr, WIDE: tl.constexpr, ROW_BYTES: tl.constexpr):
    """32x32x64, of an MX type and a 16-bit one."""
    rows = tl.arange(0, 32)[:, None]
    weights = tl.load(a + rows * ROW_BYTES + tl.arange(0, ROW_BYTES))
    factors = tl.load(scales + rows * 2 + tl.arange(0, 2))
    tokens = tl.load(b + tl.arange(0, 64)[:, None] + tl.arange(0, 32) * 64)
    tl.store(d + rows * 32 + tl.arange(0, 32), tl.dot_scaled(weights, factors, NARROW, tokens, None, WIDE))


@triton.jit
def pairs(halves, floats, out, wide_out, COUNT: tl.constexpr):
    """A lane has four neighbours of each input, and one value that all four share."""
    lane = tl.arange(0, COUNT // 4)[:, None]
    index = lane * 4 + tl.arange(0, 4)
    x, y, z = tl.load(halves + index), tl.load(halves + COUNT + index), tl.load(halves + 2 * COUNT + index)
    shared = tl.load(halves.to(tl.pointer_type(tl.uint32)) + lane)
    low = shared.to(tl.uint16).to(tl.float16, bitcast=True)
    high = (shared >> 16).to(tl.uint16).to(tl.float16, bitcast=True)
    wide = tl.load(floats + index)
    tl.store(out + index, x + high)
    tl.store(out + COUNT + index, y * low)
    tl.store(out + 2 * COUNT + index, tl.fma(x, y, z))
    tl.store(out + 3 * COUNT + index, (x.to(tl.int16, bitcast=True) >> 1).to(tl.float16, bitcast=True))
    tl.store(out + 4 * COUNT + index, wide.to(tl.float16, fp_downcast_rounding="rtz"))
    tl.store(wide_out + index, tl.fma(z.to(tl.float32), wide, wide))
