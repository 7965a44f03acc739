"""Operands of the vector ALU: each element is read into a register of its own, and widened there."""

from dataclasses import dataclass

from subtile.contract.solution import Solution
from subtile.geometry.formats.format import Decoding, Formats, OperandFormat, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target import TARGETS, Arch, Element, matrix_ops
from subtile.target.elements import accumulator_type


@dataclass(frozen=True)
class Widened(Decoding):
    arch: Arch
    storage: Element

    def vector_instructions(self, tile: WaveTile) -> int:
        return tile.tiles * tile.steps * tile.lanes.run if self.storage.bits < 32 else 0


def on_vector_alu(solution: Solution) -> bool:
    """Choose the vector ALU where the spec asks, and for f32 or f64 where no matrix instruction can."""
    if solution.tuning.mfma is None and solution.problem.a == solution.problem.b in ("f32", "f64"):
        return not matrix_ops(solution.target, solution.problem.a, solution.problem.b)
    return solution.tuning.mfma == "none"


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if not on_vector_alu(solution):
        return None
    a, b = (each.storage for each in stored)
    if a.is_mx or b.is_mx or "xf32" in (a.name, b.name):
        raise Infeasible("mfma", "MX types and xf32 exist only in matrix instructions")
    if solution.problem.compute != "none":
        raise Infeasible("compute", "it applies to matrix instructions, not to the vector ALU", "none")
    if not a.suffix_with(b):
        raise Infeasible("b", f"{a.name} cannot be multiplied by {b.name}", a.name)
    for key in ("tiled_a", "tiled_b", "source_swap"):
        if solution.key(key):
            raise Infeasible(key, "it applies to matrix instructions, not to the vector ALU", "false")
    arch = TARGETS[solution.target].arch
    return _widened(arch, a), _widened(arch, b)


def _widened(arch: Arch, storage: Element) -> OperandFormat:
    compute = accumulator_type(storage)
    return OperandFormat(storage, compute, compute.bits, False, Widened(arch, storage))
