"""hipBLASLt's own tests. docs/run.md has the counts of longer runs."""

import pytest

from tests.release.real_hipblaslt.suite import FAILED, PASSED, run_suite

pytestmark = pytest.mark.slow

# Some stock kernels break these rules, which ours keep. docs/run.md says how.
BROKEN_BY_STOCK = {
    "gfx90a": ("soffset-range", "hazard"),
    "gfx1100": ("user-sgpr-init16-bug", "valu-trans-use-hazard"),
    "gfx1201": ("soffset-range", "valu-read-sgpr-hazard"),
}


@pytest.mark.parametrize("target", BROKEN_BY_STOCK)
def test_the_stock_kernels_pass_on_the_emulator(hipblaslt, target):
    pattern = "" if target == "gfx90a" else "_b?f16_r|_i8_r"  # RDNA's others have waves of 64
    keys = {"pattern": pattern, "sample": 60, "unchecked": BROKEN_BY_STOCK[target]}
    outcomes = run_suite(hipblaslt, target, hipblaslt.stock_kernels, "smoke", **keys)
    assert outcomes.counts == {PASSED: 60}, outcomes.having(FAILED)
