"""The `fp8` method of transformers and DeepSeek. Despite its name, `weight_scale_inv` multiplies."""

import torch

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.torch.activations import Quantizer
from subtile.torch.checkpoints.packed import Packed, Unpacked


def unpack(layer: Packed) -> Unpacked:
    w = layer.tensor("weight", torch.float8_e4m3fn, layer.features, layer.k)
    block = layer.settings.get("weight_block_size")
    fixed = layer.tensors.get("activation_scale", layer.tensors.get("input_scale"))
    scale = layer.tensors.get("weight_scale_inv", layer.tensors.get("weight_scale"))
    if scale is None:
        raise Unsupported("it has no weight_scale_inv")
    if block is None:
        quantizer = (
            Quantizer(w.dtype, "token") if fixed is None else Quantizer(w.dtype, "tensor", fixed.item())
        )
        return Unpacked("fp8", w, scale.float().flatten(), quantizer=quantizer)
    if list(block) != [BLOCK_SIDE] * 2 or fixed is not None:
        raise Unsupported(
            f"its blocks are {list(block)}, or its input's scale is fixed; only dynamic 128x128 runs"
        )
    return Unpacked("block fp8", w, scale.float(), quantizer=Quantizer(w.dtype, "group"))
