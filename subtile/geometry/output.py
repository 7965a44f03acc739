"""The C/D tile: where each accumulator belongs, and how a lane's results are partitioned into stores.

The epilogue works on one *subtile* at a time: some of a lane's results, all in one column. It is cut into
*runs* of neighbouring rows, each one store of up to 16 bytes. At the matrix's edge the last run is stored
at halving widths. Where results come in fours, lanes can swap half of two runs, once they are packed,
to get one of eight.
"""

from typing import NamedTuple

from subtile.base import memo
from subtile.geometry.arithmetic import LANE_BYTES, Index, divisors, power_of_two_factor
from subtile.target.atom import ResultLayout


class Run(NamedTuple):
    first: int  # among the subtile's values
    row: int  # from the subtile's first row, for lane 0
    width: int
    lane_swapped: bool  # its halves are exchanged between lanes first

    def cut(self, most: int) -> list["Run"]:
        width = min(self.width, most)
        return [
            Run(self.first + at, self.row + at, width, self.lane_swapped)
            for at in range(0, self.width, width)
        ]

    def edge_widths(self) -> list[int]:
        """List the widths of the stores that together write any shorter part of the run."""
        return [self.width >> shift for shift in range(1, self.width.bit_length())]


class EpilogueSubtile(NamedTuple):
    row: int  # from the wave's first
    column: int
    accumulators: tuple[int, ...]  # the first register of each value


class Output(NamedTuple):
    mma: ResultLayout  # of one MMA tile
    tiles: tuple[int, int]  # of one wave
    interleave: tuple[int, int]
    subtile_tiles: int  # along M
    runs: tuple[Run, ...]
    own_runs: tuple[Run, ...] = ()  # as a lane has its results, before any swap
    halves: int = 1  # a gated kernel has accumulators for two tiles of the product

    @property
    def accumulators(self) -> int:
        """The accumulator registers of one half."""
        return self.tiles[0] * self.tiles[1] * self.mma.registers

    @property
    def all_accumulators(self) -> int:
        return self.halves * self.accumulators

    @property
    def values(self) -> int:
        return self.runs[-1].first + self.runs[-1].width

    @property
    def subtile_registers(self) -> int:
        return self.values * self.mma.item_registers

    @property
    def wave_shape(self) -> tuple[int, int]:
        return self.tiles[0] * self.mma.shape[0], self.tiles[1] * self.mma.shape[1]

    @property
    def lane_columns(self) -> int:
        """How many columns the lanes of one store spread over."""
        return self.mma.shape[1] * self.interleave[1]

    def registers_of(self, accumulators: tuple[int, ...]) -> list[int]:
        """Every register of the values that start at these, in each half."""
        words, halves = range(self.mma.item_registers), range(0, self.all_accumulators, self.accumulators)
        return [half + first + word for half in halves for first in accumulators for word in words]

    def first_accumulator(self, tile_m: int, tile_n: int) -> int:
        return (tile_n * self.tiles[0] + tile_m) * self.mma.registers

    def lane_position(self, lane: Index, lane_swapped: bool = False) -> tuple[Index, Index]:
        row, column = self.mma.lane_position(lane)
        if lane_swapped:
            group = row // 4
            row = 8 * group if self.mma.shape[0] == 32 else 16 * (group % 2) + 8 * (group // 2)
        return row * self.interleave[0], column * self.interleave[1]

    def subtiles(self) -> list[EpilogueSubtile]:
        """Column by column within each band of rows, so that vectors along M are loaded once a band."""
        return [
            EpilogueSubtile(first * self.mma.shape[0], column, tuple(index for _, index in results))
            for first in range(0, self.tiles[0], self.subtile_tiles)
            for tile_n in range(self.tiles[1])
            for column, results in self._columns(first, tile_n).items()
        ]

    def _columns(self, first_tile: int, tile_n: int) -> dict[int, list[tuple[int, int]]]:
        """Column -> (row, accumulator) of lane 0's results, in row order."""
        columns: dict[int, list[tuple[int, int]]] = {}
        for item in range(self.mma.items):
            (down, across), register = self.mma.item_position(item), item * self.mma.item_registers
            columns.setdefault(self._place(1, tile_n, across), []).extend(
                (self._place(0, tile, down), self.first_accumulator(tile, tile_n) + register)
                for tile in range(first_tile, first_tile + self.subtile_tiles)
            )
        return {column: sorted(results) for column, results in columns.items()}

    def _place(self, axis: int, tile: int, within: int) -> int:
        group, member = divmod(tile, self.interleave[axis])
        return (group * self.mma.shape[axis] + within) * self.interleave[axis] + member


@memo.per_piece
def partition_output(
    mma: ResultLayout,
    tiles: tuple[int, int],
    interleave: tuple[int, int],
    bits: int,
    can_swap_lanes: bool,
    most_values: int,
    store_bytes: int = LANE_BYTES,
) -> Output:
    per_tile = mma.items if mma.item_row else 1
    counts = [count for count in divisors(tiles[0]) if count % interleave[0] == 0]
    subtile_tiles = max((count for count in counts if count * per_tile <= most_values), default=counts[0])
    output = Output(mma, tiles, interleave, subtile_tiles, ())
    rows = [row for row, _ in output._columns(0, 0)[0]]
    widest = min(8, 8 * store_bytes // bits)
    swaps = can_swap_lanes and widest > 4 and per_tile > 1 and interleave[0] == 1 and mma.shape[0] in (16, 32)
    return output._replace(runs=_runs(rows, widest, swaps), own_runs=_runs(rows, widest, False))


def _runs(rows: list[int], widest: int, swaps: bool) -> tuple[Run, ...]:
    runs, first = [], 0
    while first < len(rows):
        lane_swapped = swaps and first + 8 <= len(rows)
        width = 8 if lane_swapped else power_of_two_factor(rows[first] or widest, widest)
        while not lane_swapped and rows[first : first + width] != [rows[first] + at for at in range(width)]:
            width //= 2
        runs.append(Run(first, rows[first], width, lane_swapped))
        first += width
    return tuple(runs)
