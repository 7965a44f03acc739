"""The problems cover what they claim to, and the reference is as strict as the docs say."""

import gc
import weakref
from unittest.mock import patch

import numpy as np
import pytest

from subtile.contract.kernel import OFFSET_LIMIT, WORK_ITEM_LIMIT
from subtile.contract.problem_type import ProblemType
from subtile.geometry import plan
from subtile.runtime.call import launches
from subtile.runtime.problem import Problem, broken_limit
from subtile.target import ELEMENTS
from subtile.verify import verifier
from subtile.verify.case import Case
from subtile.verify.cases import cases, sized
from subtile.verify.reference import Estimate
from subtile.verify.trial import Trial
from tests import kernels
from tests.runtime.kernels import solution

SOLUTIONS = [
    solution("bf16", "bf16", "TN", (256, 256, 64), (2, 2)),
    solution("f16", "f32", "NT", (48, 96, 32), (1, 2), split_k=8, bias="f16"),
    solution("i8", "i32", "NN", (64, 64, 64), (2, 2), target="gfx942"),
    solution("mxfp6", "f16", "TN", (64, 64, 256), (2, 2), b="mxfp4"),
    solution("bf16", "f32", "TN", (16, 64, 64), (1, 4), tiled_b=True),
]


@pytest.fixture(scope="module", params=SOLUTIONS, ids=lambda kernel: kernel.name)
def calls(request):
    info = plan(request.param).info
    return info, {case.name: Trial(info, case).call for case in cases(info)}


def test_every_problem_is_within_the_kernels_limits(calls):
    info, by_name = calls
    kind = ProblemType(*info.solution.problem[:4])
    for call in by_name.values():
        a, b, c, d = (call.tensors[name].ld for name in "abcd")
        assert broken_limit(info, Problem(kind, *call[:4], a, b, max(c, d))) is None


def test_every_trip_count_until_the_loop_has_repeated_is_run(calls):
    info, by_name = calls
    per_trip = info.solution.tuning.tile[2] * info.solution.tuning.split_k
    depths = {call.k for call in by_name.values() if call.alpha}
    assert {k // per_trip for k in depths} >= set(range(info.pipeline_depth + info.unroll + 2))
    tails = {
        k // per_trip % info.unroll for k in depths if k % per_trip and k > info.pipeline_depth * per_trip
    }
    assert tails == set(range(info.unroll))


def test_the_far_problems_come_near_each_limit(calls):
    info, by_name = calls
    for name in "ad" if info.tiling_b else "abd":
        tensor = by_name["far-strides"].tensors[name]
        reach = tensor.ld * getattr(info.limits, f"span_{name}") * ELEMENTS[info.solution.key(name)].bits / 8
        assert 0.999 * OFFSET_LIMIT < reach < OFFSET_LIMIT
        assert 2**31 < tensor.batch_stride < 2**32
    if info.solution.tuning.split_k == 1:
        [launch] = launches(info, by_name["far-m"])
        assert 0.5 * WORK_ITEM_LIMIT < launch.workgroups * launch.threads < WORK_ITEM_LIMIT


def expect(a, b, element, d, exact):
    row, column = np.array([[a]], float), np.array([b], float)[..., np.newaxis]
    return Estimate.product(row, column, element, exact=exact).stored_as(d)


def test_an_exact_result_allows_no_neighbour_and_no_nan():
    expected = expect([3, 2], [3, -1], "bf16", "f32", exact=True)
    found = np.array([7, np.nextafter(np.float32(7), 8), np.nan], np.float32)
    assert expected.misses(found).ravel().tolist() == [False, True, True]


def test_a_narrow_result_must_round_to_nearest_even():
    expected = expect([259], [1], "bf16", "bf16", exact=True)
    assert expected.misses(np.array([258, 260])).ravel().tolist() == [True, False]


def test_the_bound_grows_with_the_terms_and_not_with_their_sum():
    low, high, _ = expect([1000, -1000], [1, 1], "f16", "f32", exact=False)
    assert -low.item() == high.item() == pytest.approx((2 + 8) * 2.0**-23 * 2000)


@pytest.mark.parametrize("problem", ["range-a", "range-b"])
@pytest.mark.parametrize("kernel", SOLUTIONS[:2], ids=lambda kernel: kernel.name)
def test_the_range_problems_define_most_results_and_reach_both_ends(kernel, problem):
    info = plan(kernel).info
    with np.errstate(all="ignore"):
        outcomes = Trial(info, next(case for case in cases(info) if case.name == problem)).outcomes({})
        low, _, undefined = next(outcomes).expected
    defined = low[~np.broadcast_to(undefined, low.shape)]
    sizes = np.abs(defined[np.isfinite(defined) & (defined != 0)])
    assert sizes.size > 0.5 * low.size
    assert np.isnan(defined).any() and np.inf in defined and -np.inf in defined
    assert sizes.min() < 2.0**-30 and sizes.max() > 2.0**30


def test_a_large_problem_is_checked_in_strips_that_cover_d_once():
    info = plan(SOLUTIONS[0]).info
    windows = Trial(info, sized(info, (2000, 300, 8))).windows
    assert len(windows) > 1
    assert {window.rows for window in windows} == {range(2000)}
    assert [column for window in windows for column in window.columns] == list(range(300))


def test_batches_that_share_an_operand_keep_scales_of_their_own():
    kernel = kernels.solution("gfx950 mxfp4 f32 TN 32x32x128 1x1")
    info = plan(kernel).info
    case = Case("", 2, 32, 256, batch=1 << 24, corners=True)
    tensors = Trial(info, case).call.tensors
    assert tensors["b"].batch_stride == 0 < tensors["mx_b"].batch_stride
    with patch.object(verifier, "cases", lambda *_: [case]):
        assert kernels.verdict_of(kernel).passed


def test_a_problems_memory_is_freed_without_the_garbage_collector():
    kernel = kernels.solution("gfx942 f16 f16 TN 16x16x32 1x1", bias="f32")
    info, code_object = plan(kernel).info, kernels.code_object_of(kernel)
    gc.disable()
    try:
        run = verifier.CaseRun(info, code_object, Case("small", 16, 16, 32, beta=1))
        assert run.judge({}) is None
        memory = weakref.ref(run.trial.d.tensor.memory)
        del run
        assert memory() is None
    finally:
        gc.enable()
