import numpy as np
import pytest

from subtile import emulator
from tests.runtime.kernels import BF16, NAMES, assert_exact, integers, product


@pytest.mark.parametrize("rows", [1, 3])
def test_a_batch_against_one_b_is_one_gemm(lib, rows, monkeypatch):
    grids, launch = [], emulator.launch
    monkeypatch.setattr(emulator, "launch", lambda *x, **keys: grids.append(x[2][0]) or launch(*x, **keys))
    a, b, c = integers((6, rows, 40), BF16), integers((40, 9), BF16, "F"), integers((6, rows, 9), BF16)
    d, named = lib.gemm(a, lib.prepare(b)), lib.gemm(a, b, solution=NAMES["plain"])
    assert_exact(d, product(a, b))
    assert d[0].flags.f_contiguous and d.strides[0] == named.strides[0]
    assert_exact(lib.gemm(a, b, c[0], beta=1), product(a, b) + c[0])
    expected = product(a, b) + c
    assert_exact(lib.gemm(a, b, c, beta=1, out=c), expected)
    assert grids == [1, 6, 6, 1]


def test_a_bias_that_could_be_meant_for_a_prepared_bs_features_warns(lib):
    a, b, bias = integers((4, 16), np.float32), integers((16, 4), np.float32), np.arange(4, dtype=np.float32)
    with pytest.warns(UserWarning, match="say bias_axis"):
        d = lib.gemm(a, lib.prepare(b), bias=bias)
    assert_exact(d, product(a, b) + bias[:, np.newaxis])
    assert_exact(lib.gemm(a, lib.prepare(b), bias=bias, bias_axis="n"), product(a, b) + bias)
