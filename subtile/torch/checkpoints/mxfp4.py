"""The `mxfp4` method, in which gpt-oss has its experts. Each 16 bytes are a block of 32 elements."""

import torch

from subtile.target import MX_BLOCK
from subtile.torch.checkpoints.scheme import MXFP4, Scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked, with_mx_scales

TENSORS = {"blocks", "scales"}


def scheme(settings: Settings) -> Scheme:
    return MXFP4._replace(name="gpt-oss MXFP4")


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    *rows, k = layer.shape
    blocks = layer.tensor("blocks", torch.uint8, *rows, k // MX_BLOCK, MX_BLOCK // 2)
    return with_mx_scales(blocks.flatten(-2), layer.tensor("scales", torch.uint8, *rows, k // MX_BLOCK), 4)
