"""Quantizes each group of a column's rows. Geometry has put whole groups in every subtile."""

from collections.abc import Iterable

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.codegen.quantizing import Quantizer, quantizer_for
from subtile.codegen.scalars import DESCRIPTOR, SUBTILE_ROWS
from subtile.codegen.symbolic import symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.operations.quantize import SCALES_OF_D
from subtile.isa import Item, Register, op
from subtile.target import ELEMENTS


class Quantize(EpilogueOp, name="quantize"):
    title = "Quantize"

    @property
    def _bits(self) -> int:
        return ELEMENTS[self.parameters[SCALES_OF_D].element].bits

    def begin(self) -> Iterable[Item]:
        code, tensor = Code(), self.arguments.tensor(SCALES_OF_D)
        memory.move_to_batch(code, tensor, self._bits)
        memory.ld_to_bytes(code, tensor, self._bits)
        self.context.placement.move_to_wave(code, tensor)
        return code.finish()

    def apply(self) -> Iterable[Item]:
        context, group = self.context, self.parameters[SCALES_OF_D].group
        numbers = self.arguments["limit"], self.arguments["threshold"]
        quantizer = quantizer_for(self.setting)(context.target, self.setting, numbers, self.own)
        yield from context.clear_missing_rows(context.values, "rows_cleared")
        for number in range(context.band_rows // group):
            pairs = zip(context.singles, self.values, strict=True)
            values = [value for run, value in pairs if run.row // group == number]
            body = (
                *self._find_scale(quantizer, values),
                *self._store(quantizer, number),
                *quantizer.divide(values),
            )
            yield from skipped_if(
                [op.s_cmp_gt_u32(SUBTILE_ROWS, number * group)], 0, f"no_group_{number}", body
            )

    def _find_scale(self, quantizer: Quantizer, values: list[Register]) -> Iterable[Item]:
        context, largest, other = self.context, quantizer.scale, quantizer.stored_scale
        yield from (op.v_mov_b32(largest, 0), *quantizer.raise_largest(values))
        for apart in context.lane_distances(0):
            code = Code()
            code.emit("ds_bpermute_b32", other, (context.lane ^ apart) * 4, largest)
            yield from (*code.finish(), op.v_max_u32(largest, largest, other))
        yield from quantizer.find_scale()

    def _store(self, quantizer: Quantizer, number: int) -> Iterable[Item]:
        """Store the scale of one of the subtile's groups, from the lanes that have its first row."""
        code, context, size = Code(), self.context, self._bits // 8
        tensor, placement = self.arguments.tensor(SCALES_OF_D), context.placement
        row = symbol(scalars.WAVE_ROW, SIZE_LIMIT) + symbol(scalars.SUBTILE_ROW, SIZE_LIMIT)
        placement.point(code, tensor)
        memory.add_offset(
            code, DESCRIPTOR, DESCRIPTOR, (row // self.parameters[SCALES_OF_D].group + number) * size
        )
        code.assign(DESCRIPTOR[2], placement.reached(code) * symbol(tensor.ld))
        offset = memory.off_if_negative(code, 0 - context.lane_row(), placement.of_lane * symbol(tensor.ld))
        code.emit(memory.buffer_store(size), quantizer.stored_scale, offset, DESCRIPTOR, 0, mods="offen")
        return code.finish()
