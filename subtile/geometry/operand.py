"""One input of the product: its subtiles, and its route from memory to the multiplier."""

from dataclasses import dataclass, fields, replace
from math import prod
from operator import attrgetter
from typing import NamedTuple

from subtile.base import memo
from subtile.contract.keys import Shape
from subtile.contract.solution import Solution
from subtile.contract.tuning import DIRECT
from subtile.geometry.arithmetic import LANE_BYTES, power_of_two_factor
from subtile.geometry.direct_read import DirectRead, plain_operand, tiled_operand
from subtile.geometry.formats import Decoding, Formats, OperandFormat, WaveTile
from subtile.geometry.global_read import GlobalRead, share_loads
from subtile.geometry.image import Image
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.local_read import LocalRead, Route, choose_route, without_conflicts
from subtile.geometry.mma import Mma
from subtile.geometry.read_bases import ReadBases, read_bases
from subtile.geometry.subtiles import (
    GLOBAL_READ_SHAPES,
    LOCAL_READ_SHAPES,
    STRIDED_TAG,
    Subtiles,
    choose_tag,
    spread_strips,
)
from subtile.target import ELEMENTS, TARGETS, Arch, Element
from subtile.target.atom import Lanes

NARROWEST_PANEL = 64  # half a cache line
WIDEST_PANEL = 256  # one row of LDS banks


class Pins(NamedTuple):
    """The spec keys that shape one operand, without their `_a` or `_b`."""

    read: str | None
    local_read: str | None
    subtile_count: int | None
    subtile_stride: int | None


class LdsRoute(NamedTuple):
    global_subtiles: Subtiles
    local_subtiles: Subtiles
    fill: GlobalRead
    read: LocalRead

    @property
    def bases(self) -> ReadBases:
        return read_bases(self.read, self.fill.image)


@dataclass(frozen=True)
class OperandPath:
    """How an operand's bits reach the multiplier. It is all that the loops know, so types can share code."""

    arch: Arch
    name: str  # "a" or "b"
    bits: int  # of a stored element
    decoding: Decoding
    k_contiguous: bool
    rows: int
    tile_k: int
    waves: Shape  # along M, N and K
    lanes: Lanes  # of one step, as it is loaded
    lds: LdsRoute | None = None
    direct: DirectRead | None = None  # if it skips LDS
    scales: DirectRead | None = None
    scratch: int = 0  # registers that the decoding needs in each loop

    @property
    def axis(self) -> int:
        return "ab".index(self.name)

    @property
    def tiles(self) -> int:
        """MMA tiles of one wave."""
        return self.rows // (self.waves[self.axis] * self.lanes.rows)

    @property
    def steps(self) -> int:
        """The steps of one wave in one tile of K."""
        return self.tile_k // (self.waves[2] * self.lanes.step_k)

    @property
    def tiled(self) -> bool:
        return self.direct is not None and self.direct.is_padded

    @property
    def interleave(self) -> int:
        return self.lds.read.interleave if self.lds else 1

    @property
    def unit(self) -> int:
        """Tiles whose fragments are read together."""
        return self.lds.read.unit if self.lds else 1

    @property
    def span(self) -> int:
        """Lines that one descriptor reaches. The extra one covers the last line's own length."""
        return 1 + (self.lds.fill.lines if self.lds else self.rows)


@dataclass(frozen=True, kw_only=True)
class Operand(OperandPath):
    """A path with the format that takes it."""

    format: OperandFormat

    @property
    def element(self) -> Element:
        return self.format.storage

    @property
    def path(self) -> OperandPath:
        return OperandPath(*_path_fields(self))

    def trimmed(self) -> "Operand":
        """Shrink the LDS image to the smallest that holds the tile."""
        if self.lds is None:
            return self
        fill = self.lds.fill.trimmed(self.rows if self.k_contiguous else self.tile_k)
        return self if fill == self.lds.fill else replace(self, lds=self.lds._replace(fill=fill))


_path_fields = attrgetter(*(field.name for field in fields(OperandPath)))


def plan_operand(solution: Solution, mma: Mma, formats: Formats, axis: int) -> Operand:
    name, own = "ab"[axis], formats[axis]
    pins = Pins(*(solution.key(f"{key}_{name}") for key in Pins._fields))
    k_contiguous = own.tiled or solution.problem.layout[axis] == "TN"[axis]
    if own.tiled or pins.read == DIRECT:
        _check_direct(name, pins, k_contiguous, mma)
    path = OperandPath(
        arch=TARGETS[solution.target].arch,
        name=name,
        bits=own.storage.bits,
        decoding=own.decoding,
        k_contiguous=k_contiguous,
        rows=solution.tuning.tile[axis],
        tile_k=solution.tuning.tile[2],
        waves=solution.tuning.wave_group,
        lanes=(mma.a, mma.b)[axis]._replace(register_bits=own.loaded_bits),
    )
    other_tiles = solution.tuning.tile[1 - axis] // (solution.tuning.waves[1 - axis] * mma.shape[1 - axis])
    tile = WaveTile(axis, (mma.a, mma.b)[axis], path.tiles, path.steps, mma.result, mma.depth, other_tiles)
    # Where a lane's results are not neighbours along M, alternating the tiles' rows makes them so.
    widen_stores = axis == 0 and not mma.result.item_row and not mma.atom.takes_scales
    store_run = 8 * LANE_BYTES // max(16, ELEMENTS[solution.problem.d].bits) if widen_stores else 1
    path = _route(solution.target, path, tile, pins, own.tiled, mma.depth, store_run)
    return Operand(*_path_fields(path), format=own)


def _check_direct(name: str, pins: Pins, k_contiguous: bool, mma: Mma) -> None:
    if pinned := [key for key, value in pins._asdict().items() if value not in (None, DIRECT)]:
        raise Infeasible(
            f"{pinned[0]}_{name}", f"{name.upper()} goes straight to registers, so it has no subtiles"
        )
    if not k_contiguous:
        rule = f"{DIRECT} is for an operand whose K is contiguous in this layout"
        raise Infeasible(f"read_{name}", rule, STRIDED_TAG)
    if not mma.atom.on_matrix_unit:
        raise Infeasible(
            f"read_{name}", f"{DIRECT} is for matrix instructions, not for the vector ALU", "auto"
        )


@memo.per_piece
def _route(
    target: str, operand: OperandPath, tile: WaveTile, pins: Pins, tiled: bool, depth: int, store_run: int
) -> OperandPath:
    operand = replace(operand, scales=operand.decoding.scales(tile), scratch=operand.decoding.scratch(tile))
    if tiled or pins.read == DIRECT:
        stored = tiled_operand if tiled else plain_operand
        return replace(operand, direct=stored(operand.lanes, operand.tiles, operand.steps))
    global_subtiles, local_subtiles = _subtiles(operand, pins, depth)
    # Scales are loaded for rows in their own order.
    read = _local_read(target, operand, 1 if operand.scales else store_run)
    image = without_conflicts(TARGETS[target], read, _image(operand, global_subtiles))
    takes_turns = global_subtiles.round_rows < global_subtiles.mma_grid[0]
    round_lines = global_subtiles.round_rows * operand.lanes.rows if takes_turns else None
    waves = prod(operand.waves)
    fill = share_loads(image, waves, operand.arch.wave_size, round_lines)
    if fill is None:
        rule = f"{round_lines} rows are too few to give each of {waves} waves a whole load"
        derived = global_subtiles.mma_grid[0] // global_subtiles.strips
        raise Infeasible(f"subtile_stride_{operand.name}", rule, str(derived))
    return replace(operand, lds=LdsRoute(global_subtiles, local_subtiles, fill, read))


def _subtiles(operand: OperandPath, pins: Pins, depth: int) -> tuple[Subtiles, Subtiles]:
    name, lanes = operand.name, operand.lanes
    grid = operand.rows // lanes.rows, operand.tile_k // lanes.step_k * depth
    tile_bytes = lanes.rows * lanes.step_k // depth * operand.bits // 8
    if operand.k_contiguous:
        short_steps = lanes.step_k * operand.bits < 8 * 2 * NARROWEST_PANEL
        paired = lanes.step_k < operand.decoding.k_block and operand.steps % 2 == 0
        derived = "1x2" if short_steps and grid[1] % 2 == 0 else "1x1", "1x2" if paired else "1x1"
    else:
        derived = STRIDED_TAG, STRIDED_TAG
    tag = choose_tag(f"read_{name}", pins.read, derived[0], GLOBAL_READ_SHAPES, grid)
    local_tag = choose_tag(f"local_read_{name}", pins.local_read, derived[1], LOCAL_READ_SHAPES, grid)
    if local_tag == "1x2" and operand.steps % 2:
        rule = f"1x2 needs K to be a multiple of {2 * lanes.step_k * operand.waves[2]}"
        raise Infeasible(f"local_read_{name}", rule, "1x1")
    blocks = Subtiles(tag, GLOBAL_READ_SHAPES[tag], grid, tile_bytes)
    return (
        spread_strips(name, blocks, operand.waves[operand.axis], pins.subtile_count, pins.subtile_stride),
        Subtiles(local_tag, LOCAL_READ_SHAPES[local_tag], grid, tile_bytes),
    )


def _local_read(target: str, operand: OperandPath, store_run: int) -> LocalRead:
    bits, lanes = operand.bits, operand.lanes
    route = choose_route(TARGETS[target], lanes, bits, operand.k_contiguous)
    if route is Route.PERMUTED:
        wanted = 2 if lanes.rows == 32 else 4
    else:
        wanted = 1 if route is Route.TRANSPOSED else store_run
    interleave = power_of_two_factor(operand.tiles, wanted)
    along_rows = operand.waves[operand.axis], operand.tiles, interleave
    return LocalRead(route, lanes, bits, operand.k_contiguous, *along_rows, operand.steps, operand.waves[2])


def _image(operand: OperandPath, subtiles: Subtiles) -> Image:
    """Cut the tile into panels. The tag's block sets their width, and so the shape of one load."""
    bits, lanes = operand.bits, operand.lanes
    if operand.k_contiguous:
        lines, line_bytes = operand.rows, operand.tile_k * bits // 8
        step_bytes = 1 << (lanes.step_k * bits // 8 - 1).bit_length()
        block_bytes = max(step_bytes, NARROWEST_PANEL) * subtiles.shape[1]
    else:
        lines, line_bytes = operand.tile_k, operand.rows * bits // 8
        block_bytes = subtiles.shape[0] * 16 * bits // 8
    width = power_of_two_factor(line_bytes, min(block_bytes, WIDEST_PANEL))
    paired_rows = lanes.rows if operand.k_contiguous and subtiles.shape[0] == 2 else 0
    return Image(lines, line_bytes // width, width, paired_rows)
