"""The Triton source of the witnesses. Only `regenerate.py` imports this file."""

import triton
import triton.language as tl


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
    total = tl.zeros((TILE_M, TILE_N), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for _ in range(depth // TILE_K):
        total = tl.dot(tl.load(a_tile), tl.load(b_tile), total, PRECISION, out_dtype=total.dtype)
        a_tile += TILE_K if A_ALONG_K else TILE_K * lda
        b_tile += TILE_K if B_ALONG_K else TILE_K * ldb
    tl.store(d + rows * ldd + columns, total.to(d.dtype.element_ty))


@triton.jit
def block_scaled(
    a, b, d, a_scales, b_scales, depth, lda, ldb, ldd, ld_scales,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
    A_FORMAT: tl.constexpr, B_FORMAT: tl.constexpr,
):  # fmt: skip
    """The same for MX types. K is contiguous, and each 32 of it have a scale byte."""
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
    blocks = tl.arange(0, TILE_K // 32)[None, :]
    a_scale = a_scales + rows[:, None] * ld_scales + blocks
    b_scale = b_scales + columns[:, None] * ld_scales + blocks
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for _ in range(depth // TILE_K):
        total = tl.dot_scaled(
            tl.load(a_tile), tl.load(a_scale), A_FORMAT, tl.load(b_tile), tl.load(b_scale), B_FORMAT, total
        )
        a_tile += a_bytes
        b_tile += b_bytes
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
    for step in range(tl.program_id(1), tl.cdiv(depth, TILE_K), 2 if EPILOGUE == "atomic" else 1):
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
