"""Operands that go from memory straight to registers: pre-tiled ones, scales, and plain rows.

The first two are stored in the order that the lanes want, as `contract.tiled` layouts. The host packs by the
same layouts. Rows come in groups, and the kernel's leading dimension says how far apart the groups lie.
Plain rows are groups of one.
"""

from functools import cache
from typing import NamedTuple

from subtile.contract.formats import ScaleArray, row_major
from subtile.contract.kernel import Tiling
from subtile.contract.tiled import TiledLayout, operand_layout, scale_layout
from subtile.contract.tuning import DIRECT
from subtile.geometry.arithmetic import LANE_BYTES, Index, element_bytes
from subtile.geometry.global_read import GlobalRead
from subtile.target.atom import Lanes

ANY_K = 1 << 31


class Fetch(NamedTuple):
    """One load of one wave."""

    row: int  # which of the wave's row offsets it uses
    k: int
    byte: int
    width: int
    register: int


class DirectRead(NamedTuple):
    layout: TiledLayout  # of one group of rows
    bits: int
    k_per_item: int  # more than 1 for scales
    lanes: Lanes
    tiles: int
    steps: int
    packing: tuple[int, int]  # tiles and steps that share one register
    tag: str = DIRECT  # names its template
    # The rest are for scales.
    tensor: str = ""  # the kernel's argument
    rows_per_item: int = 1
    k_shift: str = ""  # the argument that gives log2 of the K of an item, which is then `k_per_item` or more
    gated: bool = False  # so the tile's first row may be any multiple of `row_multiple`
    wave_rows: int = 0  # if they are more than those of its `tiles`
    fill: GlobalRead | None = None  # if the main loop takes them through LDS. The tail loop never does

    @classmethod
    def of_scales(cls, array: ScaleArray, lanes: Lanes, tiles: int, steps: int) -> "DirectRead":
        layout = array.layout(1, ANY_K)
        group = layout._replace(shape=layout.padded_shape)
        own = array.name, array.rows_per_item, array.k_shift
        return cls(group, array.bits, array.k_per_item, lanes, tiles, steps, (1, 1), DIRECT, *own)

    @property
    def row_multiple(self) -> int:
        """A tile can start only at a multiple of this row."""
        if self.rows_per_item > 1:
            return 1 if self.lanes.lane_row else self.lanes.rows
        return 1 if self.is_scale and self.packing[0] == 1 and not self.fill else self.group_rows

    @property
    def is_scale(self) -> bool:
        return self.k_per_item > 1

    @property
    def is_swizzled(self) -> bool:
        return self.layout.levels == scale_layout(*self.layout.shape).levels

    @property
    def is_padded(self) -> bool:
        """Whether K is stored in whole steps. A plain row ends with its last element."""
        return self.is_scale or self.group_rows > 1

    @property
    def group_rows(self) -> int:
        return self.layout.shape[0] * self.rows_per_item

    @property
    def row_offsets(self) -> int:
        return self.tiles // self.packing[0]

    @property
    def unit_registers(self) -> int:
        return self.lanes.runs if self.is_scale else self.lanes.registers

    @property
    def registers(self) -> int:
        return self.row_offsets * self.steps // self.packing[1] * self.unit_registers

    @property
    def chunk(self) -> int:
        """The most bytes that a lane loads of an operand at once."""
        return min(LANE_BYTES, self.lanes.run * self.bits // 8)

    @property
    def chunk_elements(self) -> int:
        """The loads that fetch a chunk element by element, each into a register of its own."""
        return self.chunk // element_bytes(self.bits)

    def lane_position(self, wave: Index, lane: Index, row_offset: int) -> tuple[Index, Index]:
        """Find the row and K at which a lane starts."""
        first = wave * (self.wave_rows or self.tiles * self.lanes.rows)
        first += row_offset * self.packing[0] * self.lanes.rows
        return first + self.lanes.row(lane), self.lanes.k(lane)

    def byte_in_group(self, row: Index, k: Index) -> Index:
        return self.layout.offsets(row // self.rows_per_item, k // self.k_per_item) * self.bits // 8

    def lds_address(self, row: Index, k: Index) -> Index:
        """Find a scale in the image of one tile."""
        assert self.fill
        return self.fill.image.address(row // self.group_rows, self.byte_in_group(row % self.group_rows, k))

    def slot(self, tile: int, step: int) -> tuple[int, int]:
        """Find the first register of a fragment, and the byte of it that holds a scale."""
        tiles, steps = self.packing
        unit = step // steps * self.row_offsets + tile // tiles
        return unit * self.unit_registers, step % steps * tiles + tile % tiles

    def fetches(self) -> list[Fetch]:
        tiles, steps = self.packing
        run_bytes = (tiles * steps if self.is_scale else self.lanes.run) * self.bits // 8
        return [
            Fetch(
                row,
                step * self.lanes.step_k + self.lanes.k(0, run),
                byte,
                min(LANE_BYTES, run_bytes - byte),
                self.slot(row * tiles, step)[0] + (run * max(4, run_bytes) + byte) // 4,
            )
            for step in range(0, self.steps, steps)
            for run in range(self.lanes.runs)
            for row in range(self.row_offsets)
            for byte in range(0, run_bytes, LANE_BYTES)
        ]


def tiling_of(lanes: Lanes) -> Tiling:
    return Tiling(lanes.rows, lanes.groups, lanes.run)


@cache
def plain_operand(lanes: Lanes, tiles: int, steps: int) -> DirectRead:
    return DirectRead(row_major(1, ANY_K), lanes.register_bits, 1, lanes, tiles, steps, (1, 1))


@cache
def tiled_operand(lanes: Lanes, tiles: int, steps: int) -> DirectRead:
    layout = operand_layout(tiling_of(lanes), lanes.rows, ANY_K)
    return DirectRead(layout, lanes.register_bits, 1, lanes, tiles, steps, (1, 1))
