"""A user's operation: loads the arguments that it declares, and places its fragment."""

from collections.abc import Iterable

from subtile.codegen.code import Code
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.contract.operations.own import OWN
from subtile.isa import Instruction, Item, Register


class Own(EpilogueOp, name="own"):
    title = "The project's own operation"

    def begin(self) -> Iterable[Item]:
        return [item for name in self._along("matrix") for item in self.matrix(name).open_if_given()]

    def load_rows(self) -> Iterable[Item]:
        return [
            x for name in self._along("m") for x in self.vector(name).load_rows(self.context, self.held(name))
        ]

    def apply(self) -> Iterable[Item]:
        context, items, (column, *for_columns) = self.context, list[Item](), self.own
        given: dict[str, Register | tuple[Register, ...]] = {
            each.name: self.arguments[each.name]
            for each in self.arguments.layout
            if each.name.startswith(OWN) and each.name not in self.parameters
        }
        given |= {name: tuple(self.held(name)) for name in (*self._along("m"), *self._along("matrix"))}
        for name, register in zip(self._along("n"), for_columns, strict=True):
            items += self.vector(name).load_widened_column(context, register)
            given[name] = register
        for name in self._along("matrix"):
            items += self.matrix(name).load(self.held(name))
        assert self.shared.place_fragment
        rows = tuple(context.incoming)[: len(self.values)]
        arguments = {name.removeprefix(OWN): registers for name, registers in given.items()}
        body = self.shared.place_fragment(
            "operation", self.values, arguments=arguments, rows=rows, column=column
        )
        reads = 0
        for each in body:
            reads |= each.reads if isinstance(each, Instruction) else 0
        return *items, *self._positions(rows, column, reads), *body

    def _along(self, extent: str) -> list[str]:
        return [name for name, each in self.parameters.items() if each.extent == extent]

    def _positions(self, rows: tuple[Register, ...], column: Register, reads: int) -> Iterable[Item]:
        """Compute the rows and the column, if the fragment reads them."""
        code, context = Code(), self.context
        for register, run in zip(rows, context.singles, strict=True):
            if register.mask & reads:
                first = context.first_row + context.lane_row(run.lane_swapped)
                code.emit("v_add_u32", register, run.row, first)
        if column.mask & reads:
            code.assign(column, context.first_column + context.lane_column)
        return code.finish()
