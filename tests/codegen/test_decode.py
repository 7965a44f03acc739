"""K split among a workgroup's waves, and operands that skip LDS."""

import pytest

from subtile.geometry import Infeasible, plan
from tests.kernels import as_decode, code_of, random_epilogue, solution, verdict_of

BOTH_DIRECT = {"read_a": "direct", "read_b": "direct"}


def slow(text, **keys):
    return pytest.param(solution(text, **keys), marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "candidate",
    [
        solution("gfx942 bf16 bf16 TN 16x16x64 1x1", waves_k=2, read_a="direct", stream_k=True),
        solution("gfx1201 i8 i32 NT 16x16x48 1x1", waves_k=3, tiled_a=True),
        slow("gfx950 bf16 bf16 TN 32x16x256 1x1", waves_k=4, tiled_a=True, read_b="direct", split_k=3),
        slow("gfx1100 i8 i32 TN 32x16x64 1x1", waves_k=2, **BOTH_DIRECT),  # two chunks in a run
        slow("gfx950 f16 f32 NN 128x128x128 1x1", waves_k=4),  # sums in AGPRs, added in rounds
        slow("gfx90a f64 f64 TN 32x16x16 1x1", waves_k=2, **BOTH_DIRECT),
        slow("gfx950 mxfp4 bf16 TN 32x32x512 1x1", waves_k=4, tiled_a=True),
        slow("gfx950 mxfp6 f32 TN 16x16x256 1x1", waves_k=2, **BOTH_DIRECT),
        slow(
            "gfx950 f16 f16 TN 32x16x128 2x1",
            waves_k=2,
            tiled_a=True,
            gate=True,
            activation="silu",
            amax=True,
        ),
        slow("gfx942 f16 f16 TN 16x32x64 1x2", waves_k=2, bias="f32", bias_gradient="a", split_k=2),
        slow("gfx950 bf16 bf16 TN 16x16x128 1x1", waves_k=2, stream_k=True, amax=True, **BOTH_DIRECT),
        slow("gfx942 bf16 bf16 TN 32x16x128 1x1", waves_k=4, tiled_a=True, grouped="experts"),
    ],
    ids=lambda candidate: f"{candidate.target}-{candidate.name}",
)
def test_decode_kernels_verify(candidate):
    verdict = verdict_of(candidate)
    assert verdict.passed, verdict.message


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 100, 20))
def test_random_decode_kernels_verify_or_are_refused(first):
    verified = 0
    for seed in range(first, first + 20):
        candidate = as_decode(
            random_epilogue(5 * seed, targets=("gfx950", "gfx942", "gfx1100", "gfx1201")), seed
        )
        try:
            verdict = verdict_of(candidate)
        except Infeasible:
            continue
        assert verdict.passed, f"seed {seed}, {candidate.name} on {candidate.target}: {verdict.message}"
        verified += 1
    assert verified >= 5


@pytest.mark.parametrize("target", ["gfx950", "gfx1100", "gfx1201"])
def test_a_kernel_whose_operands_both_skip_lds_has_none(target):
    candidate = solution(f"{target} f16 f16 TN 32x32x64 2x1", **BOTH_DIRECT)
    assert plan(candidate).info.resources.lds_bytes == 0
    assert not any(word in code_of(candidate) for word in ("s_barrier", " ds_"))


def test_only_the_waves_that_own_results_have_workspace():
    alone = solution("gfx950 bf16 bf16 TN 32x16x256 2x1", split_k=2)
    one, four = plan(alone).info, plan(alone.with_keys(waves_k=4)).info
    assert four.resources.threads == 4 * one.resources.threads
    assert four.workspace_per_tile == one.workspace_per_tile == 2 * 32 * 16 * 4


@pytest.mark.parametrize(
    ("text", "keys", "key", "words"),
    [
        ("bf16 bf16 TN 64x64x256 2x2", {"waves_k": 8}, "waves_k", "1 to 4"),
        ("bf16 bf16 TN 16x16x64 1x1", {"waves_k": 3}, "tile", "1x1x3"),
        ("bf16 bf16 NN 16x16x64 1x1", {"read_a": "direct"}, "read_a", "K is contiguous"),
        ("f32 f32 TN 16x16x16 1x1", {"read_b": "direct", "mfma": "none"}, "read_b", "vector ALU"),
        (
            "bf16 bf16 TN 16x16x64 1x1",
            {"read_a": "direct", "local_read_a": "1x1"},
            "local_read_a",
            "registers",
        ),
        ("bf16 bf16 TN 16x16x64 1x1", {"lds_buffers": 2, **BOTH_DIRECT}, "lds_buffers", "neither"),
        (
            "bf16 bf16 TN 16x16x64 1x1",
            {"tiled_a": True, "bias": "f32", "bias_gradient": "a"},
            "bias_gradient",
            "plain",
        ),
    ],
)
def test_refusals_name_the_key(text, keys, key, words):
    with pytest.raises(Infeasible, match=words) as refusal:
        plan(solution(f"gfx950 {text}", **keys))
    assert refusal.value.key == key
