"""The epilogue's short cut: straight-line stores of a wave's tile that needs no mask and no arithmetic."""

from functools import cached_property

from subtile.codegen import memory
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, narrows_in_one_step
from subtile.codegen.epilogue.matrix import Matrix
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.scalars import COLUMNS_LEFT, DESCRIPTOR, ROWS_LEFT
from subtile.codegen.symbolic import symbol
from subtile.geometry.output import Run
from subtile.isa import Instruction, Label, Register, op


class WholeTile:
    def __init__(self, d: Matrix, accumulators: Accumulators) -> None:
        self._d, self._frame, self._output, self._accumulators = d, d.frame, d.frame.output, accumulators

    @property
    def is_short(self) -> bool:
        """Elsewhere the conversions would make too much code to repeat for every result."""
        in_one_step = narrows_in_one_step(self._frame.target, self._d.element)
        return in_one_step and self._frame.placement.in_order and not self._output.mma.splits_k_over_lanes

    def unless_inside(self, label: Label) -> Instructions:
        rows, columns = self._output.wave_shape
        tests = op.s_cmp_lt_i32(ROWS_LEFT, rows), op.s_cmp_lt_i32(COLUMNS_LEFT, columns)
        return tuple(instruction for test in tests for instruction in (test, op.s_cbranch_scc1(label)))

    @cached_property
    def store(self) -> Instructions:
        d, ld, code = self._d, symbol(self._d.tensor.ld), Code()
        code.assign(DESCRIPTOR[2], ld * self._output.lane_columns)
        d.lane_offsets(code)
        instructions, last = [*code.finish()], None
        stores = {run: self._convert_and_store(run) for run in d.runs}
        for portion in self._output.portions():
            code = Code()
            if last and last.row == portion.row and last.column < portion.column:  # offsets have no sign
                memory.add_offset(code, DESCRIPTOR, DESCRIPTOR, ld * (portion.column - last.column))
            else:
                offset = portion.row * d.size + ld * portion.column
                memory.add_offset(code, DESCRIPTOR, d.tensor.pointer, offset)
            instructions += code.finish()
            for run, store in stores.items():
                own = self._output.registers_of(portion.accumulators[run.first : run.first + run.width])
                if d.size >= 4 and own[0] % len(own) == 0 and own == list(range(own[0], own[-1] + 1)):
                    instructions.append(self._store(run, self._accumulators.at(own[0], len(own))))
                else:
                    copies = map(self._accumulators.read, own, self._frame.part(self._frame.values, run))
                    instructions += (*copies, *store)
            last = portion
        return tuple(instructions)

    def _convert_and_store(self, run: Run) -> list[Instruction]:
        """Packing first halves the number of lane swaps."""
        frame, packed = self._frame, self._d.packed(self._frame.values, run)
        converts = narrow(frame.target, self._d.element, [frame.part(frame.values, run)])
        return [*converts, *(frame.trade(packed) if run.traded else ()), self._store(run, packed)]

    def _store(self, run: Run, data: Register) -> Instruction:
        store = op[memory.buffer_store(run.width * self._d.size)]
        return store(data, self._frame.offsets[run.traded], DESCRIPTOR, 0, mods=self._d.offen(run))
