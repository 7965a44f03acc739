"""Faults are planted in addresses, tile order, arithmetic and each epilogue operation, on five architectures.

The verifier must catch each one, unless a much wider run shows it to be harmless. With `-s`, the slow test
prints the counts that docs/evidence.md quotes.
"""

from collections import Counter
from functools import cache

import pytest

from subtile.codegen.epilogue.ops import OPS
from tests.kernels import solution
from tests.verify.planting import SETTLED, Host

OWN = """
def mine(context):
    given = context.arguments
    for value, row, other in zip(context.values, given["row"], given["other"]):
        yield f"v_mul_f32 {value}, {given['gain']}, {value}"
        yield f"v_mul_f32 {value}, {given['column']}, {value}"
        yield f"v_mul_f32 {value}, {row}, {value}"
        yield f"v_add_f32 {value}, {given['shift']}, {value}"
        yield f"v_add_f32 {value}, {other}, {value}"

mine.arguments = {"gain": "scalar", "shift": "scalar", "row": "m", "column": "n", "other": "matrix"}
mine.reference = lambda x, gain, shift, row, column, other: x * gain * column * row + shift + other
"""
_OWN_ARGUMENTS = (("gain", "scalar"), ("shift", "scalar"), ("row", "m"), ("column", "n"), ("other", "matrix"))
WITH_OWN = {
    "fragments": (("operation", "own.py:mine"),),
    "own_arguments": tuple((*each, "f32") for each in _OWN_ARGUMENTS),
}
FUSED = {"bias": "any", "activation": "any"}
HOSTS = [
    ("gfx950 bf16 f32 TN 32x32x64 2x1", FUSED | {"residual": True}),
    ("gfx950 mxfp4,mxfp8 f32 TN 32x32x128 1x1", {"split_k": 2}),
    ("gfx950 fp8 f32 TN 16x16x128 1x1", {"scale": "any", "scale_cd": True, "amax": True}),
    ("gfx950 f16 f32 NN 32x32x32 1x1", WITH_OWN),
    ("gfx942 f16 f32 NT 32x32x32 1x2", {"stream_k": True, "alpha_vector": True}),
    ("gfx942 u4,f16 f32 TN 16x16x128 1x1", {"gate": True, "activation": "silu"}),
    ("gfx942 fp8_fnuz f32 TN 16x16x128 1x1", {"scale": "block", "aux": "f32", "activation": "relu"}),
    ("gfx90a bf16 f32 TT 48x48x32 1x1", {"gradient": True, "aux": "bf16", "activation": "any"}),
    ("gfx90a f64 f64 NN 16x16x16 1x1", {"residual": True}),
    ("gfx90a f16 f32 NT 16x16x32 1x1", {"bias": "f32", "bias_gradient": "a"}),
    ("gfx1100 f16 f32 TN 32x16x32 2x1", {"split_k": 3, "bias": "f16", "bias_axis": "n"}),
    ("gfx1100 bf16 f32 TN 16x16x32 1x1", {"grouped": "experts", "column_scale": True}),
    ("gfx1100 f32 f32 NN 16x16x8 1x1", {"bias": "f32", "bias_gradient": "d"}),
    ("gfx1201 i8 i32 TN 16x16x64 1x1", {"activation": "any", "alpha_vector": True}),
    ("gfx1201 bf16 bf16 TN 16x32x32 1x2", {"aux": "f16"}),
    ("gfx1201 fp8,f16 f32 TN 16x16x64 1x1", {"scale": "vector", "amax": True}),
    ("gfx950 bf16 fp8 TN 32x16x32 1x1", {"quantize": "by32"}),
]


@cache
def host(number):
    text, keys = HOSTS[number]
    made = Host(solution(text, **keys), {"own.py": OWN})
    assert made.is_sound()
    return made


def campaign(numbers, counts, seed=0):
    """Count the outcomes by area, and require that none is a miss."""
    judged = [(at, x, host(at).judge(x)) for at in numbers for x in host(at).draw(seed, counts)]
    assert not [
        f"{HOSTS[at][0]}: {fault}: {outcome}" for at, fault, outcome in judged if outcome not in SETTLED
    ]
    return Counter((fault.area, outcome) for _, fault, outcome in judged)


def in_area(area):
    """Every kernel has alpha and C, and few have each of the other operations."""
    return {"scale": 2, "add_c": 2, "tile order": 5}.get(area, 8)


def test_a_slice_of_the_campaign():
    outcomes = campaign([0], lambda area: 2)
    assert outcomes.total() >= 12
    assert sum(count for (_, outcome), count in outcomes.items() if outcome == "caught") >= 8


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_every_planted_fault_is_caught_or_harmless(seed):
    outcomes = campaign(range(len(HOSTS)), in_area, seed)
    areas = ("addresses", "tile order", "arithmetic", *OPS)
    for area in areas:
        print(area, *(f"{outcome}: {outcomes[area, outcome]}" for outcome in SETTLED), sep=", ")
    assert outcomes.total() >= 300
    assert [area for area in areas if not outcomes[area, "caught"]] == []
