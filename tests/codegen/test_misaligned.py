"""Lines that do not start on 4 bytes run in a pipelined loop, and not in the tail one."""

import re
from collections import Counter

import pytest

from subtile.cycles.operations import IssueKind
from subtile.geometry import plan
from subtile.tune.profiling import record_kernel
from tests.kernels import code_object_of, code_of, solution, verdict_of

LARGE = solution("gfx950 bf16 bf16 TN 256x256x64 2x2")


def test_a_loop_through_registers_takes_an_odd_leading_dimension():
    candidate = solution("gfx942 bf16 bf16 TN 32x32x32 1x1")
    steps = record_kernel(plan(candidate).info, code_object_of(candidate), 6 * 32 + 1)[0].waves[0]
    runs = Counter(step.operation.address for step in steps if step.operation.kind is IssueKind.MFMA)
    assert runs[max(runs)] == 1, "the tail loop, which comes last, has only the tail"
    assert runs.total() == 7 * 8


def test_the_unaligned_loop_loads_each_row_for_two_tiles_at_once():
    unaligned = code_of(LARGE).partition(".Lunaligned_loop:")[2].partition(".Ltail:")[0]
    offsets = re.findall(r"buffer_load_dwordx4 \S+ (v\d+),", unaligned)
    assert len(offsets) == 32 and " lds" not in unaligned
    assert offsets[::2] == offsets[1::2]


@pytest.mark.parametrize(
    "text",
    [
        "gfx950 bf16 bf16 TN 128x128x64 2x2",
        "gfx950 mxfp8 bf16 TN 256x256x128 2x2",
        "gfx942 bf16 bf16 TN 256x224x64 2x2",
    ],
)
def test_other_kernels_have_no_unaligned_loop(text):
    assert plan(solution(text)).unaligned is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "candidate",
    [
        LARGE,
        LARGE.with_keys(layout="NT", stream_k=True),
        LARGE.with_keys(tile=(256, 128, 64), split_k=2, gate=True, activation="silu"),
        LARGE.with_keys(tile=(256, 128, 64), grouped="experts"),
        LARGE.with_keys(tile=(256, 128, 128), waves=(1, 4), tiled_b=True),
        solution("gfx950 fp8 bf16 TN 256x128x128 2x2"),
    ],
    ids=lambda candidate: candidate.name,
)
def test_kernels_with_an_unaligned_loop_verify(candidate):
    assert plan(candidate).unaligned
    verdict = verdict_of(candidate)
    assert verdict.passed, verdict.message
