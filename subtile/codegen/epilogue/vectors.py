"""Loads of the epilogue's vectors. A null pointer, like a row that does not exist, reads no memory."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Temporary
from subtile.codegen.conversions import widen
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.labels import Items, skipped_if, switch
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import Value, symbol
from subtile.contract.operations.bias import BIAS_TYPE_CODES
from subtile.isa import Instruction, Item, Register, await_, op
from subtile.target import Element


class Vector(NamedTuple):
    name: str
    pointer: Register
    element: Element
    batch_stride: Register | None = None
    step: Register | None = None  # 1, or 0 if one value serves every row or column

    def unless_null(self, label: str, body: Iterable[Item]) -> Items:
        return skipped_if([op.s_cmp_lg_u64(self.pointer, 0)], 0, label, body)

    def load_one(self, code: Code, if_null: str | None = None) -> Temporary:
        return self._load_for_lane(code, 0, 1, 0, if_null)

    def load_column(self, code: Code, context: EpilogueContext) -> Temporary:
        """Load the item for this lane's column."""
        return self._load_for_lane(code, context.first_column, context.columns(code), context.lane_column)

    def load_row_of_b(self, code: Code, context: EpilogueContext, if_null: str) -> Temporary:
        """Load the item for the row of B that this lane's column comes from."""
        step: Any = symbol(self.step, 2) if self.step else 1
        first, count, own = context.placement.rows_of_b(code)
        return self._load_for_lane(code, first * step, (count - 1) * step + 1, own * step, if_null)

    def load_widened_column(self, context: EpilogueContext, into: Register) -> list[Instruction]:
        code = Code()
        code.emit("v_mov_b32", into, self.load_column(code, context))
        return [*code.finish(), *widen(context.target.arch, self.element, into, into)]

    def load_rows(self, context: EpilogueContext, into: Register) -> list[Instruction]:
        """Load the items for the subtile's rows, widened. Those that are missing load as zeros."""
        code, size = Code(), self.element.bits // 8
        self.point(code, context.first_row, symbol(scalars.SUBTILE_ROWS))
        for run in context.singles:
            operands = into[run.first], context.lane_row(run.lane_swapped) * size, DESCRIPTOR, 0
            code.emit(memory.buffer_load(size), *operands, mods=memory.offen(run.row * size), note=self.name)
        widening = [step for each in into for step in widen(context.target.arch, self.element, each, each)]
        return [*code.finish(), await_(into.mask), *widening]

    def point(self, code: Code, first: Value, count: Value) -> None:
        """Aim the descriptor at so many items. Leave SCC set if the pointer is null."""
        size = self.element.bits // 8
        if first == 0:
            code.emit("s_mov_b64", DESCRIPTOR.part(0, 2), self.pointer)
        else:
            memory.add_product(code, DESCRIPTOR, self.pointer, first, size)
        if self.batch_stride:
            batches = symbol(scalars.BATCH) * size
            memory.add_product(code, DESCRIPTOR, DESCRIPTOR, batches, symbol(self.batch_stride))
        records = code.value(count * size)
        code.emit("s_cmp_eq_u64", self.pointer, 0)
        code.emit("s_cselect_b32", DESCRIPTOR[2], 0, records)

    def _load_for_lane(
        self, code: Code, first: Value, count: Value, lane: Value, if_null: str | None = None
    ) -> Temporary:
        """Load one item as it is stored. A null pointer gives the constant `if_null`, or 0."""
        self.point(code, first, count)
        default = if_null and code.compute("s_cselect_b32", if_null, 0)
        item, size = Temporary("v"), self.element.bits // 8
        operands = item, code.vector(lane * size), DESCRIPTOR, 0
        code.emit(memory.buffer_load(size), *operands, mods="offen", note=self.name)
        return code.compute("v_or_b32", default, item) if default else item


def by_bias_type(
    name: str, element: str, code: Register | None, body: Callable[[str], Iterable[Item]]
) -> Items:
    """Emit `body` for the bias's type. A code in a register chooses, and an unknown one does nothing."""
    if code is None:
        return tuple(body(element))
    return switch(name, code, {(number,): body(each) for each, number in BIAS_TYPE_CODES.items()}, ())
