"""The kernels that the witnesses are asked about."""

from pathlib import Path

from subtile.geometry import Infeasible, plan
from subtile.spec import load_spec
from tests.kernels import random_solution, solution

SPECS = Path(__file__).parents[2] / "specs"

# One for each way of filling LDS, reading it, multiplying and storing.
REPRESENTATIVE = [
    solution("gfx950 bf16 bf16 TN 64x64x64 2x2"),
    solution("gfx942 bf16 bf16 TN 64x64x64 2x2"),
    solution("gfx950 f16 f16 NT 64x64x64 2x2", mfma=(32, 32, 16), bias="f16", activation="gelu"),
    solution("gfx942 f16 f32 NN 64x32x32 2x1", bias="f32", activation="silu"),
    solution("gfx950 mxfp4 bf16 TN 64x64x256 2x2", tiled_b=True),
    solution("gfx950 mxfp8,mxfp6 f32 TN 64x64x128 2x2"),
    solution("gfx950 fp8 fp8 TN 64x64x128 2x2", scale="vector", activation="relu"),
    solution("gfx942 fp8_fnuz fp8_fnuz NT 64x64x64 2x2", scale="scalar"),
    solution("gfx950 bf16 f32 TN 32x64x64 1x2", split_k=2, bias="bf16"),
    solution("gfx942 i8 i32 TT 32x32x64 1x1", split_k=2),
    solution("gfx950 f32 f32 NN 64x64x16 2x2", source_swap=True),
    solution("gfx942 bf16 bf16 TN 8x8x128 2x1", mfma=(4, 4, 64)),
    solution("gfx950 f16 f16 TN 32x32x16 2x1", mfma="none"),
    solution("gfx942 f16 f16 TN 16x16x32 1x1", amax=True, aux="f32", bias="f16", bias_gradient="a"),
]
NEWER_TARGETS = [
    solution("gfx90a bf16 bf16 NT 64x64x32 2x2", bias="f32", activation="gelu"),
    solution("gfx90a mxfp4,bf16 bf16 TN 16x16x128 1x1"),
    solution("gfx90a f64 f64 NN 32x32x16 2x1"),
    solution("gfx1100 f16 f16 TN 64x64x32 2x2", activation="silu"),
    solution("gfx1151 bf16 f32 NT 32x32x32 1x2", split_k=2),
    solution("gfx1201 fp8 bf16 TN 64x64x64 2x2", scale="vector", activation="gelu"),
    solution("gfx1250 bf16 bf16 NT 64x64x64 2x2", bias="f32", activation="gelu"),
    solution("gfx1250 mxfp8,mxfp4 f32 TN 32x64x128 1x2"),
    solution("gfx1250 i8 i32 TN 192x128x64 1x1"),  # with more than 256 VGPRs
]


def shipped_solutions():
    loaded = [load_spec(path.read_bytes(), path.name) for path in sorted(SPECS.glob("*.yaml"))]
    return list(dict.fromkeys(each for spec in loaded for each in spec.solutions))


def random_solutions(count, **where):
    """The first `count` that fit."""
    found, seed = [], 0
    while len(found) < count:
        candidate, seed = random_solution(seed, **where), seed + 1
        try:
            plan(candidate)
        except Infeasible:
            continue
        found.append(candidate)
    return found
