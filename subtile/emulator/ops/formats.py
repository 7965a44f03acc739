"""The narrow floating-point formats, decoded from their field widths."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.targets import Architecture


@dataclass(frozen=True)
class Minifloat:
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Literal["none", "ieee", "top_is_nan", "negative_zero_is_nan"]

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @functools.cached_property
    def _magnitudes(self) -> Array:
        """The value of each code without its sign, as if none were special, and of one more."""
        exponent, mantissa = np.divmod(np.arange((1 << self.bits - 1) + 1), 1 << self.mantissa_bits)
        significand = mantissa / (1 << self.mantissa_bits) + (exponent > 0)
        magnitudes: Array = np.ldexp(significand, np.maximum(exponent, 1) - self.bias)
        return magnitudes

    @property
    def _first_special(self) -> int:
        """The code after the largest finite one: infinity, NaN or, with neither, the sign bit."""
        reserved = {"ieee": 1 << self.mantissa_bits, "top_is_nan": 1}.get(self.specials, 0)
        return (1 << self.bits - 1) - reserved

    @functools.cached_property
    def values(self) -> Array:
        """The f32 value of each code."""
        positive = self._magnitudes[:-1].astype(np.float32)
        positive[self._first_special :] = np.nan
        if self.specials == "ieee":
            positive[self._first_special] = np.inf
        values = np.concatenate([positive, -positive])
        if self.specials == "negative_zero_is_nan":
            values[len(positive)] = np.nan
        return values

    def encode(self, values: Array, saturate: bool = False) -> Array:
        """Rounds to nearest even. Too large a value becomes the first special code unless it saturates."""
        sign_bit, special = 1 << self.bits - 1, self._first_special
        steps = self._magnitudes[: special + 1]
        midpoints, magnitude = (steps[:-1] + steps[1:]) / 2, np.abs(values)
        below, above = np.searchsorted(midpoints, magnitude), np.searchsorted(midpoints, magnitude, "right")
        code = np.where(below % 2, above, below)
        if saturate:
            code = np.minimum(code, special - 1)
        signed = code | np.signbit(values) * sign_bit
        if self.specials == "negative_zero_is_nan":
            signed = np.where(np.isnan(values), sign_bit, np.where(code == 0, 0, signed))
        elif self.specials != "none":
            signed = np.where(np.isnan(values), signed | sign_bit - 1, signed)
        codes: Array = signed.astype(np.uint32)
        return codes


E4M3 = Minifloat(4, 3, 7, "top_is_nan")
E5M2 = Minifloat(5, 2, 15, "ieee")
E4M3_FNUZ = Minifloat(4, 3, 8, "negative_zero_is_nan")
E5M2_FNUZ = Minifloat(5, 2, 16, "negative_zero_is_nan")
E2M3 = Minifloat(2, 3, 1, "none")
E3M2 = Minifloat(3, 2, 3, "none")
E2M1 = Minifloat(2, 1, 1, "none")

E8M0_VALUES = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan)


def eight_bit(name: str, architecture: Architecture) -> Minifloat:
    """What `fp8` or `bf8` in a mnemonic means there."""
    ocp, fnuz = {"fp8": (E4M3, E4M3_FNUZ), "bf8": (E5M2, E5M2_FNUZ)}[name]
    return ocp if architecture.ocp_fp8 else fnuz


def from_bf16(bits: Array) -> Array:
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


def to_bf16(values: Array) -> Array:
    """Rounds to nearest even, and keeps a NaN a NaN."""
    bits = values.view(np.uint32)
    rounded: Array = bits + 0x7FFF + (bits >> 16 & 1)
    if np.count_nonzero(is_nan := np.isnan(values)):
        rounded = np.where(is_nan, bits | 0x400000, rounded)
    return rounded >> 16
