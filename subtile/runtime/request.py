"""The arguments of `Library.gemm`, checked against each other. Nothing here knows of any kernel."""

from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.solution import ACTIVATIONS, BIAS_TYPES
from subtile.runtime.call import Tensor
from subtile.runtime.mx import SCALE_TYPE
from subtile.runtime.operands import Operand, PackedOperand, StridedOperand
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
    alpha: float = 1
    beta: float = 0
    c: View | None = None  # (batch, M, N), like `out`; None when beta is 0
    out: View | None = None
    d: str | None = None
    bias: Tensor | None = None
    bias_type: str = "none"
    activation: str = "none"
    scale_a: View | None = None  # f32, of one value or M values
    scale_b: View | None = None

    @property
    def batch(self) -> int:
        return prod(self.shape[:-2])

    @property
    def scale(self) -> str:
        lengths = [scale.shape[0] for scale in (self.scale_a, self.scale_b) if scale]
        return "none" if not lengths else "scalar" if set(lengths) == {1} else "vector"


def prepare(b: object, scale_b: object) -> Prepared:
    data = _matrices("b", b, 0)
    scales = None
    if scale_b is not None:
        scales = _matrices("scale_b", scale_b, 0).batched().transposed()
        if scales.dtype != SCALE_TYPE:
            raise InvalidArgument(f"only MX scales, in {SCALE_TYPE}, are prepared; pass others to gemm")
    return Prepared(data.shape, PackedOperand("b", data.batched().transposed(), scales, reusable=True))


def read_request(
    a: object,
    b: object,
    *,
    c: object,
    alpha: object,
    beta: object,
    out: object,
    bias: object,
    activation: object,
    scale_a: object,
    scale_b: object,
    stream: int,
) -> Request:
    left = _matrices("a", a, stream)
    right = b if isinstance(b, Prepared) else _matrices("b", b, stream)
    addend = None if c is None else _matrices("c", c, stream)
    shape = _result_shape(left.shape, right.shape, addend.shape if addend else None)
    first, factors_a = _operand("a", left, scale_a, stream)
    second, factors_b = _operand("b", right, scale_b, stream)
    request = Request(first, second, shape, _number("alpha", alpha), _number("beta", beta))
    request.scale_a, request.scale_b = factors_a, factors_b
    request.activation = _activation(activation)
    if bias is not None:
        request.bias_type, request.bias = _bias(view("bias", bias, stream), shape)

    result = None if out is None else _output(view("out", out, stream), shape)
    if addend and result and addend.dtype != result.dtype:
        raise Unsupported(
            f"c is {addend.dtype} and out is {result.dtype}, but kernels have one type for both"
        )
    if given := result or addend:
        request.d = _type_among("out" if result else "c", given.dtype, OUTPUT_ELEMENTS)
    if request.beta != 0:
        if addend is None:
            raise InvalidArgument(f"beta is {beta}, so c is needed; to add to out, pass it as c too")
        request.c = addend.batched()
    request.out = result and result.batched()
    return request


@cache
def _type_among(name: str, dtype: np.dtype, elements: tuple[str, ...]) -> str:
    types = {ELEMENTS[element].numpy: element for element in elements}
    if dtype.name not in types:
        raise Unsupported(f"{name} is {dtype}, but kernels have it only as {', '.join(types)}")
    return types[dtype.name]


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
    """The operand with any MX scales, and its f32 scales."""

    def by_rows(matrices: View) -> View:
        return matrices.batched() if name == "a" else matrices.batched().transposed()

    scales = None
    if isinstance(scale, np.uint8 | np.int8):
        scale = np.array(scale)
    if isinstance(scale, int | float | np.generic):
        scales = View.of(np.array([_number(f"scale_{name}", scale)]))
    elif scale is not None:
        scales = view(f"scale_{name}", scale, stream)

    operand: Operand
    if isinstance(data, Prepared):
        operand = data._operand
        if scales and (scales.dtype == SCALE_TYPE or ELEMENTS[operand.element].block_scaled):
            raise InvalidArgument("b is prepared, and MX scales go to prepare, so leave out scale_b")
    elif scales and scales.dtype == SCALE_TYPE:
        block_scales = by_rows(_matrices(f"scale_{name}", scale, stream))
        return PackedOperand(name, by_rows(data), block_scales), None
    else:
        operand = StridedOperand(name, by_rows(data))
    return operand, scales and _factors(name, scales, operand.rows)


def _factors(operand: str, scales: View, rows: int) -> View:
    name, column = f"scale_{operand}", (rows, 1) if operand == "a" else (1, rows)
    if scales.dtype in (np.uint8, np.int8):  # as checkpoints store MX scales, where 127 stands for 1
        raise InvalidArgument(
            f"{name} is {scales.dtype}, which could be numbers or the bytes of MX scales; "
            f"convert it to float32, or view it as {SCALE_TYPE}"
        )
    if scales.shape not in ((), (1,), (1, 1), (rows,), column):
        raise InvalidArgument(
            f"{name} must be one value or {rows}, or MX scales in {SCALE_TYPE}; "
            f"it is {scales.dtype} of shape {scales.shape}"
        )
    if isinstance(scales.memory, np.ndarray) and np.can_cast(scales.dtype, np.float64):
        with np.errstate(over="ignore"):
            return View.of(scales.memory.astype(np.float32).ravel())
    steps = {stride for size, stride in zip(scales.shape, scales.strides, strict=True) if size > 1}
    if scales.dtype != np.float32 or steps - {4}:
        raise InvalidArgument(
            f"{name} must be contiguous float32; it is {scales.dtype}, strides {scales.strides}"
        )
    return scales._replace(shape=(prod(scales.shape),), strides=(4,))


def _number(name: str, value: Any) -> float:
    try:
        number = np.asarray(value)
        if number.ndim == 0 and np.can_cast(number.dtype, np.float64):
            return float(number)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InvalidArgument(f"{name} must be a real number on the host, not {value!r}")


def _activation(value: object) -> str:
    if value is None:
        return "none"
    if not isinstance(value, str) or value not in ("none", *ACTIVATIONS):
        raise Unsupported(f"no kernel has the activation {value!r}; choose from {', '.join(ACTIVATIONS)}")
    return value


def _bias(bias: View, shape: tuple[int, ...]) -> tuple[str, Tensor]:
    shapes = dict.fromkeys([(shape[-2],), shape[:-1]])
    if bias.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise InvalidArgument(f"bias lies along M, so its shape must be {wanted}, not {bias.shape}")

    def as_tensor(vectors: View) -> Tensor | None:
        rows = vectors.batched(2).batched().as_rows()
        return rows and Tensor(rows.memory, 0, rows.ld if prod(vectors.shape[:-1]) > 1 else 0)

    tensor = as_tensor(bias) or as_tensor(View.of(bias.host("making bias contiguous").copy()))
    assert tensor is not None
    return _type_among("bias", bias.dtype, BIAS_TYPES), tensor


def _output(out: View, shape: tuple[int, ...]) -> View:
    if out.shape != shape:
        raise InvalidArgument(f"out is {out.shape}, but the result is {shape}")
    if isinstance(out.memory, np.ndarray) and not out.memory.flags.writeable:
        raise InvalidArgument("out is read-only")
    reach = out.dtype.itemsize
    for stride, size in sorted(zip(map(abs, out.strides), shape, strict=True)):
        if size > 1 and stride < reach and 0 not in shape:
            raise InvalidArgument(f"out has strides {out.strides}, so its elements may overlap")
        reach += stride * (size - 1)
    return out
