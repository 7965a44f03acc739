"""u4 whose scales apply to each step's sum. `geometry.formats.large_groups` has the arithmetic."""

from subtile.codegen.mainloop.decoders.converted import ConvertingDecoder
from subtile.codegen.mainloop.decoders.decoder import Steps
from subtile.codegen.mainloop.multiply import ExtraProduct, Product
from subtile.geometry.formats.converted import SLOTS
from subtile.geometry.formats.large_groups import PARTIAL_SUMS, LargeGroups
from subtile.isa import Instruction, Register, op, v
from subtile.target.widening import ZERO_CONSTANTS


class LargeGroupsDecoder(ConvertingDecoder):
    decoding: LargeGroups

    def rewrite(self, steps: Steps) -> Steps:
        lanes = self.operand.lanes
        depth = 1 + max(step.part for step in steps if type(step) is Product)
        count, size = lanes.run // 2 // depth, lanes.rows * lanes.rows // self.operand.arch.wave_size
        zeros = v(self.registers.scratch + SLOTS * self.decoding.slot_registers(count), count)
        scale, first_partial = v(zeros.index + count), zeros.index + count + 2
        rewritten: Steps = []
        turns, waiting = dict[int, int](), dict[int, list[Instruction]]()  # both by tile of B
        zeros_of = None
        for step in super().rewrite(steps):
            if type(step) is not Product:
                rewritten.append(step)
                continue
            left, column, part = step.left, step.right.tile, step.part
            assert left.scale
            if zeros_of != left.scale:
                zeros_of = left.scale
                rewritten += self._negated_zeros(zeros, left.scale)
            if part == 0:
                turns[column] = (turns.get(column, 0) + 1) % PARTIAL_SUMS
            partial = v(first_partial + (column * PARTIAL_SUMS + turns[column]) * size, size)
            rewritten += (
                step._replace(into=partial, onto=None if part else 0),
                ExtraProduct(left._replace(first=zeros.index - part * count), step.right, part, partial),
            )
            if part == depth // 2:
                rewritten += waiting.pop(column, ())
            if part == depth - 1:
                first = (column * self.operand.tiles + left.tile) * size
                waiting[column] = self._additions(first, partial, left.scale, scale)
        return rewritten + [each for additions in waiting.values() for each in additions]

    def _negated_zeros(self, zeros: Register, word: Register) -> list[Instruction]:
        """The zero point's byte, under the sign and exponent of the bias."""
        constants = self.decoding.widening.constants
        high, selector = (
            v(self.registers.constants + constants.index(x)) for x in ZERO_CONSTANTS[self.decoding.wide]
        )
        return [op.v_perm_b32(each, high, word, selector, note="-(bias + zero)") for each in zeros]

    def _additions(self, first: int, partial: Register, word: Register, scale: Register) -> list[Instruction]:
        widen = (
            op.v_lshlrev_b32(scale, 16, word)
            if self.decoding.wide == "bf16"
            else op.v_cvt_f32_f16(scale, word)
        )
        sums = (self.registers.sums.at(first + item) for item in range(partial.count))
        return [
            widen,
            *(op.v_fmac_f32(total, value, scale) for total, value in zip(sums, partial, strict=True)),
        ]
