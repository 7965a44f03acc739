"""The instructions of an operand's decoding. Both loops call these hooks, for A as for B."""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from subtile.codegen.code import Instructions
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.multiply import Accumulators, Input, TileProduct
from subtile.geometry.formats import Decoding
from subtile.geometry.operand import OperandPath
from subtile.isa import Item, Register, v

Own = TypeVar("Own", bound=Decoding)
Steps = list[Item | TileProduct]


def blocks_of(steps: Steps) -> Iterator[tuple[Steps, list[TileProduct]]]:
    """Yield each run of products, after the steps that precede it. The last run may be empty."""
    others, products = Steps(), list[TileProduct]()
    for step in steps:
        if type(step) is TileProduct:
            products.append(step)
            continue
        if products:
            yield others, products
            others, products = [], []
        others.append(step)
    yield others, products


def depth_of(steps: Steps) -> int:
    """Count the instructions in a step."""
    return 1 + max(step.part for step in steps if type(step) is TileProduct)


class DecoderRegisters(NamedTuple):
    """The first register of each kind that the decoding asked for, and the accumulators."""

    constants: int
    scratch: int  # which differs between the loops
    accumulators: Accumulators


class Decoder(Generic[Own]):
    """The decoder of an operand that is multiplied as it is loaded, and the base of the others."""

    def __init__(self, decoding: Own, operand: OperandPath, registers: DecoderRegisters) -> None:
        self.decoding, self.operand, self.registers = decoding, operand, registers

    def set_up(self) -> Instructions:
        """Set constants, once in a kernel and before its arguments have arrived."""
        return ()

    @classmethod
    def after_read(cls, decoding: Own, loaded: Register) -> Instructions:
        """Decode the registers of one LDS read, in place."""
        return ()

    def after_tail_load(self, source: DirectSource, first: int) -> Instructions:
        """Mend the tail loop's direct loads once they have arrived. K may end within the tile."""
        return ()

    def input(self, first: int, scales: int, tile: int, step: int) -> Input:
        """Describe the fragment at register `first`, whose tile of K has scales from register `scales`."""
        mask = v(first, self.operand.lanes.registers).mask
        if self.operand.scales is None:
            return Input(tile, step, first, None, 0, mask)
        register, byte = self.operand.scales.slot(tile, step)
        return Input(tile, step, first, v(scales + register), byte, mask | v(scales + register).mask)

    def rewrite(self, steps: Steps) -> Steps:
        """Add to the multiplies of one tile of K any steps that must stand beside them.

        A conversion goes before a product, and points its input at scratch registers. A scale of partial
        sums points products at scratch registers, and accumulates those afterwards. The products keep
        their number. They may change places within a block, as far as `KIteration.window` allows: a loaded
        register is valid only until the last product that names it.
        """
        return steps
