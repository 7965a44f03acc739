"""What quantizing should give. Groups lie along axis 1."""

from typing import Any

import numpy as np

from subtile.runtime.call import Array
from subtile.runtime.mx import SCALE_TYPE
from subtile.target import ELEMENTS
from subtile.verify.reference import Estimate
from subtile.verify.values import converted, limits_of

_DIVISION_ERROR = 2.0**-23  # of a quotient that f32 cannot hold. One that it can must be exact
_TINY = float(np.finfo(np.float32).tiny)


def largest_of_groups(x: Estimate, group: int) -> Estimate:
    starts = np.arange(0, x.value.shape[1], group)
    bounds = (np.maximum(np.abs(x.value) + sign * np.nan_to_num(x.error), 0) for sign in (-1, 1))
    low, high = (np.maximum.reduceat(each, starts, axis=1) for each in bounds)
    undefined = np.logical_or.reduceat(np.broadcast_to(np.isnan(x.error), x.value.shape), starts, axis=1)
    return _between(low, high, undefined)


def expected_pair(
    element: str, x: Estimate, group: int, limit: float, threshold: float
) -> tuple[Estimate, Estimate]:
    """Give the elements that go with any of the right scales, and those scales."""
    scales = expected_scales(element, largest_of_groups(x, group), limit, threshold)
    groups, error = np.arange(x.value.shape[1]) // group, np.nan_to_num(scales.error)
    ends = (scale_values(element, scales.value + sign * error)[:, groups] for sign in (-1, 1))
    first, second = (expected_elements(element, x, each, limit) for each in ends)
    low = np.minimum(first.value - first.error, second.value - second.error)
    high = np.maximum(first.value + first.error, second.value + second.error)
    return _between(low, high, np.isnan(low) | np.isnan(scales.error)[:, groups]), scales


def expected_scales(
    element: str, largest: Estimate, limit: float, threshold: float, static: Array | None = None
) -> Estimate:
    """Give the scales of groups with these largest magnitudes, as they are stored."""
    scaling = ELEMENTS[element].scaling

    def scale(magnitude: Array, nudge: int) -> Any:
        significand, exponent = np.frexp(magnitude)
        power = exponent - np.frexp(limit)[1] + (2 * significand >= (threshold or 2))
        if ELEMENTS[element].is_mx:
            return np.where(magnitude < _TINY, 0, np.maximum(power + 127, 0)).astype(np.float64)
        quotient = _nudged(magnitude / limit, nudge)
        if scaling:
            quotient = _nudged(quotient if static is None else quotient / static, nudge)
            return converted(np.maximum(quotient, limits_of("fp8").smallest_subnormal), "fp8").astype(float)
        if static is not None:
            return static + 0 * magnitude
        return np.maximum(np.where(threshold, np.ldexp(magnitude > 0, power, dtype=float), quotient), _TINY)

    bounds = [scale(np.maximum(largest.value + x * largest.error, 0), x) for x in (-1, 1)]
    is_finite = np.isfinite(largest.value)
    if ELEMENTS[element].is_mx:  # as signed bytes, where NaN is -1. A range across the sign defines nothing
        low, high = (
            np.where(is_finite, x, 0xFF).astype(np.uint8).view(np.int8).astype(float) for x in bounds
        )
        return _between(low, high, (low > high) | np.isnan(largest.error))
    low, high = np.where(is_finite, np.sort(bounds, axis=0), np.nan)
    return _between(low, high, np.isnan(largest.error))


def scale_values(element: str, stored: Array, static: Array | None = None) -> Any:
    """Give the numbers that elements are multiples of."""
    if ELEMENTS[element].is_mx:
        return stored.astype(np.int8).view(SCALE_TYPE).astype(np.float64)
    has_factor = ELEMENTS[element].scaling and static is not None
    return (stored * static).astype(np.float32).astype(np.float64) if has_factor else stored


def expected_elements(element: str, x: Estimate, scales: Array, limit: float) -> Estimate:
    """Give the elements. Beside a NaN scale, they may be anything."""

    def rounded(quotient: Array) -> Array:
        if ELEMENTS[element].is_integer:
            return quotient.clip(-limit, np.floor(limit)).round()
        return converted(np.nan_to_num(quotient).clip(-limit, limit), element).astype(np.float64)

    # A remainder may underflow, beside a scale that is nearly as small.
    slack = np.where(np.abs(scales) < _TINY * 2**24, _DIVISION_ERROR * limit, 0) * (
        not ELEMENTS[element].is_mx
    )
    quotient, error = x.value / scales, x.error / np.abs(scales) + slack
    low, high = (rounded(_nudged(quotient + sign * error, sign)) for sign in (-1, 1))
    return _between(low, high, np.isnan(scales) | np.isnan(x.error))


def _nudged(quotient: Array, sign: int) -> Array:
    return np.where(
        quotient == quotient.astype(np.float32), quotient, quotient + sign * _DIVISION_ERROR * abs(quotient)
    )


def _between(low: Array, high: Array, undefined: Array) -> Estimate:
    error = np.where(np.isfinite(low), (high - low) / 2, 0)
    return Estimate((low + high) / 2, np.where(undefined, np.nan, error))
