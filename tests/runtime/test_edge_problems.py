"""Problems that have broken other GEMM libraries in the field, through the public interface."""

import numpy as np
import pytest

import subtile
from subtile import emulator
from subtile.contract.kernel import largest_ld
from subtile.contract.tiled import TiledLayout
from subtile.index import read_index
from subtile.runtime.emulated import EmulatedDevice
from tests.runtime.kernels import (
    BF16,
    FP4,
    FP8,
    KERNELS,
    NAMES,
    assert_exact,
    block_scales,
    dtype_of,
    integers,
    operands,
    padded,
    product,
)


@pytest.mark.parametrize(
    "depths",
    [(1, 2, 7, 8, 31, 33, 63, 64, 65, 127, 128, 129), pytest.param(range(1, 130), marks=pytest.mark.slow)],
)
def test_any_k_with_nan_after_each_row(lib, depths):
    for k in depths:
        a, b = (padded(operand, 8 + -k % 8)[0] for operand in operands(9, 18, max(k, 2)))
        assert_exact(lib.gemm(a[:, :k], b[:k], solution=NAMES["wide"]), product(a[:, :k], b[:k]))


@pytest.mark.parametrize("k", [32, 224, 288])
def test_mx_k_need_not_fill_a_tile(lib, k):
    a, b = operands(20, 33, k, FP4)
    scale_a, scale_b = block_scales(20, 33, k)
    assert_exact(lib.gemm(a, b, scale_a=scale_a, scale_b=scale_b), product(a, b, scale_a, scale_b))


@pytest.mark.parametrize(("m", "n"), [(1, 33), (7, 31), (8, 24), (9, 9), (24, 8), (31, 7), (33, 1)])
def test_edge_tiles_leave_padding_and_guards_alone(lib, m, n):
    a, b = operands(m, n, 64)
    surround = np.full((m + 11, n + 2), -77, np.float32, order="F")
    expected = surround.copy()
    expected[4 : 4 + m, 1:-1] = product(a, b)
    lib.gemm(a, b, out=surround[4 : 4 + m, 1:-1], solution=NAMES["wide"])
    assert_exact(surround, expected)


def test_c_arrives_before_use_when_an_edge_skips_stores(lib):
    """The emulator faults on any use of a load that no wait has covered, however late it might be."""
    a, b = operands(64 + 16, 64, 64)
    c = integers((80, 64), BF16, "F")
    assert_exact(lib.gemm(a, b, c, beta=1, solution=NAMES["plain"]), product(a, b) + c.astype(float))


FUSED = ["relu", "mxfp4 fused", "i8 scaled"]


@pytest.mark.parametrize("key", FUSED)
def test_each_solution_by_name_with_the_epilogue_it_declares(lib, key):
    kernel, (m, n, k) = KERNELS[key], (128, 192, 256)
    a, b = operands(m, n, k, dtype_of(kernel.problem.a), kernel.problem.layout)
    options, expected = {}, product(a, b)
    if kernel.problem.a == "mxfp4":
        options["scale_a"], options["scale_b"] = scales = block_scales(m, n, k)
        expected = product(a, b, *scales)
    if kernel.epilogue.scale == "vector":
        options = {"scale_a": integers((m, 1), np.float32), "scale_b": integers((1, n), np.float32)}
        expected = expected * options["scale_a"] * options["scale_b"]
    if kernel.epilogue.bias != "none":
        options |= {"bias": integers((m,), dtype_of(kernel.epilogue.bias)), "activation": "relu"}
        expected = np.maximum(expected + options["bias"].astype(float)[:, np.newaxis], 0)
    assert_exact(lib.gemm(a, b, solution=kernel.name, **options), expected)


@pytest.mark.parametrize("fill", [0x00, 0xFF])
@pytest.mark.parametrize("key", ["mxfp4", "mx mixed", "mx and fp8"])
def test_scale_padding_never_reaches_the_result(lib, monkeypatch, key, fill):
    pack = TiledLayout.pack
    monkeypatch.setattr(TiledLayout, "pack", lambda layout, array: pack(layout, array, fill))
    kernel = KERNELS[key]
    a, b = operands(33, 17, 288, dtype_of(kernel.problem.a), b_dtype=dtype_of(kernel.problem.b))
    scale_a, scale_b = block_scales(33, 17, 288)
    scale_b = None if kernel.problem.b == "fp8" else scale_b
    d = lib.gemm(a, b, scale_a=scale_a, scale_b=scale_b, solution=kernel.name)
    assert_exact(d, product(a, b, scale_a, scale_b))


def test_columns_past_2_gib_are_written_or_the_problem_is_refused(lib, built):
    limit = largest_ld(read_index(built / lib.target).find(NAMES["plain"]).info.limits.span_d, "bf16")
    a, b = operands(136, 130, 48)
    out = emulator.sparse_zeros((limit, 130), BF16, "F")[:136]
    assert out.strides[1] * 129 > 2**31
    assert_exact(lib.gemm(a, b, out=out, solution=NAMES["plain"]), product(a, b))

    out = emulator.sparse_zeros((2**29, 3), BF16, "F")[:136]
    with pytest.raises(subtile.Unsupported, match=f"leading dimension of C or D, {2**29}, is over"):
        lib.gemm(a, b[:, :3], out=out, solution=NAMES["plain"])


def test_a_batch_stride_past_32_bits_is_refused(lib):
    a = emulator.sparse_zeros((2, 2**29, 8), BF16)[:, :4]
    with pytest.raises(subtile.Unsupported, match="batch stride of a"):
        lib.gemm(a, operands(4, 4, 8)[1])


@pytest.mark.parametrize("size", [(1, 65536 * 32 + 1, 1), (1, 1, 65537)])
def test_workgroups_past_65536_each_cover_one_tile(lib, monkeypatch, size):
    m, n, batch = size
    last = range(65537 - 24, 65537)
    monkeypatch.setattr(lib._dispatcher, "device", EmulatedDevice(workgroups=lambda launch: last))
    out = np.zeros((batch, n, m), np.float32).swapaxes(1, 2)
    lib.gemm(np.ones((batch, m, 1), BF16), np.ones((1, n), BF16), out=out, solution=NAMES["wide"])
    assert out[-1, -1, -1] == 1
    assert out.sum() == (len(last) if batch > 1 else 32 * (len(last) - 1) + 1)


@pytest.mark.parametrize("key", ["wide", "split"])
def test_beta_zero_never_reads_c(lib, key):
    a, b = operands(34, 40, 64, dtype_of(KERNELS[key].problem.a))
    nans = np.full((34, 40), np.nan, np.float32, order="F")
    assert_exact(lib.gemm(a, b, nans, beta=0, out=nans, solution=NAMES[key]), product(a, b))


@pytest.mark.parametrize("key", ["wide", "split"])
def test_beta_is_applied_when_there_is_no_product(lib, key):
    dtype, c = dtype_of(KERNELS[key].problem.a), integers((34, 9), np.float32, "F")
    assert_exact(lib.gemm(*operands(34, 9, 0, dtype), c, beta=2, solution=NAMES[key]), 2 * c)
    a, b = operands(34, 9, 70, dtype)
    a[...] = np.nan
    assert_exact(lib.gemm(a, b, c, alpha=0, beta=-3, solution=NAMES[key]), -3 * c)


@pytest.mark.parametrize("k", [1, 70, 300, 1025])
def test_split_k_takes_any_k(lib, k):
    a, b = operands(33, 9, k, np.float16)
    assert_exact(lib.gemm(a, b, solution=NAMES["split"]), product(a, b))


def test_operands_may_cross_a_4_gib_boundary(lib, monkeypatch):
    monkeypatch.setattr(lib._dispatcher, "device", EmulatedDevice(cross_4gib=True))
    for m in (1, 130):  # the boundary falls within K, then between tiles
        a, b = operands(m, m, 512)
        c = integers((m, m), BF16, "F")
        assert_exact(lib.gemm(a, b, c, beta=1, solution=NAMES["plain"]), product(a, b) + c.astype(float))


@pytest.mark.parametrize(("dtype", "layout"), [(BF16, "TN"), (np.float16, "NT"), (FP8, "TN")])
def test_nothing_is_read_past_an_operand_narrower_than_the_tile(lib, dtype, layout):
    """The emulator faults on any access outside an array's own bytes."""
    a, b = operands(3, 8, 67, dtype, layout)
    assert_exact(lib.gemm(a, b), product(a, b))


def test_an_odd_leading_dimension(lib):
    a, b = (padded(operand, 50257 - 200)[0] for operand in operands(5, 33, 200))
    assert_exact(lib.gemm(a, b), product(a, b))


def test_a_batch_too_large_for_one_grid_is_selected_for(lib):
    assert lib.select(3, 1, 3, a="bf16", d="bf16", batch=18_670_176).name == NAMES["plain"]


def test_a_batch_of_18_million_reaches_its_first_and_last_products(lib, monkeypatch):
    batch, grids = 18_670_176, []

    def ends(launch):
        grids.append(launch.workgroups)
        return [0, launch.workgroups - 1]

    monkeypatch.setattr(lib._dispatcher, "device", EmulatedDevice(workgroups=ends))
    a, out = emulator.sparse_zeros((batch, 3, 3), BF16), emulator.sparse_zeros((batch, 3, 1), BF16)
    places = [0, 2**24 - 2, 2**24 - 1, batch - 1]
    a[places], b = integers((4, 3, 3), BF16), np.ones((3, 1), BF16)
    lib.gemm(a, b, out=out, solution=NAMES["plain"])
    assert grids == [2**24 - 1, batch - 2**24 + 1]
    assert_exact(out[places], product(a[places], b))


@pytest.mark.parametrize("device", ["lib", "gpu"])
@pytest.mark.parametrize("key", ["split", "mxfp4 fused"])
def test_every_batched_array_advances_between_the_launches(request, monkeypatch, device, key):
    monkeypatch.setattr("subtile.runtime.call.most_tiles", lambda info: 2)
    kernel, options = KERNELS[key], {}
    a, b = (
        integers((5, 9, 64), dtype_of(kernel.problem.a)),
        integers((5, 64, 3), dtype_of(kernel.problem.b), "F"),
    )
    c, expected = integers((5, 9, 3), dtype_of(kernel.problem.d), "F"), product(a, b)
    if kernel.problem.a == "mxfp4":
        scale_a, scale_b = block_scales(45, 3, 64)
        options = {"scale_a": scale_a.reshape(5, 9, 2), "scale_b": scale_b, "bias": integers((5, 9), BF16)}
        expected = product(a, b, options["scale_a"], scale_b) + options["bias"][..., np.newaxis]
    found = request.getfixturevalue(device).gemm(a, b, c, beta=1, solution=kernel.name, **options)
    assert_exact(found, expected + c)
