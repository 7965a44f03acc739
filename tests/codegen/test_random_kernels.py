"""Solutions drawn from the whole space: each builds and verifies, or is refused for a reason that holds."""

from collections import Counter
from math import prod

import pytest

from subtile.geometry import Infeasible, plan
from subtile.target import ELEMENTS, TARGETS
from tests.kernels import random_solution, solution, verdict_of

PINS = ("read_", "local_read_", "subtile_", "lds_buffers")


def refusal_holds(candidate, refusal):
    """Only a pinned key, or a tile too large for the hardware by a count made here, may be refused."""
    if refusal.key.startswith(PINS):
        return any(candidate.key(key) is not None for key in candidate.spec_keys if key.startswith(PINS))
    (m, n, k), waves = candidate.tuning.tile, prod(candidate.tuning.wave_group)
    a_bytes, b_bytes = (
        m * k * ELEMENTS[candidate.problem.a].bits // 8,
        n * k * ELEMENTS[candidate.problem.b].bits // 8,
    )
    direct_a = a_bytes if candidate.problem.tiled_a or candidate.tuning.read_a == "direct" else 0
    direct_b = b_bytes if candidate.problem.tiled_b or candidate.tuning.read_b == "direct" else 0
    if "LDS" in refusal.rule:
        return a_bytes + b_bytes - direct_a - direct_b > TARGETS[candidate.target].lds_bytes
    copies = 16 if candidate.tuning.mfma and candidate.tuning.mfma[:2] == (4, 4) else 1
    results = copies * m * n * candidate.tuning.waves_k // (64 * waves)
    tiled = (direct_a // candidate.tuning.waves[0] + direct_b // candidate.tuning.waves[1]) // (
        256 * candidate.tuning.waves_k
    )
    room = 256 if candidate.tuning.mfma == "none" else 512 // -(-waves // 4)
    return results + tiled + 96 > room or tiled + 96 > 256


def outcome(seed):
    candidate = random_solution(seed)
    try:
        plan(candidate)
    except Infeasible as refusal:
        assert refusal_holds(candidate, refusal), f"{candidate.name}: {refusal}"
        return "refused a pin" if refusal.key.startswith(PINS) else "too large"
    verdict = verdict_of(candidate)
    assert verdict.passed, f"seed {seed}, {candidate.name} on {candidate.target}: {verdict.message}"
    return "verified"


def test_a_few_random_solutions():
    assert Counter(map(outcome, (1001, 1002, 1003)))["verified"] >= 2


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 600, 50))
def test_many_random_solutions(first):
    counts = Counter(map(outcome, range(first, first + 50)))
    print(dict(counts))
    assert counts["verified"] >= 25


@pytest.mark.parametrize(
    "candidate",
    [
        solution("gfx950 mxfp6 f32 TN 64x64x256 2x2", mfma=(32, 32, 64)),  # runs of 24 bytes cross chunks
        solution("gfx942 xf32 f32 NT 64x64x16 2x2"),  # the patch has more lanes than the tile has lines
        solution(
            "gfx942 bf16 bf16 TN 80x176x128 5x1"
        ),  # fills LDS, with rows that the waves cannot share evenly
        solution("gfx950 bf16 bf16 TN 128x144x32 1x1"),  # more accumulators than AGPRs
    ],
    ids=lambda candidate: candidate.name,
)
def test_corners_of_the_space(candidate):
    verdict = verdict_of(candidate)
    assert verdict.passed, verdict.message
