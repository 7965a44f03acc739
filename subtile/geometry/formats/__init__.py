"""The formats of a solution's operands. A and B go through the same code, and may differ in all respects."""

from subtile.contract.solution import Solution
from subtile.geometry.formats import block_scaled, converted, large_groups, mx, row_scales, widened
from subtile.geometry.formats.format import Decoding, Formats, OperandFormat, WaveTile, plain
from subtile.target import ELEMENTS

__all__ = ["Decoding", "Formats", "OperandFormat", "WaveTile", "choose_formats"]

# Each takes a solution and its plain formats. It returns its own, or None if the solution is not its kind,
# and raises `Infeasible` for keys that it cannot go with. The first that answers decides.
FORMATS = (
    block_scaled.choose,
    widened.choose,
    large_groups.choose,
    converted.choose,
    row_scales.choose,
    mx.choose,
)


def choose_formats(solution: Solution) -> Formats:
    problem = solution.problem
    stored = plain(ELEMENTS[problem.a], problem.tiled_a), plain(ELEMENTS[problem.b], problem.tiled_b)
    return next(filter(None, (choose(solution, stored) for choose in FORMATS)), stored)
