"""hipBLASLt's own tests, of its stock kernels and of those of our shipped specs."""

from functools import cache
from pathlib import Path

import pytest

from subtile.cli import main
from subtile.index import read_index
from subtile.release.tensile.export import export
from subtile.release.tensile.profiles import ROCM_7_2
from tests.release.real_hipblaslt.records import Records
from tests.release.real_hipblaslt.test_real_export import exported
from tests.release.suite import FAILED, NO_KERNEL, PASSED, run_suite

pytestmark = pytest.mark.slow

# Some stock kernels break these rules, which ours keep. docs/run.md says how.
BROKEN_BY_STOCK = {
    "gfx90a": ("soffset-range", "mfma-input-wait-states", "mfma-result-wait-states"),
    "gfx1100": ("user-sgpr-init16-bug", "valu-trans-use-hazard"),
    "gfx1201": ("soffset-range", "valu-read-sgpr-hazard"),
}


@pytest.mark.parametrize(("target", "tests"), [("gfx90a", 728), ("gfx1100", 760), ("gfx1201", 3032)])
def test_the_stock_kernels_pass_on_the_emulator(hipblaslt, target, tests):
    results = run_suite(
        hipblaslt, target, hipblaslt.stock_kernels, "smoke", unchecked=BROKEN_BY_STOCK[target]
    )
    assert results.counts == {PASSED: tests}, results.having(FAILED)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """What `subtile package` exports for a target, without the minutes in which it verifies each kernel."""

    @cache
    def folder(target):
        out, project = tmp_path_factory.mktemp(target), Path(__file__).parents[3]
        assert main(["build", "-C", str(project), "--out", str(out), "--target", target]) == 0
        export([read_index(out / "lib" / target)], ROCM_7_2, out / "export")
        return out / "export"

    return folder


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_ours_pass_the_smoke_tests(hipblaslt, shipped, target):
    """Those of gfx90a, which has every type that is not an 8-bit float or xf32."""
    numbers = Records.of(hipblaslt).numbers("gfx90a", "smoke")
    results = run_suite(hipblaslt, target, shipped(target), "smoke", numbers=numbers)
    assert results.counts == {PASSED: 728}, results.having(FAILED, NO_KERNEL)


def test_f16_is_rounded_to_the_8_bit_floats_that_a_request_names(hipblaslt, tmp_path):
    spec = """targets: gfx942
defaults: {a: f16, d: f16, layout: [TN, NN, NT, TT], tile: 64x64x64, waves: 2x2, bias: any}
solutions: [{compute: [fp8_fnuz, fp8_fnuzxbf8_fnuz, bf8_fnuzxfp8_fnuz]}]"""
    results = run_suite(
        hipblaslt, "gfx942", exported(tmp_path, spec), "pre_checkin", pattern="fp16_computeIn_fp8"
    )
    assert results.counts == {PASSED: 1152}, results.having(FAILED, NO_KERNEL)


def test_ours_pass_the_quick_tests(hipblaslt, shipped):
    results = run_suite(hipblaslt, "gfx942", shipped("gfx942"), "quick")
    assert results.counts == {PASSED: 3156}, results.having(FAILED, NO_KERNEL)


def test_ours_pass_most_of_a_sample_of_the_pre_checkin_tests_and_fail_none(hipblaslt, shipped):
    results = run_suite(hipblaslt, "gfx942", shipped("gfx942"), "pre_checkin", sample=500)
    assert results.having(FAILED) == []
    assert results.counts[PASSED] >= 425
