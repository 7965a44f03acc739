"""A kernel's operations, as the pieces of code that the epilogue's template places."""

from functools import cached_property

from subtile.codegen import scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.epilogue.frame import Frame
from subtile.codegen.epilogue.ops import OPS
from subtile.codegen.labels import Items, skipped_if
from subtile.contract.epilogue import Operation
from subtile.geometry.register_map import Region
from subtile.isa import Comment, Label, op, v

GENERAL = Label("general")


class Operations:
    def __init__(
        self,
        declared: tuple[Operation, ...],
        frame: Frame,
        arguments: Arguments,
        own: tuple[Region, ...],
    ) -> None:
        registers = {region.name: v(region.first, region.length) for region in own}
        self._ops = [OPS[each.name](each, frame, arguments, registers) for each in declared]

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
        loads = [item for each in self._ops for item in each.load_rows()]
        new_rows = op.s_cmp_eq_u32(scalars.PORTION_COLUMN, 0, note="a band of rows starts at column 0")
        return skipped_if([new_rows], 0, "rows_loaded", loads) if loads else ()

    @cached_property
    def steps(self) -> list[Items]:
        """Each operation's work on one portion, in order."""
        return [(Comment(f"// {each.title}"), *each.apply()) for each in self._ops]

    @cached_property
    def end(self) -> Items:
        return tuple(item for each in self._ops for item in each.end())
