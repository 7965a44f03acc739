"""What D should be: plain NumPy in float64, sharing nothing with the generator or the emulator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subtile.runtime.call import Array
from subtile.target import ELEMENTS

ROUNDING = 2.0**-23  # of one f32 operation, allowing for hardware that truncates inside an MFMA
EPILOGUE_OPERATIONS = 8
XF32_ERROR = 2.0**-9  # of a product whose inputs both keep 10 bits of mantissa
ACTIVATION_ERROR = 2.0**-20  # of GELU and SiLU, as a share of their argument's magnitude
ACTIVATION_SLOPE = 1.13  # the steepest that any of the activations gets
FRAGMENT_ERROR = 2.0**-20


class Fragment(NamedTuple):
    """What a user's epilogue fragment says that it computes, and the absolute error that it admits to."""

    reference: Callable[[Array], Array]
    tolerance: float = 0.0


class Inputs(NamedTuple):
    """Values in float64, with MX scales already applied, all broadcastable to (batch, M, N)."""

    a: Array  # (batch, M, K)
    b: Array  # (batch, K, N)
    factor: Array | float = 1.0  # alpha and the f32 scales
    addends: tuple[Array, ...] = ()  # beta * C, and the bias
    activation: str = "none"


class Expected(NamedTuple):
    """The values of D's type between which each element must lie."""

    low: Array
    high: Array

    def misses(self, found: Array) -> Array:
        values = found.astype(np.float64)
        inside = (self.low <= values) & (values <= self.high)
        wrong: Array = ~(inside | (np.isnan(self.low) & np.isnan(values)))
        return wrong


def activate(name: str, x: Array) -> Array:
    if name == "none":
        return x
    if name == "relu":
        return np.where(x < 0, 0, x)
    # GELU's 0.5 * (1 + tanh(u)) is the sigmoid of 2u, which keeps its precision far below zero.
    argument = x if name == "silu" else 2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.isneginf(x), 0, x / (1 + np.exp(-argument)))


def expect(inputs: Inputs, a: str, d: str, *, exact: bool, fragment: Fragment | None = None) -> Expected:
    """`exact` promises inputs so small that every partial sum is exact in f32."""
    product = inputs.a @ inputs.b
    if d == "i32":
        total = inputs.factor * product + sum(inputs.addends)
        wrapped = activate(inputs.activation, total.astype(np.int64).astype(np.int32))
        result = (fragment.reference(wrapped) if fragment else wrapped).astype(np.float64)
        return Expected(result, result)

    x = inputs.factor * product + sum(inputs.addends)
    error = np.zeros_like(x)
    if not exact:
        magnitude = np.abs(inputs.factor) * (np.abs(inputs.a) @ np.abs(inputs.b))
        error += XF32_ERROR * magnitude if a == "xf32" else 0
        magnitude = magnitude + sum(np.abs(addend) for addend in inputs.addends)
        error += (inputs.a.shape[-1] + EPILOGUE_OPERATIONS) * ROUNDING * magnitude
    if inputs.activation in ("gelu", "silu"):
        error = ACTIVATION_SLOPE * error + ACTIVATION_ERROR * np.abs(x)
    y = activate(inputs.activation, x)
    low, high = y - error, y + error
    if fragment:
        images = np.array(
            [fragment.reference(values.astype(np.float32)) for values in (low, y, high)], np.float64
        )
        slack = fragment.tolerance + FRAGMENT_ERROR * np.nan_to_num(np.abs(images[1]), posinf=0)
        low, high = images.min(axis=0) - slack, images.max(axis=0) + slack
    # Rounding is monotonic, so the bounds on the f32 value round to bounds on the stored one.
    return Expected(_stored(low, d), _stored(high, d))


def _stored(values: Array, d: str) -> Array:
    element = ELEMENTS[d]
    if element.largest:
        values = values.clip(-element.largest, element.largest)
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(element.numpy).astype(np.float64)
