"""One iteration of the main loop: the order of its multiplies, and the registers of each fragment."""

from itertools import accumulate, pairwise, product

from subtile.codegen.mainloop.clusters import LONG
from subtile.codegen.mainloop.decoders import Steps
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.inputs import Inputs
from subtile.codegen.mainloop.multiply import Input, TileProduct
from subtile.geometry.budget import LoopRegisters
from subtile.geometry.operand import OperandPath
from subtile.geometry.pipeline import Pipeline
from subtile.isa import await_


class KIteration:
    """Multiplies each k-block in blocks of MMA tiles. That is one block, unless there is only one register
    buffer: then it is four quadrants, which frees the first fragments for reloading well before the end.
    """

    def __init__(self, inputs: Inputs, pipeline: Pipeline, registers: LoopRegisters) -> None:
        self._inputs, self._pipeline, self._registers = inputs, pipeline, registers
        self._decoders = inputs.decoders(registers.scratch)
        self._k_block_steps = inputs.operands[0].steps // pipeline.k_blocks
        self._blocks = list(product(*map(self._halves, inputs.operands)))
        per_tile = self._k_block_steps * inputs.plan.depth
        self._starts = [0, *accumulate(len(rows) * len(columns) * per_tile for rows, columns in self._blocks)]
        self.multiplies = pipeline.k_blocks * self._starts[-1]

    def products(self, tile_of_k: int) -> list[Steps]:
        """List each multiply with the steps before it. A block starts with one wait for all its reads."""
        a, b = self._inputs.operands
        steps: Steps = []
        for first_step, (rows, columns) in product(range(0, a.steps, self._k_block_steps), self._blocks):
            block, needs = list[TileProduct](), 0
            for step in range(first_step, first_step + self._k_block_steps):
                lefts = [self._input(a, tile_of_k, tile, step) for tile in rows]
                rights = [self._input(b, tile_of_k, tile, step) for tile in columns]
                parts = range(self._inputs.plan.depth)
                block += (TileProduct(x, y, part) for part in parts for y in rights for x in lefts)
                for each in (*lefts, *rights):
                    needs |= each.mask
            steps += (await_(needs), *block)
        for decoder in self._decoders:
            steps = decoder.rewrite(steps)
        ends = [at + 1 for at, step in enumerate(steps) if type(step) is TileProduct]
        return [steps[start:end] for start, end in pairwise([0, *ends[:-1], len(steps)])]

    def window(self, axis: int, tiles: range, step: int) -> tuple[int, int]:
        """Count the multiplies after which these fragments' registers are free, and then needed."""
        using = [index for index, block in enumerate(self._blocks) if tiles[0] in block[axis]]
        rows, columns = self._blocks[using[-1]]
        each_column = 1 if self._inputs.operands[0].decoding.converts else len(rows)
        unused_end = (columns[-1] - tiles[-1]) * each_column if axis else rows[-1] - tiles[-1]
        if self._inputs.plan.cluster == LONG:  # which needs all of a block's registers free
            unused_end = 0
        k_block, length = step // self._k_block_steps, self._starts[-1]
        free = (k_block - self._pipeline.register_buffers) * length + self._starts[using[-1] + 1] - unused_end
        return free, k_block * length + self._starts[using[0]]

    def place(self, operand: OperandPath, tile_of_k: int, tile: int, step: int) -> int:
        """Find the first register of a fragment."""
        first = self._registers.fragments[operand.axis]
        if operand.direct:
            first += tile_of_k % self._pipeline.direct_buffers * operand.direct.registers
            return first + operand.direct.slot(tile, step)[0]
        slot = (tile_of_k * operand.steps + step) % (self._pipeline.register_buffers * self._k_block_steps)
        return first + (slot * operand.tiles + tile) * operand.lanes.registers

    def direct_place(self, direct: DirectSource, tile_of_k: int) -> int:
        firsts = self._registers.scales if direct.read.is_scale else self._registers.fragments
        return firsts[direct.operand.axis] + tile_of_k % self._pipeline.direct_buffers * direct.read.registers

    def _input(self, operand: OperandPath, tile_of_k: int, tile: int, step: int) -> Input:
        first, scales = self.place(operand, tile_of_k, tile, step), self._registers.scales[operand.axis]
        if operand.scales:
            scales += tile_of_k % self._pipeline.direct_buffers * operand.scales.registers
        return self._decoders[operand.axis].input(first, scales, tile, step)

    def _halves(self, operand: OperandPath) -> list[range]:
        unit = operand.lds.subtile_tiles if operand.lds else 1
        middle = operand.tiles // unit // 2 * unit if self._pipeline.register_buffers == 1 else 0
        return [half for half in (range(middle), range(middle, operand.tiles)) if half]
