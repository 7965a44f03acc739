"""The arguments of `Library.gemm`, checked against each other. Nothing here knows of any kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.epilogue import Epilogue
from subtile.contract.keys import ANY
from subtile.contract.problem_type import COMPUTE_TYPES
from subtile.runtime.checks import factors, number, scales_view, type_among, writable
from subtile.runtime.epilogue_request import EpilogueRequest, read_epilogue
from subtile.runtime.mx import SCALE_TYPE
from subtile.runtime.operands import Operand, PackedOperand, StridedOperand, scaling_of
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View, view
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS


@dataclass(frozen=True)
class Prepared:
    """A B operand from `Library.prepare`, to be passed to `Library.gemm` any number of times."""

    shape: tuple[int, ...]
    _operand: PackedOperand


@dataclass
class Request:
    a: Operand
    b: Operand
    shape: tuple[int, ...]  # of D, with a batch axis only if some operand has one
    epilogue: EpilogueRequest
    alpha: float = 1
    beta: float = 0
    c: View | None = None  # (batch, M, N), like `out`; None when beta is 0
    out: View | None = None
    d: str | None = None
    scale_a: View | None = None  # f32, of one value or M values
    scale_b: View | None = None
    compute: str = "none"
    pointer_array: bool = False  # the matrices are the first of a batch that has no strides

    @property
    def batch(self) -> int:
        return prod(self.shape[:-2])

    @property
    def scale(self) -> str:
        given = [(x, each.rows) for x, each in ((self.scale_a, self.a), (self.scale_b, self.b)) if x]
        if all(scales.shape == (1,) for scales, _ in given):
            return "scalar" if given else "none"
        # The host can repeat one value to make a vector, but only a value that it has.
        return "vector" if all(scales.on_host or scales.shape == (rows,) for scales, rows in given) else ANY


def prepare(b: object, scale_b: object) -> Prepared:
    data = _matrices("b", b, 0)
    scales = None
    if scale_b is not None:
        scales = _matrices("scale_b", scale_b, 0).batched().transposed()
        if not scaling_of(data.dtype, scales.dtype):
            raise InvalidArgument(
                f"only MX scales, in {SCALE_TYPE}, and NVFP4's are prepared; pass others to gemm"
            )
    return Prepared(data.shape, PackedOperand("b", data.batched().transposed(), scales, reusable=True))


def read_request(
    a: object,
    b: object,
    *,
    c: object,
    alpha: object,
    beta: object,
    out: object,
    scale_a: object,
    scale_b: object,
    compute: object,
    options: Mapping[str, Any],
    declared: Epilogue | None,
    stream: int,
) -> Request:
    left = _matrices("a", a, stream)
    right = b if isinstance(b, Prepared) else _matrices("b", b, stream)
    addend = None if c is None else _matrices("c", c, stream)
    shape = _result_shape(left.shape, right.shape, addend.shape if addend else None)
    if options.get("gate") is not None:
        if addend or shape[-2] % 2:
            raise InvalidArgument(
                "with a gate, a has an even number of rows, and a residual takes the place of c"
            )
        shape = *shape[:-2], shape[-2] // 2, shape[-1]
    epilogue = read_epilogue(options, shape, stream, declared)
    first, factors_a = _operand("a", left, scale_a, stream)
    second, factors_b = _operand("b", right, scale_b, stream)
    request = Request(first, second, shape, epilogue, number("alpha", alpha), number("beta", beta))
    request.scale_a, request.scale_b = factors_a, factors_b
    if compute is not None:
        if not isinstance(compute, str) or compute not in COMPUTE_TYPES:
            raise InvalidArgument(f"compute must be one of {', '.join(COMPUTE_TYPES)}, not {compute!r}")
        request.compute = compute

    result = None if out is None else writable("out", view("out", out, stream), shape)
    like_d = {"c": addend, "out": result, **epilogue.like_d}
    if types := {name: each.dtype for name, each in like_d.items() if each}:
        if len(set(types.values())) > 1:
            listed = " and ".join(f"{name} is {dtype}" for name, dtype in types.items())
            raise Unsupported(f"{listed}, but kernels have one type for both")
        request.d = type_among(*types.popitem(), OUTPUT_ELEMENTS)
    if request.beta != 0:
        if addend is None:
            raise InvalidArgument(f"beta is {beta}, so c is needed; to add to out, pass it as c too")
        request.c = addend.batched()
    request.out = result and result.batched()
    return request


def _matrices(name: str, value: object, stream: int) -> View:
    if isinstance(value, Prepared):
        raise InvalidArgument(f"{name} is a prepared operand, which only the b of gemm can be")
    found = view(name, value, stream)
    if len(found.shape) not in (2, 3):
        raise InvalidArgument(
            f"{name} must be a matrix or a batch of matrices, but its shape is {found.shape}"
        )
    return found


def _result_shape(a: tuple[int, ...], b: tuple[int, ...], c: tuple[int, ...] | None) -> tuple[int, ...]:
    if a[-1] != b[-2]:
        raise InvalidArgument(f"a is {a} and b is {b}: they must be (M, K) and (K, N) with the same K")
    matrix = a[-2], b[-1]
    if c is not None and c[-2:] != matrix:
        raise InvalidArgument(f"c is {c}, but a @ b is {matrix}")
    batches = {shape[0] for shape in (a, b, c or ()) if len(shape) == 3}
    if len(batches - {1}) > 1:
        raise InvalidArgument(f"the batch sizes differ: {' and '.join(map(str, sorted(batches)))}")
    return (*(batches - {1} or batches), *matrix)


def _operand(name: str, data: View | Prepared, scale: Any, stream: int) -> tuple[Operand, View | None]:
    """Read the operand with any scales along K, and its f32 scales."""

    def by_rows(matrices: View) -> View:
        return matrices.batched() if name == "a" else matrices.batched().transposed()

    scales = None if scale is None else scales_view(f"scale_{name}", scale, stream)
    operand: Operand
    if isinstance(data, Prepared):
        operand = data._operand
        own = ELEMENTS[operand.element]
        if scales and (own.is_mx or scaling_of(np.dtype(own.numpy), scales.dtype)):
            raise InvalidArgument("b is prepared, and scales along K go to prepare, so leave out scale_b")
    elif scales and scaling_of(data.dtype, scales.dtype):
        block_scales = by_rows(_matrices(f"scale_{name}", scale, stream))
        return PackedOperand(name, by_rows(data), block_scales), None
    else:
        operand = StridedOperand(name, by_rows(data))
    return operand, scales and factors(f"scale_{name}", scale, operand.rows, stream)
