"""The scales with which a kernel turns narrow weights into 16-bit floats that keep their value.

A weight outside that float's range would become 0 or infinite. So the host multiplies all of a matrix's
scales by one power of two, which loses nothing, and divides alpha by it.
"""

from math import ceil, floor, log2
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from subtile.base.errors import Unsupported
from subtile.target import ELEMENTS, GROUPS, TARGETS

_LARGEST_WHOLE = {"u4": 23, "u8": 255, "i8": 128}  # of a weight before its scale
_GREATEST = 2.0**100  # converting to bf16 goes through f32 values that are 2**16 times the weight


def scale_range(element: str, wide: str, target: str) -> tuple[float, float]:
    """Give the least and greatest magnitude of a scale that is right with every code."""
    limits = ml_dtypes.finfo(ELEMENTS[wide].numpy)  # type: ignore[no-untyped-call]
    least, greatest = _magnitudes(element)
    has_subnormals = wide == "f16" and wide not in TARGETS[target].arch.flushed_inputs
    smallest = limits.smallest_subnormal if has_subnormals else limits.smallest_normal
    return float(smallest) / least, min(float(limits.max) / greatest, _GREATEST)


def _magnitudes(element: str) -> tuple[float, float]:
    if element in _LARGEST_WHOLE:
        return 1, _LARGEST_WHOLE[element]
    limits = ml_dtypes.finfo(ELEMENTS[element].numpy)  # type: ignore[no-untyped-call]
    return float(limits.smallest_subnormal), float(limits.max)


def scale_shift(element: str, wide: str, target: str, scales: NDArray[Any]) -> int:
    """Find the smallest shift for which `scales * 2**shift` are in range. Zeros and NaNs need none."""
    sizes = np.abs(scales.astype(np.float32))
    counted = sizes > 0
    if not counted.any():
        return 0
    low, high = float(sizes.min(where=counted, initial=np.inf)), float(sizes.max(where=counted, initial=0))
    least, greatest = scale_range(element, wide, target)
    if high > greatest and ELEMENTS[element].scaling == GROUPS:  # a subnormal scale would lose bits
        least = max(least, 2.0**-14 if wide == "f16" else 0)
    if high == np.inf or (up := ceil(log2(least / low))) > (down := floor(log2(greatest / high))):
        raise Unsupported(
            f"the scales run from {low:.3g} to {high:.3g}, and on {target} {element} weights that far apart "
            f"do not all fit {wide}; dequantize them to a wider type"
        )
    return min(max(up, 0), down)
