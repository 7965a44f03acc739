"""The source of the witnesses for gfx1250's own instructions. Only `regenerate.py` imports this file."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import AMDWMMALayout, cdna5


@triton.jit
def by_descriptors(
    a, b, d, order, m, n, depth, lda, ldb, ldd,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, B_ALONG_K: tl.constexpr,
):  # fmt: skip
    """A batched GEMM of any size, whose every access goes through a descriptor of three dimensions."""
    batches, batch = tl.num_programs(2), tl.program_id(2)
    row, column = tl.program_id(0) * TILE_M, tl.program_id(1) * TILE_N
    left = tl.make_tensor_descriptor(a, [batches, m, depth], [m * lda, lda, 1], [1, TILE_M, TILE_K])
    if B_ALONG_K:
        right = tl.make_tensor_descriptor(b, [n, depth], [ldb, 1], [TILE_N, TILE_K])
    else:
        right = tl.make_tensor_descriptor(b, [depth, n], [ldb, 1], [TILE_K, TILE_N])
    out = tl.make_tensor_descriptor(d, [batches, m, n], [m * ldd, ldd, 1], [1, TILE_M, TILE_N])
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for k in range(0, depth, TILE_K):
        y = right.load([column, k]).T if B_ALONG_K else right.load([k, column])
        total = tl.dot(left.load([batch, row, k]).reshape(TILE_M, TILE_K), y, total)
    out.store([batch, row, column], total.to(d.dtype.element_ty).reshape(1, TILE_M, TILE_N))


@gluon.jit
def pipelined(
    a, b, d, order, m, n, depth, lda, ldb, ldd,
    TILE_M: gl.constexpr, TILE_N: gl.constexpr, TILE_K: gl.constexpr, COPY: gl.constexpr,
):  # fmt: skip
    """Two padded buffers. A's rows come by a tensor load, a gather in `order`, or asynchronous loads."""
    mma: gl.constexpr = AMDWMMALayout(3, True, [[0, 1], [1, 0]], instr_shape=[16, 16, 32])
    a_layout: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[TILE_K, 8]], [TILE_M, TILE_K], [1, 0])
    b_layout: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[TILE_K, 8]], [TILE_N, TILE_K], [1, 0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    lanes: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0])
    row, column = gl.program_id(0) * TILE_M, gl.program_id(1) * TILE_N
    left = cdna5.tdm.make_tensor_descriptor(a, [m, depth], [lda, 1], [TILE_M, TILE_K], a_layout)
    right = cdna5.tdm.make_tensor_descriptor(b, [n, depth], [ldb, 1], [TILE_N, TILE_K], b_layout)
    xs = gl.allocate_shared_memory(a.dtype.element_ty, [2, TILE_M, TILE_K], a_layout)
    ys = gl.allocate_shared_memory(b.dtype.element_ty, [2, TILE_N, TILE_K], b_layout)
    rows = row + gl.arange(0, TILE_M, gl.SliceLayout(1, lanes))[:, None]
    if COPY == "gather":
        each_wave: gl.constexpr = gl.BlockedLayout([TILE_M // 4, 1], [1, 32], [4, 1], [1, 0])
        chosen = gl.load(order + row + gl.arange(0, TILE_M, gl.SliceLayout(1, each_wave)))
    total = gl.zeros((TILE_M, TILE_N), gl.float32, mma)
    for step in range(gl.cdiv(depth, TILE_K) + 1):  # the last loads are beyond the tensors
        k = step * TILE_K
        if COPY == "lanes":
            ks = k + gl.arange(0, TILE_K, gl.SliceLayout(0, lanes))[None, :]
            cdna5.async_copy.global_to_shared(
                xs.index(step % 2), a + rows * lda + ks, (rows < m) & (ks < depth), 0.0
            )
            cdna5.async_copy.commit_group()
            cdna5.async_copy.wait_group(1)
        elif COPY == "gather":
            moved = cdna5.tdm.update_tensor_descriptor(left, [0, k], clamp_bounds=True)
            cdna5.tdm.async_gather(moved, chosen, xs.index(step % 2))
        else:
            cdna5.tdm.async_load(left, [row, k], xs.index(step % 2))
        cdna5.tdm.async_load(right, [column, k], ys.index(step % 2))
        cdna5.tdm.async_wait(1 if COPY == "lanes" else 2)
        if step > 0:
            x = xs.index(1 - step % 2).load(gl.DotOperandLayout(0, mma, 8))
            y = ys.index(1 - step % 2).permute([1, 0]).load(gl.DotOperandLayout(1, mma, 8))
            total = cdna5.wmma(x, y, total)
    cdna5.tdm.async_wait(0)
    cdna5.async_copy.wait_group(0)
    staged = gl.allocate_shared_memory(
        d.dtype.element_ty, [TILE_M, TILE_N], plain, total.to(d.dtype.element_ty)
    )
    out = cdna5.tdm.make_tensor_descriptor(d, [m, n], [ldd, 1], [TILE_M, TILE_N], plain)
    if COPY == "lanes":
        columns = column + gl.arange(0, TILE_N, gl.SliceLayout(0, lanes))[None, :]
        cdna5.async_copy.shared_to_global(d + rows * ldd + columns, staged, (rows < m) & (columns < n))
    elif COPY == "gather":
        cdna5.tdm.async_scatter(
            cdna5.tdm.update_tensor_descriptor(out, [0, column], clamp_bounds=True), chosen, staged
        )
    else:
        cdna5.tdm.async_store(out, [row, column], staged)


@gluon.jit
def _tile(start, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows, columns = (
        gl.arange(0, ROWS, gl.SliceLayout(1, layout)),
        gl.arange(0, COLUMNS, gl.SliceLayout(0, layout)),
    )
    return start + rows[:, None] * COLUMNS + columns[None, :]


@gluon.jit
def fp4_product(a, b, a_scales, b_scales, d, ROWS: gl.constexpr, BLOCK: gl.constexpr):
    """64x64x256 in one wave, by a WMMA of `ROWS` rows, with a scale for each `BLOCK` of K."""
    mma: gl.constexpr = AMDWMMALayout(3, False, [], instr_shape=[ROWS, 16, 128], rank=2)
    packed: gl.constexpr = AMDWMMALayout(3, False, [], instr_shape=[ROWS, 16, 64], rank=2)
    left: gl.constexpr = gl.DotOperandLayout(0, packed, 16)
    right: gl.constexpr = gl.DotOperandLayout(1, packed, 16)
    x, y = gl.load(_tile(a, 64, 128, left)), gl.load(_tile(b, 128, 64, right))
    p = gl.load(
        _tile(a_scales, 64, 256 // BLOCK, cdna5.get_wmma_scale_layout(left, [64, 256 // BLOCK], BLOCK))
    )
    q = gl.load(
        _tile(b_scales, 64, 256 // BLOCK, cdna5.get_wmma_scale_layout(right, [64, 256 // BLOCK], BLOCK))
    )
    total = cdna5.wmma_scaled(x, p, "e2m1", y, q, "e2m1", gl.zeros((64, 64), gl.float32, mma))
    gl.store(_tile(d, 64, 64, mma), total)
