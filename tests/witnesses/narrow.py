"""Witnesses for the instructions that convert quantized weights."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tests.witnesses.elementwise import ONE
from tests.witnesses.witness import TYPES, Problem, Recipe


@dataclass(frozen=True)
class NarrowWeights:
    target: str
    narrow: str  # "e2m1" or "e4m3"
    wide: str
    waves = 1

    @property
    def name(self):
        return f"{self.target}_weights_{self.narrow}_{self.wide}"

    def recipe(self):
        is_fp4 = self.narrow == "e2m1"
        constants = {"NARROW": self.narrow, "WIDE": self.wide, "ROW_BYTES": 32 if is_fp4 else 64}
        return Recipe(
            "narrow_weights",
            ["*u8" if is_fp4 else "*fp8e4nv", "*u8", f"*{self.wide}", "*fp32"],
            constants,
            {},
        )

    def problem(self, random):
        codes = random.integers(0, 16, (32, 64), np.uint8)
        values = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
        packed = (
            codes[:, ::2] | codes[:, 1::2] << 4 if self.narrow == "e2m1" else values.astype(TYPES["fp8e4nv"])
        )
        exponents = random.integers(-2, 3, (32, 2))
        tokens, d = random.integers(-3, 4, (32, 64)).astype(TYPES[self.wide]), np.zeros((32, 32), np.float32)
        expected = np.ldexp(values, exponents.repeat(32, axis=1)) @ tokens.astype(np.float32).T
        return Problem(ONE, [packed, (exponents + 127).astype(np.uint8), tokens, d], d, expected)


@dataclass(frozen=True)
class Pairs:
    """Packed f16 arithmetic, and f16 sources of f32 arithmetic."""

    target: str
    waves = 1
    count = 256

    @property
    def name(self):
        return f"{self.target}_pairs"

    def recipe(self):
        return Recipe("pairs", ["*fp16", "*fp32", "*fp16", "*fp32"], {"COUNT": self.count}, {})

    def problem(self, random):
        halves = random.standard_normal((3, self.count)).astype(np.float16)
        floats = random.standard_normal(self.count, np.float32)
        (x, y, z), wide = halves.astype(np.float64), floats.astype(np.float64)
        low, high = (x[half : self.count // 2 : 2].repeat(4) for half in (0, 1))
        shifted = (halves[0].view(np.int16) >> 1).view(np.float16)
        nearest = floats.astype(np.float16)
        truncated = np.where(np.abs(nearest) > np.abs(floats), np.nextafter(nearest, np.float16(0)), nearest)
        narrow = np.stack(
            [each.astype(np.float16) for each in (x + high, y * low, x * y + z, shifted, truncated)]
        )
        # Both results lie in one array, and are compared bit for bit.
        expected = np.append(narrow.view(np.uint16), (z * wide + wide).astype(np.float32).view(np.uint16))
        out = np.zeros_like(expected)
        return Problem(ONE, [halves, floats, out[: narrow.size], out[narrow.size :]], out, expected)
