"""The kernels that are no GEMM. A spec asks for one with its `kernel` key.

A utility works on one column-major matrix `a` of M by N, and writes `d`. Its arguments, its checks in both
runtimes and the data that it is verified on follow from its declaration here.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from subtile.base.branchless import Value, maximum
from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, argument, lay_out, scalar
from subtile.contract.operation import Conflict, Operation, Parameter, ProblemType
from subtile.contract.quantization import GRIDS, quantizing_numbers, scale_element
from subtile.contract.tuning import Tuning
from subtile.contract.unit import Sizes
from subtile.target import ELEMENTS

GEMM = "gemm"
UTILITIES: dict[str, Utility] = {}
CHUNK = 8  # the neighbouring elements of a column that a lane takes at once
LARGEST_GROUP = 32 * CHUNK  # of a quantizer: the lanes of any wave reach it
FLOATS = ("f32", "bf16", "f16")
_MOST_ITEMS = 1 << 27  # that one descriptor serves, with room for a step past the last


class Utility:
    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]  # the types that `a` may have
    outputs: ClassVar[tuple[str, ...]]  # and `d`; if none, `a`'s
    second_types: ClassVar[tuple[str, ...]] = ()  # and `b`; if none, `a`'s
    vgprs: ClassVar[int]
    span: ClassVar[int] = 1  # the most columns of a matrix that one buffer descriptor covers
    sizes: ClassVar[str] = "mn"  # that are arguments
    whole_rows: ClassVar[bool] = False  # a workgroup takes all N columns of its tile's rows
    lds_words: ClassVar[int] = 0  # for each thread
    optional: ClassVar[tuple[str, ...]] = ()  # the arrays whose pointers may be null
    method: ClassVar[str] = "launch"  # of a `Library`, that runs it
    tunings: ClassVar[tuple[Tuning, ...]] = (Tuning((16, 1, 1), (4, 1)),)  # that the tuner chooses among

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name, UTILITIES[name] = name, cls()

    def conflicts(self, tuning: Tuning, threads: int) -> Iterator[Conflict]:
        return iter(())

    def takes(self, problem: ProblemType) -> tuple[Parameter | Argument, ...]:
        """List the arrays and numbers that a call gives."""
        raise NotImplementedError

    def shapes(self, problem: ProblemType, sizes: Sizes) -> dict[str, tuple[int, int]]:
        """Give the count and the length of the columns of each array whose extent does not say them."""
        return {}

    def workgroups(self, sizes: Sizes) -> Value | None:
        """Count the workgroups, unless each takes a tile."""
        return None

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        """List the sizes that it cannot take: whether these are such, and the reason."""
        return iter(())

    def operation(self, problem: ProblemType) -> Operation:
        """Lay the arguments out: each pointer, the sizes, each leading dimension, and then each number."""
        taken = self.takes(problem)
        arrays = [x._replace(required=x.name not in self.optional) for x in taken if isinstance(x, Parameter)]
        arguments = (
            *(argument(each.name, "pointer", Source.OPTIONAL) for each in arrays),
            *(argument(name, "u32") for name in self.sizes),
            *(argument(f"ld_{x.name}", "u32", Source.OPTIONAL) for x in arrays if x.extent == "matrix"),
            *(each._replace(source=Source.CALLER) for each in taken if isinstance(each, Argument)),
        )
        return Operation(self.name, parameters=tuple(arrays), arguments=lay_out(arguments))


class RowSums(Utility, name="row_sums"):
    inputs, outputs = ("f32",), FLOATS
    vgprs, span, whole_rows = 18, 256, True

    def takes(self, problem: ProblemType) -> tuple[Parameter, ...]:
        return Parameter("a", "matrix", problem.a), Parameter("d", "m", problem.d, written=True)


class ColumnUtility(Utility):
    """A workgroup takes one column, such as a token's features. Its waves take turns along it."""

    sizes, tunings = "mnk", (Tuning((CHUNK, 1, 1), (8, 1)),)

    def conflicts(self, tuning: Tuning, threads: int) -> Iterator[Conflict]:
        if tuning.tile != (CHUNK, 1, 1):
            yield Conflict("tile", f"a lane takes {CHUNK} elements at once", f"{CHUNK}x1x1")
        if threads.bit_count() > 1:
            yield Conflict("waves", "their number is a power of two", "8x1")

    def workgroups(self, sizes: Sizes) -> Value:
        return sizes.n

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        yield sizes.m > _MOST_ITEMS, f"{self.name} takes at most {_MOST_ITEMS} elements in a column"


class Quantize(ColumnUtility, name="quantize"):
    """Writes `a` as elements of type `b`, with a scale for each K of a column, or for all of it if K is 0.

    With `static`, that is every scale; for NVFP4, it is a factor beside them.
    A group that has a NaN or an infinity gets a NaN scale. `d` and `scales` have no padding.
    """

    inputs, second_types = FLOATS, tuple(GRIDS)
    outputs: ClassVar[tuple[str, ...]] = ("i8",)  # bytes
    vgprs, lds_words, optional, method = 32, 1, ("static",), "quantize"

    def takes(self, problem: ProblemType) -> tuple[Parameter | Argument, ...]:
        return (
            Parameter("a", "matrix", problem.a),
            Parameter("d", "table", problem.b if self.outputs else problem.d, written=True),
            Parameter("scales", "table", scale_element(problem.b), written=True),
            *[Parameter("static", "one", "f32", is_factor=True)] * (not ELEMENTS[problem.b].is_mx),
            *quantizing_numbers(problem.b),
        )

    def shapes(self, problem: ProblemType, sizes: Sizes) -> dict[str, tuple[int, int]]:
        m, n, k = sizes[:3]
        return {"d": (n, m), "scales": (n, ceil_div(m, k or m))}

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        yield from super().refusals(sizes)
        is_wrong = (sizes.k % CHUNK > 0) | (LARGEST_GROUP % maximum(sizes.k, 1) > 0)
        yield is_wrong, f"K, the group, is 0 or a power of two from {CHUNK} to {LARGEST_GROUP}"


class FakeQuantize(Quantize, name="fake_quantize"):
    """Writes each element times its scale, in `a`'s type."""

    outputs = ()


class WeightedSum(ColumnUtility, name="weighted_sum"):
    """Sums K of `a`'s N x K columns for each of `d`'s. A place outside `a` adds nothing."""

    inputs, outputs, second_types = FLOATS, (), FLOATS
    vgprs, method = 56, "weighted_sum"

    def takes(self, problem: ProblemType) -> tuple[Parameter, ...]:
        return (
            Parameter("a", "matrix", problem.a),
            Parameter("d", "table", problem.d, written=True),
            Parameter("weights", "table", problem.b),
            Parameter("places", "table", "i32"),
        )

    def shapes(self, problem: ProblemType, sizes: Sizes) -> dict[str, tuple[int, int]]:
        m, n, k = sizes[:3]
        return {"a": (n * k, m), "d": (n, m), "weights": (n, k), "places": (n, k)}

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        yield from super().refusals(sizes)
        yield sizes.n * sizes.k > _MOST_ITEMS, f"{self.name} takes at most {_MOST_ITEMS} places"


class SortTokens(ColumnUtility, name="sort_tokens"):
    """Sorts N choices among K experts, stably. Each choice is M words: an int32 or an int64.

    `d` is the end of each expert's rows, `gather` each row's token, and `places` each choice's row.
    A choice of no expert has one of the last rows, and the place -1.
    """

    inputs, outputs = ("i8",), ("i32",)  # a spec has no wider integer for `a`
    vgprs, lds_words, method = 32, 2, "sort_tokens"

    def takes(self, problem: ProblemType) -> tuple[Parameter | Argument, ...]:
        results = (Parameter(name, "table", "i32", written=True) for name in ("d", "gather", "places"))
        return Parameter("a", "table", "i32"), *results, scalar("per_token", (3, 1, 8), "u32")

    def shapes(self, problem: ProblemType, sizes: Sizes) -> dict[str, tuple[int, int]]:
        m, n, k = sizes[:3]
        return {"a": (n, m), "d": (1, k), "gather": (1, n), "places": (1, n)}

    def workgroups(self, sizes: Sizes) -> Value:
        return sizes.k + 1

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        yield sizes.m > 2, "M, the words of a choice, is 1 or 2"
        yield sizes.n > _MOST_ITEMS, f"{self.name} takes at most {_MOST_ITEMS} choices"


class PackInt4(ColumnUtility, name="pack_int4"):
    """Makes a u4 weight of N rows by M, from K bytes in any order.

    Code (n, m) is nibble number `rows[n] + columns[m]` of `a`, with the bits of `flip` inverted.
    """

    inputs, outputs = ("i8",), ()
    vgprs, method = 32, "prepare_weight"

    def takes(self, problem: ProblemType) -> tuple[Parameter | Argument, ...]:
        tables = (Parameter(name, extent, "i32") for name, extent in (("rows", "n"), ("columns", "m")))
        d = Parameter("d", "table", "i8", written=True)
        return Parameter("a", "table", "i8"), d, *tables, scalar("flip", (0, 0x88888888), "u32")

    def shapes(self, problem: ProblemType, sizes: Sizes) -> dict[str, tuple[int, int]]:
        return {"a": (1, sizes.k), "d": (sizes.n, sizes.m // 2)}

    def refusals(self, sizes: Sizes) -> Iterator[tuple[Value, str]]:
        yield from super().refusals(sizes)
        yield sizes.m % CHUNK > 0, f"M is a multiple of {CHUNK}"
