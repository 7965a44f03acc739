"""A narrow operand beside a 16-bit one. It stays packed until the loop converts it to the other's type."""

from dataclasses import dataclass

from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.format import Decoding, Formats, Scaled, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target import TARGETS
from subtile.target.widening import Widening, widening

SLOTS = 2  # one is multiplied while the next is converted


@dataclass(frozen=True)
class Converted(Decoding):
    widening: Widening
    bits: int
    scaling: Decoding  # which says what scales it has

    converts = True

    @property
    def scale_k(self) -> int:
        return self.scaling.scale_k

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
        """Count the registers converted at once: one instruction's input, or a loaded dword if more."""
        return max(part_registers, 16 // self.bits)

    def vector_instructions(self, tile: WaveTile) -> int:
        dwords = tile.lanes.run * self.bits // 32
        return tile.tiles * tile.steps * (len(self.widening.prepare) + dwords * len(self.widening.convert))


def widening_of(solution: Solution, key: str) -> Widening | None:
    """Find how operand `key` becomes the other's type, if it does."""
    a, b = solution.problem[:2]
    narrow, wide = (a, b) if key == "a" else (b, a)
    return widening(TARGETS[solution.target].arch, narrow, wide)


def choose(solution: Solution, stored: Formats) -> Formats | None:
    for axis, key in enumerate("ab"):
        if (how := widening_of(solution, key)) is None:
            continue
        narrow, wide = stored[axis], stored[1 - axis]
        decoding = Converted(how, narrow.storage.bits, Scaled.of(solution, axis))
        converted = narrow._replace(compute=wide.compute, decoding=decoding)
        return (wide, converted) if axis else (converted, wide)
    return None
