"""What D should be: plain NumPy in float64 or more, sharing nothing with the generator or the emulator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subtile.runtime.call import Array
from subtile.target import ELEMENTS
from subtile.target.elements import working_type

ROUNDING = 2.0**-23  # of one f32 operation, allowing for hardware that truncates inside an MFMA
F64_ROUNDING = 2.0**-52
EPILOGUE_OPERATIONS = 8
XF32_ERROR = 2.0**-9  # of a product whose inputs both keep 10 bits of mantissa
FRAGMENT_ERROR = 2.0**-20


class FragmentReference(NamedTuple):
    """What a user's fragment says that it computes, and the absolute error that it admits to."""

    function: Callable[..., Array]
    tolerance: float = 0.0


class Expected(NamedTuple):
    """The values of D's type between which each element must lie."""

    low: Array
    high: Array

    def misses(self, found: Array) -> Array:
        values = found.astype(np.float64)
        inside = (self.low <= values) & (values <= self.high)
        wrong: Array = ~(inside | (np.isnan(self.low) & np.isnan(values)))
        return wrong


class Estimate(NamedTuple):
    """Exact values, and how far from them a kernel's arithmetic may be."""

    value: Array
    error: Array

    @classmethod
    def product(cls, a: Array, b: Array, element: str, *, exact: bool) -> "Estimate":
        """`exact` promises inputs so small that every partial sum is exact in f32."""
        if exact:
            value = a @ b
            return cls(value, np.zeros_like(value))
        value = a.astype(np.longdouble) @ b if element == "f64" else a @ b
        rounding = F64_ROUNDING if element == "f64" else ROUNDING
        share = (a.shape[-1] + EPILOGUE_OPERATIONS) * rounding + (XF32_ERROR if element == "xf32" else 0)
        return cls(value, share * (np.abs(a) @ np.abs(b)))

    def times(self, factor: Array | float, error: Array | float = 0) -> "Estimate":
        spread = self.error * (np.abs(factor) + error) + np.abs(self.value) * error
        return Estimate(self.value * factor, spread)

    def plus(self, addend: "Estimate") -> "Estimate":
        return Estimate(self.value + addend.value, self.error + addend.error)

    def rounded(self, element: str) -> "Estimate":
        """After an operation in f32 or f64, which changes nothing where an exact result fits."""
        with np.errstate(over="ignore"):
            fits = (self.error == 0) & (self.value == self.value.astype(ELEMENTS[element].numpy))
        rounding = F64_ROUNDING if element == "f64" else ROUNDING
        return self._replace(error=self.error + np.where(fits, 0, rounding * np.abs(self.value)))

    def through(self, fragment: FragmentReference, *arguments: object) -> "Estimate":
        points = self.value - self.error, self.value, self.value + self.error
        images = np.array([fragment.function(x.astype(np.float32), *arguments) for x in points], np.float64)
        slack = fragment.tolerance + FRAGMENT_ERROR * np.nan_to_num(np.abs(images[1]), posinf=0)
        with np.errstate(invalid="ignore"):
            return Estimate(images[1], np.nan_to_num(np.abs(images - images[1]).max(axis=0)) + slack)

    def stored_as(self, element: str) -> Expected:
        """Rounding is monotonic, so the bounds on the value round to bounds on what is stored."""
        return Expected(_stored(self.value - self.error, element), _stored(self.value + self.error, element))


def _stored(values: Array, name: str) -> Array:
    element = ELEMENTS[name]
    if element.largest:
        values = values.clip(-element.largest, element.largest)
    if name == "i8":
        values = values.clip(-128, 127)
    with np.errstate(over="ignore"):
        working = values.astype(working_type(element).numpy)
        return working.astype(element.numpy).astype(np.float64)
