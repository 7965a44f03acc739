"""`gemm` reaches the formats that its loops convert, with kernels made on demand."""

import ml_dtypes
import numpy as np
import pytest

from subtile import Library, Unsupported, quantize_mx
from subtile.runtime.problem import InvalidArgument

M, N, K = 24, 5, 48


def nvfp4(rows, seed):
    """Give elements, their scales, and the values that they stand for."""
    random = np.random.default_rng(seed)
    elements = random.integers(0, 16, (rows, K), np.uint8).view(ml_dtypes.float4_e2m1fn)
    scales = random.uniform(0.5, 2, (rows, K // 16)).astype(ml_dtypes.float8_e4m3fn)
    return elements, scales, elements.astype(float) * scales.astype(float).repeat(16, 1)


@pytest.mark.parametrize("quantized", ["a", *(pytest.param(x, marks=pytest.mark.slow) for x in ("b", "ab"))])
def test_nvfp4(quantized):
    lib, out = Library.open(target="gfx942"), np.empty((M, N), np.float32, order="F")
    (a, scale_a, of_a), (b, scale_b, of_b) = nvfp4(M, 0), nvfp4(N, 1)
    left = {"a": a, "scale_a": scale_a} if "a" in quantized else {"a": of_a.astype(np.float16)}
    right = lib.prepare(b.T, scale_b.T) if "b" in quantized else of_b.T.astype(np.float16)
    np.testing.assert_allclose(lib.gemm(**left, b=right, alpha=0.25, out=out), of_a @ of_b.T / 4, rtol=1e-6)


def test_a_negative_nvfp4_scale_is_refused():
    elements, scales, _ = nvfp4(N, 0)
    with pytest.raises(InvalidArgument, match="scales have no sign"):
        Library.open(target="gfx1250").prepare(elements.T, -scales.T)


@pytest.mark.slow
@pytest.mark.parametrize("order", "FC")
def test_each_input_is_rounded_to_its_own_type_even_where_they_change_places(order):
    lib, random = Library.open(target="gfx950"), np.random.default_rng(0)
    a, b = (random.normal(size=shape).astype(np.float16) for shape in ((M, K), (K, N)))
    found = lib.gemm(a, b, compute="fp8xbf8", out=np.empty((M, N), np.float32, order=order))
    wanted = a.astype(ml_dtypes.float8_e4m3fn).astype(float) @ b.astype(ml_dtypes.float8_e5m2).astype(float)
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_an_unknown_type_to_compute_in_is_refused():
    with pytest.raises(InvalidArgument, match="compute must be one of none, bf16"):
        Library.open(target="gfx950").gemm(
            np.ones((2, 2), np.float16), np.ones((2, 2), np.float16), compute=8
        )


@pytest.mark.slow
def test_mxfp8_beside_f16_is_refused_where_a_weight_would_overflow():
    lib, b = Library.open(target="gfx942"), np.eye(32, dtype=np.float16)
    a, scale_a = quantize_mx(np.arange(64.0).reshape(2, 32) // 32 * 3, "mxfp8")  # one block is zeros
    out = np.empty((2, 32), np.float32, order="F")
    assert lib.gemm(a, b, scale_a=scale_a, out=out).tolist() == [[0] * 32, [3] * 32]
    a, scale_a = quantize_mx(np.full((2, 32), 1e6), "mxfp8")
    with pytest.raises(Unsupported, match="move a power of two into alpha"):
        lib.gemm(a, b, scale_a=scale_a, out=out)
