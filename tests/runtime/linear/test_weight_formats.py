"""Each quantized format against its values, on the emulator and from arrays on the GPU."""

import copy
import gc
import pickle
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import subtile
from tests.runtime.kernels import BF16, E8M0, FP4, FP8, assert_exact, integers, solution
from tests.runtime.linear.layers import assert_close, layer
from tests.runtime.linear.quantized import CASES, F16, INT4, UINT4, block_fp8, int4, mxfp4, powers
from tests.support import build_library

ON_SHARED_KERNELS = ["int4", "uint4", "int4 with zeros", "mxfp4", "mxfp4 x mxfp4", "block fp8", "fp8 x bf16"]


@pytest.mark.parametrize("name", ON_SHARED_KERNELS)
def test_values(quantized, name):
    case = CASES[name](F16 if "int4" in name else BF16, (2, 3), (140,), 256)
    weight, bias = quantized.prepare_weight(*case.weight), integers((140,), np.float32)
    y = quantized.linear(case.x, weight, bias, scale_x=case.scale_x)
    assert_close(y, layer(case.real_x, case.real_w, bias))
    empty = case.scale_x if case.scale_x is None else case.scale_x[:0]
    assert quantized.linear(case.x[:0], weight, scale_x=empty).shape == (0, 3, 140)


def test_mx_tokens_also_run_on_a_kernel_that_wants_their_scales_swizzled(built):
    case, lib = CASES["mxfp4 x mxfp4"](None, (5,), (9,), 64), subtile.Library.open(built, "gfx950")
    y = lib.linear(case.x, lib.prepare_weight(*case.weight), scale_x=case.scale_x)
    assert_close(y, layer(case.real_x, case.real_w))


@pytest.mark.parametrize("name", ["mxfp4 x mxfp4", "block fp8"])
def test_scaled_tokens_stay_on_the_gpu(hip, quantized_layers, name):
    gpu, case = subtile.Library.open(quantized_layers, device="hip"), CASES[name](None, (5,), (9,), 256)
    weight, out = gpu.prepare_weight(*map(hip.array, case.weight[:2])), hip.array(np.zeros((5, 9), BF16))
    x, scale_x = hip.array(case.x), hip.array(case.scale_x)
    hip.forget_calls()
    gpu.linear(x, weight, scale_x=scale_x, out=out)
    assert not {"uploads", "downloads", "hipStreamSynchronize"} & set(hip.counts)
    hip.DeviceSynchronize()
    assert_close(out.contents, layer(case.real_x, case.real_w))


I4, MX, BLOCK = (
    int4(INT4, False)(F16, (4,), (6,), 128),
    mxfp4(FP4)(None, (4,), (6,), 64),
    block_fp8(FP8)(None, (4,), (6,), 256),
)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (I4.weight[:1], "w is int4, so it needs scale"),
        (
            (I4.weight[0], np.ones((6, 3), F16)),
            r"scale must have shape \(6, 8\) or .* groups of 16 or 32 or 64 or 128",
        ),
        ((I4.weight[0], np.ones((6, 4), np.float32)), "scale must be bfloat16 or float16"),
        ((I4.weight[0][:, :44], np.ones((6, 1), F16)), "K must be a multiple of 8"),
        ((*I4.weight[:2], np.ones((6, 1), UINT4)), "zero must have shape"),
        ((*I4.weight[:2], np.ones(I4.weight[1].shape, np.uint8)), "zero must be uint4"),
        (MX.weight[:1], "needs scale"),
        ((BLOCK.weight[0], 1e50), r"scale has 1e\+50, which float32 cannot hold"),
        ((BLOCK.weight[0], np.full(6, 1e-50)), "float32 cannot hold"),
        ((MX.weight[0], np.ones((6, 2), np.uint8)), "scale must be float8_e8m0fnu"),
        ((MX.weight[0], powers((2, 6), E8M0)), r"scale must have shape \(6, 2\)"),
        ((BLOCK.weight[0], np.ones((6, 2), np.float32)), r"scale must have shape \(1, 2\)"),
        ((BLOCK.weight[0][:, :200], BLOCK.weight[1]), "K must be a multiple of 16"),
    ],
)
def test_a_wrong_weight_is_named(quantized, weight, message):
    with pytest.raises(ValueError, match=message):
        quantized.prepare_weight(*weight)


@pytest.mark.parametrize(
    ("case", "x", "scale_x", "message"),
    [
        (I4, I4.x.astype(BF16), None, "x must be float16, like the scale"),
        (I4, I4.x, 2.0, "scale_x must be None when x is float16"),
        (MX, MX.x, None, "x is float4_e2m1fn, so it needs scale_x"),
        (MX, MX.x, MX.scale_x.T, r"scale_x must have shape \(4, 2\)"),
        (MX, MX.x.astype(np.float32), None, "x must be bfloat16 or float16 or"),
        (BLOCK, BLOCK.x.astype(np.float32), None, "or float16 or float8_e4m3fn"),
        (BLOCK, BLOCK.x, np.ones(4, np.float32), r"scale_x must have shape \(4, 2\)"),
        (BLOCK, BLOCK.x, BLOCK.scale_x.astype(ml_dtypes.bfloat16), "scale_x must be float32"),
    ],
)
def test_wrong_tokens_are_named(quantized, case, x, scale_x, message):
    with pytest.raises(ValueError, match=message):
        quantized.linear(x, quantized.prepare_weight(*case.weight), scale_x=scale_x)


@pytest.fixture(scope="module")
def four_bits(tmp_path_factory):
    """Kernels for 4-bit weights, on a target that keeps subnormal f16 and on one that flushes it."""
    kernels = [
        solution(a, wide, b=wide, tile=(16, 16, 64), target=target)
        for a in ("u4", "mxfp4")
        for wide, target in (("f16", "gfx90a"), ("f16", "gfx950"), ("bf16", "gfx950"))
    ]
    return partial(subtile.Library.open, build_library(tmp_path_factory.mktemp("four bits"), kernels))


@pytest.mark.parametrize(
    ("target", "x", "w", "scale"),
    [
        ("gfx90a", F16(1000), INT4(1), F16(3e-5)),
        ("gfx90a", F16(1024), FP4(0.5), E8M0(2.0**-14)),
        ("gfx950", F16(2**-12), INT4(7), F16(60000)),
        ("gfx950", BF16(2.0**-100), INT4(3), BF16(2.0**122)),
        ("gfx950", BF16(2.0**100), INT4(3), BF16(2.0**-130)),
        ("gfx950", F16(2**-10), FP4(6), E8M0(2.0**16)),
        ("gfx90a", F16(1), FP4(0), E8M0(2.0**16)),
        ("gfx950", F16(1024), FP4(6), E8M0(2.0**-30)),
        ("gfx950", BF16(2.0**-100), FP4(6), E8M0(2.0**127)),
    ],
    ids=str,
)
def test_weights_that_their_type_cannot_hold_keep_their_value(four_bits, target, x, w, scale):
    lib = four_bits(target)
    y = lib.linear(np.full((1, 32), x), lib.prepare_weight(np.full((16, 32), w), np.full((16, 1), scale)))
    np.testing.assert_allclose(y.astype(float), 32 * float(x) * float(w) * float(scale), rtol=2**-8)


def test_scales_too_far_apart_for_a_type_are_refused_for_it(four_bits):
    lib, w = four_bits("gfx950"), np.ones((2, 32), FP4)
    scale = np.array([[2.0**-30], [2.0**20]], E8M0)
    weight = lib.prepare_weight(w, scale)
    assert_exact(lib.linear(np.ones((1, 32), BF16), weight), 32 * scale.T.astype(float))
    with pytest.raises(subtile.Unsupported, match=r"too far apart .* float16"):
        lib.linear(np.ones((1, 32), F16), weight)
    with pytest.raises(subtile.Unsupported, match=r"scale_a has 9\.31e-10"):
        lib.gemm(w, np.ones((32, 1), F16), scale_a=scale)
    assert not four_bits("gfx90a").gemm(np.zeros((2, 32), FP4), np.ones((32, 1), F16), scale_a=scale).any()
    with pytest.raises(subtile.Unsupported, match="scales run from"):
        lib.prepare_weight(w.astype(INT4), np.array([[1], [np.inf]], BF16))
    with pytest.raises(subtile.Unsupported, match="prepare it for gfx90a"):
        four_bits("gfx90a").linear(np.ones((1, 32), F16), lib.prepare_weight(w, scale[[0, 0]]))


@pytest.mark.parametrize("k", [64, 128])
def test_a_small_fp8_weight_with_one_scale_is_also_one_block(quantized, k):
    w, x, scale = integers((9, k), FP8, seed=1), integers((5, k), FP8), np.full((1, 1), 0.5, np.float32)
    weight, scale_x = quantized.prepare_weight(w, scale), powers((5, 1), np.float32)
    assert_close(quantized.linear(x.astype(BF16), weight), layer(x, w) / 2)
    if k == 128:  # the library's only kernel for two fp8 inputs is block-scaled
        assert_close(quantized.linear(x, weight, scale_x=scale_x), layer(x, w) / 2 * scale_x)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda weight: pickle.loads(pickle.dumps(weight))])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_copy_of_a_weight_outlives_it_and_its_arrays(hip, quantized_layers, copied, is_shared):
    gpu, case = (
        subtile.Library.open(quantized_layers, device="hip"),
        CASES["fp8 x bf16"](BF16, (5,), (9,), 64),
    )
    arrays = [hip.array(each) if is_shared else each for each in case.weight]
    twin = copied(gpu.prepare_weight(*arrays))
    for each in arrays:
        getattr(each, "contents", each)[...] = 0
    gc.collect()
    assert_close(gpu.linear(case.x, twin), layer(case.real_x, case.real_w))
