"""Quantized weights as checkpoints pack them. A new method is one file, and a row in `METHODS`.

`loaded` finds a layer's tensors in its module, and `files` finds them in a checkpoint's folder.
"""

from subtile.base.errors import Unsupported
from subtile.torch.checkpoints import awq, block_fp8, compressed, gptq
from subtile.torch.checkpoints.packed import Packed, Unpacked

METHODS = {
    "awq": awq.unpack,
    "compressed-tensors": compressed.unpack,
    "fp8": block_fp8.unpack,
    "gptq": gptq.unpack,
}


def unpack(layer: Packed) -> Unpacked:
    if (method := layer.settings.get("quant_method")) not in METHODS:
        raise Unsupported(f"it is quantized by {method}, not by {', '.join(METHODS)}")
    return METHODS[method](layer)
