"""Verification must pass on a real RDNA3 GPU, whose float WMMA is inexact even on small integers.

The emulator sums exactly, so these tests give it the adder that ROCm/rocm-systems issue 12056 fitted to a
gfx1151, for finite values.
"""

import numpy as np
import pytest

from subtile.emulator.ops import mfma_layout
from subtile.emulator.ops.matrix_batch import MfmaBatch
from subtile.geometry import plan
from subtile.verify import verify_kernel
from subtile.verify.trial import Trial
from tests.kernels import code_object_of, solution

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


@pytest.fixture
def silicon(monkeypatch):
    exactly = MfmaBatch.run

    def run(batch, waves):
        shape = batch._members[0].shape
        if shape.result != "f32":
            exactly(batch, waves)
            return
        a, b, rounds = batch._plan
        rows, columns = np.broadcast_arrays(
            a.matrices(waves)[..., None, :], b.matrices(waves)[..., None, :, :]
        )
        a, b = (
            [mfma_layout.to_registers(each[..., k], shape) for k in range(16)] for each in (rows, columns)
        )
        for step in rounds:
            held = (*step.d.shape, *waves.shape)
            total = np.zeros(held, np.float32) if step.c is None else waves.typed["f32"][step.c]
            left, right = (np.array(each)[:, step.members].reshape(16, *held) for each in (a, b))
            for k in range(0, 16, 2):
                total = add_pair(total, left[k : k + 2], right[k : k + 2])
            waves.typed["f32"][step.d] = total

    monkeypatch.setattr(MfmaBatch, "run", run)


def test_the_adder_is_exact_only_where_signs_agree():
    assert add_pair(np.float32(1), np.array([3.0, 8]), np.array([8.0, 4])) == 57
    assert add_pair(np.float32(0), np.array([1.0, -1]), np.array([1.0, 1])) == -(2.0**-24)


SMALL = solution("gfx1100 f16 f32 TN 16x16x32 1x1")
FUSED = {"bias": "any", "activation": "any"}
WIDER = [
    solution("gfx1151 bf16 f32 NT 16x16x64 1x1", split_k=2, **FUSED),
    solution("gfx1100 f16 f32 TN 32x16x16 1x1", aux="f32", amax=True, scale_cd=True, **FUSED),
    solution("gfx1100 bf16 f32 NN 16x16x32 1x1", gate=True, residual=True, **FUSED),
    solution("gfx1100 f16 f32 TN 16x16x32 1x1", gradient=True, aux="f32", bias_gradient="d", **FUSED),
    solution("gfx1100 f16 f32 NT 16x16x32 1x1", bias="f32", bias_gradient="a"),
]


@pytest.mark.parametrize(
    "built", [SMALL, *(pytest.param(each, marks=pytest.mark.slow) for each in WIDER)], ids=lambda x: x.name
)
@pytest.mark.usefixtures("silicon")
def test_verification_allows_for_the_adder(built):
    verdict = verify_kernel(plan(built).info, code_object_of(built))
    assert verdict.passed, verdict.message


@pytest.mark.usefixtures("silicon")
def test_without_that_allowance_it_would_fail(monkeypatch):
    monkeypatch.setattr(Trial, "_sums_are_exact", True)
    assert not verify_kernel(plan(SMALL).info, code_object_of(SMALL), only="trips-1").passed
