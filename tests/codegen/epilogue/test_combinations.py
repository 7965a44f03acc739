"""Operations compose: any set of them verifies, or is refused with a reason."""

import pytest

from subtile.contract.signature import arguments
from subtile.geometry import Infeasible, plan
from tests.kernels import code_of, random_epilogue, solution, verdict_of

EVERYTHING = {
    "bias": "any",
    "activation": "any",
    "scale": "scalar",
    "scale_cd": True,
    "alpha_vector": True,
    "aux": "f16",
    "amax": True,
}


@pytest.mark.parametrize(
    "seeds",
    [
        range(3),
        *(pytest.param(range(first, first + 50), marks=pytest.mark.slow) for first in range(0, 300, 50)),
    ],
    ids=str,
)
def test_random_combinations_verify_or_are_refused(seeds):
    verified = 0
    for chosen in map(random_epilogue, seeds):
        try:
            plan(chosen)
        except Infeasible:
            continue
        verdict = verdict_of(chosen)
        assert verdict.passed, f"{chosen.target} {chosen.name}: {verdict.message}"
        verified += 1
    assert verified >= len(seeds) // 3


def test_the_arguments_lie_where_hipblaslt_puts_them():
    offsets = {
        each.name: each.offset for each in arguments(solution("gfx942 f16 f16 TN 32x32x32 1x1", **EVERYTHING))
    }
    assert offsets.items() >= {
        *zip(("scale_a", "scale_b", "scale_c", "scale_d", "alpha_vector"), range(104, 144, 8), strict=True),
        *(("bias", 144), ("bias_type", 152), ("aux", 160), ("ld_aux", 168), ("activation_alpha", 176)),
        *(("activation", 184), ("amax", 188), ("synchronizer", 204)),
    }


def test_the_loops_are_the_same_whatever_the_epilogue():
    def main_loop(**keys):
        code = code_of(solution("gfx950 f16 f16 TN 128x128x64 2x2", **keys))
        return [
            line.split()[0]
            for line in code.partition(".Lmain_loop:")[2].partition(".Ltail:")[0].splitlines()
            if line.strip()
        ]

    assert main_loop(**EVERYTHING) == main_loop()


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"gate": True}, "activation"),
        ({"gate": True, "activation": "silu", "aux": "f32"}, "aux"),
        ({"gradient": True, "activation": "silu", "aux": "f32"}, "activation"),
        ({"gradient": True, "activation": "gelu"}, "aux"),
        ({"bias_gradient": "a"}, "bias"),
        ({"bias_gradient": "b", "bias": "f32", "tiled_b": True}, "bias_gradient"),
        ({"bias_axis": "n"}, "bias_axis"),
        ({"aux": "fp8_fnuz"}, "aux"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, key):
    with pytest.raises(Infeasible) as refusal:
        plan(solution("gfx950 f16 f16 TN 32x32x32 1x1", **keys))
    assert refusal.value.key == key
