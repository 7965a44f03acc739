"""What D should be: plain NumPy in float64 or more, sharing nothing with the generator or the emulator.

Infinities and NaN take part in this arithmetic, so callers switch NumPy's warnings off.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from subtile.runtime.call import Array
from subtile.target import ELEMENTS
from subtile.target.elements import working_type
from subtile.verify.values import widened

XF32_ERROR = 2.0**-9  # of a product whose inputs both keep 10 bits of mantissa
FRAGMENT_ERROR = 2.0**-20
_ADDER_ROUNDINGS = 8  # beyond one for each product: a matrix unit aligns and truncates its terms
_MARGIN = 256  # by which a fragment's intermediate values may differ from its input and its result
_NUDGES = 1 - FRAGMENT_ERROR, 1 + FRAGMENT_ERROR
_EXACT = np.zeros(())
_F32 = np.finfo(np.float32)


class FragmentReference(NamedTuple):
    """What a user's fragment says that it computes, and the absolute error that it admits to."""

    function: Callable[..., Array]
    tolerance: float = 0.0
    may_overflow: bool = False  # its inputs are extreme, so a NaN that it makes of a number defines nothing


class Expected(NamedTuple):
    """The values of D's type between which each element must lie, unless it is `undefined`."""

    low: Array
    high: Array
    undefined: Array

    def misses(self, found: Array) -> Array:
        values = widened(found, self.low.dtype.type)
        wrong: Array = (
            values != self.low if self.low is self.high else ~((self.low <= values) & (values <= self.high))
        )
        if wrong.any():
            wrong &= ~(self.undefined | (np.isnan(self.low) & np.isnan(values)))
        return wrong


class Estimate(NamedTuple):
    """Exact values, and how far from them a kernel's arithmetic may be.

    An infinity or a NaN that the kernel must give has an error of 0. An error of NaN leaves the value
    undefined: correct kernels may differ on it, as when a sum overflows in one order and not in another.
    """

    value: Array
    error: Array = _EXACT

    @classmethod
    def product(cls, a: Array, b: Array, element: str, *, exact: bool) -> "Estimate":
        """Multiply (batch, M, K) by (batch, K, N). `exact` promises that no addition rounds."""
        value = _matmul(a, b).astype(np.promote_types(a.dtype, np.float64), copy=False)
        if exact:
            return cls(value)
        limits, count = np.finfo("f8" if element == "f64" else "f4"), a.shape[-1] + _ADDER_ROUNDINGS
        share = count * float(limits.eps) + (XF32_ERROR if element == "xf32" else 0)
        terms = _matmul(np.abs(a).astype(np.float64), np.abs(b).astype(np.float64))
        error = np.where(terms > limits.max, np.nan, share * terms + count * float(limits.smallest_subnormal))
        return cls(value, np.where(np.isfinite(value), error, 0))

    @property
    def is_exact(self) -> bool:
        return self.error is _EXACT or not self.error.any()

    def times(self, factor: Array | float, error: Array = _EXACT) -> "Estimate":
        other = Estimate(np.asarray(factor), error)
        value = self.value * factor
        if self.is_exact and other.is_exact:
            return Estimate(value)
        spread = self.error * (np.abs(factor) + error) + np.abs(self.value) * error
        if not (finite := np.isfinite(value)).all():  # an infinity takes its sign from the other factor
            spread = np.where(finite, spread, np.where(self._has_sign() & other._has_sign(), 0, np.nan))
        return Estimate(value, spread)

    def plus(self, addend: "Estimate") -> "Estimate":
        error = self.error if addend.error is _EXACT else self.error + addend.error
        return Estimate(self.value + addend.value, error)

    def rounded(self, element: str) -> "Estimate":
        """Allow for one operation in f32 or f64, which changes nothing where an exact result fits."""
        limits = np.finfo(ELEMENTS[element].numpy)
        fits = self.value == self.value.astype(limits.dtype)
        if self.is_exact and fits.all():
            return self
        magnitude = np.abs(self.value)
        error = magnitude * limits.eps + limits.smallest_subnormal + self.error
        error = np.where(fits & (self.error == 0), 0, error)
        if not (in_range := magnitude + error <= limits.max).all():
            error = np.where(in_range, error, np.where(np.isfinite(magnitude), np.nan, 0 * self.error))
        return Estimate(self.value, error)

    def clipped(self, low: float, high: float) -> "Estimate":
        if self.is_exact:
            return Estimate(self.value.clip(low, high))
        beyond = (self.value + self.error <= low) | (self.value - self.error >= high)
        return Estimate(self.value.clip(low, high), np.where(beyond, 0, self.error))

    def summed(self, axis: int) -> "Estimate":
        """Add along an axis in f32, in any order. Whole numbers add exactly while they fit."""
        value, error = np.broadcast_arrays(self.value.astype(np.float64), self.error)
        total, terms, error = (x.sum(axis, keepdims=True) for x in (value, np.abs(value), error))
        exact = (value == value.round()).all(axis, keepdims=True) & (error == 0) & (terms <= 1 << 24)
        rounding = np.where(exact | ~np.isfinite(total), 0, value.shape[axis] * float(_F32.eps) * terms)
        may_overflow = np.abs(value).sum(axis, keepdims=True, where=np.isfinite(value)) > _F32.max
        return Estimate(total, np.where(may_overflow, np.nan, error + rounding))

    def largest(self, axis: int) -> "Estimate":
        """Find the largest along an axis, or a NaN if there is one."""
        low, high = ((self.value + sign * self.error).max(axis, keepdims=True) for sign in (-1, 1))
        is_nan = (np.isnan(self.value) & (self.error == 0)).any(axis, keepdims=True)
        return Estimate((low + high) / 2, np.where(is_nan | (low == high), 0, (high - low) / 2))

    def largest_magnitude(self) -> "Estimate":
        """Find the largest of all magnitudes, or a NaN if there is one."""
        if (np.isnan(self.value) & (self.error == 0)).any():
            return Estimate(np.full((1, 1, 1), np.nan))
        low, high = ((np.abs(self.value) + sign * self.error).max(keepdims=True) for sign in (-1, 1))
        return Estimate((low + high) / 2, np.where(low == high, 0, (high - low) / 2))

    def through(self, fragment: FragmentReference, arguments: Mapping[str, Any]) -> "Estimate":
        """Apply a user's reference, allowing for a kernel that orders or fuses its operations otherwise."""

        def image(x: Array, /, **changed: Any) -> Array:
            return fragment.function(x.astype(np.float32), {**arguments, **changed}).astype(np.float64)

        def change(x: Array = self.value, /, **changed: Any) -> Array:
            moved = image(x, **changed)
            return np.where((moved == value) | (np.isnan(moved) & np.isnan(value)), 0, np.abs(moved - value))

        value = image(self.value)
        error = np.maximum(change(self.value - self.error), change(self.value + self.error))
        # Where terms cancel, each input's slope matters. The smaller of two changes ignores a step.
        slopes = np.fmin(*(change(self.value * nudge) for nudge in _NUDGES))
        for name, given in arguments.items():
            if np.asarray(given).dtype.kind == "f":
                slopes += np.fmin(*(change(**{name: given * nudge}) for nudge in _NUDGES))
        slack = (
            fragment.tolerance + FRAGMENT_ERROR * np.abs(value) + slopes + _MARGIN * _F32.smallest_subnormal
        )
        error = error + np.where(np.isfinite(value), slack, 0) + 0 * self.error
        undefined = np.isinf(error) | (np.isfinite(self.value) & (np.abs(self.value) > _F32.max / _MARGIN))
        if fragment.may_overflow:
            undefined |= np.isnan(value) & ~np.isnan(self.value)
        return Estimate(value, np.where(undefined, np.nan, error))

    def stored_as(self, element: str) -> Expected:
        """Round the bounds as the kernel rounds its result, which keeps their order."""
        if self.is_exact:
            stored = _stored(self.value, element)
            return Expected(stored, stored, np.zeros((), bool))
        low, high = _stored(self.value - self.error, element), _stored(self.value + self.error, element)
        return Expected(low, high, np.isnan(self.error))

    def _has_sign(self) -> Array:
        certain: Array = (self.error == 0) | (self.error < np.abs(self.value))
        return certain


def _matmul(a: Array, b: Array) -> Array:
    """Multiply into D's order in memory, so that later passes over both are contiguous."""
    product: Array = b.swapaxes(-1, -2) @ a.swapaxes(-1, -2)
    return product.swapaxes(-1, -2)


def _stored(values: Array, name: str) -> Array:
    element = ELEMENTS[name]
    working = values.astype(working_type(element).numpy)
    if element.largest:
        working = working.clip(-element.largest, element.largest)
    if name == "i8":
        working = working.clip(-128, 127)
    return widened(working.astype(element.numpy, copy=False), working.dtype.type)
