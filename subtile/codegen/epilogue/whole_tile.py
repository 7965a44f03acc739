"""The epilogue's short cut: straight-line stores of a wave's tile that needs no mask and no arithmetic."""

from functools import cached_property

from subtile.codegen import memory
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrows_in_one_step
from subtile.codegen.epilogue.matrix import Matrix
from subtile.codegen.mainloop.accesses import BufferStore
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.scalars import COLUMNS_LEFT, DESCRIPTOR, ROWS_LEFT
from subtile.codegen.symbolic import symbol
from subtile.isa import Item, Label, Register, op


class WholeTile:
    def __init__(self, d: Matrix, accumulators: Accumulators) -> None:
        self.d, self._accumulators = d, accumulators
        self._context, self._output = d.context, d.context.output

    @property
    def is_short(self) -> bool:
        """Whether the conversions are short enough to repeat for every result."""
        in_one_step = narrows_in_one_step(self._context.target, self.d.element)
        return in_one_step and self._context.placement.in_order and not self._output.mma.splits_k_over_lanes

    def unless_inside(self, label: Label) -> Instructions:
        rows, columns = self._output.wave_shape
        tests = op.s_cmp_lt_i32(ROWS_LEFT, rows), op.s_cmp_lt_i32(COLUMNS_LEFT, columns)
        return tuple(instruction for test in tests for instruction in (test, op.s_cbranch_scc1(label)))

    @cached_property
    def store(self) -> list[Item]:
        d, context, code = self.d, self._context, Code()
        d.lane_offsets(code, d.runs)
        return [*code.finish(), *d.spell_stores(self.stores(d.tensor, context.values, context.offsets))]

    def stores(self, tensor: TensorRegisters, values: Register, offsets: Register) -> list[BufferStore]:
        """List the stores from a pointer to the wave's tile. Runs take turns in `values` if that is short."""
        d, ld, context, code = self.d, symbol(tensor.ld), self._context, Code()
        code.assign(DESCRIPTOR[2], ld * self._output.lane_columns)
        setup, last, stores = [*code.finish()], None, []
        room = len(context.each(values))
        places = {run: run if run.first + run.width <= room else run._replace(first=0) for run in d.runs}
        converts = {run: d.convert([place], values) for run, place in places.items()}
        for subtile in self._output.subtiles():
            code = Code()
            if last and last.row == subtile.row and last.column < subtile.column:  # offsets have no sign
                memory.add_offset(code, DESCRIPTOR, DESCRIPTOR, ld * (subtile.column - last.column))
            else:
                memory.add_offset(
                    code, DESCRIPTOR, tensor.pointer, subtile.row * d.size + ld * subtile.column
                )
            setup += code.finish()
            for run, place in places.items():
                own = self._output.registers_of(subtile.accumulators[run.first : run.first + run.width])
                if d.size >= 4 and own[0] % len(own) == 0 and own == list(range(own[0], own[-1] + 1)):
                    data = self._accumulators.at(own[0], len(own))
                else:
                    setup += (*map(self._accumulators.read, own, context.part(values, place)), *converts[run])
                    data = d.packed(values, place)
                stores.append(d.store_of(run, data, offsets[run.lane_swapped], tuple(setup)))
                setup = []
            last = subtile
        return stores
