"""Kernels for MI200 and RDNA, and in f64."""

from collections import Counter

import pytest

from subtile.geometry import Infeasible, plan
from subtile.target import TARGETS
from tests.kernels import random_epilogue, random_solution, solution, verdict_of

NEWER = [name for name in TARGETS if name not in ("gfx942", "gfx950", "gfx1250")]
ONE_OF_EACH = [
    solution("gfx90a bf16 f16 NT 32x32x16 1x1", activation="gelu"),
    solution("gfx90a f64 f64 TN 32x16x8 2x1", split_k=2),
    solution("gfx950 f64 f64 NT 16x32x8 1x1", source_swap=True),
    solution("gfx1100 f16 bf16 NN 32x16x16 1x1", bias="f32", amax=True),
    solution("gfx1151 i8 i32 TN 16x32x32 1x2", tiled_b=True),
    solution("gfx1100 i8 i32 NT 32x32x16 1x1", source_swap=True),  # its columns are stored out of order
    solution("gfx1150 f32 f32 TT 16x8x8 1x1"),
    solution("gfx1201 fp8,bf8 fp8 TN 32x16x32 2x1", split_k=2),
]


@pytest.mark.parametrize("chosen", ONE_OF_EACH, ids=lambda each: f"{each.target}-{each.name}")
def test_each_family_verifies(chosen):
    verdict = verdict_of(chosen)
    assert verdict.passed, verdict.message


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 25))
def test_random_solutions_verify_or_are_refused(first):
    counts = Counter()
    for seed in range(first, first + 25):
        chosen = (random_solution if seed % 4 else random_epilogue)(seed, targets=NEWER, f64=True)
        try:
            plan(chosen)
        except Infeasible as refusal:
            counts[f"refused for {refusal.key}"] += 1
            continue
        verdict = verdict_of(chosen)
        assert verdict.passed, f"seed {seed}, {chosen.name} on {chosen.target}: {verdict.message}"
        counts["verified"] += 1
    print(dict(counts))
    assert counts["verified"] >= 8


@pytest.mark.parametrize(
    ("text", "keys", "key", "words"),
    [
        ("gfx1100 fp8 f32 TN 32x32x32 1x1", {}, "a", "gfx1100 has no fp8"),
        ("gfx1201 xf32 f32 TN 32x32x32 1x1", {}, "a", "gfx1201 has no xf32"),
        ("gfx90a f64 f32 TN 32x32x32 1x1", {}, "d", "f64 inputs"),
        ("gfx90a f64 f64 TN 32x32x32 1x1", {"bias": "f32"}, "bias", "computed in f64"),
        ("gfx1201 f16 f16 TN 32x32x32 1x1", {"mfma": (32, 32, 8)}, "mfma", "16x16x16"),
        ("gfx1201 f16 f16 TN 256x256x32 2x2", {}, "tile", "256 vector registers"),
    ],
)
def test_what_a_target_lacks_is_refused(text, keys, key, words):
    with pytest.raises(Infeasible, match=words) as refusal:
        plan(solution(text, **keys))
    assert refusal.value.key == key
