"""Kernels for hipBLASLt's grouped GEMM."""

import pytest

from subtile.geometry import Infeasible, plan
from subtile.runtime.emulated import EmulatedDevice
from subtile.verify import verify_kernel
from subtile.verify.cases import cases
from subtile.verify.groups import GroupTrial
from tests.kernels import code_object_of, solution, verdict_of

EVERYTHING = {"bias": "any", "activation": "any", "alpha_vector": True, "scale": "scalar", "scale_cd": True}
SMALL = solution("gfx942 f16 f16 TN 32x32x32 2x1", grouped="problems", aux="f16", **EVERYTHING)


@pytest.mark.parametrize("problem", ["host-records", "user-records", "batches"])
@pytest.mark.parametrize("kernel", [SMALL, solution("gfx1201 bf16 f32 NT 48x16x32 1x1", grouped="problems")])
def test_each_kind_of_record_and_none(kernel, problem):
    verdict = verify_kernel(plan(kernel).info, code_object_of(kernel), only=problem)
    assert verdict.passed, verdict.message


def test_records_reach_a_gpu_with_its_addresses(isolated_gpu):
    isolated_gpu("gfx942")
    verdict = verify_kernel(plan(SMALL).info, code_object_of(SMALL), device="hip", only="user-records")
    assert verdict.passed, verdict.message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("gfx950 bf16 bf16 TN 256x256x64 2x2", EVERYTHING),
        ("gfx90a f64 f64 NT 32x32x16 2x2", {}),
        ("gfx1100 i8 i32 TT 64x32x32 2x2", {"activation": "relu", "alpha_vector": True}),
        ("gfx942 f16 f16 NT 64x64x32 2x2", {"bias": "f32", "bias_gradient": "a"}),
        ("gfx942 f16 f16 NN 64x64x32 2x2", {"aux": "f16", "gradient": True, "activation": "gelu"}),
    ],
)
def test_kernels_verify(text, keys):
    verdict = verdict_of(solution(text, grouped="problems", **keys))
    assert verdict.passed, verdict.message


def test_a_problem_whose_workgroups_do_not_run_is_found_wrong():
    info = plan(SMALL).info
    trial = GroupTrial(info, next(case for case in cases(info) if case.name == "host-records"))
    device = EmulatedDevice(workgroups=lambda launch: range(launch.workgroups - 1))
    device.run(code_object_of(SMALL), trial.launches(), None)
    wrong = [each.name for each in trial.outcomes({}) if each.expected.misses(each.found).any()]
    assert wrong == ["problem 66's D", "problem 66's aux"]


@pytest.mark.parametrize("keys", [{"amax": True}, {"residual": True}, {"bias": "f32", "bias_axis": "any"}])
def test_an_argument_that_no_record_holds_is_refused(keys):
    with pytest.raises(Infeasible, match="no place for"):
        plan(solution("gfx942 f16 f16 TN 32x32x32 2x1", grouped="problems", **keys))
