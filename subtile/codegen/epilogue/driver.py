"""A kernel's operations, as the pieces of code that the epilogue's template places."""

from collections.abc import Callable, Iterable
from functools import cached_property

from subtile.codegen import scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.epilogue.operation import EpilogueOp, OpContext, StoredInput
from subtile.codegen.epilogue.ops import OPS
from subtile.codegen.epilogue.packing import packed
from subtile.codegen.labels import Items, scoped, skipped_if
from subtile.contract.operation import Operation
from subtile.isa import Comment, Item, Label, op

GENERAL = Label("general")


class Operations:
    def __init__(
        self,
        declared: tuple[Operation, ...],
        context: EpilogueContext,
        arguments: Arguments,
        inputs: tuple[StoredInput, StoredInput],
        place_fragment: Callable[..., list[Item]] | None,
    ) -> None:
        shared = OpContext(context, arguments, dict(zip("ab", inputs, strict=True)), place_fragment)
        self._instances = [
            OPS[each.name](each, shared._replace(context=half))
            for each in declared
            for half in (context.halves if each.on_each_half else [context])
        ]
        self._context, self._output = context, context.output
        self._ops = [each for each in self._instances if each.context is context]

    @cached_property
    def unless_idle(self) -> Items | None:
        """Branches to .Lgeneral if any has work to do. None if some are not worth asking."""
        tests = [each.unless_idle(GENERAL) for each in self._ops]
        return None if None in tests else tuple(item for test in tests for item in test or ())

    @cached_property
    def begin(self) -> Items:
        return tuple(item for each in self._ops for item in each.begin())

    @cached_property
    def load_rows(self) -> Items:
        loads = [*self._context.read_rows]
        loads += (op.v_mov_b32(x, 0) for each in self._ops for totals in each.totals.values() for x in totals)
        new_rows = op.s_cmp_eq_u32(scalars.SUBTILE_COLUMN, 0, note="a band of rows starts at column 0")
        return skipped_if([new_rows], 0, "rows_loaded", loads) if loads else ()

    @cached_property
    def steps(self) -> list[Items]:
        """The instructions of each operation for one subtile, in order."""
        steps = ((Comment(f"// {each.title}"), *_of_half(each, each.apply())) for each in self._instances)
        return [packed(self._context.target.arch, step) for step in steps]

    @cached_property
    def store_rows(self) -> Items:
        """Store what reductions have for each row, after the last subtile of a band."""
        stores = [
            x
            for each in self._ops
            for name, totals in each.totals.items()
            for x in each.reduction(name).store_rows(totals)
        ]
        if not stores:
            return ()
        is_last = op.s_cmp_eq_u32(scalars.SUBTILE_COLUMN, self._output.subtiles()[-1].column)
        return skipped_if([is_last], 0, "rows_stored", stores)

    @property
    def forgets_rows(self) -> bool:
        """Tell whether the templates have left out a `store_rows` that a reduction needs."""
        return "store_rows" not in vars(self) and any(each.totals for each in self._ops)

    @cached_property
    def end(self) -> Items:
        return tuple(item for each in self._ops for item in each.end())


def _of_half(operation: EpilogueOp, items: Iterable[Item]) -> Iterable[Item]:
    return scoped("second_half", items) if operation.context.half else items
