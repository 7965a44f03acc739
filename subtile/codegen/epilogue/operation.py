"""The seam of the epilogue: one operation between the sums and the stores."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple

from subtile.codegen.arguments import Arguments
from subtile.codegen.epilogue.frame import Frame
from subtile.codegen.epilogue.matrix import Matrix, matrix_of
from subtile.codegen.epilogue.vectors import Vector
from subtile.contract.operation import Operation
from subtile.isa import Item, Label, Register
from subtile.target import ELEMENTS, Element


class StoredInput(NamedTuple):
    """How A or B is stored."""

    element: Element
    k_contiguous: bool


class Surroundings(NamedTuple):
    """What all of a kernel's operations share."""

    frame: Frame
    arguments: Arguments
    inputs: Mapping[str, StoredInput]
    place_fragment: Callable[..., list[Item]] | None  # where the solution has fragments


class EpilogueOp:
    """The instructions of an operation that `contract.epilogue` declares. Each hook returns some.

    A gated kernel has a second instance of some operations, with the second half's frame. Only its
    `load_rows` and `apply` are called.
    """

    title: ClassVar[str]  # heads its code in a listing

    def __init__(self, declared: Operation, around: Surroundings, registers: Mapping[str, Register]) -> None:
        self.setting, self.parameters = declared.setting, {each.name: each for each in declared.parameters}
        self.around, self.frame, self.arguments = around, around.frame, around.arguments
        self.values = self.frame.each(self.frame.values)
        self.fallback, self._name, self._registers = declared.fallback, declared.name, registers

    @property
    def own(self) -> Register:
        """The VGPRs that it declared."""
        return self._registers[self._name]

    def held(self, parameter: str) -> Register:
        count = self.frame.values.count
        return self._registers[f"{parameter}_values"].part(self.frame.half * count, count)

    def vector(self, name: str, element: str = "") -> Vector:
        stride = self.arguments.get(f"batch_stride_{name}")
        stored = ELEMENTS[element or self.parameters[name].element]
        return Vector(name, self.arguments[name], stored, stride, self.arguments.get(f"step_{name}"))

    def matrix(self, name: str, element: str = "") -> Matrix:
        stored = ELEMENTS[element or self.parameters[name].element]
        return matrix_of(name, self.frame, self.arguments.tensor(name), stored)

    def begin(self) -> Iterable[Item]:
        """Once for each tile, before its first portion."""
        return ()

    def load_rows(self) -> Iterable[Item]:
        """Whenever a portion has other rows than the last."""
        return ()

    def apply(self) -> Iterable[Item]:
        """For each portion, on `values`."""
        return ()

    def end(self) -> Iterable[Item]:
        """After the tile's last portion."""
        return ()

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        """Branches unless the arguments make this operation do nothing. None if it is not worth asking."""
        return None
