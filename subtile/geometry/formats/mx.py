"""MX types: each 32 elements along K share an E8M0 scale, which the instruction itself applies."""

from dataclasses import dataclass

from subtile.contract.solution import Solution
from subtile.geometry.formats.format import Decoding, Formats, Scaled


@dataclass(frozen=True)
class UnitScales(Decoding):
    """Scales of 1 for a plain operand beside an MX one, since the instruction takes scales for both."""

    @property
    def constants(self) -> int:
        return 1


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if not any(each.storage.scaling for each in stored):
        return None
    a, b = (
        each._replace(decoding=Scaled.of(solution, axis) if each.storage.scaling else UnitScales())
        for axis, each in enumerate(stored)
    )
    return a, b
