"""Where a subtile's columns lie in the matrices like D: in order, or where an array of indices says."""

from typing import TYPE_CHECKING, Any

from subtile.codegen import memory, rows, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Place, Temporary
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import Value, symbol
from subtile.isa import Register, op

if TYPE_CHECKING:
    from subtile.codegen.epilogue.context import EpilogueContext


class Columns:
    in_order = True

    def __init__(self, context: "EpilogueContext") -> None:
        self.context = context

    def move_to_wave(self, code: Code, tensor: TensorRegisters) -> None:
        memory.add_product(
            code, tensor.pointer, tensor.pointer, symbol(scalars.WAVE_COLUMN), symbol(tensor.ld)
        )

    def find(self) -> Items:
        """Locate the subtile's columns, before any matrix is touched."""
        return ()

    def point(self, code: Code, tensor: TensorRegisters) -> None:
        """Starts the descriptor at the first column that it reaches."""
        memory.add_product(
            code, DESCRIPTOR, tensor.pointer, symbol(scalars.SUBTILE_COLUMN), symbol(tensor.ld)
        )

    def reached(self, code: Code) -> Any:
        return self.context.columns(code)

    @property
    def of_lane(self) -> Any:
        """Among those. It is past the last if the lane's column does not exist."""
        return self.context.lane_column

    def rows_of_b(self, code: Code) -> tuple[Value, Value, Value]:
        """Give the first and the count of some rows of B, and which of them this lane's column comes from."""
        return self.context.first_column, self.context.columns(code), self.context.lane_column


class ScatteredColumns(Columns):
    """A descriptor reaches the whole matrix. A column whose index is out of range counts as missing."""

    in_order = False

    def __init__(self, context: "EpilogueContext", scatter: Register, n: Register, index: Register) -> None:
        super().__init__(context)
        self._scatter, self._n, self._index = scatter, n, index

    def move_to_wave(self, code: Code, tensor: TensorRegisters) -> None:
        pass

    def find(self) -> Items:
        context, index = self.context, self._index
        own, load, limit = Code(), Code(), Code()
        own.assign(
            index, context.first_column + context.lane_column, "this lane's column, unless it has an index"
        )
        memory.add_product(load, DESCRIPTOR, self._scatter, context.first_column, 4)
        load.assign(DESCRIPTOR[2], context.columns(load) * 4)
        load.emit("buffer_load_dword", index, context.lane_column * 4, DESCRIPTOR, 0, mods="offen")
        margin = context.columns(limit) - 1 - context.lane_column
        limit.emit("v_min_u32", index, self._n, memory.off_if_negative(limit, margin, index))
        given = op.s_cmp_lg_u64(self._scatter, 0)
        return *own.finish(), *skipped_if([given], 0, "not_scattered", load.finish()), *limit.finish()

    def point(self, code: Code, tensor: TensorRegisters) -> None:
        code.emit("s_mov_b64", DESCRIPTOR.part(0, 2), tensor.pointer)

    def reached(self, code: Code) -> Any:
        return symbol(self._n)

    @property
    def of_lane(self) -> Any:
        return symbol(self._index)

    def rows_of_b(self, code: Code) -> tuple[Value, Value, Value]:
        context = self.context
        _, gathered = rows.rows_of(context.tile, is_indexed=True)
        row = context.first_column - symbol(scalars.OPERANDS[1].first_row) + context.lane_column
        index: Place = Temporary("v")
        gathered.look_up(code, row, index)
        return gathered.first, gathered.count, gathered.place(code, row, index)
