"""How a wave reads its fragments from an operand's LDS image.

A *fragment* is one MMA tile's rows for one step of K, in the registers that the instruction takes.
"""

from enum import Enum
from typing import NamedTuple

from subtile.base import memo
from subtile.geometry.arithmetic import LANE_BYTES, Index, power_of_two_factor
from subtile.geometry.image import Field, Image, best_swizzle
from subtile.target import Target
from subtile.target.atom import Lanes

TRANSPOSED_BYTES = {16: 8, 8: 8, 6: 12, 4: 8}  # that a lane reads, by the bits of an element
TRANSPOSED_LANES = 16  # lanes that exchange their items in a transposed read
NARROW_BANKS = 32


class Route(Enum):
    ROWS = "rows"  # K is contiguous: a lane reads its runs whole
    TRANSPOSED = "transposed"  # it is not, and the hardware transposes while it reads
    PERMUTED = "permuted"  # it is not: a lane reads one K of several tiles, and v_perm sorts them
    ELEMENTS = "elements"  # each element goes to a register of its own


class Read(NamedTuple):
    line: int  # added to the lane's
    column: int
    width: int
    register: int  # the first that it loads, within the fragment or, if permuted, the temporaries


class LocalRead(NamedTuple):
    route: Route
    lanes: Lanes
    bits: int
    k_contiguous: bool
    waves: int  # along this operand's rows
    tiles: int  # MMA tiles of one wave
    interleave: int  # tiles whose rows alternate, so that a lane holds neighbouring rows
    steps: int  # of one wave
    waves_k: int = 1
    widest: int = LANE_BYTES  # of a read along K

    @property
    def unit(self) -> int:
        """Tiles whose fragments are read together."""
        return self.interleave if self.route is Route.PERMUTED else 1

    @property
    def temporaries(self) -> int:
        if self.route is not Route.PERMUTED:
            return 0
        return self.lanes.runs * self.lanes.run * self._permuted_registers

    @property
    def _permuted_registers(self) -> int:
        return max(1, self.interleave * self.bits // 32)

    def tile_row(self, tile: int) -> int:
        return tile // self.interleave * self.interleave * self.lanes.rows + tile % self.interleave

    def wave_row(self, wave: Index) -> Index:
        return wave * self.tiles * self.lanes.rows

    def lane_position(self, wave: Index, lane: Index, wave_k: Index = 0) -> tuple[Index, Index]:
        """Find the line and column at which a lane starts, for the wave at these places in the group."""
        row = self.lanes.row(lane) * self.interleave
        k = wave_k * self.steps * self.lanes.step_k + self.lanes.k(lane)
        if self.route is Route.TRANSPOSED:
            items = 8 * TRANSPOSED_BYTES[self.bits] // self.bits
            fetched = lane % TRANSPOSED_LANES * items
            row = row // TRANSPOSED_LANES * TRANSPOSED_LANES + fetched % TRANSPOSED_LANES
            k += fetched // TRANSPOSED_LANES
        return self._position(self.wave_row(wave) + row, k)

    def reads(self, tile: int, step: int) -> list[Read]:
        """List the reads of one unit of fragments."""
        lanes, row = self.lanes, self.tile_row(tile)
        if self.route is Route.ROWS:
            width = power_of_two_factor(lanes.run * self.bits // 8, self.widest)
            return self._run_pieces(row, step, width)
        if self.route is Route.TRANSPOSED:
            return self._run_pieces(row, step, TRANSPOSED_BYTES[self.bits])
        ks = [
            step * lanes.step_k + lanes.k(0, run) + k for run in range(lanes.runs) for k in range(lanes.run)
        ]
        stride = self._permuted_registers if self.route is Route.PERMUTED else lanes.register_bits // 32
        width = self.unit * self.bits // 8
        return [Read(*self._position(row, k), width, index * stride) for index, k in enumerate(ks)]

    def _run_pieces(self, row: int, step: int, width: int) -> list[Read]:
        run_bytes, reads = self.lanes.run * self.bits // 8, []
        for run in range(self.lanes.runs):
            line, column = self._position(row, step * self.lanes.step_k + self.lanes.k(0, run))
            for byte in range(0, run_bytes, width):
                register = (run * run_bytes + byte) // 4
                if self.k_contiguous:
                    reads.append(Read(line, column + byte, width, register))
                else:
                    reads.append(Read(line + byte * 8 // self.bits, column, width, register))
        return reads

    def _position(self, row: Index, k: Index) -> tuple[Index, Index]:
        bits = image_bits(self.bits, self.k_contiguous)
        return (row, k * bits // 8) if self.k_contiguous else (k, row * bits // 8)


def image_bits(bits: int, k_contiguous: bool) -> int:
    """Count an element's share of the image. A transposed read of 12 bytes must start on 16."""
    return 8 if bits == 6 and not k_contiguous else bits


def choose_route(target: Target, lanes: Lanes, bits: int, k_contiguous: bool) -> Route:
    if lanes.register_bits != bits or (bits >= 32 and not k_contiguous):
        return Route.ELEMENTS
    if k_contiguous:
        return Route.ROWS
    # A transposed read hands 16 lanes a few bytes of K each, of 16 neighbouring rows.
    whole_reads = lanes.run * bits >= 8 * TRANSPOSED_BYTES[bits] and lanes.rows >= TRANSPOSED_LANES
    return Route.TRANSPOSED if target.transposed_reads and whole_reads else Route.PERMUTED


def without_conflicts(target: Target, local: LocalRead, image: Image) -> Image:
    """Swizzle the image so that these reads meet the fewest bank conflicts."""
    # Bank patterns repeat from tile to tile, so one search serves a whole sweep.
    pattern = local._replace(waves=1, tiles=local.interleave, steps=1, waves_k=1)
    return image._replace(swizzle=_swizzle_for(target, pattern, image._replace(lines=0, panels=0)))


@memo.per_kernel
def _swizzle_for(target: Target, local: LocalRead, image: Image) -> tuple[Field, ...]:
    reads = local.reads(0, 0)
    width = 1 << (reads[0].width - 1).bit_length()
    if image.width < LANE_BYTES:
        return ()
    banks = target.lds_read_banks if width >= 8 else NARROW_BANKS
    if width == LANE_BYTES:
        phases: tuple[tuple[int, ...], ...] = target.wide_read_phases
    else:
        phases = (tuple(range(min(32, banks * 4 // width))),)
    positions = [[local.lane_position(0, lane) for lane in phase] for phase in phases]
    offsets = [
        [image.address(line + read.line, column + read.column) for line, column in phase]
        for read in reads[:3]
        for phase in positions
    ]
    return best_swizzle(offsets, width, banks, image.width)
