"""The kernels that the runtime's tests share, and operands whose products are exact."""

import ml_dtypes
import numpy as np

from subtile.contract.solution import Solution
from subtile.target import ELEMENTS

BF16, FP4, FP8, E8M0 = (
    ml_dtypes.bfloat16,
    ml_dtypes.float4_e2m1fn,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e8m0fnu,
)


def solution(a, d, layout="TN", tile=(32, 32, 64), waves=(1, 1), *, b=None, target="gfx950", **keys):
    return Solution.of(target, a, b or a, d, layout, tile, waves, **keys)


KERNELS = {
    "plain": solution("bf16", "bf16", tile=(64, 64, 64), waves=(2, 2)),
    "wide": solution("bf16", "f32"),
    "split": solution("f16", "f32", split_k=4),
    "tiled": solution("bf16", "f32", "NN", tiled_b=True),
    "tiled a": solution("f16", "bf16", tiled_a=True, waves_k=2),
    "f16 NN": solution("f16", "f16", "NN"),
    "f16 NT": solution("f16", "f16", "NT"),
    "f16 TN": solution("f16", "f16"),
    "relu": solution("f16", "f16", "NN", bias="f32", activation="relu"),
    "gelu": solution("f32", "f32", tile=(32, 32, 16), bias="f32", activation="gelu"),
    "silu": solution("f32", "f32", tile=(32, 32, 16), bias="bf16", activation="silu"),
    "i8": solution("i8", "i32"),
    "i8 scaled": solution("i8", "f32", scale="vector"),
    "i8 scalar": solution("i8", "f32", scale="scalar"),
    "fp8": solution("fp8", "fp8", tile=(32, 32, 128), scale="scalar"),
    "bf8 out": solution("fp8", "bf8", tile=(32, 32, 128)),
    "mxfp4": solution("mxfp4", "f32", tile=(32, 32, 256)),
    "mxfp4 fused": solution(
        "mxfp4", "bf16", tile=(64, 64, 256), waves=(2, 2), bias="bf16", activation="relu"
    ),
    "mx mixed": solution("mxfp6", "f32", tile=(32, 32, 256), b="mxfp8"),
    "mx and fp8": solution("mxfp4", "f32", tile=(32, 32, 256), b="fp8"),
    "xf32": solution("xf32", "f32", "NN", tile=(32, 32, 16), target="gfx942"),
    "f32": solution("f32", "f32", tile=(32, 32, 16), target="gfx942"),
    "fnuz": solution("fp8_fnuz", "fp8_fnuz", target="gfx942"),
}
NAMES = {key: kernel.name for key, kernel in KERNELS.items()}


def dtype_of(element):
    return np.dtype(ELEMENTS[element].numpy)


def integers(shape, dtype, order="C", seed=0):
    """Small integers. "F" makes each matrix of a batch column-major."""
    values = np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32).astype(dtype)
    return np.ascontiguousarray(values.swapaxes(-1, -2)).swapaxes(-1, -2) if order == "F" else values


def operands(m, n, k, dtype=BF16, layout="TN", b_dtype=None):
    a = integers((m, k), dtype, "C" if layout[0] == "T" else "F", seed=1)
    return a, integers((k, n), b_dtype or dtype, "F" if layout[1] == "N" else "C", seed=2)


def block_scales(m, n, k):
    rng = np.random.default_rng(k)
    return [(2.0 ** rng.integers(-2, 3, shape)).astype(E8M0) for shape in ((m, k // 32), (k // 32, n))]


def product(a, b, scale_a=None, scale_b=None):
    a = a.astype(float) * (1 if scale_a is None else scale_a.astype(float).repeat(32, axis=-1))
    return a @ (b.astype(float) * (1 if scale_b is None else scale_b.astype(float).repeat(32, axis=-2)))


def padded(matrix, extra, fill=np.nan):
    """A copy whose contiguous axis is followed by `extra` poisoned elements, and the array that holds it."""
    rows = matrix if matrix.strides[1] == matrix.itemsize else matrix.T
    holder = np.full((rows.shape[0], rows.shape[1] + extra), fill, matrix.dtype)
    view = holder[:, : rows.shape[1]]
    view[...] = rows
    return (view if rows is matrix else view.T), holder


def assert_exact(found, expected):
    rounded = np.asarray(expected, np.float32).astype(found.dtype)
    np.testing.assert_array_equal(found.astype(float), rounded.astype(float), strict=True)
