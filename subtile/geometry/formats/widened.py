"""Operands of the vector ALU: each element is read into a register of its own, and widened there."""

from dataclasses import dataclass

from subtile.contract.solution import Solution
from subtile.geometry.formats.format import Decoding, Formats, OperandFormat
from subtile.geometry.infeasible import Infeasible
from subtile.target import TARGETS, Arch, Element
from subtile.target.elements import sum_type


@dataclass(frozen=True)
class Widened(Decoding):
    arch: Arch
    storage: Element


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if solution.mfma != "none":
        return None
    a, b = (each.storage for each in stored)
    if a.block_scaled or b.block_scaled or "xf32" in (a.name, b.name):
        raise Infeasible("mfma", "MX types and xf32 exist only in matrix instructions")
    if not a.suffix_with(b):
        raise Infeasible("b", f"{a.name} cannot be multiplied by {b.name}", a.name)
    for key in ("tiled_b", "source_swap"):
        if getattr(solution, key):
            raise Infeasible(key, "it applies to matrix instructions, not to `mfma: none`", "false")
    arch = TARGETS[solution.target].arch
    return _widened(arch, a), _widened(arch, b)


def _widened(arch: Arch, storage: Element) -> OperandFormat:
    compute = sum_type(storage)
    return OperandFormat(storage, compute, compute.bits, False, Widened(arch, storage))
