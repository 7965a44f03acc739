"""Files that commit 5d91e9f stored. Never regenerate them: every release must open them.

`lib/` is its build of `project/`. `timings.json` is from its `subtile bench`, run on the emulator.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import subtile.emulator
from subtile.cli import main
from subtile.index import read_index
from subtile.spec import load_spec
from tests.runtime.kernels import assert_exact, block_scales, dtype_of, integers, operands, product

HERE = Path(__file__).parent / "5d91e9f"
TARGETS = ("gfx942", "gfx950")
SMALL, LARGE = "gemm_bf16_bf16_TN_32x32x64_w1x1", "gemm_bf16_bf16_TN_64x64x64_w2x2"


def solutions_of(target):
    return [entry.info.solution for entry in read_index(HERE / "lib" / target)]


def run_whole_epilogue(lib, kernel):
    """What the kernel gives, and what it should."""
    m, n, k = 35, 20, 288
    a, b = operands(m, n, k, dtype_of(kernel.problem.a), kernel.problem.layout)
    c, options, expected = integers((m, n), dtype_of(kernel.problem.d), "F"), {}, product(a, b)
    if kernel.problem.a == "mxfp4":
        options["scale_a"], options["scale_b"] = scales = block_scales(m, n, k)
        expected = product(a, b, *scales)
    if kernel.epilogue.scale != "none":
        options["scale_a"] = integers((m, 1), np.float32) if kernel.epilogue.scale == "vector" else 1 / 16
        expected = expected * options["scale_a"]
    expected = 2 * expected - c.astype(float)
    if kernel.epilogue.bias != "none":
        options["bias"] = integers((m,), dtype_of(kernel.epilogue.bias))
        expected += options["bias"][:, np.newaxis]
    if kernel.epilogue.activation == "relu":
        expected = np.maximum(expected, 0)
    if kernel.epilogue.activation == "silu":
        expected = 0.5 * expected * (1 + np.tanh(expected / 2))
    if kernel.fragments:
        expected = np.clip(expected, 0, 6)
    found = lib.gemm(a, b, c, 2, -1, solution=kernel.name, activation=kernel.epilogue.activation, **options)
    return found, expected


@pytest.mark.parametrize(("target", "count"), [("gfx942", 5), ("gfx950", 7)])
def test_the_library_opens_and_every_kernel_runs(target, count):
    lib = subtile.Library.open(HERE / "lib", target)
    assert len(lib.solutions) == count
    for kernel in solutions_of(target):
        if kernel.problem.d == "fp8_fnuz":  # that release converted C with an instruction that has an erratum
            with pytest.raises(subtile.emulator.Fault, match="cvt-fp8-vop1-bug"):
                run_whole_epilogue(lib, kernel)
            continue
        found, expected = run_whole_epilogue(lib, kernel)
        if kernel.epilogue.activation == "silu":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)
        else:
            assert_exact(found, expected)


def test_its_preferences_and_timings_still_decide():
    lib = subtile.Library.open(HERE / "lib", "gfx950")
    assert lib.select(4096, 4096, 4096, a="bf16").name == SMALL
    assert lib.select(4096, 4096, 4160, a="bf16").name == LARGE


def test_the_timing_file_opens_whole(capsys):
    words = ["16x16x64", "--target", "gfx950", "--lib", HERE / "lib", "--timings", HERE / "timings.json"]
    assert main(["select", *map(str, words), "--json"]) == 0
    [answer] = json.loads(capsys.readouterr().out)
    assert answer["ranking"] == [
        {"name": SMALL, "basis": "measured", "microseconds": 427},
        {"name": LARGE, "basis": "measured", "microseconds": 1664},
    ]


def test_the_spec_gives_the_same_solutions():
    spec = HERE / "project/specs/released.yaml"
    loaded = load_spec(spec.read_bytes(), spec.name, ())
    released = {solution for target in TARGETS for solution in solutions_of(target)}
    assert {info.solution for info in loaded.solutions.values()} == released
    names = {name for target in TARGETS for name in read_index(HERE / "lib" / target).names()}
    assert {solution.name for solution in released} == names
