"""An operand format: how an operand is stored, and how it becomes the atom's input."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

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

    @property
    def k_block(self) -> int:
        """The K that a tile's multiplies had best take at a stretch."""
        return 1

    @property
    def k_multiple(self) -> int:
        """The kernel is correct only where K is a multiple of this."""
        return 1

    @property
    def constants(self) -> int:
        """VGPRs that are set once, and kept through both loops."""
        return 0

    def scales(self, tile: WaveTile) -> DirectRead | None:
        """What is loaded beside the operand, straight to registers, for each tile of K."""
        return None

    def scratch(self, tile: WaveTile) -> int:
        """VGPRs that each loop sets aside for converted fragments or partial sums."""
        return 0

    @property
    def works_on_accumulators(self) -> bool:
        """Its instructions wait for the multiplies' results, and so cost more than their issue."""
        return False

    def vector_instructions(self, tile: WaveTile) -> int:
        """About how many one wave spends on this in a tile of K, for the speed model."""
        return 0

    def extra_multiplies(self, tile: WaveTile) -> int:
        """The same for matrix instructions, beyond those of a plain operand."""
        return 0


class OperandFormat(NamedTuple):
    storage: Element
    compute: Element  # what the atom takes
    loaded_bits: int  # that one element takes up in the registers that it is loaded to
    tiled: bool  # stored in the lanes' order, so that it skips LDS
    decoding: Decoding


def plain(storage: Element, tiled: bool) -> OperandFormat:
    """Multiplied as it is stored."""
    return OperandFormat(storage, storage, storage.bits, tiled, Decoding())


Formats = tuple[OperandFormat, OperandFormat]  # of A and B
