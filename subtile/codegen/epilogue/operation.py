"""The seam of the epilogue: one operation between the sums and the stores."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from subtile.codegen.epilogue.results import Results
from subtile.codegen.scalars import Arguments
from subtile.contract.epilogue import Operation
from subtile.isa import Item, Label, Register


class EpilogueOp:
    """The instructions of an operation that `contract.epilogue` declares. Each hook returns some."""

    title: ClassVar[str]  # heads its code in a listing

    def __init__(
        self, declared: Operation, results: Results, arguments: Arguments, rows: Mapping[str, Register]
    ) -> None:
        self.setting, self.parameters = declared.setting, {each.name: each for each in declared.parameters}
        self.results, self.values, self.arguments = results, results.values, arguments
        self.rows = rows  # for each parameter along M, a register beside each value

    def begin(self) -> Iterable[Item]:
        """Once for each tile, before its first batch."""
        return ()

    def load_rows(self) -> Iterable[Item]:
        """Whenever a batch has other rows than the last."""
        return ()

    def apply(self) -> Iterable[Item]:
        """For each batch, on `values`."""
        raise NotImplementedError

    def end(self) -> Iterable[Item]:
        """After the tile's last batch."""
        return ()

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        """Branches unless the arguments make this operation do nothing. None if it is not worth asking."""
        return None
