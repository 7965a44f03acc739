"""MX types: each 32 elements along K share an E8M0 scale, which the instruction itself applies."""

from dataclasses import dataclass
from functools import cache

from subtile.contract.solution import Solution
from subtile.contract.tiled import scale_layout
from subtile.geometry.direct_read import ANY_K, DirectRead
from subtile.geometry.formats.format import Decoding, Formats, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target import MX_BLOCK
from subtile.target.atom import Lanes


@dataclass(frozen=True)
class MxScales(Decoding):
    @property
    def k_multiple(self) -> int:
        return MX_BLOCK

    def scales(self, tile: WaveTile) -> DirectRead:
        return block_scales(tile.lanes, tile.tiles, tile.steps)


@dataclass(frozen=True)
class UnitScales(Decoding):
    """For a plain operand beside an MX one, since the instruction takes scales for both."""

    @property
    def constants(self) -> int:
        return 1


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if not any(each.storage.block_scaled for each in stored):
        return None
    if solution.layout != "TN":
        raise Infeasible("layout", "MX types need K contiguous in both inputs", "TN")
    a, b = (
        each._replace(decoding=MxScales() if each.storage.block_scaled else UnitScales()) for each in stored
    )
    return a, b


@cache
def block_scales(data: Lanes, tiles: int, steps: int) -> DirectRead:
    """A dword of the layout holds 2x2 tiles of 16 rows by 128. A lane loads as much of it as it can use."""
    layout = scale_layout(32, ANY_K // MX_BLOCK)
    paired_tiles = 2 if data.rows == 16 and tiles % 2 == 0 else 1
    paired_steps = paired_tiles if steps % 2 == 0 else 1
    lanes = data._replace(run=MX_BLOCK, runs=1)
    return DirectRead(layout, 8, MX_BLOCK, lanes, tiles, steps, (paired_tiles, paired_steps), "mx")
