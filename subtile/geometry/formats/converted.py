"""A narrow operand beside a 16-bit one. It stays packed until the loop converts it to the other's type."""

from dataclasses import dataclass

from subtile.contract.formats import GROUP_SHIFT, GROUPS_A
from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.format import Decoding, Formats, WaveTile
from subtile.geometry.formats.mx import MxScales
from subtile.geometry.infeasible import Infeasible
from subtile.target import ELEMENTS, TARGETS
from subtile.target.widening import Widening, widening

SLOTS = 2  # one is multiplied while the next is converted


@dataclass(frozen=True)
class GroupScales(Decoding):
    """A scale and a zero point for each group of u4. No lane's run is longer than the smallest group."""

    gated: bool

    @property
    def k_multiple(self) -> int:
        return GROUPS_A.k_per_item

    def scales(self, tile: WaveTile) -> DirectRead:
        read = DirectRead.of_scales(GROUPS_A, tile.lanes, tile.tiles, tile.steps)
        return read._replace(gated=self.gated, k_shift=GROUP_SHIFT)


@dataclass(frozen=True)
class Converted(Decoding):
    widening: Widening
    bits: int
    scaling: Decoding  # which says what scales it has

    converts = True

    @property
    def k_multiple(self) -> int:
        return self.scaling.k_multiple

    @property
    def constants(self) -> int:
        return len(self.widening.constants)

    def scales(self, tile: WaveTile) -> DirectRead | None:
        return self.scaling.scales(tile)

    def scratch(self, tile: WaveTile) -> int:
        if tile.lanes.run * self.bits < 32:
            least = tile.lanes.step_k * 32 // (tile.lanes.run * self.bits)
            raise Infeasible(
                "tile", f"a lane reads whole dwords, so a wave's K must be a multiple of {least}"
            )
        slots = SLOTS * self.slot_registers(tile.lanes.registers // tile.depth)
        return slots + self.widening.temporaries + self.widening.prepared

    def slot_registers(self, part_registers: int) -> int:
        """What is converted at once: one instruction's input, or a loaded dword if that is more."""
        return max(part_registers, 16 // self.bits)

    def vector_instructions(self, tile: WaveTile) -> int:
        dwords = tile.lanes.run * self.bits // 32
        return tile.tiles * tile.steps * (len(self.widening.prepare) + dwords * len(self.widening.convert))


def widening_of(solution: Solution, key: str) -> Widening | None:
    """How operand `key` becomes the other's type, if it does."""
    narrow, wide = (
        (solution.problem.a, solution.problem.b) if key == "a" else (solution.problem.b, solution.problem.a)
    )
    return widening(TARGETS[solution.target].arch, narrow, wide)


def choose(solution: Solution, stored: Formats) -> Formats | None:
    for axis, key in enumerate("ab"):
        if (how := widening_of(solution, key)) is None:
            continue
        narrow, wide = stored[axis], stored[1 - axis]
        decoding = Converted(how, narrow.storage.bits, _scaling(solution, key))
        converted = narrow._replace(compute=wide.compute, decoding=decoding)
        return (wide, converted) if axis else (converted, wide)
    return None


def _scaling(solution: Solution, key: str) -> Decoding:
    element = ELEMENTS[solution.key(key)]
    if element.bits == 8:
        return Decoding()
    if element.name == "u4" and key == "b":
        raise Infeasible("b", "u4 is for weights, which are A")
    if solution.problem.layout["ab".index(key)] != "TN"["ab".index(key)]:
        raise Infeasible("layout", f"{element.name} needs its K contiguous", "TN")
    return MxScales.of(solution, key) if element.is_mx else GroupScales(solution.epilogue.gate)
