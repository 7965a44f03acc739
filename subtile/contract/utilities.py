"""The kernels that are no GEMM. A spec asks for one with its `kernel` key.

A utility works on one column-major matrix `a` of M by N, and writes `d`. Its arguments, its checks in both
runtimes and the data that it is verified on follow from its declaration here.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from subtile.contract.arguments import Argument, Source, argument, lay_out
from subtile.contract.operation import Conflict, Operation, Parameter, ProblemType
from subtile.contract.tuning import Tuning

GEMM = "gemm"
UTILITIES: dict[str, Utility] = {}


class Utility:
    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]  # the types that `a` may have
    outputs: ClassVar[tuple[str, ...]]  # and `d`
    vgprs: ClassVar[int]
    span: ClassVar[int]  # the most columns of a matrix that one buffer descriptor covers
    whole_rows: ClassVar[bool] = False  # a workgroup takes all N columns of its tile's rows
    tunings: ClassVar[tuple[Tuning, ...]] = (Tuning((16, 1, 1), (4, 1)),)  # that the tuner chooses among

    def __init_subclass__(cls, name: str) -> None:
        cls.name, UTILITIES[name] = name, cls()

    def conflicts(self, tuning: Tuning, threads: int) -> Iterator[Conflict]:
        return iter(())

    def takes(self, problem: ProblemType) -> tuple[Parameter | Argument, ...]:
        """List the arrays and numbers that a call gives."""
        raise NotImplementedError

    def operation(self, problem: ProblemType) -> Operation:
        """Lay the arguments out: each pointer, M and N, each leading dimension, and then each number."""
        taken = self.takes(problem)
        arrays = tuple(each._replace(required=True) for each in taken if isinstance(each, Parameter))
        arguments = (
            *(argument(each.name, "pointer", Source.OPTIONAL) for each in arrays),
            *(argument(name, "u32") for name in "mn"),
            *(argument(f"ld_{x.name}", "u32", Source.OPTIONAL) for x in arrays if x.extent == "matrix"),
            *(each._replace(source=Source.CALLER) for each in taken if isinstance(each, Argument)),
        )
        return Operation(self.name, parameters=arrays, arguments=lay_out(arguments))


class RowSums(Utility, name="row_sums"):
    inputs, outputs = ("f32",), ("f32", "bf16", "f16")
    vgprs, span, whole_rows = 18, 256, True

    def takes(self, problem: ProblemType) -> tuple[Parameter, ...]:
        return Parameter("a", "matrix", problem.a), Parameter("d", "m", problem.d, written=True)
