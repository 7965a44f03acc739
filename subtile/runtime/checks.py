"""Checks of single arguments. Each names the argument as the caller does."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.runtime.mx import SCALE_TYPE
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View, view
from subtile.target import ELEMENTS


@cache
def type_among(name: str, dtype: np.dtype, elements: tuple[str, ...]) -> str:
    types = {ELEMENTS[element].numpy: element for element in elements}
    if dtype.name not in types:
        raise Unsupported(f"{name} is {dtype}, but kernels have it only as {', '.join(types)}")
    return types[dtype.name]


def number(name: str, value: Any) -> float:
    try:
        number = np.asarray(value)
        if number.ndim == 0 and np.can_cast(number.dtype, np.float64):
            return float(number)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InvalidArgument(f"{name} must be a real number on the host, not {value!r}")


def scales_view(name: str, value: Any, stream: int) -> View:
    """View an array, or one number."""
    if isinstance(value, np.uint8 | np.int8):
        value = np.array(value)
    if isinstance(value, int | float | np.generic):
        return View.of(np.array([number(name, value)]))
    return view(name, value, stream)


def factors(name: str, value: Any, length: int, stream: int) -> View:
    """Read one f32, or `length` of them."""
    scales = scales_view(name, value, stream)
    if scales.dtype in (np.uint8, np.int8):  # as checkpoints store MX scales, where 127 stands for 1
        raise InvalidArgument(
            f"{name} is {scales.dtype}, which could be numbers or the bytes of MX scales; "
            f"convert it to float32, or view it as {SCALE_TYPE}"
        )
    upright = (1, length) if name == "scale_b" else (length, 1)
    if scales.shape not in ((), (1,), (1, 1), (length,), upright):
        many = f" or {length}" if length > 1 else ""
        blocks = f", or MX scales in {SCALE_TYPE}" if name in ("scale_a", "scale_b") else ""
        raise InvalidArgument(
            f"{name} must be one value{many}{blocks}; it is {scales.dtype} of shape {scales.shape}"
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


def writable(name: str, out: View, shape: tuple[int, ...]) -> View:
    if out.shape != shape:
        raise InvalidArgument(f"{name} is {out.shape}, but the result is {shape}")
    if isinstance(out.memory, np.ndarray) and not out.memory.flags.writeable:
        raise InvalidArgument(f"{name} is read-only")
    reach = out.dtype.itemsize
    for stride, size in sorted(zip(map(abs, out.strides), shape, strict=True)):
        if size > 1 and stride < reach and 0 not in shape:
            raise InvalidArgument(f"{name} has strides {out.strides}, so its elements may overlap")
        reach += stride * (size - 1)
    return out
