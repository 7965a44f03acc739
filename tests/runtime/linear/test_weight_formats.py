"""Each quantized format against its values, on the emulator and from arrays on the GPU."""

import ml_dtypes
import numpy as np
import pytest

import subtile
from tests.runtime.kernels import BF16, E8M0, FP4, FP8, integers
from tests.runtime.linear.layers import assert_close, layer
from tests.runtime.linear.quantized import CASES, F16, INT4, UINT4, block_fp8, int4, mxfp4, powers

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
            (I4.weight[0], np.ones((6, 8), F16)),
            r"scale must have shape \(6, 4\) or .* groups of 32 or 64 or 128",
        ),
        ((I4.weight[0], np.ones((6, 4), np.float32)), "scale must be bfloat16 or float16"),
        ((I4.weight[0][:, :48], np.ones((6, 1), F16)), "K must be a multiple of 32"),
        ((*I4.weight[:2], np.ones((6, 1), UINT4)), "zero must have shape"),
        ((*I4.weight[:2], np.ones(I4.weight[1].shape, np.uint8)), "zero must be uint4"),
        (MX.weight[:1], "needs scale"),
        ((MX.weight[0], np.ones((6, 2), np.uint8)), "scale must be float8_e8m0fnu"),
        ((MX.weight[0], powers((2, 6), E8M0)), r"scale must have shape \(6, 2\)"),
        ((BLOCK.weight[0], np.ones((6, 2), np.float32)), r"scale must have shape \(1, 2\)"),
        ((BLOCK.weight[0][:, :200], BLOCK.weight[1]), "K must be a multiple of 128"),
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
        (BLOCK, BLOCK.x.astype(BF16), None, "x must be float8_e4m3fn"),
        (BLOCK, BLOCK.x, np.ones(4, np.float32), r"scale_x must have shape \(4, 2\)"),
        (BLOCK, BLOCK.x, BLOCK.scale_x.astype(ml_dtypes.bfloat16), "scale_x must be float32"),
    ],
)
def test_wrong_tokens_are_named(quantized, case, x, scale_x, message):
    with pytest.raises(ValueError, match=message):
        quantized.linear(x, quantized.prepare_weight(*case.weight), scale_x=scale_x)
