"""When a layer's epilogue quantizes its result, and when a second launch does."""

from typing import Any

from subtile.contract.operations.quantize import GROUP_OF
from subtile.contract.speed_constants import constants_for
from subtile.runtime.linear.utilities import Quantization
from subtile.runtime.selection import Selector
from subtile.target import ELEMENTS, TARGETS

_BYTES_MOVED = 3  # by the quantizer, for each element


def epilogue_keys(how: Quantization, selector: Selector) -> dict[str, Any] | None:
    """Give the keys of the kernels that quantize so, if there can be any.

    Their bits differ from those of two launches, so `batch_invariant` cannot choose between the two by size.
    """
    d, target = how.element.removeprefix("mx"), TARGETS[selector.index.target]
    word = "mx" if ELEMENTS[how.element].is_mx else f"by{how.group}"
    is_converted = d in target.elements and ELEMENTS[d].largest
    can_fuse = is_converted and word in GROUP_OF and not (how.fake or selector.batch_invariant)
    return {"d": d, "quantize": word} if can_fuse else None


def quantizer_microseconds(selector: Selector, elements: int) -> float:
    """Model the second launch, which memory bounds."""
    target = TARGETS[selector.index.target]
    constants = constants_for(target.name, selector.calibration)
    return constants.launch + elements * _BYTES_MOVED / (constants.read_share * target.hbm_gb_per_s * 1e3)
