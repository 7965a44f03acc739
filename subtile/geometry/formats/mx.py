"""MX types: each 32 elements along K share an E8M0 scale, which the instruction itself applies."""

from dataclasses import dataclass
from functools import cache

from subtile.contract.formats import MX_A, ScaleArray, scale_arrays
from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.format import Decoding, Formats, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target import MX_BLOCK
from subtile.target.atom import Lanes

_PAIRED_K = 128  # between the two blocks that share a dword of the swizzled layout


@dataclass(frozen=True)
class MxScales(Decoding):
    array: ScaleArray
    gated: bool

    @classmethod
    def of(cls, solution: Solution, key: str) -> "MxScales":
        array = scale_arrays(solution)["ab".index(key)]
        assert array
        return cls(array, solution.epilogue.gate and key == "a")

    @property
    def k_multiple(self) -> int:
        return MX_BLOCK

    def scales(self, tile: WaveTile) -> DirectRead:
        return block_scales(tile.lanes, tile.tiles, tile.steps, self.array)._replace(gated=self.gated)


@dataclass(frozen=True)
class UnitScales(Decoding):
    """For a plain operand beside an MX one, since the instruction takes scales for both."""

    @property
    def constants(self) -> int:
        return 1


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if not any(each.storage.is_mx for each in stored):
        return None
    if solution.problem.layout != "TN":
        raise Infeasible("layout", "MX types need K contiguous in both inputs", "TN")
    a, b = (
        each._replace(decoding=MxScales.of(solution, key) if each.storage.is_mx else UnitScales())
        for key, each in zip("ab", stored, strict=True)
    )
    return a, b


@cache
def block_scales(data: Lanes, tiles: int, steps: int, array: ScaleArray = MX_A) -> DirectRead:
    """A dword of the layout holds 2x2 tiles of 16 rows by 128. A lane loads as much of it as it can use."""
    lanes = data._replace(run=data.runs * data.run, runs=1)
    read = DirectRead.of_scales(array, lanes, tiles, steps)
    paired_tiles = 2 if data.rows == 16 and tiles % 2 == 0 and read.group_rows > 1 else 1
    paired_steps = paired_tiles if steps % 2 == 0 and lanes.step_k == _PAIRED_K else 1
    return read._replace(packing=(paired_tiles, paired_steps))
