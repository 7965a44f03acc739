"""The epilogue's short cut: straight-line stores of a wave's tile that needs no mask and no arithmetic."""

from functools import cached_property

from subtile.codegen import memory
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, narrows_in_one_step
from subtile.codegen.epilogue.results import COLUMNS, ROWS, Results
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.scalars import D_DESCRIPTOR
from subtile.codegen.symbolic import symbol
from subtile.geometry.output import Run
from subtile.isa import Instruction, Label, Register, op


class WholeTile:
    def __init__(self, results: Results, accumulators: Accumulators) -> None:
        self._results, self._plan, self._accumulators = results, results.plan, accumulators
        self._bytes = results.plan.element.bits // 8

    @property
    def is_short(self) -> bool:
        """Elsewhere the conversions would make too much code to repeat for every result."""
        plan = self._plan
        return narrows_in_one_step(plan.target, plan.element) and not plan.output.mma.splits_k_over_lanes

    def unless_inside(self, label: Label) -> Instructions:
        rows, columns = self._plan.output.wave_shape
        tests = op.s_cmp_lt_i32(ROWS, rows), op.s_cmp_lt_i32(COLUMNS, columns)
        return tuple(instruction for test in tests for instruction in (test, op.s_cbranch_scc1(label)))

    @cached_property
    def store(self) -> Instructions:
        plan, ld, code = self._plan, symbol(self._plan.d.ld), Code()
        code.assign(D_DESCRIPTOR[2], ld * plan.output.lane_columns)
        instructions, last = [*code.finish()], None
        stores = {run: self._convert_and_store(run) for run in plan.output.runs}
        for batch in plan.output.batches():
            code = Code()
            if last and last.row == batch.row:
                memory.add_offset(code, D_DESCRIPTOR, D_DESCRIPTOR, ld * (batch.column - last.column))
            else:
                memory.add_offset(code, D_DESCRIPTOR, plan.d.pointer, batch.row * self._bytes)
            instructions += code.finish()
            for run, store in stores.items():
                own = batch.accumulators[run.first : run.first + run.width]
                if self._bytes == 4 and own[0] % run.width == 0 and own == tuple(range(own[0], own[-1] + 1)):
                    instructions.append(self._store(run, self._accumulators.at(own[0], run.width)))
                else:
                    instructions += (*map(self._accumulators.read, own, self._results.registers(run)), *store)
            last = batch
        return tuple(instructions)

    def _convert_and_store(self, run: Run) -> list[Instruction]:
        """Packing first halves the number of lane swaps."""
        results, packed = self._results, self._results.packed(run)
        converts = narrow(self._plan.target, self._plan.element, [results.registers(run)])
        return [*converts, *(results.trade(packed) if run.traded else ()), self._store(run, packed)]

    def _store(self, run: Run, data: Register) -> Instruction:
        store, offset = op[memory.buffer_store(run.width * self._bytes)], self._results.d_offset(run)
        return store(data, offset, D_DESCRIPTOR, 0, mods=memory.offen(run.row * self._bytes))
