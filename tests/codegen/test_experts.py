"""Kernels for a mixture of experts."""

import random

import numpy as np
import pytest

from subtile.contract.schedules import SCHEDULES, Grid
from subtile.contract.unit import Sizes
from subtile.geometry import Infeasible, plan
from subtile.runtime.emulated import EmulatedDevice
from subtile.verify.case import Case
from subtile.verify.trial import Trial
from tests.kernels import code_object_of, solution, verdict_of


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("gfx950 bf16 bf16 TN 16x64x64 1x2", {"column_scale": True, "residual": True, "aux": "f32"}),
        ("gfx1201 fp8 bf16 TN 32x16x32 2x1", {"gate": True, "activation": "silu", "scale": "any"}),
        slow("gfx950 bf16 bf16 TN 256x256x64 2x2", {"bias": "any"}),
        slow("gfx942 f16 f16 TN 32x16x128 1x1", {"waves_k": 2, "read_a": "direct", "read_b": "direct"}),
        slow("gfx942 fp8_fnuz bf16 TN 64x32x128 2x2", {"scale": "block", "gate": True, "activation": "silu"}),
        slow("gfx950 mxfp4 bf16 TN 64x32x256 2x1", {"plain_scales": True}),
        slow("gfx1201 u4,f16 f16 TN 64x16x128 4x1", {"read_a": "direct"}),
        slow("gfx90a f64 f64 NN 32x32x16 2x2", {}),
        slow("gfx1100 f32 f32 TN 64x16x16 4x1", {"column_scale": True}),
    ],
)
def test_kernels_verify(text, keys):
    verdict = verdict_of(solution(text, grouped="experts", **keys))
    assert verdict.passed, verdict.message


@pytest.mark.parametrize("seed", range(8))
def test_offsets_in_any_order_touch_nothing_outside_the_arrays(seed):
    kernel, draw = solution("gfx950 bf16 bf16 TN 16x16x32 1x1", grouped="experts"), random.Random(seed)
    offsets = tuple(draw.choice([draw.randint(0, 40), -draw.randint(1, 1 << 31), 1 << 30]) for _ in range(70))
    trial = Trial(plan(kernel).info, Case("", 20, 40, 35, len(offsets), offsets=offsets, indices="wild"))
    # Such offsets give a column to several experts, whose stores race.
    EmulatedDevice(unchecked=["coherence"]).run(code_object_of(kernel), trial.launches(), None)
    assert trial.damage() is None


def test_the_grid_has_room_for_any_routing():
    draw, grid = np.random.default_rng(0), Grid((64, 16, 32), 1, 0)
    for _ in range(200):
        counts = draw.choice([0, 1, 17, draw.integers(100)], draw.integers(1, 9))
        sizes = Sizes(65, int(counts.sum()), 1, len(counts))
        assert SCHEDULES["experts"].tiles(grid, sizes) >= 2 * np.ceil(counts / 16).sum()
    assert SCHEDULES["experts"].tiles(grid, Sizes(64, 8, 1, 256)) == 8


@pytest.mark.parametrize("keys", [{"layout": "TT"}, {"tiled_b": True}, {"amax": True}, {"scale": "vector"}])
def test_what_indices_cannot_serve_is_refused_by_its_key(keys):
    with pytest.raises(Infeasible) as refusal:
        plan(solution("gfx950 bf16 bf16 TN 16x16x32 1x1", grouped="experts").with_keys(**keys))
    assert [refusal.value.key] == list(keys)
