"""How a wave reads its fragments from an operand's LDS image.

A *fragment* is one MMA tile's rows for one step of K, in the registers that the instruction takes.
"""

from enum import Enum
from typing import NamedTuple

from subtile.base import memo
from subtile.base.rounding import round_up
from subtile.geometry.arithmetic import LANE_BYTES, Index, power_of_two_factor
from subtile.geometry.image import Field, Image, best_swizzle, conflicts, transposed
from subtile.target import MX_BLOCK, Target
from subtile.target.atom import Lanes, TransposedRead, coordinate

TRANSPOSED_LANES = 16  # lanes that exchange their items in a transposed read
NARROW_BANKS = 32
MOST_PADDING = 32  # bytes for each line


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
    transposing: TransposedRead | None = None  # the instruction of that route
    alternating: bool = False  # two steps take the even and the odd blocks of K: see `formats.row_scales`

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
        if self.transposing and self.transposing.place:
            lane = coordinate(self.transposing.place, lane)
        row = self.lanes.row(lane) * self.interleave
        k = wave_k * self.steps * self.lanes.step_k + self.lanes.k(lane)
        if self.transposing:
            items = 8 * self.transposing.width // self.bits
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
        if self.transposing:
            return self._run_pieces(row, step, self.transposing.width)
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
        if self.alternating:
            k = transposed(k // MX_BLOCK, 2, self.lanes.step_k // MX_BLOCK) * MX_BLOCK + k % MX_BLOCK
        return (row, k * bits // 8) if self.k_contiguous else (k, row * bits // 8)


def image_bits(bits: int, k_contiguous: bool) -> int:
    """Count an element's share of the image. A transposed read of 12 bytes must start on 16."""
    return 8 if bits == 6 and not k_contiguous else bits


def choose_route(
    target: Target, lanes: Lanes, bits: int, k_contiguous: bool
) -> tuple[Route, TransposedRead | None]:
    if lanes.register_bits != bits or (bits >= 32 and not k_contiguous):
        return Route.ELEMENTS, None
    if k_contiguous:
        return Route.ROWS, None
    for read in target.transposed_reads:
        if read.bits == bits and lanes.run * bits >= 8 * read.width and lanes.rows >= TRANSPOSED_LANES:
            return Route.TRANSPOSED, read
    return Route.PERMUTED, None


def without_conflicts(target: Target, local: LocalRead, image: Image) -> Image:
    """Swizzle the image so that these reads meet the fewest bank conflicts."""
    return image._replace(swizzle=_swizzle_for(target, _pattern(local), image._replace(lines=0, panels=0)))


def padded(target: Target, local: LocalRead, image: Image) -> Image:
    """Pad the image's lines instead, and keep them aligned for any read."""
    return image._replace(padding=_padding_for(target, _pattern(local), image._replace(lines=0)))


def _pattern(local: LocalRead) -> LocalRead:
    """Keep what decides the banks. Their pattern repeats from tile to tile, so one search serves a sweep."""
    return local._replace(waves=1, tiles=local.interleave, steps=1, waves_k=1)


@memo.per_kernel
def _swizzle_for(target: Target, local: LocalRead, image: Image) -> tuple[Field, ...]:
    return () if image.width < LANE_BYTES else best_swizzle(*_phases(target, local, image), image.width)


@memo.per_kernel
def _padding_for(target: Target, local: LocalRead, image: Image) -> int:
    def cost(padding: int) -> int:
        phases, width, banks = _phases(target, local, image._replace(padding=padding))
        return sum(conflicts(phase, width, banks) for phase in phases)

    least = round_up(image.width, LANE_BYTES) - image.width
    return min(range(least, least + MOST_PADDING + 1, LANE_BYTES), key=cost)


def _phases(target: Target, local: LocalRead, image: Image) -> tuple[list[list[int]], int, int]:
    """List the addresses that the first reads ask for at once, their width, and the banks that they see."""
    reads = local.reads(0, 0)
    width = 1 << (reads[0].width - 1).bit_length()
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
    return offsets, width, banks
