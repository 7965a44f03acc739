"""`scale: block`: each 128 of K is summed by itself, and accumulated times an f32 scale of each input.

B has a scale for each column. A has one for each 128 rows, so a wave usually needs only one of those.
"""

from dataclasses import dataclass
from math import gcd

from subtile.contract.formats import BLOCK_A, BLOCK_B, BLOCK_SIDE, ScaleArray
from subtile.contract.operations.scales import BLOCK
from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.format import Decoding, Formats, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target.atom import Digits, Lanes

FACTORS = 4  # products of two scales that stay in registers


@dataclass(frozen=True)
class ColumnScales(Decoding):
    """The block scales of B. A's decoder applies them with its own."""

    @property
    def scale_k(self) -> int:
        return BLOCK_SIDE

    @property
    def k_block(self) -> int:
        return BLOCK_SIDE

    def scales(self, tile: WaveTile) -> DirectRead:
        return _read(BLOCK_B, tile, tile.lanes.rows, tile.result.lane_column, tile.tiles)


@dataclass(frozen=True)
class BlockScales(ColumnScales):
    gated: bool

    reads_accumulators = waits_for_multiplies = True

    def scales(self, tile: WaveTile) -> DirectRead:
        wave_rows = tile.tiles * tile.lanes.rows
        if self.gated and wave_rows == 16:
            # Each result has a scale of its own, so that the second half may start at any row.
            read = _read(BLOCK_A, tile, 1, tile.result.lane_row, tile.result.items)
        else:
            shared = gcd(wave_rows, BLOCK_SIDE)
            read = _read(BLOCK_A, tile, shared, (), wave_rows // shared)
        return read._replace(gated=self.gated, wave_rows=wave_rows)

    def scratch(self, tile: WaveTile) -> int:
        return partial_sums(tile.lanes, tile.result.registers) * tile.result.registers + FACTORS

    def vector_instructions(self, tile: WaveTile) -> int:
        blocks = max(1, tile.steps * tile.lanes.step_k // BLOCK_SIDE)
        return blocks * (tile.tiles * tile.result.registers + 1) * tile.other_tiles


def partial_sums(lanes: Lanes, registers: int) -> int:
    """Count the partial sums under way at once. One can be read only well after its last MFMA."""
    return 2 if registers > 4 else 4 if lanes.step_k == BLOCK_SIDE else 3


def _read(array: ScaleArray, tile: WaveTile, rows: int, lane_row: Digits, count: int) -> DirectRead:
    wave_k = tile.steps * tile.lanes.step_k
    if wave_k % BLOCK_SIDE and BLOCK_SIDE % wave_k:
        raise Infeasible(
            "tile", f"with block scales, a wave's K must divide {BLOCK_SIDE} or be a multiple of it"
        )
    lanes = Lanes(rows, lane_row, 1, BLOCK_SIDE, 1, array.bits)
    return DirectRead.of_scales(array, lanes, count, max(1, wave_k // BLOCK_SIDE))


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if solution.epilogue.scale != BLOCK or solution.problem.wide_type:
        return None
    a, b = stored
    return a._replace(decoding=BlockScales(solution.epilogue.gate)), b._replace(decoding=ColumnScales())
