"""A layer in each format, with the values that it stands for. Their products are exact."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.runtime.kernels import E8M0, FP4, FP8, integers

F16, INT4, UINT4, FNUZ = np.float16, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fnuz


class Case(NamedTuple):
    weight: tuple  # the arguments of prepare_weight
    x: np.ndarray
    scale_x: np.ndarray | None
    real_w: np.ndarray
    real_x: np.ndarray


def powers(shape, dtype, seed=0):
    return (2.0 ** np.random.default_rng([seed, *shape]).integers(-3, 1, shape)).astype(dtype)


def spread(scales, k):
    return scales.astype(float).repeat(k // scales.shape[-1], axis=-1)


def _case(weight, real_w, x, scale_x=None):
    real_x = x.astype(float) * (1 if scale_x is None else spread(scale_x, x.shape[-1]))
    return Case(weight, x, scale_x, real_w, real_x)


# Each maker takes x's type where that is open, x's leading axes, w's, and K.


def plain(dtype, tokens, rows, k):
    w = integers((*rows, k), dtype, seed=1)
    return _case((w,), w.astype(float), integers((*tokens, k), dtype))


def by_channel(w_type, *, same_x=False):
    def make(dtype, tokens, rows, k):
        w, scale = integers((*rows, k), w_type, seed=1), powers(rows, np.float32)
        scale_x = powers((*tokens, 1), np.float32, 2) if same_x else None
        x = integers((*tokens, k), w_type if same_x else dtype)
        return _case((w, scale), w.astype(float) * scale[..., np.newaxis], x, scale_x)

    return make


def block_fp8(element):
    def make(dtype, tokens, rows, k):
        w = integers((*rows, k), element, seed=1)
        scale = powers((*rows[:-1], -(-rows[-1] // 128), k // 128), np.float32)
        real_w = w.astype(float) * spread(scale, k).repeat(128, axis=-2)[..., : rows[-1], :]
        scale_x = powers((*tokens, k // 128), np.float32, 2)
        return _case((w, scale), real_w, integers((*tokens, k), element), scale_x)

    return make


def int4(element, with_zeros, group=64):
    def make(dtype, tokens, rows, k):
        draw, low = np.random.default_rng(k).integers, -8 if element is INT4 else 0
        w, scale = draw(low, low + 16, (*rows, k)), powers((*rows, k // group), dtype)
        zero = draw(0, 16 if with_zeros else 1, scale.shape)
        weight = w.astype(element), scale, zero.astype(UINT4) if with_zeros else None
        return _case(weight, (w - spread(zero, k)) * spread(scale, k), integers((*tokens, k), dtype))

    return make


def mxfp4(x_type=None):
    def make(dtype, tokens, rows, k):
        w = np.random.default_rng(k).integers(0, 16, (*rows, k), np.uint8).view(FP4)
        scale, scale_x = powers((*rows, k // 32), E8M0), x_type and powers((*tokens, k // 32), E8M0, 2)
        x = integers((*tokens, k), x_type or dtype)
        return _case((w, scale), w.astype(float) * spread(scale, k), x, scale_x)

    return make


CASES = {
    "plain": plain,
    "i8 x i8": by_channel(np.int8, same_x=True),
    "fp8 x fp8": by_channel(FP8, same_x=True),
    "fnuz x fnuz": by_channel(FNUZ, same_x=True),
    "i8 x bf16": by_channel(np.int8),
    "fp8 x bf16": by_channel(FP8),
    "fnuz x bf16": by_channel(FNUZ),
    "block fp8": block_fp8(FP8),
    "block fnuz": block_fp8(FNUZ),
    "int4": int4(INT4, False, 32),
    "uint4": int4(UINT4, True, 128),
    "int4 with zeros": int4(INT4, True),
    "mxfp4": mxfp4(),
    "mxfp4 x mxfp4": mxfp4(FP4),
    "mxfp4 x mxfp6": mxfp4(ml_dtypes.float6_e2m3fn),
    "mxfp4 x mxfp8": mxfp4(FP8),
}
