"""An operand that stays as it is stored until the loop converts it to the type that is multiplied."""

from dataclasses import dataclass

from subtile.contract.formats import formats_of
from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.format import Decoding, Formats, OperandFormat, Scaled, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target import ELEMENTS, TARGETS
from subtile.target.conversion import Conversion
from subtile.target.narrowing import narrowing
from subtile.target.widening import widening

SLOTS = 2  # one is multiplied while the next is converted


@dataclass(frozen=True)
class Converted(Decoding):
    conversion: Conversion
    bits: int
    scaling: Decoding  # which says what scales it has

    converts = True

    @property
    def scale_k(self) -> int:
        return self.scaling.scale_k

    @property
    def k_multiple(self) -> int:
        return self.scaling.k_multiple

    @property
    def constants(self) -> int:
        return len(self.conversion.constants)

    def scales(self, tile: WaveTile) -> DirectRead | None:
        return self.scaling.scales(tile)

    def scratch(self, tile: WaveTile) -> int:
        if tile.lanes.run * self.bits < 32:
            least = tile.lanes.step_k * 32 // (tile.lanes.run * self.bits)
            raise Infeasible(
                "tile", f"a lane reads whole dwords, so a wave's K must be a multiple of {least}"
            )
        return self.conversion.temporaries + self.conversion.prepared + self.converted_registers(tile)

    def converted_registers(self, tile: WaveTile) -> int:
        return SLOTS * self.slot_registers(tile.lanes.registers // tile.depth)

    def slot_registers(self, part_registers: int) -> int:
        """Count the registers converted at once: one instruction's input, or one conversion's if more."""
        return max(part_registers, self.conversion.results)

    def vector_instructions(self, tile: WaveTile) -> int:
        prepare, convert = self.conversion[:2]
        each = len(prepare) + tile.lanes.registers // self.conversion.results * len(convert)
        return tile.tiles * tile.steps * each


@dataclass(frozen=True)
class Held(Converted):
    """A B beside an A that is converted too. The multiplies go in A's order, so a whole step of B is kept."""

    converts = False

    def converted_registers(self, tile: WaveTile) -> int:
        return tile.tiles * tile.lanes.registers


def conversion_of(solution: Solution, axis: int) -> Conversion | None:
    """Find how an operand becomes the type that is multiplied, if that is another."""
    problem, target = solution.problem, TARGETS[solution.target]
    stored, wanted = problem.key("ab"[axis]), problem.compute_types[axis]
    by_f32 = formats_of(problem)[axis] is not None and not ELEMENTS[stored].scaling
    return widening(target.arch, stored, wanted, by_f32) or narrowing(stored, wanted)


def converted(solution: Solution, axis: int, own: OperandFormat, kind: type[Converted]) -> OperandFormat:
    if (how := conversion_of(solution, axis)) is None:
        return own
    decoding = kind(how, own.storage.bits, Scaled.of(solution, axis))
    return own._replace(compute=ELEMENTS[solution.problem.compute_types[axis]], decoding=decoding)


def choose(solution: Solution, stored: Formats) -> Formats | None:
    a = converted(solution, 0, stored[0], Converted)
    b = converted(solution, 1, stored[1], Held if a.decoding.converts else Converted)
    return None if (a, b) == stored else (a, b)
