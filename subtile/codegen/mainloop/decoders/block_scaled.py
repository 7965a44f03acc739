"""Block scales: a tile's multiplies for one block of K start from zero, and their sum is scaled and added.

    multiplies    a a a a  b b b b  c c c c  d d d d
    additions                       a a a a  b b b b  c c c c  d d d d

The additions come late enough to need no wait states, and are not packed, so that they overlap the MFMAs.
"""

from collections import deque
from itertools import groupby

from subtile.base.rounding import ceil_div
from subtile.codegen.mainloop.decoders.decoder import Decoder, Steps, blocks_of
from subtile.codegen.mainloop.multiply import Input, TileProduct
from subtile.contract.formats import BLOCK_SIDE
from subtile.geometry.formats.block_scaled import FACTORS, BlockScales, ColumnScales, partial_sums
from subtile.isa import Instruction, Register, op, v


class ColumnScalesDecoder(Decoder[ColumnScales]):
    def input(self, first: int, scales: int, tile: int, step: int) -> Input:
        """Leave the scale out of the fragment's mask, since no multiply needs to wait for it."""
        read, lanes = self.operand.scales, self.operand.lanes
        assert read
        register, _ = read.slot(tile * lanes.rows // read.lanes.rows, step * lanes.step_k // BLOCK_SIDE)
        return Input(tile, step, first, v(scales + register), 0, v(first, lanes.registers).mask)


class _Factors:
    """The latest products of two scales."""

    def __init__(self, first: int) -> None:
        self._free, self._held = [*v(first, FACTORS)], dict[tuple[Register, Register], Register]()

    def of(self, scales: tuple[Register, Register]) -> tuple[list[Instruction], Register]:
        if scales in self._held:
            return [], self._held[scales]
        factor = self._free.pop(0) if self._free else self._held.pop(next(iter(self._held)))
        self._held[scales] = factor
        return [op.v_mul_f32(factor, *scales, note="both scales")], factor


class BlockScalesDecoder(ColumnScalesDecoder):
    decoding: BlockScales

    def rewrite(self, steps: Steps) -> Steps:
        lanes = self.operand.lanes
        size = lanes.rows * lanes.rows // self.operand.arch.wave_size
        slots = partial_sums(lanes, size)
        factors, waiting = _Factors(self.registers.scratch + slots * size), deque[list[Instruction]]()
        rewritten: Steps = []
        chains = 0

        def chain_of(product: TileProduct) -> tuple[int, int, int]:
            return product.left.step * lanes.step_k // BLOCK_SIDE, product.right.tile, product.left.tile

        for others, products in blocks_of(steps):
            rewritten += others
            for _, group in groupby(sorted(products, key=chain_of), chain_of):
                chain, partial = list(group), v(self.registers.scratch + chains % slots * size, size)
                due = waiting.popleft() if len(waiting) == slots - 1 else []
                share = ceil_div(len(due), len(chain))
                for at, product in enumerate(chain):
                    rewritten.append(product._replace(into=partial, onto=None if at else 0))
                    rewritten += due[at * share : (at + 1) * share]
                waiting.append(self._additions(chain[0], partial, factors))
                chains += 1
        return rewritten + [each for additions in waiting for each in additions]

    def _additions(self, product: TileProduct, partial: Register, factors: _Factors) -> list[Instruction]:
        left, right, read = product.left, product.right, self.operand.scales
        assert read and left.scale and right.scale
        first = (right.tile * self.operand.tiles + left.tile) * partial.count
        additions = list[Instruction]()
        for item, value in enumerate(partial):
            of_row = v(left.scale.index + item) if read.lanes.rows == 1 else left.scale
            multiply, factor = factors.of((of_row, right.scale))
            additions += *multiply, op.v_fmac_f32(self.registers.accumulators.at(first + item), value, factor)
        return additions
