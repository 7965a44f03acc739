"""Every weakened wait, barrier, nop and guard faults on the emulator, or was needless on the paths run."""

import random
from collections import Counter

import pytest

from subtile.target import TARGETS
from tests.assurance.llvm_oracle import needs_llvm
from tests.assurance.mutation import Subject, tally
from tests.assurance.subjects import NEWER_TARGETS, REPRESENTATIVE
from tests.kernels import solution

DEPTHS = [
    solution(f"{target} bf16 f32 TN 64x32x64 2x1", lds_buffers=buffers)
    for target in ("gfx950", "gfx942")
    for buffers in (1, 2, 3, 4)
]
FULL_SIZE = [
    solution("gfx950 bf16 bf16 TN 256x256x64 2x2"),
    solution("gfx950 mxfp4 bf16 TN 256x256x256 2x2"),
    solution("gfx942 bf16 bf16 TN 256x224x64 2x2"),
]
HANDING_OVER = [
    solution(f"{target} f16 f16 TN 16x32x32 1x2", split_k=2)
    for target in ("gfx1201", "gfx1100", "gfx90a", "gfx1250")
]
DECODING = [
    solution("gfx942 bf16 f32 TN 32x16x128 1x1", waves_k=2, read_a="direct"),
    solution("gfx1201 f16 f16 TN 16x16x64 1x1", waves_k=2, tiled_a=True, read_b="direct"),
]
SHORT_LOOPS = ("iterations-1", "iterations-2", "iterations-3")


def name_of(each):
    return f"{each.target}-{each.name}"


@pytest.mark.parametrize("built", DEPTHS, ids=name_of)
def test_each_prefetch_depth_is_safe_for_short_loops_and_needs_its_waits(built):
    subject = Subject(built, problems=SHORT_LOOPS)  # which runs it unchanged, with the checks on
    loop = subject.between(".Lmain_loop:", ".Ltail:")
    for kind in ("vmcnt loosened", "lgkmcnt loosened"):
        mutants = [each for each in subject.mutants() if each.kind == kind and each.position in loop]
        assert any(subject.judge([each])[each] == "caught" for each in mutants), kind


@needs_llvm
@pytest.mark.parametrize("built", REPRESENTATIVE[2:4], ids=name_of)
def test_a_sample_of_mutants_is_caught_or_needless(built):
    subject = Subject(built, problems=("iterations-2", "iterations-5", "odd-strides"))
    counts, disputes = tally(subject, random.Random(0).sample(subject.mutants(), 25))
    assert not disputes
    assert len({kind for kind, outcome in counts if outcome == "caught"}) >= 3


@pytest.mark.parametrize(
    ("target", "counters"),
    [
        ("gfx1100", ("vmcnt", "lgkmcnt")),
        ("gfx1201", ("loadcnt", "dscnt", "kmcnt")),
        ("gfx1250", ("tensorcnt", "xcnt", "dscnt")),
    ],
)
def test_an_rdna_kernel_needs_each_kind_of_wait(target, counters):
    subject = Subject(solution(f"{target} f16 f16 TN 32x32x32 2x1"), problems=["iterations-3"])
    for kind in ("barrier dropped", "guard dropped", *(f"{name} loosened" for name in counters)):
        mutants = [each for each in subject.mutants() if each.kind == kind]
        assert any(map(subject.fault, mutants)), kind


@needs_llvm
@pytest.mark.slow
def test_a_dropped_guard_that_the_emulator_misses_is_reported(monkeypatch):
    subject = Subject(solution("gfx1201 f16 f16 TN 16x16x16 1x1"), problems=["iterations-1"])
    guard = next(each for each in subject.mutants() if each.kind == "guard dropped" and subject.fault(each))
    monkeypatch.setattr(subject, "fault", lambda *_: None)
    assert "guard dropped: ESCAPED" in tally(subject, [guard])[1][0]


def test_an_unsafe_mutant_that_the_emulator_misses_is_reported(monkeypatch):
    subject = Subject(DEPTHS[1], problems=["iterations-3"])
    monkeypatch.setattr(subject, "fault", lambda *_: None)
    _, disputes = tally(subject, [each for each in subject.mutants() if not each.kind.startswith("nop")])
    for kind in ("barrier dropped", "vmcnt loosened", "lgkmcnt loosened"):
        assert any(f"{kind}: ESCAPED" in dispute for dispute in disputes)


@pytest.fixture(scope="module")
def totals():
    """Printed after the last test; `pytest -s` shows it."""
    counts = Counter()
    yield counts
    print("", *(f"{count:5} {', '.join(key)}" for key, count in sorted(counts.items())), sep="\n")


@needs_llvm
@pytest.mark.slow
@pytest.mark.parametrize(
    "built", REPRESENTATIVE + DEPTHS + FULL_SIZE + NEWER_TARGETS + HANDING_OVER + DECODING, ids=name_of
)
def test_every_mutant_is_caught_or_needless(built, totals):
    for part in range(2 if built.tuning.split_k > 1 else 1):
        subject = Subject(built, part)
        counts, disputes = tally(subject, subject.mutants())
        totals.update({(TARGETS[built.target].arch.name, *key): count for key, count in counts.items()})
        assert not disputes
        outcomes = {outcome for _, outcome in counts}
        assert "caught" in outcomes
        assert "not reached" not in outcomes
