"""Geometries drawn over the keys that shape subtiles: each verifies, or is refused with the rule."""

from collections import Counter
from functools import cache

import pytest

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract.solution import DEFAULTS
from subtile.geometry import Infeasible, plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.geometry.drawn import TAG_TEMPLATES, random_geometry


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


def outcome(seed):
    """A refusal blames a key that was pinned. Without those that are blamed, the rest must verify."""
    candidate, found = random_geometry(seed), "verified"
    while True:
        try:
            plan(candidate)
        except Infeasible as refusal:
            if refusal.key in ("tile", "layout"):
                assert any(word in refusal.rule for word in ("LDS", "registers", "transposed", "dwords"))
                return "refused"
            assert candidate.key(refusal.key) != DEFAULTS[refusal.key], f"{candidate.name}: {refusal}"
            candidate, found = candidate.with_keys(**{refusal.key: None}), "verified without a refused key"
        else:
            return verifies(candidate) and found


def test_a_few_random_geometries():
    assert "refused" not in map(outcome, range(1000, 1003))


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_many_random_geometries(first):
    counts = Counter(map(outcome, range(first, first + 50)))
    print(dict(counts))
    assert counts["verified"] >= 15
    assert counts["refused"] <= 10
