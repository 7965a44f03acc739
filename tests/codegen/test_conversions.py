"""Forms of conversions that a target gets wrong are never used."""

import re

import pytest

from tests.kernels import code_of, solution, verdict_of


@pytest.mark.parametrize(
    "chosen",
    [
        solution("gfx942 f16 fp8_fnuz TN 16x16x16 1x1"),
        solution("gfx942 bf8_fnuz f32 NN 8x8x8 1x1", mfma="none"),
    ],
    ids=["C", "vector ALU"],
)
def test_gfx942_widens_8_bit_floats_with_sdwa(chosen):
    assert set(re.findall(r"v_cvt_f32_[fb][pf]8(\w*)", code_of(chosen))) == {"_sdwa"}
    assert verdict_of(chosen).passed
