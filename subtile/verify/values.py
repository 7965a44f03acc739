"""The seeded values of one case: `Case.values` names the kinds.

Values are cut from pools that all kernels share, so that a problem costs little more than copying memory.
"""

import zlib
from functools import cache, lru_cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from subtile.runtime.call import Array
from subtile.target import ELEMENTS
from subtile.verify.case import Case

POOL = 16381  # a prime, so that no error of a power of two in an address finds the same values
_FACTOR_EXPONENTS = -30, 30  # a few such factors multiply without overflow

Exponents = tuple[int, int]  # the least and the greatest, as in 1.5 * 2**exponent


class Values:
    def __init__(self, case: Case) -> None:
        self.random = np.random.default_rng(_seed_sequence(case.name, case.seed))
        self._case = case

    def elements(self, element: str, shape: tuple[int, ...]) -> Array:
        """Draw what an epilogue adds to the product or reads beside it."""
        case = self._case
        if case.is_ranged:
            values = self.drawn("ranged", element, shape)
            values[self.drawn("small", "i8", shape) & 1 == 0] = 0  # so that tiny products stay visible
            return self.with_specials(values)
        values = self.moderate(element, shape)
        return (
            converted(np.ldexp(values.astype(np.float64), case.exponent), element)
            if case.exponent
            else values
        )

    def moderate(self, element: str, shape: tuple[int, ...]) -> Array:
        """Draw values near 1, whatever the case."""
        return self.drawn("small" if self._case.values in ("small", "all-bits") else "normal", element, shape)

    def factors(self, shape: tuple[int, ...]) -> Array:
        """Draw scales in f32. One that scales all of D stays near 1, or it would hide the other values."""
        if not self._case.is_ranged:
            return self.drawn("factors", "f32", shape)
        exponents = _FACTOR_EXPONENTS if prod(shape) > 1 else (-1, 1)
        return self.with_specials(self.drawn("ranged", "f32", shape, exponents))

    def drawn(
        self, kind: str, element: str, shape: tuple[int, ...], exponents: Exponents | None = None
    ) -> Array:
        pool, size = _pool(kind, element, exponents, self._case.seed), prod(shape)
        start = self.random.integers(POOL)
        if size <= POOL:
            return pool[start : start + size].reshape(shape).copy()
        runs = [pool[start : start + min(size - done, POOL)] for done in range(0, size + 1, POOL)]
        return np.concatenate(runs).reshape(shape)

    def with_specials(self, values: Array, rarity: int = 1) -> Array:
        """Plant NaN and both infinities, as far as the type has them, if the case asks."""
        one_in = self._case.specials * rarity
        if 0 < one_in <= values.size and values.dtype.kind != "i":
            places = self.random.choice(values.size, max(3, values.size // one_in), replace=False)
            values.flat[places] = np.resize(_specials(values.dtype), len(places))
        return values


@lru_cache(maxsize=1024)
def _seed_sequence(name: str, seed: int) -> np.random.SeedSequence:
    return np.random.SeedSequence([zlib.crc32(name.encode()), seed])


def limits_of(element: str) -> Any:
    return ml_dtypes.finfo(ELEMENTS[element].numpy)  # type: ignore[no-untyped-call]


def converted(values: Array, element: str) -> Array:
    """Round finite values to a type, saturating."""
    if not ELEMENTS[element].is_integer:
        values = values.clip(-float(limits_of(element).max), float(limits_of(element).max))
    return values.astype(ELEMENTS[element].numpy)


def widened(values: Array, dtype: type) -> Array:
    """Convert to a wide type. For narrow floats, looking each one up is several times quicker."""
    if values.itemsize > 2 or values.dtype.kind in "iu":
        return values.astype(dtype, copy=False)
    if (values.dtype, dtype) == (ml_dtypes.bfloat16, np.float32):  # and its upper half is quicker still
        return np.left_shift(values.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return _every_value(values.dtype, dtype).take(values.view(f"u{values.itemsize}"), mode="wrap")


@cache
def _every_value(narrow: np.dtype[Any], wide: type) -> Array:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 8 * narrow.itemsize, dtype=f"u{narrow.itemsize}").view(narrow).astype(wide)


@lru_cache(maxsize=256)  # a few kinds for each type, for one seed or two
def _pool(kind: str, element: str, exponents: Exponents | None, seed: int) -> Array:
    """Draw `POOL` values and repeat them, so that any run of that many is a slice."""
    random = np.random.default_rng([zlib.crc32(f"{kind} {element}".encode()), seed])
    values: Array
    if kind == "small":  # exact in every type, fp4 included
        values = random.integers(-3, 4, POOL).astype(np.float32)
    elif kind == "factors":
        values = random.choice([0.5, 2, -1, 3], POOL)
    elif ELEMENTS[element].is_integer:
        whole = np.iinfo(ELEMENTS[element].numpy)
        values = random.integers(whole.min, whole.max, POOL, endpoint=True)
    elif kind == "normal":
        values = random.standard_normal(POOL)
    else:
        limits = limits_of(element)
        values = _ranged(random, exponents or (limits.minexp - limits.nmant, limits.maxexp - 1), limits.nmant)
    pool = np.tile(converted(values, element), 2)
    if (kind, element) == ("ranged", "xf32"):  # what the multiplier drops is for the normal values to try
        pool.view(np.uint32)[...] &= 0xFFFFE000
    return pool


def _ranged(random: np.random.Generator, exponents: Exponents, mantissa_bits: int) -> Array:
    """Draw full mantissas. Half are near 1; the others are at the bottom, at the top or anywhere."""
    least, most = exponents
    bands = np.array([*[(-2, 1)] * 4, (least, least + mantissa_bits + 1), (most - 1, most), *[exponents] * 2])
    lows, highs = bands.clip(least, most)[random.integers(len(bands), size=POOL)].T
    mantissas = random.uniform(1, 2, POOL) * random.choice([-1, 1], POOL)
    values: Array = np.ldexp(mantissas, random.integers(lows, highs, endpoint=True))
    return values


def _specials(dtype: np.dtype[Any]) -> Array:
    """List a type's NaNs and infinities. Where it lacks one, conversion gives what stands for it."""
    specials = np.array([np.nan, np.inf, -np.inf, -np.nan], np.float32).astype(dtype)
    if dtype.itemsize > 1:  # a full payload, which careless rounding carries into the sign
        specials.view(f"u{dtype.itemsize}")[::3] |= (1 << 8 * dtype.itemsize - 1) - 1
    return specials
