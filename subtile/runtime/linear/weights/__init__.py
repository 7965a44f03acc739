"""The formats of weights. A new one is a subclass of `Weight`, and a place in `FORMATS`."""

from subtile.base.errors import Unsupported
from subtile.runtime.call import Device
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.block_scaled import BlockScaledWeight
from subtile.runtime.linear.weights.channel_scaled import ChannelScaledWeight
from subtile.runtime.linear.weights.int4 import Int4Weight
from subtile.runtime.linear.weights.microscaled import MicroscaledWeight
from subtile.runtime.linear.weights.plain import PlainWeight
from subtile.runtime.linear.weights.weight import Product, Weight
from subtile.runtime.problem import InvalidArgument

__all__ = ["Product", "Weight", "read_weight"]

# The first that takes a weight decides.
FORMATS: tuple[type[Weight], ...] = (
    PlainWeight, Int4Weight, MicroscaledWeight, BlockScaledWeight, ChannelScaledWeight,
)  # fmt: skip


def read_weight(arrays: Arrays, device: Device | None = None) -> Weight:
    """With a device, it is prepared for many calls there."""
    w = arrays["w"]
    if len(w.shape) not in (2, 3):
        raise InvalidArgument(f"w must be (N, K), or (E, N, K) for E experts, not {w.shape}")
    for each in FORMATS:
        if each.takes(arrays):
            return each(arrays, device)
    raise Unsupported(f"w is {w.dtype}, which is no format of weight")
