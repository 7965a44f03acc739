"""Stream-K's kernels, and the host's division of the work."""

import random
from collections import Counter

import numpy as np
import pytest

from subtile.contract.schedules import Grid, Sharing, StreamK
from subtile.contract.unit import Sizes
from subtile.geometry import Infeasible, plan
from subtile.runtime.emulated import EmulatedDevice
from subtile.verify.case import Case
from subtile.verify.trial import Trial
from tests.kernels import code_object_of, solution, verdict_of

GRID = Grid((256, 256, 64), 1, 1 << 18, waves=4)


def random_sizes(seed):
    draw = random.Random(seed)
    sides = (draw.randint(1, 1 << draw.randint(1, 14)) for _ in "mnk")
    return Sizes(*sides, draw.choice([1, 1, 3]), draw.choice([1, 7, 40, 256, 304]))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("gfx942 bf16 bf16 TN 32x32x32 2x1", {"amax": True, "bias": "any"}),
        pytest.param(
            "gfx1201 f16 f16 NN 32x16x32 2x1", {"gate": True, "activation": "silu"}, marks=pytest.mark.slow
        ),
        pytest.param("gfx950 bf16 bf16 TN 256x256x64 2x2", {}, marks=pytest.mark.slow),
        pytest.param("gfx950 mxfp4 f32 TN 64x64x256 2x2", {"residual": True}, marks=pytest.mark.slow),
        pytest.param("gfx90a f64 f64 NT 32x32x16 2x2", {}, marks=pytest.mark.slow),
        pytest.param("gfx1100 i8 i32 TT 64x32x32 2x2", {"activation": "relu"}, marks=pytest.mark.slow),
        pytest.param(
            "gfx942 f16 f16 NT 64x64x32 2x2", {"bias": "f32", "bias_gradient": "a"}, marks=pytest.mark.slow
        ),
    ],
)
def test_kernels_verify(text, keys):
    verdict = verdict_of(solution(text, stream_k=True, **keys))
    assert verdict.passed, verdict.message


def test_the_bits_do_not_depend_on_which_workgroup_arrives_last():
    kernel = solution("gfx950 bf16 f32 TN 16x16x32 1x1", stream_k=True)
    case = Case("", 32, 16, 544, values="normal", c="null", sharing=Sharing(9, 9, 2))
    results = []
    for order in (range(9), range(9)[::-1], [4, 0, 8, 2, 6, 1, 7, 5, 3]):
        trial = Trial(plan(kernel).info, case)
        for workgroup in order:
            device = EmulatedDevice(workgroups=lambda launch, alone=workgroup: [alone])
            device.run(code_object_of(kernel), trial.launches(), None)
        (outcome,) = trial.outcomes({})
        assert not outcome.expected.misses(outcome.found).any()
        assert trial.damage() is None
        results.append(outcome.found)
    assert all(np.array_equal(each, results[0]) for each in results)


@pytest.mark.parametrize(
    ("tiles", "expected"),
    [(512, (256, 0, 0)), (257, (256, 16, 17)), (384, (256, 256, 384)), (4, (64, 64, 4))],
)
def test_the_documented_divisions(tiles, expected):
    assert StreamK().sharing(GRID, Sizes(256 * tiles, 256, 8192, 1, 256)) == expected


def test_the_effort_is_that_of_the_busiest_workgroup():
    shared_some = 0
    for sizes in map(random_sizes, range(300)):
        workgroups, sharers, shared = StreamK().sharing(GRID, sizes)
        tiles, iterations = GRID.tiles(sizes), GRID.iterations(sizes)
        assert 0 < workgroups <= sizes.compute_units and sharers <= workgroups and shared <= tiles
        taken = Counter(tile % workgroups for tile in range(tiles - shared) for _ in range(iterations))
        run = -(-shared * iterations // max(sharers, 1))
        taken.update(workgroups - sharers + iteration // run for iteration in range(shared * iterations))
        assert StreamK().work(GRID, sizes).iterations == max(taken.values())
        assert max(taken.values()) <= -(-tiles // sizes.compute_units) * iterations
        shared_some += shared > 0
    assert 50 < shared_some < 250


def test_it_does_not_go_with_split_k():
    with pytest.raises(Infeasible, match="cannot go with `split_k`"):
        plan(solution("gfx950 bf16 f32 TN 16x16x32 1x1", stream_k=True, split_k=2))
