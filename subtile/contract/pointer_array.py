"""Batches whose matrices may lie anywhere: `a`, `b`, `c` and `d` each point to an array of their addresses.

A host may add an offset to every address of an array. Scales, biases and other matrices keep their strides.
"""

from collections.abc import Iterator

from subtile.contract.arguments import KIND_SHIFT, Argument, Source, argument
from subtile.contract.formats import scale_arrays
from subtile.contract.operation import Conflict
from subtile.contract.solution import DEFAULTS, Solution

MATRICES = ("d", "c", "a", "b")  # in the order of their arguments
# Later hipBLASLts give one kernel both forms of batch, and tell it which in the top bits of `gemm_info`.
OF_POINTERS = 3 << KIND_SHIFT


def offset_arguments(unit: str) -> Iterator[Argument]:
    """Declare the two words of each array's signed offset, which counts each `byte` or `element`."""
    for name in MATRICES:
        for half in ("", "_high"):
            yield argument(f"{unit}_offset_{name}{half}", "u32", Source.CONSTANT)


def pointer_array_conflicts(solution: Solution) -> Iterator[Conflict]:
    if not solution.problem.pointer_array:
        return
    for key in ("grouped", "tiled_a", "tiled_b", "bias_gradient"):
        if solution.key(key) != DEFAULTS[key]:
            yield Conflict(key, "it cannot go with `pointer_array`")
    if any(scale_arrays(solution)):
        yield Conflict("pointer_array", "scales along K need a strided batch", "false")
