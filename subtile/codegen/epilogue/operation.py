"""The seam of the epilogue: one operation between the sums and the stores."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple

from subtile.codegen.arguments import Arguments
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.epilogue.matrix import Matrix, matrix_of
from subtile.codegen.epilogue.reductions import Reduction
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.pointer_arrays import PointerArray
from subtile.contract.operation import Operation
from subtile.isa import Item, Label, Register, op
from subtile.target import ELEMENTS, Element


class StoredInput(NamedTuple):
    """How A or B is stored."""

    element: Element
    k_contiguous: bool


class OpContext(NamedTuple):
    """What all of a kernel's operations share."""

    context: EpilogueContext
    arguments: Arguments
    inputs: Mapping[str, StoredInput]
    place_fragment: Callable[..., list[Item]] | None  # where the solution has fragments


class EpilogueOp:
    """The instructions of an operation that `contract.operations` declares. Each hook returns some.

    The vectors that it reads are fetched for it: `context.held` and `context.item` name their registers.
    A gated kernel has a second instance of some operations, with the second half's context. Only its
    `apply` is called.
    """

    title: ClassVar[str]  # heads its code in a listing
    by_name: ClassVar[dict[str, type["EpilogueOp"]]] = {}

    def __init_subclass__(cls, name: str) -> None:
        cls.by_name[name] = cls

    def __init__(self, declared: Operation, shared: OpContext) -> None:
        self.setting, self.parameters = declared.setting, {each.name: each for each in declared.parameters}
        self.shared, self.context, self.arguments = shared, shared.context, shared.arguments
        self.values = self.context.each(self.context.values)
        self.declared, self.fallback, self._registers = declared, declared.fallback, self.context.registers

    @property
    def own(self) -> Register:
        """The VGPRs that it declared."""
        return self._registers[self.declared.name]

    def if_given(self, name: str, body: Iterable[Item], label: str = "") -> Items:
        """Skip the body if an array's pointer is null."""
        return skipped_if([op.s_cmp_lg_u64(self.arguments[name], 0)], 0, label or f"no_{name}", body)

    def matrix(self, name: str, element: str = "") -> Matrix:
        stored = ELEMENTS[element or self.parameters[name].element]
        array = PointerArray.of(self.arguments, name, stored.bits)
        return matrix_of(name, self.context, self.arguments.tensor(name), stored, array)

    def reduction(self, name: str) -> Reduction:
        return Reduction(self.parameters[name], self.context, self.arguments)

    @property
    def totals(self) -> dict[str, Register]:
        """The registers in which each of its reductions to rows builds up."""
        names = (name for name, each in self.parameters.items() if each.reduction and each.extent == "m")
        return {name: self._registers[f"{name}_totals"] for name in names}

    def write(self, name: str, terms: Register) -> Iterable[Item]:
        """Store a subtile of a matrix, or reduce it into a vector. It overwrites `terms` and `incoming`."""
        extent = self.parameters[name].extent
        if extent == "matrix":
            return self.matrix(name).if_given(self.matrix(name).store(terms, self.context.incoming))
        if extent == "m":
            return self.reduction(name).add_to_rows(terms, self.totals[name])
        return self.reduction(name).add_to_columns(terms)

    def begin(self) -> Iterable[Item]:
        """Set the operation up for a tile, before its first subtile."""
        return ()

    def apply(self) -> Iterable[Item]:
        """Apply the operation to one subtile's `values`."""
        return ()

    def end(self) -> Iterable[Item]:
        """Finish the tile, after its last subtile."""
        return ()

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        """Branches unless the arguments make this operation do nothing. None if it is not worth asking."""
        return None
