"""A user's operation: loads the arguments that it declares, places its fragment, and writes its outputs."""

from collections.abc import Iterable

from subtile.codegen.code import Code
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.contract.operations.own import OWN
from subtile.isa import Instruction, Item, Register


class Own(EpilogueOp, name="own"):
    title = "The project's own operation"

    def begin(self) -> Iterable[Item]:
        matrices = (self.matrix(name) for name, each in self.parameters.items() if each.extent == "matrix")
        return [item for each in matrices for item in each.open_if_given()]

    def apply(self) -> Iterable[Item]:
        context, items = self.context, list[Item]()
        asked = self.own.count - 1  # they come first, and so are aligned
        column = self.own[asked]
        given: dict[str, Register | tuple[Register, ...]] = {
            each.name: self.arguments[each.name]
            for each in self.arguments.layout
            if each.name.startswith(OWN) and each.name not in self.parameters
        }
        given |= {name: self.arguments[name] for name in self._along("table")}
        given |= {name: tuple(context.held(name)) for name in (*self._along("m"), *self._along("matrix"))}
        given |= {name: context.item(name) for name in self._along("n")}
        for name in self._along("matrix"):
            items += self.matrix(name).load(context.held(name))
        assert self.shared.place_fragment
        rows = tuple(context.incoming)[: len(self.values)]
        arguments = {name.removeprefix(OWN): registers for name, registers in given.items()}
        written = [name for name, each in self.parameters.items() if each.written]
        outputs = {name.removeprefix(OWN): tuple(context.held(name)) for name in written}
        scratch = {"vgprs": self.own.part(0, asked)} if asked else {}
        scratch |= {"sgprs": self.arguments.spare(self.declared.sgprs)} if self.declared.sgprs else {}
        body = self.shared.place_fragment(
            "operation",
            self.values,
            arguments=arguments,
            rows=rows,
            column=column,
            outputs=outputs,
            **scratch,
        )
        reads = 0
        for each in body:
            reads |= each.reads if isinstance(each, Instruction) else 0
        writes = (item for name in written for item in self.write(name, context.held(name)))
        return *items, *self._positions(rows, column, reads), *body, *writes

    def _along(self, extent: str) -> list[str]:
        return [name for name, each in self.parameters.items() if each.extent == extent and not each.written]

    def _positions(self, rows: tuple[Register, ...], column: Register, reads: int) -> Iterable[Item]:
        """Compute the rows and the column, if the fragment reads them."""
        code, context = Code(), self.context
        for register, run in zip(rows, context.singles, strict=True):
            if register.mask & reads:
                first = context.first_row + context.lane_row()
                code.emit("v_add_u32", register, run.row, first)
        if column.mask & reads:
            code.assign(column, context.first_column + context.lane_column)
        return code.finish()
