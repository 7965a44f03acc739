"""u4 whose scales apply to each step's sum. `geometry.formats.large_groups` has the arithmetic."""

from collections import Counter

from subtile.codegen.mainloop.decoders.converted import ConvertingDecoder
from subtile.codegen.mainloop.decoders.decoder import Steps
from subtile.codegen.mainloop.multiply import ExtraProduct, Product
from subtile.geometry.formats.converted import SLOTS
from subtile.geometry.formats.large_groups import TURNS, LargeGroups
from subtile.isa import Instruction, Register, op, v

_PRODUCTS, _COLUMN_SUMS = range(2)


class LargeGroupsDecoder(ConvertingDecoder):
    decoding: LargeGroups

    def rewrite(self, steps: Steps) -> Steps:
        lanes = self.operand.lanes
        depth = 1 + max(step.part for step in steps if type(step) is Product)
        count, size = lanes.run // 2 // depth, lanes.rows * lanes.rows // self.operand.arch.wave_size
        factors = v(self.registers.scratch + SLOTS * self.decoding.slot_registers(count), 2)
        turns = Counter[tuple[int, int]]()

        def place(column: int, kind: int) -> Register:
            slot = (2 * column + kind) * TURNS + turns[column, kind] % TURNS
            return v(factors.index + factors.count + slot * size, size)

        rewritten: Steps = []
        # By tile of B: the step whose columns are summed, and the additions that wait for their multiplies.
        summed, waiting = dict[int, int](), dict[int, list[Instruction]]()
        for step in super().rewrite(steps):
            if type(step) is not Product:
                rewritten.append(step)
                continue
            left, column, part = step.left, step.right.tile, step.part
            onto = None if part else 0
            turns[column, _PRODUCTS] += part == 0
            if summed.get(column) != left.step:
                turns[column, _COLUMN_SUMS] += part == 0
                ones = left._replace(first=self.registers.constants - part * count)
                rewritten.append(ExtraProduct(ones, step.right, part, place(column, _COLUMN_SUMS), onto))
            rewritten.append(step._replace(into=place(column, _PRODUCTS), onto=onto))
            if part == depth // 2:
                rewritten += waiting.pop(column, ())
            if part == depth - 1:
                summed[column] = left.step
                sums = place(column, _PRODUCTS), place(column, _COLUMN_SUMS)
                waiting[column] = self._additions(step, *sums, factors)
        return rewritten + [each for additions in waiting.values() for each in additions]

    def _additions(
        self, product: Product, products: Register, column_sums: Register, factors: Register
    ) -> list[Instruction]:
        word, (scale, zero) = product.left.scale, factors
        assert word
        first = (product.right.tile * self.operand.tiles + product.left.tile) * products.count
        rebias = v(self.registers.constants + self.decoding.constants - 1)
        return [
            op.v_fma_mix_f32(
                zero, word, 1.0, rebias, mods="op_sel:[1,0,0] op_sel_hi:[1,0,0]", note="-(bias + zero)"
            ),
            op.v_lshlrev_b32(scale, 16, word)
            if self.decoding.wide == "bf16"
            else op.v_cvt_f32_f16(scale, word),
            *(op.v_fmac_f32(value, total, zero) for value, total in zip(products, column_sums, strict=True)),
            *(
                op.v_fmac_f32(self.registers.accumulators.at(first + at), value, scale)
                for at, value in enumerate(products)
            ),
        ]
