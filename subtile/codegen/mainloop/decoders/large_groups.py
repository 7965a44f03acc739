"""u4 whose scales apply to each step's sum. `geometry.formats.large_groups` has the arithmetic."""

from collections import Counter

from subtile.base.rounding import round_up
from subtile.codegen.mainloop.decoders.converted import ConvertingDecoder
from subtile.codegen.mainloop.decoders.decoder import Steps
from subtile.codegen.mainloop.multiply import TileProduct
from subtile.geometry.formats.converted import SLOTS
from subtile.geometry.formats.large_groups import TURNS, LargeGroups
from subtile.isa import Instruction, Register, op, v


class LargeGroupsDecoder(ConvertingDecoder):
    decoding: LargeGroups

    def rewrite(self, steps: Steps) -> Steps:
        lanes, widening = self.operand.lanes, self.decoding.widening
        depth = 1 + max(step.part for step in steps if type(step) is TileProduct)
        slots = SLOTS * self.decoding.slot_registers(lanes.run // 2 // depth)
        scale = v(self.registers.scratch + round_up(slots + widening.temporaries + widening.prepared, 2))
        size = lanes.rows * lanes.rows // self.operand.arch.wave_size
        rewritten: Steps = []
        # By tile of B: the partial sums so far, and the additions that wait for their multiplies.
        turns, waiting = Counter[int](), dict[int, list[Instruction]]()
        for step in super().rewrite(steps):
            if type(step) is not TileProduct:
                rewritten.append(step)
                continue
            column, part = step.right.tile, step.part
            turns[column] += part == 0
            partial = v(scale.index + 2 + (column * TURNS + turns[column] % TURNS) * size, size)
            rewritten.append(step._replace(into=partial, onto=None if part else 0))
            if part == depth // 2:
                rewritten += waiting.pop(column, ())
            if part == depth - 1:
                waiting[column] = self._additions(step, partial, scale)
        return rewritten + [each for additions in waiting.values() for each in additions]

    def _additions(self, product: TileProduct, partial: Register, scale: Register) -> list[Instruction]:
        word, accumulators = product.left.scale, self.registers.accumulators
        assert word
        find_scale = [op.v_cvt_f32_f16(scale, word)]
        if self.decoding.wide == "bf16":  # the weights have its exponent already
            mask = v(self.registers.constants + self.decoding.constants - 1)
            find_scale = [op.v_lshlrev_b32(scale, 16, word), op.v_and_or_b32(scale, scale, mask, 1.0)]
        first = (product.right.tile * self.operand.tiles + product.left.tile) * partial.count
        adds = (op.v_fmac_f32(accumulators.at(first + at), value, scale) for at, value in enumerate(partial))
        return [*find_scale, *adds]
