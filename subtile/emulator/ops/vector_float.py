"""The vector ALU's floating-point opcodes.

Transcendentals are rounded correctly here; the hardware's may be off by one unit in the last place.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.operation import Trait
from subtile.emulator.ops import formats
from subtile.emulator.ops.vector_integer import median
from subtile.emulator.ops.vector_op import VALUE_TYPES, VectorOp, op

_COMPARISONS: dict[str, Callable[[Array, Array], Any]] = {
    "f": lambda a, b: np.zeros((), bool),
    "lt": np.less,
    "eq": np.equal,
    "le": np.less_equal,
    "gt": np.greater,
    "lg": lambda a, b: (a < b) | (a > b),
    "ge": np.greater_equal,
    "o": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
}
_OPPOSITES = {"f": "tru", "o": "u"} | {name: f"n{name}" for name in ("lt", "eq", "le", "gt", "lg", "ge")}
_TRANSCENDENTALS: dict[str, Callable[[Array], Any]] = {
    "exp": np.exp2,
    "log": np.log2,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": lambda x: 1 / np.sqrt(x),
    "sin": lambda x: np.sin(2 * np.pi * x),
    "cos": lambda x: np.cos(2 * np.pi * x),
}
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_LARGEST_F16 = 65504


def double(x: Array) -> Array:
    return x.astype(np.float64)


def fma(a: Array, b: Array, c: Array) -> Any:
    # The product of two f32 is exact in f64. The sum is rounded twice, which matters once in about 2^29.
    return double(a) * double(b) + double(c)


def _split(x: Array) -> tuple[Array, Array]:
    """Two parts of at most 26 bits each, so that products of parts are exact."""
    high = (np.asarray(x).view(np.uint64) + np.uint64(1 << 26) >> 27 << 27).view(np.float64)
    return high, x - high


def fma_f64(a: Array, b: Array, c: Array) -> Any:
    """Adds back what the product and the sum lose to rounding (Dekker; Knuth)."""
    product, (a_high, a_low), (b_high, b_low) = a * b, _split(a), _split(b)
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c) + product_error
    return np.where(np.isfinite(error) & (error != 0), total + error, total)


def flush(x: Array, smallest_normal: Any = _SMALLEST_NORMAL) -> Array:
    return np.where(np.abs(x) < smallest_normal, x * 0, x)


def clamp_to_f16(x: Array) -> Array:
    return np.where(np.isinf(x), x, np.clip(double(x), -_LARGEST_F16, _LARGEST_F16))


def _minimum(a: Array, b: Array) -> Any:
    """Ignores a NaN, and takes -0 as less than +0."""
    return np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b))


def _maximum(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.fmax(a, b))


def _median(a: Array, b: Array, c: Array) -> Any:
    middle = median(a, b, c)
    return np.where(np.isnan(middle), np.fmin(np.fmin(a, b), c), middle)


def _to_integer(dtype: type) -> Callable[[Array], Any]:
    limits: Any = np.iinfo(dtype)
    return lambda x: np.clip(np.nan_to_num(double(x)), limits.min, limits.max).astype(dtype)


def _classify(exponent_bits: int, mantissa_bits: int) -> Callable[[Array, Array], Any]:
    """Mask bits: signalling NaN, quiet NaN, then -inf, -normal, -denormal, -0 and the same mirrored."""
    top = (1 << exponent_bits) - 1

    def compute(bits: Array, mask: Array) -> Any:
        exponent, mantissa = bits >> mantissa_bits & top, bits & (1 << mantissa_bits) - 1
        size = np.where(exponent == top, 3, np.where(exponent > 0, 2, mantissa > 0)).astype(np.uint32)
        index = np.where(bits >> exponent_bits + mantissa_bits, 5 - size, 6 + size)
        index = np.where((exponent == top) & (mantissa > 0), mantissa >> mantissa_bits - 1, index)
        return mask >> index & 1 != 0

    return compute


def _divide_scale(value: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """Scales one side of a division away from overflow and denormals, and says whether to undo it."""
    top, bottom = (x.view(np.int32) >> 23 & 0xFF for x in (numerator, denominator))
    tiny_reciprocal = np.abs(1 / double(denominator)) < _SMALLEST_NORMAL
    tiny_quotient = np.abs(double(numerator) / denominator) < _SMALLEST_NORMAL
    is_denominator, is_numerator = value == denominator, value == numerator
    cases = [
        (top - bottom >= 96, 64 * is_denominator, True),
        (bottom == 0, 64, False),
        (tiny_reciprocal & tiny_quotient, -64 * is_denominator, True),
        (tiny_reciprocal, -64, False),
        (tiny_quotient, 64 * is_numerator, True),
        (top <= 23, 64, False),
    ]
    conditions, exponents, undo = zip(*cases, strict=True)
    scaled = np.ldexp(value, np.select(conditions, exponents, 0))
    is_zero = (numerator == 0) | (denominator == 0)
    return np.where(is_zero, np.nan, scaled), np.select(conditions, undo, False) & ~is_zero


def _divide_finish(a: Array, b: Array, c: Array, undo_scale: Array) -> Any:
    return np.ldexp(fma(a, b, c), undo_scale * np.where(np.abs(c) >= 1, 64, -64))


def _divide_fix_up(quotient: Array, denominator: Array, numerator: Array) -> Any:
    exact = numerator / denominator
    ordinary = np.isfinite(exact) & (exact != 0)
    return np.where(ordinary, np.copysign(quotient, exact), exact)


def _transcendental(kind: str, function: Callable[[Array], Any]) -> VectorOp:
    def compute(x: Array) -> Any:
        # The f32 forms flush denormals whatever the mode.
        return flush(function(double(flush(x)))) if kind == "f32" else function(double(x))

    return op(f"{kind} = {kind}", compute, traits=Trait.TRANSCENDENTAL)


def _negated(compare: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    return lambda a, b: ~compare(a, b)


def _of_kind(f: str) -> dict[str, VectorOp]:
    """The opcodes that come in f16, f32 and f64. LLVM decodes only those that exist."""
    one, two, three, test = f"{f} = {f}", f"{f} = {f} {f}", f"{f} = {f} {f} {f}", f"mask = {f} {f}"
    fused, fused_traits = (fma_f64, Trait.F64_FMA) if f == "f64" else (fma, 0)
    return {
        **{f"v_{name}_{f}": _transcendental(f, function) for name, function in _TRANSCENDENTALS.items()},
        **{f"v_cmp_{name}_{f}": op(test, compare) for name, compare in _COMPARISONS.items()},
        **{f"v_cmp_{_OPPOSITES[name]}_{f}": op(test, _negated(cmp)) for name, cmp in _COMPARISONS.items()},
        f"v_add_{f}": op(two, np.add),
        f"v_sub_{f}": op(two, np.subtract),
        f"v_subrev_{f}": op(two, lambda a, b: b - a),
        f"v_mul_{f}": op(two, np.multiply),
        f"v_fma_{f}": op(three, fused, keeps_other_half=True, traits=fused_traits),
        f"v_fmac_{f}": op(three, fused, accumulates=True, traits=fused_traits),
        f"v_fmaak_{f}": op(three, fused),
        f"v_fmamk_{f}": op(three, fused),
        f"v_minimum_{f}": op(two, np.minimum),
        f"v_maximum_{f}": op(two, np.maximum),
        f"v_maxmin_{f}": op(three, lambda a, b, c: _minimum(_maximum(a, b), c)),
        f"v_minmax_{f}": op(three, lambda a, b, c: _maximum(_minimum(a, b), c)),
        f"v_min_{f}": op(two, _minimum),
        f"v_max_{f}": op(two, _maximum),
        f"v_min3_{f}": op(three, lambda a, b, c: _minimum(_minimum(a, b), c), keeps_other_half=True),
        f"v_max3_{f}": op(three, lambda a, b, c: _maximum(_maximum(a, b), c), keeps_other_half=True),
        f"v_med3_{f}": op(three, _median, keeps_other_half=True),
        f"v_trunc_{f}": op(one, np.trunc),
        f"v_floor_{f}": op(one, np.floor),
        f"v_ceil_{f}": op(one, np.ceil),
        f"v_rndne_{f}": op(one, np.rint),
        f"v_fract_{f}": op(one, lambda x: np.minimum(x - np.floor(x), 1 - np.finfo(x.dtype).epsneg)),
        f"v_frexp_mant_{f}": op(one, lambda x: np.frexp(x)[0]),
        f"v_div_fixup_{f}": op(three, _divide_fix_up, keeps_other_half=True),
    }


def _same(x: Array) -> Array:
    return x


def _f16_pair(prepare: Callable[[Array], Array]) -> Callable[[Array, Array], Any]:
    def bits(x: Array) -> Array:
        return prepare(x).astype(np.float16).view(np.uint16).astype(np.uint32)

    return lambda low, high: bits(low) | bits(high) << 16


def _f16_toward_zero(x: Array) -> Array:
    nearest = x.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(x), np.nextafter(nearest, np.float16(0)), nearest)


def _dot2(kind: str, accumulates: bool) -> VectorOp:
    decode = VALUE_TYPES[kind].decode
    assert decode

    def compute(a: Array, b: Array, addend: Array) -> Any:
        return fma(decode(a), decode(b), fma(decode(a >> 16), decode(b >> 16), addend))

    return op("f32 = u32 u32 f32", compute, accumulates=accumulates, traits=Trait.DOT)


def _unsigned_byte(index: int) -> VectorOp:
    return op("f32 = u32", lambda x: x >> 8 * index & 0xFF)


_THREE = "f32 = f32 f32 f32"

OPS: dict[str, VectorOp] = {
    **_of_kind("f16"),
    **_of_kind("f32"),
    **_of_kind("f64"),
    **{f"v_cvt_f32_ubyte{index}": _unsigned_byte(index) for index in range(4)},
    **{f"v_dot2{c}_f32_{kind}": _dot2(kind, bool(c)) for c in ("", "c") for kind in ("f16", "bf16")},
    **{f"v_cvt_f32_{kind}": op(f"f32 = {kind}", _same) for kind in ("i32", "u32", "f16", "bf16", "f64")},
    **{f"v_cvt_f16_{kind}": op(f"f16 = {kind}", _same) for kind in ("i16", "u16", "f32")},
    **{f"v_cvt_f64_{kind}": op(f"f64 = {kind}", _same) for kind in ("i32", "u32", "f32")},
    **{f"v_cvt_i32_{kind}": op(f"i32 = {kind}", _to_integer(np.int32)) for kind in ("f32", "f64")},
    **{f"v_cvt_u32_{kind}": op(f"u32 = {kind}", _to_integer(np.uint32)) for kind in ("f32", "f64")},
    "v_cvt_off_f32_i4": op("f32 = i32", lambda x: (x << 28 >> 28) / 16),
    "v_cvt_i16_f16": op("i16 = f16", _to_integer(np.int16)),
    "v_cvt_u16_f16": op("u16 = f16", _to_integer(np.uint16)),
    "v_cvt_pk_f16_f32": op(
        "u32 = f32 f32", _f16_pair(_same), part_width=16, without_overflow=_f16_pair(clamp_to_f16)
    ),
    "v_cvt_pkrtz_f16_f32": op("u32 = f32 f32", _f16_pair(_f16_toward_zero), part_width=16),
    "v_cvt_pk_bf16_f32": op(
        "u32 = f32 f32", lambda a, b: formats.to_bf16(a) | formats.to_bf16(b) << 16, part_width=16
    ),
    "v_pack_b32_f16": op("u32 = b16 b16", lambda a, b: a | b << 16, bitwise=(0, 1)),
    "v_minimum3_f32": op(_THREE, lambda a, b, c: np.minimum(np.minimum(a, b), c)),
    "v_maximum3_f32": op(_THREE, lambda a, b, c: np.maximum(np.maximum(a, b), c)),
    "v_ldexp_f32": op("f32 = f32 i32", np.ldexp),
    "v_ldexp_f64": op("f64 = f64 i32", np.ldexp),
    "v_frexp_exp_i32_f64": op("i32 = f64", lambda x: np.frexp(x)[1]),
    "v_cmp_class_f64": op("mask = u64 u32", _classify(11, 52)),
    "v_frexp_exp_i32_f32": op("i32 = f32", lambda x: np.frexp(x)[1]),
    "v_rcp_iflag_f32": _transcendental("f32", np.reciprocal),
    "v_cmp_class_f32": op("mask = b32 u32", _classify(8, 23)),
    "v_cmp_class_f16": op("mask = b16 u32", _classify(5, 10)),
    "v_div_scale_f32": op("f32 mask = f32 f32 f32", _divide_scale),
    "v_div_fmas_f32": op("f32 = f32 f32 f32 mask", _divide_finish, traits=Trait.DIVIDE_FINISH),
}
