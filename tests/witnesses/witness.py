"""What every witness has: a recipe for Triton, a committed binary, and a problem with a known answer."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from subtile.emulator import launch
from tests.emulator.harness import wave_size

BINARIES = Path(__file__).parent / "binaries"
LDS_SIZES = BINARIES / "lds_bytes.json"
"""Triton leaves the LDS size out of the code object."""

TYPES = {
    "fp64": np.float64,
    "fp32": np.float32,
    "xf32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
    **{f"{sign}{8 * size}": np.dtype(f"{sign}{size}").type for sign in "iu" for size in (1, 2, 4, 8)},
}


class WrongResult(AssertionError):
    pass


class Recipe(NamedTuple):
    function: str
    signature: list[str]
    constants: dict
    options: dict
    aligned: bool = True
    buffers: bool = True
    async_copy: bool | None = None
    expert: bool = False
    """Whether gfx1250 is in its expert scheduling mode."""


class Problem(NamedTuple):
    grid: tuple[int, int, int]
    args: list
    result: np.ndarray
    expected: np.ndarray
    tolerance: float = 0


@functools.cache
def binary(witness):
    lds_bytes = json.loads(LDS_SIZES.read_text())[witness.name]
    return (BINARIES / f"{witness.name}.hsaco").read_bytes(), lds_bytes


def check(witness, compiled=None, **options):
    """Runs a witness, and raises unless it gives NumPy's answer."""
    code, lds_bytes = compiled or binary(witness)
    problem = witness.problem(np.random.default_rng(0))
    block = (wave_size(witness.target) * witness.waves, 1, 1)
    # Triton's LLVM is older than the fix that waits for this.
    options = {"hidden_arguments": True, "unchecked": ["expert-mode-load-overwrites"], **options}
    executed = launch(
        code, witness.recipe().function, problem.grid, block, problem.args, lds_bytes, **options
    )
    wide = np.int64 if problem.result.dtype.kind in "iu" else np.float64
    result, expected = (
        x.astype(problem.result.dtype).astype(wide) for x in (problem.result, problem.expected)
    )
    wrong = ~np.isclose(result, expected, problem.tolerance, problem.tolerance, equal_nan=True)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise WrongResult(f"{wrong.sum()} items differ; at {first}, {result[first]} is not {expected[first]}")
    return executed
