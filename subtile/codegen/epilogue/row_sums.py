"""Sums of a matrix's rows, stored as a bias: a wave takes one row at a time, with its lanes along it."""

from collections.abc import Callable
from typing import NamedTuple

from subtile.codegen import memory
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, widen
from subtile.codegen.epilogue.arithmetic import across_lanes
from subtile.codegen.epilogue.vectors import Vector, by_bias_type
from subtile.codegen.labels import Items
from subtile.codegen.scalars import DESCRIPTOR, SUMMAND_STEP, SUMMANDS_LEFT, SUMMED_ROW
from subtile.codegen.symbolic import Value, symbol
from subtile.geometry.epilogue import SUMMED_AT_ONCE
from subtile.isa import Instruction, Label, Register, op
from subtile.target import ELEMENTS, Element, Target


class RowSumLoop(NamedTuple):
    target: Target
    arguments: Arguments
    element: Element
    bias_type: str
    registers: Register  # a sum, an offset, and one for each load
    result: str = "bias"  # the argument that points to the sums

    def loop(self, start: Value, step: Value, end: Value, open_row: Callable[[], Instructions]) -> Items:
        """`open_row` aims the descriptor at SUMMED_ROW, and sets the summands' step and count."""
        first, test, advance = Code(), Code(), Code()
        first.assign(SUMMED_ROW, start)
        test.emit("s_cmp_lt_u32", symbol(SUMMED_ROW), end)
        advance.assign(SUMMED_ROW, symbol(SUMMED_ROW) + step)
        again, done = Label("sum_row"), Label("rows_summed")
        store = by_bias_type("sum_type", self.bias_type, self.arguments.get("bias_type"), self._store)
        body = *open_row(), *self._sum(), *store, *advance.finish()
        head: Items = *first.finish(), again, *test.finish(), op.s_cbranch_scc0(done)
        return *head, *body, op.s_branch(again), done

    def _sum(self) -> Items:
        arch, code, again = self.target.arch, Code(), Label("more_summands")
        total, offset, *landing = self.registers.part(0, 2 + SUMMED_AT_ONCE // arch.wave_size)
        step, size = symbol(SUMMAND_STEP), self.element.bits // 8
        code.assign(DESCRIPTOR[2], code.scalar("s_min_u32", SUMMANDS_LEFT, SUMMED_AT_ONCE) * step)
        code.assign(offset, memory.lane(arch.wave_size) * step)
        for each in landing:
            code.emit(memory.buffer_load(size), each, offset, DESCRIPTOR, 0, mods="offen")
            code.emit("v_add_u32", offset, step * arch.wave_size, offset)
        memory.add_offset(code, DESCRIPTOR, DESCRIPTOR, step * SUMMED_AT_ONCE)
        adds: list[Instruction] = []
        for each in landing:
            adds += *widen(arch, self.element, each, each), op.v_add_f32(total, total, each)
        count = op.s_sub_i32(SUMMANDS_LEFT, SUMMANDS_LEFT, SUMMED_AT_ONCE), op.s_cmp_gt_i32(SUMMANDS_LEFT, 0)
        loop: Items = again, *code.finish(), *adds, *count, op.s_cbranch_scc1(again)
        return op.v_mov_b32(total, 0), *loop, *across_lanes(arch, "v_add_f32", total)

    def _store(self, bias_type: str) -> list[Instruction]:
        """Store a row's sum. Only the first lane is in range."""
        code, element, total = Code(), ELEMENTS[bias_type], self.registers[0]
        stride = self.arguments.get("batch_stride_bias")
        Vector(self.arguments[self.result], element, stride).point(code, symbol(SUMMED_ROW), 1)
        offset = code.vector(memory.lane(self.target.wave_size) * 4)
        code.emit(memory.buffer_store(element.bits // 8), total, offset, DESCRIPTOR, 0, mods="offen")
        return [*narrow(self.target, element, [total]), *code.finish()]
