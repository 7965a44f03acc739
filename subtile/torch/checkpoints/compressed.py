"""compressed-tensors. A layer's settings are its own scheme: `weights` and `input_activations`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE, SIGNED_ZERO
from subtile.target import MX_BLOCK
from subtile.torch.activations import Quantizer
from subtile.torch.checkpoints.packed import Packed, Unpacked, four_bits, group_size, mxfp4, nibbles

_NAME = "compressed-tensors"
_EIGHT_BITS = {"int": torch.int8, "float": torch.float8_e4m3fn}


def unpack(layer: Packed) -> Unpacked:
    weights, inputs = layer.settings.get("weights") or {}, layer.settings.get("input_activations")
    kind = weights.get("type", "int"), weights.get("num_bits")
    if layer.settings.get("output_activations"):
        raise Unsupported("its output is quantized")
    if kind[1] == 8:
        return _eight_bits(layer, weights, inputs)
    if inputs:
        raise Unsupported(f"it quantizes its input, against weights of {kind[1]} bits")
    if kind == ("int", 4):
        return _int4(layer, weights)
    if kind == ("float", 4) and weights.get("group_size") == MX_BLOCK:
        pairs = layer.tensor("weight_packed", torch.uint8, layer.features, layer.k // 2)
        scales = layer.tensor("weight_scale", torch.uint8, layer.features, layer.k // MX_BLOCK)
        return mxfp4(f"{_NAME} MXFP4", pairs, scales)
    raise Unsupported(
        f"its weights are {kind[0]}s of {kind[1]} bits, in groups of {weights.get('group_size')}"
    )


def _int4(layer: Packed, weights: Mapping[str, Any]) -> Unpacked:
    """Codes and zero points are both stored with 8 added."""
    features, k = layer.features, layer.k
    codes = nibbles(layer.tensor("weight_packed", torch.int32, features, k // 8))
    scale = layer.tensor("weight_scale", None, features, None)
    zeros = np.full(scale.shape, SIGNED_ZERO, np.uint8)
    if not weights.get("symmetric", True):
        words = layer.tensor("weight_zero_point", torch.int32, -(-features // 8), scale.shape[1])
        zeros = nibbles(words.T).T[:features]
    group = group_size(weights.get("group_size"), k, scale.shape[1])
    return four_bits(_NAME, codes, scale, zeros, group, layer.tensors.get("weight_g_idx"))


def _eight_bits(layer: Packed, weights: Mapping[str, Any], inputs: Mapping[str, Any] | None) -> Unpacked:
    dtype, strategy = _EIGHT_BITS[weights.get("type", "int")], weights.get("strategy")
    if not all(each.get("symmetric", True) for each in (weights, inputs or {})):
        raise Unsupported("its 8-bit values have zero points")
    if "weight_packed" in layer.tensors:  # four to an int32, with 128 added
        words = layer.tensor("weight_packed", torch.int32, layer.features, -(-layer.k // 4))
        w = (words.contiguous().view(torch.uint8) ^ 0x80).view(dtype)[:, : layer.k]
    else:
        w = layer.tensor("weight", dtype, layer.features, layer.k)
    if "weight_scale" not in layer.tensors:
        raise Unsupported("it has no weight_scale")
    scale, quantizer = layer.tensors["weight_scale"].float(), inputs and _quantizer(layer, inputs, dtype)
    name = "int8" if dtype == torch.int8 else "fp8"
    by_groups = bool(quantizer and quantizer.span == "group")
    if strategy == "block" and list(weights["block_structure"]) == [BLOCK_SIDE] * 2 and by_groups:
        return Unpacked(f"{_NAME} block {name}", w, scale, quantizer=quantizer or None)
    if strategy not in ("tensor", "channel") or by_groups:
        raise Unsupported(f"its 8-bit weights have {strategy} scales, which do not go with its input's")
    return Unpacked(f"{_NAME} {name}", w, scale.flatten(), quantizer=quantizer or None)


def _quantizer(layer: Packed, inputs: Mapping[str, Any], dtype: torch.dtype) -> Quantizer:
    span, is_dynamic = inputs.get("strategy"), inputs.get("dynamic") is True
    if inputs.get("num_bits") == 8 and _EIGHT_BITS[inputs.get("type", "int")] == dtype:
        if is_dynamic and (span in ("tensor", "token") or inputs.get("group_size") == BLOCK_SIDE):
            return Quantizer(dtype, str(span))
        if span == "tensor" and "input_scale" in layer.tensors:
            return Quantizer(dtype, span, layer.tensors["input_scale"].item())
    raise Unsupported(
        f"its input is quantized to {inputs.get('num_bits')}-bit {inputs.get('type')}s by {span}"
    )
