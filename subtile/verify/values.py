"""The seeded values of one case."""

import zlib

import numpy as np

from subtile.runtime.call import Array
from subtile.target import ELEMENTS
from subtile.verify.case import Case

_SMALL = np.arange(-3, 4)  # exact in every type, fp4 included
_FACTORS = np.array([0.5, 2, -1, 3], np.float32)


class Values:
    def __init__(self, case: Case) -> None:
        self.random, self._real = (
            np.random.default_rng([zlib.crc32(case.name.encode()), case.seed]),
            case.random,
        )

    def elements(self, element: str, shape: tuple[int, ...]) -> Array:
        dtype = np.dtype(ELEMENTS[element].numpy)
        if element == "u4":
            return self.random.integers(0, 16, shape, np.uint8)
        if not self._real:
            return self.random.choice(_SMALL.astype(np.float32).astype(dtype), shape)
        if ELEMENTS[element].is_integer:
            return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        return self.random.standard_normal(shape, np.float64 if element == "f64" else np.float32).astype(
            dtype
        )

    def factors(self, shape: tuple[int, ...]) -> Array:
        return self.random.choice(_FACTORS, shape)
