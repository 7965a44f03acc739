"""Geometries drawn over the keys that shape subtiles: each verifies, or is refused with the rule."""

import random
from collections import Counter
from functools import cache

import pytest

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract.solution import DEFAULTS
from subtile.geometry import Infeasible, plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.geometry.drawn import TAG_TEMPLATES, random_geometry, with_random_geometry
from tests.kernels import random_format, random_solution


@cache
def generator():
    return Generator(builtin_texts() | TAG_TEMPLATES, {})


def verifies(candidate):
    code_object = build_code_object(
        listing(generator().render(candidate), candidate.target), candidate.target
    )
    verdict = verify_kernel(plan(candidate).info, code_object)
    assert verdict.passed, f"{candidate.name} on {candidate.target}: {verdict.message}"
    return True


def outcome(candidate):
    """A refusal blames a key that was pinned. Without those that are blamed, the rest must verify."""
    found = "verified"
    while True:
        try:
            plan(candidate)
        except Infeasible as refusal:
            if refusal.key in ("tile", "layout"):
                rules = "LDS", "registers", "transposed", "dwords", "shape 1x32x2", "shape 32x1x2"
                assert any(word in refusal.rule for word in rules)
                return "refused"
            assert candidate.key(refusal.key) != DEFAULTS[refusal.key], f"{candidate.name}: {refusal}"
            candidate, found = (
                candidate.with_keys(**{refusal.key: DEFAULTS[refusal.key]}),
                "verified without a refused key",
            )
        else:
            return verifies(candidate) and found


def test_a_few_random_geometries():
    assert "refused" not in map(outcome, map(random_geometry, (1000, 1001)))


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_many_random_geometries(first):
    counts = Counter(map(outcome, map(random_geometry, range(first, first + 50))))
    print(dict(counts))
    assert counts["verified"] >= 20
    assert counts["refused"] <= 10


@pytest.mark.slow
@pytest.mark.parametrize("base_of", [random_format, random_solution])
def test_geometries_go_with_every_format_and_schedule(base_of):
    counts = Counter()
    for seed in range(40):
        try:
            planned = plan(base_of(seed))
        except Infeasible:
            continue
        counts[outcome(with_random_geometry(planned.solution, planned.mma.shape, random.Random(seed)))] += 1
    print(dict(counts))
    assert counts.total() - counts["refused"] >= 20
