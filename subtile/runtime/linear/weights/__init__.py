"""The formats of weights. A new one is a subclass of `Weight`, and a place in `FORMATS`."""

import sys
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.block_scaled import BlockScaledWeight
from subtile.runtime.linear.weights.channel_scaled import ChannelScaledWeight
from subtile.runtime.linear.weights.int4 import Int4Weight
from subtile.runtime.linear.weights.microscaled import MicroscaledWeight
from subtile.runtime.linear.weights.nvfp4 import Nvfp4Weight
from subtile.runtime.linear.weights.plain import PlainWeight
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View, is_torch

__all__ = ["FORMATS", "Format", "Packed", "Product", "Weight", "pack_weight", "prepare_weight", "read_weight"]

# The first that takes a weight decides.
FORMATS: dict[str, type[Weight]] = {
    each.kind: each
    for each in (
        PlainWeight,
        Int4Weight,
        Nvfp4Weight,
        MicroscaledWeight,
        BlockScaledWeight,
        ChannelScaledWeight,
    )
}


def pack_weight(arrays: Arrays, target: str = "") -> Packed:
    """Pack `w`, with any `scale` and `zero`. Arrays that are already in order are not copied."""
    w = arrays["w"]
    if len(w.shape) not in (2, 3):
        raise InvalidArgument(f"w must be (N, K), or (E, N, K) for E experts, not {w.shape}")
    for each in FORMATS.values():
        if each.takes(arrays):
            if each is not Nvfp4Weight and "global_scale" in arrays:
                raise InvalidArgument("global_scale is for NVFP4: fp4 with scales of float8_e4m3fn")
            return each.pack(arrays, target)
    raise Unsupported(f"w is {w.dtype}, which is no format of weight")


def read_weight(arrays: Arrays) -> Weight:
    """Take a call's own `w` as it is, for that call."""
    packed = pack_weight(arrays)
    return FORMATS[packed.format.kind](packed)


def prepare_weight(arrays: Arrays, target: str, tiled: bool) -> Weight:
    """Make a weight for many calls, which copies the host's arrays and shares the GPU's."""
    packed = pack_weight(arrays, target)
    given = [each.memory for each in arrays.views.values() if isinstance(each.memory, np.ndarray)]

    def own(array: View) -> View:
        memory = array.memory
        is_callers = isinstance(memory, np.ndarray) and any(np.may_share_memory(memory, x) for x in given)
        return View.of(np.array(memory, order="C")) if is_callers else array

    weight = FORMATS[packed.format.kind](packed.map(own), arrays.device, arrays.stream)
    weight.prefers_tiled = tiled and packed.w.on_host  # a shared one would be tiled again for each call
    weight.sources = {name: x for name, x in arrays.given.items() if _records_gradient(x)}
    return weight


def _records_gradient(value: Any) -> bool:
    return bool(is_torch(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled())
