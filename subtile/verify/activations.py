"""The activations and their derivatives, with the errors that kernels are allowed."""

import numpy as np

from subtile.runtime.call import Array
from subtile.verify.reference import Estimate

ACTIVATION_ERROR = 2.0**-20  # of GELU and SiLU as a share of their argument's magnitude; of the sigmoid
ACTIVATION_SLOPE = 1.13  # the steepest that any of the activations gets
DERIVATIVE_ERROR = 2.0**-16  # of GELU's
_SCALE, _CUBIC = np.sqrt(2 / np.pi), 0.044715


def activated(name: str, x: Estimate, bounds: tuple[float, float]) -> Estimate:
    if name in ("relu", "clamp"):
        return x._replace(value=x.value.clip(*bounds) if name == "clamp" else x.value.clip(0, None))
    if name == "sigmoid":
        return Estimate(_sigmoid(x.value), x.error + ACTIVATION_ERROR)
    # GELU's 0.5 * (1 + tanh(u)) is the sigmoid of 2u, which keeps its precision far below zero.
    share = _sigmoid({"silu": x.value, "gelu": 2 * _inner(x.value)}[name])
    return Estimate(x.value * share, ACTIVATION_SLOPE * x.error + ACTIVATION_ERROR * np.abs(x.value))


def derivative(name: str, x: Array) -> tuple[Array, float]:
    if name == "relu":
        return (x > 0).astype(np.float64), 0
    tanh = np.tanh(_inner(x))
    return (1 + tanh + x * (1 - tanh**2) * _SCALE * (1 + 3 * _CUBIC * x**2)) / 2, DERIVATIVE_ERROR


def _inner(x: Array) -> Array:
    result: Array = _SCALE * (x + _CUBIC * x**3)
    return result


def _sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-x))
    return result
