"""Grouped GEMM through the real library."""

import re

import pytest

from tests.release.real_hipblaslt.records import Records
from tests.release.real_hipblaslt.test_real_export import exported
from tests.release.suite import FAILED, NO_KERNEL, PASSED, run_suite

pytestmark = pytest.mark.slow

SPEC = """
targets: [gfx90a, gfx942, gfx1201]
defaults: {a: f16, d: f16, layout: NN, tile: 64x64x32, waves: 2x2, grouped: problems}
solutions:
  - {bias: any, activation: any, alpha_vector: true}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("project"), SPEC)


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_its_tests_pass_with_both_kinds_of_records(hipblaslt, folder, target):
    records, pattern = (
        Records.of(hipblaslt, by_heuristic=True),
        r"(groupedgemm|zero_n)_(f16_r){4}f32_r_NN_127",
    )
    keys = {"records": records, "numbers": records.numbers("gfx942", "pre_checkin"), "pattern": pattern}
    results = run_suite(hipblaslt, target, folder, "pre_checkin", **keys)
    assert results.counts.keys() == {PASSED}, results.having(FAILED, NO_KERNEL)
    assert {"UserArgs" in result.name for result in results} == {True, False}


def test_sizes_that_the_gpu_writes_with_a_bias_and_an_activation(hipblaslt, folder):
    """The program sets each N with a kernel, so the grid has more workgroups than there are tiles."""
    command = [hipblaslt.program("hipblaslt-bench-groupedgemm-fixed-mk"), "--validate"]
    command += ["--in_datatype", "fp16", "--out_datatype", "fp16", "-m", "72", "-k", "40"]
    for n, activation in ((70, "relu"), (3, "gelu"), (129, "none")):
        command += ["-n", str(n), "--act", activation, "--bias", "1"]
    done = hipblaslt.run("gfx90a", folder, command, text=True)
    assert (done.returncode, re.findall("PASS|FAIL", done.stdout)) == (0, ["PASS"] * 3), done.stdout
