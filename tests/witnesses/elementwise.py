"""Witnesses for single instructions: arithmetic, conversions and moves between lanes, on arbitrary values."""

from dataclasses import dataclass
from fractions import Fraction

import ml_dtypes
import numpy as np

from tests.witnesses.witness import TYPES, Problem, Recipe

ONE = (1, 1, 1)


@dataclass(frozen=True)
class Integers:
    target: str
    uniform: bool
    waves = 1
    count = 64

    @property
    def name(self):
        return f"{self.target}_integers_{'scalar' if self.uniform else 'vector'}"

    def recipe(self):
        return Recipe(
            "integers", ["*u32"] * 2, {"COUNT": self.count, "UNIFORM": self.uniform}, {}, buffers=False
        )

    def problem(self, random):
        inputs = random.integers(0, 1 << 32, (3, self.count), np.uint32)
        inputs[:, :24] = random.choice([0, 1, 1 << 31, (1 << 32) - 1], (3, 24))
        inputs[0, inputs[0] == 1 << 31] += 1  # the one signed division that overflows
        expected = np.array([row.astype(np.uint32) for row in _integer_rows(*inputs)])
        out = np.ones_like(expected)
        return Problem((self.count if self.uniform else 1, 1, 1), [inputs, out], out, expected)


def _integer_rows(x, y, z):
    i, j, k = (row.view(np.int32) for row in (x, y, z))
    wide_x, wide_y = x.astype(np.uint64) << 32 | y, z.astype(np.uint64) << 32 | x
    return (
        x - y, 77 - z, x + y + z, x * y, x.astype(np.uint64) * y >> 32, i.astype(np.int64) * k >> 32,
        x // (y | 1), z % (y >> 20 | 1), np.trunc(i / (k >> 12 | 1)).astype(np.int64),
        np.minimum(x, y), np.maximum(x, z), np.minimum(i, k), np.maximum(j, k),
        np.clip(i >> 20, -100, 1000), np.clip(y >> 20, 100, 1000),
        x << (y & 31), x >> (z & 31), i >> (j & 31), (x >> 5) & 0x7F, (j << 9) >> 20,
        x & y | z, x ^ z, y & ~z, ~x, z & y | ~z & x, (y << 7) | z, (x << 3) + y, (y + z) << 2,
        (z << 1) + x, (z << 2) + y, (y << 4) + x, (1 << (y & 31)) - 1,
        (x & 0xFFFFFF) * (y >> 8), (z >> 8) * (y & 0xFFFFFF) + x,
        (i >> 8) * (k >> 8), (i >> 9) * (j >> 8) + k,
        x >> 8 | y << 24, (y & 0xFF00) << 16 | z >> 16 & 0xFF, x & 0xFFFF | z << 16,
        (wide_x + wide_y) >> 16, (wide_x - wide_y) >> 16, (wide_x << (z & 63)) >> 32, wide_y >> (y & 63),
        np.where(x < y, z, 3), np.where(x <= z, y, 5), np.where(y > z, x, 7), np.where(y >= x >> 1, z, 9),
        np.where(i < j, y, 11), np.where(i <= k, z, 13), np.where(j > k, y, 15), np.where(j >= i >> 1, x, 17),
        np.where(x == y, z, 19), np.where(x != z, y, 21), np.where(wide_x & 0x300000001 == 0, z, 23),
        np.where(wide_y & 0x100000003 != 0, y, 25), (x & 0xFFF) // ((y & 0xFF) + 1),
    )  # fmt: skip


@dataclass(frozen=True)
class UniformSum:
    target: str
    count: int
    waves = 1

    @property
    def name(self):
        return f"{self.target}_uniform_sum_{self.count}"

    def recipe(self):
        return Recipe("uniform_sum", ["*i32"] * 2, {"COUNT": self.count}, {}, buffers=False)

    def problem(self, random):
        inputs, out = random.integers(0, 99, self.count, np.int32), np.ones(1, np.int32)
        return Problem(ONE, [inputs, out], out, np.int64([np.polyval(inputs.astype(np.int64), 3)]))


@dataclass(frozen=True)
class Floats:
    target: str
    count: int
    """With two items a lane, the compiler uses packed instructions."""
    waves = 1

    @property
    def name(self):
        return f"{self.target}_floats_{self.count}"

    def recipe(self):
        return Recipe("floats", ["*fp32"] * 2, {"COUNT": self.count}, {})

    def problem(self, random):
        inputs = (random.uniform(1, 8, (3, self.count)) * random.choice([-1, 1], (3, self.count))).astype(
            "f4"
        )
        x, y, z = inputs
        rows = (
            x + y, y - z, x * z, x.astype("f8") * y + z,
            -y.astype("f8") * abs(z) + 3, x / y, (x * 1e30) / (z * 1e-6),
            (y * 1e-32) / (z * 1e7) * 1e38, np.exp2(z), np.maximum(x, y), np.minimum(y, z), np.clip(x, -2, 3),
            np.floor(y), np.trunc(x * 100), np.trunc(abs(y * 100)), z.view(np.int32) >> 8,
            np.where(x < y, z, 1), np.where(x > z, y, 2), z, y,
            y.astype("f2").astype("f8") * z + x,
        )  # fmt: skip
        expected = np.float32(rows)
        out = np.ones_like(expected)
        return Problem(ONE, [inputs, out], out, expected, tolerance=2e-7)


@dataclass(frozen=True)
class Doubles:
    target: str
    waves = 1
    count = 64

    @property
    def name(self):
        return f"{self.target}_doubles"

    def recipe(self):
        return Recipe("doubles", ["*fp64"] * 2, {"COUNT": self.count}, {})

    def problem(self, random):
        inputs = random.uniform(-8, 8, (3, self.count))
        x, y, z = inputs
        z[::2] = -(x * y)[::2]  # only a fused product leaves anything
        fma = np.vectorize(lambda a, b, c: float(Fraction(a) * Fraction(b) + Fraction(c)))
        rows = (
            x + y, y - z, x * z, fma(x, y, z), fma(-y, abs(z), 3.0), x * 100, np.maximum(x, y),
            np.minimum(y, z), np.floor(y), np.trunc(x * 100), x.astype("f4"),
            np.where(x < y, z, 1), np.where(x > z, y, 2), z,
        )  # fmt: skip
        out = np.ones((len(rows), self.count))
        return Problem(ONE, [inputs, out], out, np.array(rows))


@dataclass(frozen=True)
class Convert:
    target: str
    source: str
    result: str
    step: int = 1
    waves = 1
    count = 256

    @property
    def name(self):
        return f"{self.target}_convert_{self.source}_{self.result}_step{self.step}"

    def recipe(self):
        return Recipe(
            "convert", [f"*{self.source}", f"*{self.result}"], {"COUNT": self.count, "STEP": self.step}, {}
        )

    def problem(self, random):
        size, source, result = self.count * self.step, TYPES[self.source], TYPES[self.result]
        if np.dtype(source).itemsize == 1:
            inputs = np.arange(256, dtype=np.uint8).repeat(self.step).view(source)
        else:  # every few values lie halfway between two results
            mantissas = random.integers(-64, 64, size) / 32 + random.choice(
                [0, 2.0**-8, 2.0**-11, 1e-3], size
            )
            inputs = np.ldexp(mantissas, random.integers(-12, 7, size)).astype(source)
            inputs[0] = np.nan if ml_dtypes.finfo(source).bits == 32 else 0
        out, expected = np.ones(size, result), np.ones(size, np.float32)
        expected[:: self.step] = inputs[:: self.step].astype(np.float32)
        return Problem(ONE, [inputs, out], out, expected)


@dataclass(frozen=True)
class AcrossLanes:
    target: str
    function: str
    type: str
    rows: int
    columns: int
    waves: int = 1

    @property
    def name(self):
        return f"{self.target}_{self.function}_{self.type}_{self.rows}x{self.columns}_w{self.waves}"

    def recipe(self):
        return Recipe(self.function, [f"*{self.type}"] * 2, {"ROWS": self.rows, "COLUMNS": self.columns}, {})

    def problem(self, random):
        inputs = random.integers(-99, 99, (self.rows, self.columns)).astype(TYPES[self.type])
        expected = inputs.T if self.function == "transpose" else inputs.sum(axis=1)
        out = np.ones(expected.shape, inputs.dtype)
        return Problem(ONE, [inputs, out], out, expected)
