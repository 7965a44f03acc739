"""The types that kernels quantize to, and the scales that go with each."""

from typing import NamedTuple

from subtile.contract.arguments import Argument, scalar
from subtile.target import ELEMENTS


class Grid(NamedTuple):
    """The values of a narrow type. An integer is a float that is all subnormals."""

    mantissa_bits: int
    least_exponent: int  # of a normal value
    largest: float


_GRIDS = {
    "int8": Grid(7, 7, 127),
    "float8_e4m3fn": Grid(3, -6, 448),
    "float8_e4m3fnuz": Grid(3, -7, 240),
    "float8_e5m2": Grid(2, -14, 57344),
    "float8_e5m2fnuz": Grid(2, -15, 57344),
    "float6_e2m3fn": Grid(3, 0, 7.5),
    "float6_e3m2fn": Grid(2, -2, 28),
    "float4_e2m1fn": Grid(1, 0, 6),
}
GRIDS = {name: _GRIDS[each.numpy] for name, each in ELEMENTS.items() if each.numpy in _GRIDS}
LEAST_LIMIT = 4  # with less, the reciprocal of the largest scale would be subnormal
_SCALES = {"float8_e8m0fnu": "i8", "float8_e4m3fn": "fp8"}


def scale_element(element: str) -> str:
    """Name the type of an element's scales. E8M0 has no name, and goes as bytes."""
    scaling = ELEMENTS[element].scaling
    return _SCALES[scaling.numpy] if scaling else "f32"


def stored_bits(element: str) -> int:
    """Count the bits that a quantized element takes. As `linear` takes them, six take a byte."""
    return 4 if ELEMENTS[element].bits == 4 else 8


def quantizing_numbers(element: str) -> tuple[Argument, Argument]:
    """Declare `limit` and `threshold`.

    Quotients saturate at `limit`, and the largest magnitude of a group becomes it. With a `threshold`, and
    always for MX, the scale is instead the power of two that gives that magnitude the exponent of `limit`,
    or one less if its significand is `threshold` or more.
    """
    largest = GRIDS[element].largest
    limits = (largest,) if ELEMENTS[element].scaling else (largest, largest / 2, 7.5)
    thresholds = {"f32": (0, 0, 0, 1.75), "i8": (2, 1.75), "fp8": (0,)}[scale_element(element)]
    return scalar("limit", limits), scalar("threshold", thresholds)
