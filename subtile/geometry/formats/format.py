"""An operand format: how an operand is stored, and how it becomes the atom's input."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from subtile.contract.formats import ScaleArray, formats_of
from subtile.contract.solution import Solution
from subtile.contract.tiled import scale_layout
from subtile.geometry.direct_read import DirectRead
from subtile.target import Element
from subtile.target.atom import Lanes, ResultLayout


class WaveTile(NamedTuple):
    """What one wave takes of an operand in one tile of K."""

    axis: int  # 0 for A, 1 for B
    lanes: Lanes  # of one step, as the atom takes it
    tiles: int
    steps: int
    result: ResultLayout
    depth: int  # instructions in a step
    other_tiles: int  # of the other operand


@dataclass(frozen=True)
class Decoding:
    """What turns loaded registers into the values that are multiplied. This base does nothing.

    A subclass says what it needs, and a `Decoder` in `codegen/mainloop/decoders/` gives its instructions.
    The loops are remembered by this value, so it holds the fields that those instructions depend on.
    """

    converts: ClassVar[bool] = False  # so the multiplies go in the order of this operand's fragments
    reads_accumulators: ClassVar[bool] = False  # with the vector ALU, so they cannot be AGPRs
    waits_for_multiplies: ClassVar[bool] = False  # so its instructions cost more than their issue

    @property
    def k_block(self) -> int:
        """The K that a tile's multiplies had best take at a stretch."""
        return 1

    @property
    def scale_k(self) -> int:
        """The K that shares a scale, or 0. No lane's run is longer."""
        return 0

    @property
    def k_multiple(self) -> int:
        """What a problem's K must be a multiple of."""
        return self.scale_k or 1

    @property
    def constants(self) -> int:
        """VGPRs that are set once, and kept through both loops."""
        return 0

    def scales(self, tile: WaveTile) -> DirectRead | None:
        """Say what is loaded beside the operand, straight to registers, for each tile of K."""
        return None

    def scratch(self, tile: WaveTile) -> int:
        """Count the VGPRs that each loop sets aside for converted fragments or partial sums."""
        return 0

    def vector_instructions(self, tile: WaveTile) -> int:
        """Estimate one wave's decoding instructions in a tile of K, for the speed model."""
        return 0


@dataclass(frozen=True)
class Scaled(Decoding):
    """Loads a scale beside each of a lane's runs. Used alone, it hands those to the matrix instruction."""

    array: ScaleArray
    gated: bool
    least_k: int = 0  # of the last scale, if that may have less than the others

    @classmethod
    def of(cls, solution: Solution, axis: int) -> Decoding:
        own = formats_of(solution.problem)[axis]
        if not (own and (array := own.arrays[axis])):
            return Decoding()
        return cls(array, solution.epilogue.gate and axis == 0, own.k_multiple)

    @property
    def k_multiple(self) -> int:
        return self.least_k or self.scale_k

    @property
    def scale_k(self) -> int:
        return self.array.k_per_item

    def scales(self, tile: WaveTile) -> DirectRead:
        """Load as much of a dword as a lane can use. In `scale_layout`, it serves 2x2 tiles of 16 rows."""
        lanes = tile.lanes._replace(run=tile.lanes.runs * tile.lanes.run, runs=1)
        tiles = 2 if self.array.order is scale_layout and lanes.rows == 16 and tile.tiles % 2 == 0 else 1
        steps = tiles if tile.steps % 2 == 0 and lanes.step_k == 4 * self.array.k_per_item else 1
        read = DirectRead.of_scales(self.array, lanes, tile.tiles, tile.steps)
        return read._replace(packing=(tiles, steps), gated=self.gated)


class OperandFormat(NamedTuple):
    storage: Element
    compute: Element  # what the atom takes
    loaded_bits: int  # that one element takes up in the registers that it is loaded to
    tiled: bool  # stored in the lanes' order, so that it skips LDS
    decoding: Decoding
    alternating: bool = False  # two steps take the even and the odd blocks of K: see `row_scales`


def plain(storage: Element, tiled: bool) -> OperandFormat:
    """Describe an operand that is multiplied as it is stored."""
    return OperandFormat(storage, storage, storage.bits, tiled, Decoding())


Formats = tuple[OperandFormat, OperandFormat]  # of A and B
