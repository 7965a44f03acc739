"""compressed-tensors. A layer's settings are its own scheme: `weights` and `input_activations`."""

import re

import numpy as np
import torch

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE, SIGNED_ZERO
from subtile.target import MX_BLOCK
from subtile.torch.checkpoints import stored
from subtile.torch.checkpoints.scheme import BLOCK_FP8, MXFP4, Quantizer, Scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked, nibbles

TENSORS = {"weight", "input_scale", "input_zero_point"} | {
    f"weight_{name}" for name in ("packed", "scale", "shape", "zero_point", "g_idx")
}
_EIGHT_BITS = {("int", 8): ("i8", "int8"), ("float", 8): ("fp8", "fp8")}


def settings(config: Settings, layer: str) -> Settings | None:
    """Find the layer's group as compressed-tensors ranks them: by a name, then a pattern, then a class."""
    if (config.get("transform_config") or {}).get("config_groups"):
        raise Unsupported("the checkpoint transforms its layers' inputs")
    ranked = [
        (0 if target == layer else 1 if target.startswith("re:") else 2, target, group)
        for group in config["config_groups"].values()
        for target in group["targets"]
        if target in (layer, "Linear") or (target.startswith("re:") and re.match(target[3:], layer))
    ]
    if not ranked:
        return None
    return {"quant_method": config["quant_method"], **min(ranked, key=lambda each: each[:2])[2]}


def scheme(settings: Settings) -> Scheme:
    found = _scheme(settings.get("weights") or {}, settings.get("input_activations"))
    if settings.get("output_activations"):
        raise Unsupported("its output is quantized")
    return found._replace(name=f"compressed-tensors {found.name}")


def _scheme(weights: Settings, inputs: Settings | None) -> Scheme:
    kind, strategy, group = _kind(weights), weights.get("strategy"), max(weights.get("group_size") or 0, 0)
    if kind in _EIGHT_BITS:
        if not all(each.get("symmetric", True) for each in (weights, inputs or {})):
            raise Unsupported("its 8-bit values have zero points")
        (element, name), quantizer = _EIGHT_BITS[kind], _quantizer(inputs, kind) if inputs else None
        has_blocks = strategy == "block" and list(weights["block_structure"]) == [BLOCK_SIDE] * 2
        if has_blocks and (element, quantizer) == ("fp8", BLOCK_FP8.quantizer):
            return BLOCK_FP8
        if strategy not in ("tensor", "channel") or quantizer == BLOCK_FP8.quantizer:
            raise Unsupported(f"its 8-bit weights have {strategy} scales, which do not go with its input's")
        return Scheme(name, element, 0, quantizer)
    if inputs:
        raise Unsupported(f"it quantizes its input, against weights of {kind[1]} bits")
    if kind == ("int", 4) and strategy in (None, "group", "channel"):
        return Scheme("int4", "u4", group)
    if kind == ("float", 4) and group == MX_BLOCK:
        return MXFP4
    raise Unsupported(f"its weights are {kind[0]}s of {kind[1]} bits, by {strategy} of {group or 'any size'}")


def _kind(values: Settings) -> tuple[str, int]:
    return values.get("type", "int"), values.get("num_bits", 8)


def _quantizer(inputs: Settings, kind: tuple[str, int]) -> Quantizer:
    span, is_dynamic = inputs.get("strategy"), inputs.get("dynamic") is True
    if _kind(inputs) == kind and inputs.get("scale_dtype") in (None, "torch.float32"):
        if span == "tensor" or (span == "token" and is_dynamic):
            return Quantizer(span, not is_dynamic)
        if is_dynamic and inputs.get("group_size") == BLOCK_SIDE:
            return Quantizer("block")
    raise Unsupported("its input is quantized to {}s of {} bits by {}".format(*_kind(inputs), span))


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    features, k = layer.shape
    if scheme.element == "mxfp4":
        pairs = layer.tensor("weight_packed", torch.uint8, features, k // 2)
        return stored.microscaled(pairs, layer.tensor("weight_scale", torch.uint8, features, k // MX_BLOCK))
    if scheme.element == "u4":
        return _int4(layer, scheme.group)
    dtype = torch.int8 if scheme.element == "i8" else torch.float8_e4m3fn
    if "weight_packed" in layer.tensors and dtype == torch.int8:  # four to an int32, with 128 added
        words = layer.tensor("weight_packed", torch.int32, features, -(-k // 4))
        w = (words.contiguous().view(torch.uint8) ^ 0x80).view(dtype)[:, :k]
    else:
        w = layer.tensor("weight", dtype, features, k)
    input_scale = layer.scales("input_scale") if scheme.quantizer and scheme.quantizer.is_static else None
    return stored.eight_bits(w, layer.scales("weight_scale"), scheme.group, input_scale)


def _int4(layer: StoredLayer, group: int) -> Unpacked:
    """Unpack codes and zero points, which are both stored with 8 added."""
    features, k = layer.shape
    codes = nibbles(layer.tensor("weight_packed", torch.int32, features, k // 8))
    scale = layer.tensor("weight_scale", None, features, None)
    zeros = np.full(scale.shape, SIGNED_ZERO, np.uint8)
    if not layer.settings["weights"].get("symmetric", True):
        words = layer.tensor("weight_zero_point", torch.int32, -(-features // 8), scale.shape[1])
        zeros = nibbles(words.T).T[:features]
    return stored.four_bits(codes, scale, zeros, group, layer.tensors.get("weight_g_idx"))
