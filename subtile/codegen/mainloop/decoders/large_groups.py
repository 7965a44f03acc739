"""u4 whose scales apply to each step's sum. `geometry.formats.large_groups` has the arithmetic."""

from collections import Counter

from subtile.base.rounding import round_up
from subtile.codegen.mainloop.decoders.converted import ConvertingDecoder
from subtile.codegen.mainloop.decoders.decoder import Steps, depth_of
from subtile.codegen.mainloop.multiply import TileProduct
from subtile.geometry.formats.converted import SLOTS
from subtile.geometry.formats.large_groups import TURNS, LargeGroups
from subtile.isa import Instruction, Register, op, v


class LargeGroupsDecoder(ConvertingDecoder):
    decoding: LargeGroups

    def rewrite(self, steps: Steps) -> Steps:
        how, depth = self.decoding.conversion, depth_of(steps)
        slots = SLOTS * self.decoding.slot_registers(self._fragment_registers // depth)
        factor = v(self.registers.scratch + round_up(slots + how.temporaries + how.prepared, 2))
        columns = 1 + max(step.right.tile for step in steps if type(step) is TileProduct)
        size = self.registers.accumulators.total // (self.operand.tiles * columns)
        rewritten: Steps = []
        # By tile of B: the partial sums so far, and the last product of one that is yet to be added.
        turns, waiting = Counter[int](), dict[int, TileProduct]()
        in_factor = None

        def add(product: TileProduct) -> None:
            nonlocal in_factor
            if (scale := product.left.scale) and scale != in_factor:
                rewritten.extend(self._factor(factor, in_factor := scale))
            rewritten.extend(self._additions(product, factor))

        for step in super().rewrite(steps):
            if type(step) is not TileProduct:
                rewritten.append(step)
                continue
            column, part = step.right.tile, step.part
            turns[column] += part == 0
            partial = v(factor.index + 2 + (column * TURNS + turns[column] % TURNS) * size, size)
            rewritten.append(step._replace(into=partial, onto=None if part else 0))
            if part == depth // 2 and column in waiting:
                add(waiting.pop(column))
            if part == depth - 1:
                waiting[column] = step._replace(into=partial)
        for product in waiting.values():
            add(product)
        return rewritten

    def _additions(self, product: TileProduct, factor: Register) -> list[Instruction]:
        partial, accumulators = product.into, self.registers.accumulators
        assert partial
        first = (product.right.tile * self.operand.tiles + product.left.tile) * partial.count
        floats = [op.v_cvt_f32_i32(value, value) for value in partial if self.decoding.sums_integers]
        return floats + [
            op.v_fmac_f32(accumulators.at(first + at), x, factor) for at, x in enumerate(partial)
        ]
