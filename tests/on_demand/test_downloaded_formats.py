"""The formats of weights that need kernels of their own, with values that every step holds exactly."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16

import subtile
from subtile.runtime.linear.nibble_order import NibbleOrder
from subtile.runtime.mx import pack_bits
from subtile.runtime.views import view

RANDOM = np.random.default_rng(0)
FP4, FP8 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
SLOW = pytest.mark.slow


def drawn(low, high, shape, dtype):
    return RANDOM.integers(low, high, shape).astype(dtype)


def powers(shape, dtype):
    return np.exp2(RANDOM.integers(-2, 2, shape)).astype(dtype)


def spread(scales, group, k):
    return scales.astype(float).repeat(group, -1)[..., :k]


def assert_product(found, x, w):
    expected = x.astype(float) @ w.T
    np.testing.assert_array_equal(found.astype(float), expected.astype(found.dtype).astype(float))


@pytest.mark.parametrize(
    ("dtype", "low", "group", "k", "of_x"),
    [
        (ml_dtypes.uint4, 0, 16, 72, bfloat16),
        pytest.param(ml_dtypes.uint4, 0, 128, 160, bfloat16, marks=SLOW),
        pytest.param(np.int8, -128, 32, 96, bfloat16, marks=SLOW),
        pytest.param(ml_dtypes.uint4, 0, 128, 256, np.int8, marks=SLOW),
        pytest.param(ml_dtypes.uint4, 0, 128, 256, FP8, marks=SLOW),
        pytest.param(np.uint8, 0, 64, 128, np.int8, marks=SLOW),
    ],
)
def test_integers_in_groups(dtype, low, group, k, of_x):
    lib, shape = subtile.Library.open(target="gfx950"), (20, -(-k // group))
    w, zero = (drawn(low, low + 2 ** ml_dtypes.iinfo(dtype).bits, each, dtype) for each in ((20, k), shape))
    x, scale = drawn(-3, 4, (5, k), of_x), powers(shape, bfloat16)
    scale_x = None if of_x == bfloat16 else powers((5, 1), np.float32)
    found = lib.linear(x, lib.prepare_weight(w, scale, zero), scale_x=scale_x)
    values = (w.astype(float) - spread(zero, group, k)) * spread(scale, group, k)
    assert_product(found, x if scale_x is None else x.astype(float) * scale_x, values)


@SLOW
@pytest.mark.parametrize("target", [pytest.param("gfx950", marks=pytest.mark.judge), "gfx1100"])
def test_nvfp4_with_and_without_global_scales(target):
    lib, x = subtile.Library.open(target=target), drawn(-3, 4, (6, 48), bfloat16)
    w, scale = drawn(-4, 5, (2, 40, 48), FP4), (1.5 * powers((2, 40, 3), float)).astype(FP8)
    values = w.astype(float) * spread(scale, 16, 48)
    assert_product(lib.linear(x, lib.prepare_weight(w[0], scale[0])), x, values[0])
    assert_product(lib.linear(x, lib.prepare_weight(w[0], scale[0], global_scale=0.25)), x, values[0] / 4)
    factors = powers((2, 40, 1), np.float32)
    found = lib.grouped_linear(x, lib.prepare_weight(w, scale, global_scale=factors), np.int32([2, 6]))
    for expert, rows in enumerate((slice(2), slice(2, 6))):
        assert_product(found[rows], x[rows], values[expert] * factors[expert])
    with pytest.raises(subtile.SubtileError, match="global_scale is for NVFP4"):
        lib.prepare_weight(x, global_scale=2.0)


@SLOW
@pytest.mark.parametrize("target", ["gfx950", "gfx942", "gfx1100"])
@pytest.mark.parametrize(
    ("element", "group", "scale_type"), [("nvfp4", 16, FP8), ("mxfp4", 32, "float8_e8m0fnu")]
)
def test_every_target_multiplies_what_it_quantizes(target, element, group, scale_type):
    lib, w, scale = (
        subtile.Library.open(target=target),
        drawn(-4, 5, (40, 64), FP4),
        powers((40, 64 // group), scale_type),
    )
    q, scale_x = lib.quantize(drawn(-9, 10, (5, 64), bfloat16), element)
    found = lib.linear(q, lib.prepare_weight(w, scale), scale_x=scale_x)
    assert_product(
        found, q.astype(float) * spread(scale_x, group, 64), w.astype(float) * spread(scale, group, 64)
    )


@SLOW
@pytest.mark.parametrize(
    ("target", "dtype"), [("gfx90a", np.float16), ("gfx1100", bfloat16), ("gfx942", np.float16)]
)
def test_block_fp8_runs_beside_16_bits_and_keeps_weights_that_f16_would_flush(target, dtype):
    lib, x = subtile.Library.open(target=target), drawn(-3, 4, (5, 144), dtype) * dtype(64)
    w, scale = (
        drawn(-4, 5, (130, 144), FP8),
        powers((2, 2), np.float32) * (2.0**-17 if target == "gfx90a" else 1 / 64),
    )
    values = w.astype(float) * spread(spread(scale, 128, 144).T, 128, 130).T
    assert_product(lib.linear(x, lib.prepare_weight(w, scale)), x, values)


def test_the_gpu_packs_int4_as_the_host_does(hip):
    gpu, host = subtile.Library.open(device="hip"), subtile.Library.open(target="gfx950")
    codes, scale = drawn(0, 16, (2, 24, 64), ml_dtypes.uint4), powers((2, 24, 2), bfloat16)
    words = pack_bits(codes, 4).view(np.int32)
    on_gpu = hip.array(words)
    hip.forget_calls()
    weight = gpu.prepare_weight(on_gpu, scale)
    assert hip.counts["hipModuleLaunchKernel"] == 1 and not hip.counts["downloads"]
    for each in (weight, host.prepare_weight(words, scale)):
        expected = host.prepare_weight(codes, scale).on_host().w.memory
        np.testing.assert_array_equal(each.on_host().w.memory.view(np.uint8), expected)
    order = NibbleOrder(RANDOM.permutation(64), RANDOM.permutation(24), is_transposed=True, is_signed=True)
    packed = gpu._pack_int4(hip.array(words[0]), order)
    found = gpu._device.download(view("packed", packed, 0).outline(), 0)
    np.testing.assert_array_equal(found, order.pack(words[0]))
