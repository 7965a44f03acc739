"""The seam of the epilogue: how an operation is declared.

Its spec keys, its part in names, selection, the options of a call, its registers, the data that it is
verified on and the tables for C all follow from one subclass of `OperationKind` in `contract/operations/`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, argument, strides
from subtile.contract.keys import ANY, Key
from subtile.contract.unit import KernelUnit, Sizes

if TYPE_CHECKING:
    from subtile.contract.epilogue import Epilogue as Epilogue
    from subtile.contract.problem_type import ProblemType as ProblemType
else:  # both are made from the operations, which import these names to annotate their hooks
    Epilogue = ProblemType = Any

REDUCTIONS = ("sum", "max", "min")
_JOINS_PARTS = KernelUnit("reductions", "_reductions", "tiles")


class Parameter(NamedTuple):
    """An array that an operation reads or writes. A null pointer switches off what it is for."""

    name: str
    extent: str  # "one" value, one for each row ("m") or column ("n") of D, a "matrix" like D, or a "table"
    element: str
    written: bool = False
    held: bool = False  # it has a register beside each value of an epilogue subtile
    required: bool = False  # its pointer cannot be null
    is_factor: bool = False  # it multiplies, so the verifier gives it no zeros
    scales_product: bool = False  # so it is never read if alpha or K is 0
    may_be_one: bool = False  # where the argument `step_NAME` is 0, one value stands for the vector
    length: int = 0  # of a table
    reduction: str = ""  # which of `REDUCTIONS` makes a written vector of a term for each of D's elements
    group: int = 1  # of a matrix: the rows of D that share an item, and so an epilogue subtile

    @property
    def parts(self) -> str:
        """The argument that points to each wave's part of a reduction."""
        return f"parts_of_{self.name}"

    def bytes_of_parts(self, sizes: Sizes, wave_tile: tuple[int, int]) -> int:
        if self.extent == "m":
            return 4 * sizes.batch * sizes.m * ceil_div(sizes.n, wave_tile[1])
        return 4 * sizes.batch * sizes.n * ceil_div(sizes.m, wave_tile[0])

    @property
    def arguments(self) -> tuple[Argument, ...]:
        pointer = argument(self.name, "pointer", Source.OPTIONAL)
        if self.reduction:
            return pointer, argument(self.parts, "pointer", Source.LAUNCH), strides(self.name)[1]
        return (pointer, *strides(self.name)) if self.extent == "matrix" else (pointer,)


class LaunchValue(NamedTuple):
    """An argument, a grid or the bytes of some memory, which the host works out for an operation."""

    name: str
    array: str  # without which it is 0
    rule: Callable[[Sizes, tuple[int, int]], int]  # of the sizes, and a wave's rows and columns


class Operation(NamedTuple):
    """One step of one kernel's epilogue."""

    name: str  # picks its instructions and its reference
    setting: str = ""  # which variant, in a spec's word
    parameters: tuple[Parameter, ...] = ()
    arguments: tuple[Argument, ...] = ()
    vgprs: int = 0  # that it keeps from one epilogue subtile to the next
    sgprs: int = 0  # of scratch, beyond the usual
    on_each_half: bool = False  # of a gated product
    fallback: str = ""  # where the setting is `any`: the variant for a code that the kernel does not know
    followers: tuple[KernelUnit, ...] = ()  # kernels that finish its work
    takes_batches: bool = True
    launch_values: tuple[LaunchValue, ...] = ()

    @classmethod
    def taking(cls, name: str, *inputs: Parameter | Argument, **fields: Any) -> Operation:
        """Declare an operation whose arguments are these, with a pointer and any strides for each array."""
        parameters = tuple(each for each in inputs if isinstance(each, Parameter))
        arguments = (
            x for each in inputs for x in (each.arguments if isinstance(each, Parameter) else [each])
        )
        if parts := [LaunchValue(x.parts, x.name, x.bytes_of_parts) for x in parameters if x.reduction]:
            fields["followers"] = _JOINS_PARTS, *fields.get("followers", ())
            fields["launch_values"] = *parts, *fields.get("launch_values", ())
        return cls(name, parameters=parameters, arguments=tuple(arguments), **fields)


class Conflict(NamedTuple):
    key: str  # to blame
    rule: str
    nearest: str | None = None  # a value that might do


class OperationKind:
    """An operation's keys and rules. Only `declare` has no default."""

    order: ClassVar[int]  # operations run from the lowest to the highest
    keys: ClassVar[Mapping[str, Key]] = {}
    arithmetic: ClassVar[tuple[str, ...]] = ("f32",)  # the types that it can work in
    # The arrays and numbers that a call gives by keyword, each with the key that this turns on.
    options: ClassVar[Mapping[str, str]] = {}
    always_on: ClassVar[bool] = False  # a kernel that has it serves no call that lacks it

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        """Say what a kernel with these keys does, if anything. `d` is the result's type."""
        raise NotImplementedError

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        return iter(())

    def served_by(self, key: str, epilogue: Epilogue) -> Container[object] | None:
        """List the values of a key with which a kernel computes this epilogue. None is all of them."""
        value = getattr(epilogue, key)
        if self.always_on:
            return [value]
        return None if value == self.keys[key].default else [value, ANY]

    def run_time_choices(self, epilogue: Epilogue, d: str) -> Mapping[str, tuple[str, ...]]:
        """List, for each key that can be `any`, the values among which a call then chooses."""
        return {}

    def codes(self, epilogue: Epilogue) -> Mapping[str, int]:
        """Give the arguments that tell a kernel which of those values a call has chosen."""
        return {}

    def transposed(self, epilogue: Epilogue) -> Epilogue | None:
        """Give the epilogue that does the same to D's transpose, or None if there is none."""
        declared = self.declare(epilogue, "f32")
        has_vectors = declared and any(each.extent in ("m", "n") for each in declared.parameters)
        return None if has_vectors else epilogue
