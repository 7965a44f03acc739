"""How a vector ALU opcode is described, and the kinds of value that its operands hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.ops import formats

Convert = Callable[[Array], Array]


@dataclass(frozen=True)
class ValueType:
    """A conversion to and from raw bits, which are uint32, uint64 for a pair, or bool for a lane mask."""

    width: int
    decode: Convert | None
    encode: Convert | None
    is_float: bool = False


def _viewed(dtype: type, raw: type, is_float: bool = False) -> ValueType:
    width = 8 * np.dtype(raw).itemsize
    return ValueType(width, lambda bits: bits.view(dtype), lambda x: np.asarray(x, dtype).view(raw), is_float)


def _half(dtype: type, is_float: bool = False) -> ValueType:
    return ValueType(
        16,
        lambda bits: bits.astype(np.uint16).view(dtype),
        lambda x: x.astype(dtype).view(np.uint16).astype(np.uint32),
        is_float,
    )


VALUE_TYPES = {
    "u32": ValueType(32, None, lambda x: x.astype(np.uint32, copy=False)),
    "u64": ValueType(64, None, lambda x: x.astype(np.uint64, copy=False)),
    "i32": ValueType(32, lambda bits: bits.view(np.int32), lambda x: x.astype(np.uint32)),
    "i64": ValueType(64, lambda bits: bits.view(np.int64), lambda x: x.astype(np.uint64)),
    "f32": _viewed(np.float32, np.uint32, is_float=True),
    "f64": _viewed(np.float64, np.uint64, is_float=True),
    "u16": _half(np.uint16),
    "i16": _half(np.int16),
    "f16": _half(np.float16, is_float=True),
    "bf16": ValueType(16, formats.from_bf16, formats.to_bf16, is_float=True),
    # Bits that take the sign modifiers but are never flushed.
    "b32": ValueType(32, None, None, is_float=True),
    "b16": ValueType(16, lambda bits: bits & 0xFFFF, None, is_float=True),
    "mask": ValueType(1, None, None),
}


@dataclass(frozen=True)
class VectorOp:
    results: tuple[str, ...]
    sources: tuple[str, ...]
    compute: Callable[..., Any]
    """Takes an array per source, and returns one per result."""
    bitwise: tuple[int, ...] = ()
    """The sources that reach the result bit by bit. Garbage in another spoils the whole result."""
    carries: bool = False
    """Whether garbage in those sources also spoils every bit above the lowest that it reaches."""
    part_width: int = 0
    """For a conversion that packs its first two sources: the result bits that each makes."""
    accumulates: bool = False
    """Whether the destination is also the last source."""
    keeps_other_half: bool = False
    """For a 16-bit result. The older opcodes zero the upper half."""
    saturating: Callable[..., Any] | None = None
    """What an integer opcode computes with `clamp`."""
    without_overflow: Callable[..., Any] | None = None
    """What a conversion computes when MODE.FP16_OVFL is set."""
    traits: int = 0


def op(signature: str, compute: Callable[..., Any], **details: Any) -> VectorOp:
    """`signature` is the results' kinds, `=`, and the sources' kinds."""
    results, sources = signature.split("=")
    return VectorOp(tuple(results.split()), tuple(sources.split()), compute, **details)
