"""Merging code objects gives the very bytes that lld gives for all their kernels."""

import random
from pathlib import Path

import pytest

from subtile.build import jobs
from subtile.build.inputs import Snapshot
from subtile.contract.solution import Solution
from subtile.target import TARGETS
from subtile.toolchain import find_toolchain
from subtile.toolchain.linker import link
from subtile.toolchain.merge import Part, UnknownLayout, merge
from tests.kernels import template_texts

SYSTEM_LLVM = "/usr/lib/llvm-22"
NEEDS_LLVM = pytest.mark.skipif(not Path(SYSTEM_LLVM, "bin/ld.lld").exists(), reason="needs Debian's LLVM 22")


def kernels(target, count, rng):
    """One real kernel under many names and lengths."""
    solution = Solution.of(target, "f16", "f16", "f32", "TN", (32, 32, 32), (1, 1))
    [real] = jobs.unpack(jobs.generate(Snapshot(template_texts(), {}), None, [solution])[0][0])
    names = sorted({f"gemm_{rng.randrange(9)}_{'x' * rng.randrange(40)}{number}" for number in range(count)})
    return [
        real._replace(name=name, code=real.code[: 4 * rng.choice([64, rng.randrange(1, 300)])])
        for name in names
    ]


def linked(chosen, target, path, llvm=None):
    link(chosen, target, find_toolchain(llvm), path)
    return path


def merged(parts, target):
    size, pieces = merge(parts, target)
    data = b"".join(pieces)
    assert len(data) == size
    return data


@pytest.mark.parametrize(
    ("target", "counts", "llvm"),
    [
        *((target, (2, 1), None) for target in TARGETS),
        ("gfx950", (15, 1, 16), None),
        ("gfx950", (128, 100, 77), None),
        pytest.param("gfx942", (5, 30), SYSTEM_LLVM, marks=NEEDS_LLVM),
    ],
)
def test_whole_and_partial_code_objects(tmp_path, target, counts, llvm):
    rng = random.Random(sum(counts))
    every = iter(kernels(target, sum(counts), rng))
    groups = [[next(every) for _ in range(count)] for count in counts]
    parts = [Part(linked(group, target, tmp_path / f"{k}.co", llvm)) for k, group in enumerate(groups)]
    for _ in ("all", "some of the first"):
        expected = linked([kernel for group in groups for kernel in group], target, tmp_path / "all.co", llvm)
        assert merged(parts, target) == expected.read_bytes()
        groups[0] = groups[0][1::2]
        parts[0] = parts[0]._replace(kernels={kernel.name for kernel in groups[0]})


@pytest.mark.slow
def test_every_way_that_sections_fall_on_pages(tmp_path):
    every = kernels("gfx950", 200, random.Random(0))
    whole = linked(every, "gfx950", tmp_path / "whole.co")
    for count in range(1, len(every)):
        part = Part(whole, {kernel.name for kernel in every[:count]})
        assert merged([part], "gfx950") == linked(every[:count], "gfx950", tmp_path / "some.co").read_bytes()


def test_another_layout_is_refused(tmp_path):
    path = linked(kernels("gfx950", 2, random.Random(0)), "gfx950", tmp_path / "a.co")
    path.write_bytes(path.read_bytes().replace(b".gnu.hash", b".gnu.else"))
    with pytest.raises(UnknownLayout):
        merge([Part(path)], "gfx950")
