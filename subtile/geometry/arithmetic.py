"""Integer helpers, and the type of the coordinates that mappings take."""

from math import gcd
from typing import Any

# Every mapping is written with + * // % ^ alone. Given integers it returns integers, and given the code
# generator's symbolic values it returns the expression that the kernel evaluates. Nothing is written twice.
Index = Any

LANE_BYTES = 16  # the widest access that a lane can make


def power_of_two_factor(value: int, most: int) -> int:
    """Find the largest power of two that divides `value`, up to `most`."""
    return min(value & -value, 1 << log2(most))


def element_bytes(bits: int) -> int:
    """Count the bytes of a load that takes no more than one element, or one byte."""
    return min(max(1, bits // 8), 4)


def per_whole_bytes(bits: int) -> int:
    """Count the fewest packed elements that end on a byte."""
    return 8 // gcd(8, bits)


def divisors(value: int) -> list[int]:
    return [candidate for candidate in range(1, value + 1) if value % candidate == 0]


def log2(value: int) -> int:
    return value.bit_length() - 1
