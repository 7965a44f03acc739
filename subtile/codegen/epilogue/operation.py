"""The seam of the epilogue: one operation between the sums and the stores."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from subtile.codegen.arguments import Arguments
from subtile.codegen.epilogue.frame import Frame
from subtile.codegen.epilogue.matrix import Matrix, matrix_of
from subtile.codegen.epilogue.vectors import Vector
from subtile.contract.epilogue import Operation
from subtile.isa import Item, Label, Register
from subtile.target import ELEMENTS


class EpilogueOp:
    """The instructions of an operation that `contract.epilogue` declares. Each hook returns some."""

    title: ClassVar[str]  # heads its code in a listing

    def __init__(
        self, declared: Operation, frame: Frame, arguments: Arguments, registers: Mapping[str, Register]
    ) -> None:
        self.setting, self.parameters = declared.setting, {each.name: each for each in declared.parameters}
        self.frame, self.values, self.arguments = frame, frame.each(frame.values), arguments
        self.registers = registers  # its own by its name, and NAME_rows for each parameter along M

    def vector(self, name: str) -> Vector:
        stride = self.arguments.get(f"batch_stride_{name}")
        return Vector(name, self.arguments[name], ELEMENTS[self.parameters[name].element], stride)

    def matrix(self, name: str, element: str) -> Matrix:
        return matrix_of(name, self.frame, self.arguments.tensor(name), ELEMENTS[element])

    def begin(self) -> Iterable[Item]:
        """Once for each tile, before its first portion."""
        return ()

    def load_rows(self) -> Iterable[Item]:
        """Whenever a portion has other rows than the last."""
        return ()

    def apply(self) -> Iterable[Item]:
        """For each portion, on `values`."""
        raise NotImplementedError

    def end(self) -> Iterable[Item]:
        """After the tile's last portion."""
        return ()

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        """Branches unless the arguments make this operation do nothing. None if it is not worth asking."""
        return None
