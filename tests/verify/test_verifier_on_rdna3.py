"""Verification must pass on a real RDNA3 GPU, whose float WMMA is inexact even on small integers.

The emulator sums exactly, so these tests model the adder that ROCm/rocm-systems issue 12056 fitted to a
gfx1151, for finite values.
"""

import numpy as np
import pytest

from subtile.geometry import plan
from subtile.verify.cases import cases
from subtile.verify.reference import Estimate
from subtile.verify.trial import Trial
from tests.kernels import solution

NO_EXPONENT = -1000


def exponent(values):
    return np.where(values == 0, NO_EXPONENT, np.frexp(values)[1] - 1)


def add_pair(total, a, b):
    """`a` and `b` have a pair of factors on their first axis.

    The three terms are cut to a common unit. One whose sign is not the total's is a unit too large, as the
    hardware inverts its bits and does not add one.
    """
    terms = np.array([total, *np.broadcast_arrays(*(a * b), total)[:2]], np.float64)
    finest = np.maximum((exponent(a) + exponent(b)).max(axis=0) - 24, exponent(terms).max(axis=0) - 26)
    opposed = np.signbit(terms) != np.signbit(total)
    units = np.trunc(np.ldexp(np.abs(terms), -finest))
    summed = np.ldexp(np.where(opposed, -units - 1, units).sum(axis=0), finest)
    return np.where(terms.any(axis=0), np.where(np.signbit(total), -summed, summed), 0).astype(np.float32) + 0


def test_the_adder_is_exact_only_where_signs_agree():
    assert add_pair(np.float32(1), np.array([3.0, 8]), np.array([8.0, 4])) == 57
    assert add_pair(np.float32(0), np.array([1.0, -1]), np.array([1.0, 1])) == -(2.0**-24)


@pytest.mark.parametrize("k", [2, 16, 512])
def test_the_bound_for_a_gpu_allows_for_the_adder(k):
    a, b = np.random.default_rng(k).integers(-3, 4, (2, 1, 24, k)).astype(np.float64)
    rows, columns = np.broadcast_arrays(a[0, :, None], b[0, None])
    total = np.zeros((24, 24), np.float32)
    for at in range(0, k, 2):
        total = add_pair(total, *(np.moveaxis(each[..., at : at + 2], -1, 0) for each in (rows, columns)))
    bounded, exact = (Estimate.product(a, b.swapaxes(1, 2), "f16", exact=x) for x in (False, True))
    assert not bounded.stored_as("f32").misses(total).any()
    assert exact.stored_as("f32").misses(total).any()


@pytest.mark.parametrize(
    ("target", "on_gpu", "exact"),
    [("gfx1100", True, False), ("gfx1100", False, True), ("gfx1201", True, True)],
)
def test_only_a_real_rdna3_gets_that_bound_on_small_integers(target, on_gpu, exact):
    info = plan(solution(f"{target} f16 f32 TN 16x16x32 1x1")).info
    [outcome] = Trial(info, cases(info)[0], on_gpu=on_gpu).outcomes({})
    assert (outcome.expected.low == outcome.expected.high).all() == exact
