"""The `fp8` method of transformers and DeepSeek. Despite its name, `weight_scale_inv` multiplies."""

import torch

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.torch.checkpoints.scheme import BLOCK_FP8, Quantizer, Scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked, eight_bits

_WEIGHT_SCALES, _INPUT_SCALES = ("weight_scale_inv", "weight_scale"), ("activation_scale", "input_scale")
TENSORS = {"weight", *_WEIGHT_SCALES, *_INPUT_SCALES}


def scheme(settings: Settings) -> Scheme:
    block, inputs = settings.get("weight_block_size"), settings.get("activation_scheme", "dynamic").lower()
    if inputs not in ("dynamic", "static") or settings.get("scale_fmt") not in (None, "float", "ue8m0"):
        raise Unsupported(f"its input's scales are {inputs}, in {settings.get('scale_fmt', 'float')}")
    is_static = inputs == "static"
    rounding = "up" if settings.get("scale_fmt") == "ue8m0" and not is_static else None
    if block is None:
        return Scheme("fp8", "fp8", 0, Quantizer("fp8", rounding=rounding, is_static=is_static))
    if list(block) != [BLOCK_SIDE] * 2 or is_static:
        raise Unsupported(f"its blocks are {list(block)} and {inputs}; only dynamic 128x128 runs")
    return BLOCK_FP8._replace(quantizer=Quantizer("fp8", BLOCK_SIDE, rounding=rounding))


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    w = layer.tensor("weight", torch.float8_e4m3fn, *layer.shape)
    input_scale = layer.one_scale(*_INPUT_SCALES) if scheme.quantizer and scheme.quantizer.is_static else None
    return eight_bits(w, layer.scales(*_WEIGHT_SCALES), scheme.group)._replace(input_scale=input_scale)
