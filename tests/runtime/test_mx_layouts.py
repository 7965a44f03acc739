"""MX inputs whose K is strided, through `gemm`."""

import numpy as np
import pytest

import subtile
from tests.kernels import solution
from tests.runtime.kernels import assert_exact, block_scales, dtype_of, integers, operands, product
from tests.support import build_library

KERNELS = [
    solution("gfx950 mxfp4 f32 NN 32x32x128 1x1"),
    solution("gfx950 mxfp6,mxfp4 f32 NT 32x32x128 1x1"),
    solution("gfx950 mxfp8,mxbf6 f32 TT 32x32x128 1x1"),
]


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    return subtile.Library.open(
        build_library(tmp_path_factory.mktemp("mx"), KERNELS), "gfx950", device="emulator"
    )


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.problem.layout)
def test_a_library_with_one_layout_serves_odd_sizes_batches_and_prepared_weights(lib, kernel):
    a, b = operands(35, 17, 288, dtype_of(kernel.problem.a), "NT", dtype_of(kernel.problem.b))
    scale_a, scale_b = block_scales(35, 17, 288)
    assert_exact(lib.gemm(a, b, scale_a=scale_a, scale_b=scale_b), product(a, b, scale_a, scale_b))
    batch = integers((2, 35, 288), a.dtype)
    d = lib.gemm(batch, lib.prepare(b, scale_b), scale_a=scale_a, solution=kernel.name)
    assert_exact(d, product(batch, b, scale_a, scale_b))
    assert not np.any(lib.gemm(a[:, :0], b[:0], scale_a=scale_a[:, :0], scale_b=scale_b[:0]))


def test_a_k_whose_scales_no_descriptor_reaches_is_refused(lib):
    assert lib.select(32, 32, 2**23 - 32, a="mxfp4", layout="NN")
    with pytest.raises(subtile.Unsupported, match="K strided has under 8388608"):
        lib.select(32, 32, 2**23, a="mxfp4", layout="NN")
