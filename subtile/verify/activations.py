"""The activations and their derivatives, with the errors that kernels are allowed."""

import numpy as np

from subtile.runtime.call import Array
from subtile.verify.reference import Estimate

ACTIVATION_ERROR = 2.0**-20  # of GELU and SiLU as a share of their argument's magnitude; of the sigmoid
ACTIVATION_SLOPE = 1.13  # the steepest that any of the activations gets
DERIVATIVE_ERROR = 2.0**-16  # of GELU's
_FLAT = 128  # beyond this, the sigmoid is 0 or 1 to far more than f32's precision
_SCALE, _CUBIC = np.sqrt(2 / np.pi), 0.044715


def activated(name: str, x: Estimate, bounds: tuple[float, float]) -> Estimate:
    if name in ("relu", "clamp"):
        return x.clipped(*bounds) if name == "clamp" else x.clipped(0, np.inf)
    if name == "sigmoid":
        x = x.clipped(-_FLAT, _FLAT)
        return Estimate(_sigmoid(x.value), x.error + ACTIVATION_ERROR).rounded("f32")
    x = x.clipped(-_FLAT, np.inf)
    # GELU's 0.5 * (1 + tanh(u)) is the sigmoid of 2u, which keeps its precision far below zero.
    share = _sigmoid(2 * _inner(x.value) if name == "gelu" else x.value)
    own_error = np.where(np.isfinite(x.value) & (x.value > -_FLAT), ACTIVATION_ERROR * np.abs(x.value), 0)
    return Estimate(x.value * share, ACTIVATION_SLOPE * x.error + own_error).rounded("f32")


def times_derivative(name: str, x: Estimate, at: Array) -> Estimate:
    """Multiply by the activation's slope. ReLU's selects, as PyTorch's does, so a NaN `at` lets `x` pass."""
    if name == "relu":
        return Estimate(np.where(at <= 0, 0, x.value), np.where(at <= 0, 0, x.error))
    at = at.clip(-_FLAT, _FLAT)
    tanh = np.tanh(_inner(at))
    slope = (1 + tanh + at * (1 - tanh * tanh) * _SCALE * (1 + 3 * _CUBIC * at * at)) / 2
    return x.times(slope, np.where(np.isnan(at), 0, DERIVATIVE_ERROR))


def _inner(x: Array) -> Array:
    result: Array = _SCALE * x * (1 + _CUBIC * x * x)
    return result


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x.clip(-_FLAT, _FLAT)))
    return result
