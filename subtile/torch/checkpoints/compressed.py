"""compressed-tensors. A layer's settings are its own scheme: `weights` and `input_activations`."""

import re
from typing import Any

import torch

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.target import MX_BLOCK, NV
from subtile.torch.checkpoints import stored
from subtile.torch.checkpoints.scheme import (
    BLOCK_FP8,
    MXFP4,
    MXFP6,
    MXFP8,
    NVFP4,
    Quantizer,
    Scheme,
    integers,
)
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked, codes_of

TENSORS = {"weight", "input_scale", "input_zero_point", "input_global_scale"} | {
    f"weight_{name}"
    for name in ("packed", "scale", "shape", "zero_point", "g_idx", "global_scale", "codebook")
}
_MX = {4: MXFP4, 6: MXFP6, 8: MXFP8}
_LUT_B, _LUT_B_TILE = MXFP8._replace(name="LUT-B, kept as MXFP8"), [8, 64]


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
    found, inputs = _scheme(settings.get("weights") or {}), settings.get("input_activations")
    if settings.get("output_activations"):
        raise Unsupported("its output is quantized")
    return found._replace(
        name=f"compressed-tensors {found.name}", quantizer=_quantizer(inputs) if inputs else None
    )


def _scheme(weights: Settings) -> Scheme:
    (kind, bits), strategy, group = _kind(weights), weights.get("strategy"), _group(weights)
    is_by_row, is_symmetric = strategy in ("tensor", "channel"), weights.get("symmetric", True)
    block = list(weights["block_structure"]) if strategy == "block" else None
    if bits == 8 and is_by_row and is_symmetric and kind in ("int", "float"):
        return Scheme("int8", "i8") if kind == "int" else Scheme("fp8", "fp8")
    if kind == "int" and strategy in (None, "group", "channel"):
        return integers(bits, group)
    if kind == "float" and is_symmetric:
        if _is_mx(weights):
            return _MX[bits]
        if (bits, group) == (4, NV.block):
            return NVFP4
        if (bits, block) == (8, [BLOCK_SIDE] * 2):
            return BLOCK_FP8
    if (kind, bits, block) == ("codebook", 3, _LUT_B_TILE) and _lut_b_share(weights)[1] % MX_BLOCK == 0:
        return _LUT_B
    zeros = "" if is_symmetric else " with zero points"
    raise Unsupported(
        f"its weights are {kind}s of {bits} bits{zeros}, by {strategy} of {block or group or 'any size'}"
    )


def _kind(values: Settings) -> tuple[str, int]:
    return values.get("type", "int"), values.get("num_bits", 8)


def _group(values: Settings) -> int:
    return max(values.get("group_size") or 0, 0)


def _is_mx(values: Settings) -> bool:
    kind, bits = _kind(values)
    has_exponents = values.get("scale_dtype") == "torch.uint8" or (bits < 8 and not values.get("scale_dtype"))
    return kind == "float" and bits in _MX and _group(values) == MX_BLOCK and has_exponents


def _lut_b_share(weights: Settings) -> list[int]:
    """Give the rows and the K that share a scale."""
    return list(weights.get("sub_block_structure") or _LUT_B_TILE)


def _quantizer(inputs: Settings) -> Quantizer:
    (kind, bits), span, dynamic, group = (
        _kind(inputs),
        inputs.get("strategy"),
        inputs.get("dynamic"),
        _group(inputs),
    )
    if not inputs.get("symmetric", True):
        raise Unsupported("its input has zero points")
    if dynamic is True and _is_mx(inputs):
        return Quantizer(f"mxfp{bits}", rounding=1.9375 if bits == 6 else 1.75)
    if (kind, bits, group, dynamic) == ("float", 4, NV.block, "local"):
        return Quantizer("nvfp4", is_static=True)
    is_known = span == "tensor" or (dynamic is True and (span == "token" or group))
    if is_known and inputs.get("scale_dtype") in (None, "torch.float32"):
        fields: dict[str, Any] = {
            "group": group or None,
            "is_static": not dynamic,
            "is_per_tensor": bool(dynamic) and span == "tensor",
        }
        if kind == "int":
            return Quantizer.of_integers(bits, **fields)
        if (kind, bits) == ("float", 8):
            return Quantizer("fp8", **fields)
    raise Unsupported(f"its input is quantized to {kind}s of {bits} bits by {span}")


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    found, inputs = _weight(layer, scheme), scheme.quantizer
    if inputs and inputs.element == "nvfp4":  # global scales divide
        return found._replace(input_scale=1 / layer.one_scale("input_global_scale"))
    return (
        found._replace(input_scale=layer.one_scale("input_scale")) if inputs and inputs.is_static else found
    )


def _weight(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    kind, bits = _kind(layer.settings["weights"])
    if kind == "codebook":
        return _lut_b(layer)
    if scheme.element == "nvfp4":
        return stored.nvfp4(layer, "weight_packed", "weight_scale", 1 / layer.scales("weight_global_scale"))
    if scheme.element in ("mxfp4", "mxfp8"):
        return stored.microscaled(
            layer, f"mxfp{bits}", "weight" if bits == 8 else "weight_packed", "weight_scale"
        )
    if scheme.element in ("u4", "u8"):
        return _integers(layer, scheme, bits)
    if scheme.element == "i8":
        w = (_codes(layer, bits) ^ 0x80).view(torch.int8)
    else:
        w = layer.tensor("weight", torch.float8_e4m3fn, *layer.shape)
    return stored.eight_bits(w, layer.scales("weight_scale"), scheme.group)


def _words(layer: StoredLayer, bits: int) -> torch.Tensor:
    return layer.tensor("weight_packed", torch.int32, layer.shape[0], -(-layer.shape[1] * bits // 32))


def _codes(layer: StoredLayer, bits: int) -> torch.Tensor:
    """Give the codes with half their range added, which packed ones have."""
    if "weight_packed" not in layer.tensors:
        return layer.tensor("weight", torch.int8, *layer.shape).view(torch.uint8) + (1 << bits - 1)
    words = _words(layer, bits)
    return codes_of(words, bits)[:, : layer.shape[1]].to(words.device)


def _integers(layer: StoredLayer, scheme: Scheme, bits: int) -> Unpacked:
    features, is_packed = layer.shape[0], "weight_packed" in layer.tensors
    codes = stored.Nibbles(_words(layer, bits)) if is_packed and bits == 4 else _codes(layer, bits)
    scale = layer.tensor("weight_scale", None, features, None)
    zeros = torch.full(scale.shape, 1 << bits - 1, dtype=torch.uint8)
    if is_packed and not layer.settings["weights"].get("symmetric", True):
        words = layer.tensor("weight_zero_point", torch.int32, -(-features * bits // 32), scale.shape[1])
        zeros = codes_of(words.T, bits).T[:features]
    elif not layer.settings["weights"].get("symmetric", True):
        zeros += layer.tensor("weight_zero_point", torch.int8, *scale.shape).cpu().view(torch.uint8)
    return stored.grouped(layer, codes, scale, zeros, scheme, layer.tensors.get("weight_g_idx"))


def _lut_b(layer: StoredLayer) -> Unpacked:
    """Look each tile's 3-bit indices up among its eight fp8 values."""
    (features, k), (height, width) = layer.shape, _LUT_B_TILE
    tiles, (rows, columns) = (features // height, k // width), _lut_b_share(layer.settings["weights"])
    indices = layer.tensor("weight_packed", torch.uint8, *tiles, height * width * 3 // 8)
    book = layer.tensor("weight_codebook", torch.float8_e4m3fn, *tiles, 8).view(torch.uint8)
    count = height // rows * (width // columns)
    scales = layer.tensor("weight_scale", torch.uint8, *tiles, *[count] * (count > 1))
    scales = (
        scales.reshape(*tiles, height // rows, -1)
        .repeat_interleave(rows, 2)
        .repeat_interleave(columns // MX_BLOCK, 3)
    )
    values = book.gather(2, codes_of(indices, 3).to(book.device).long()).unflatten(2, (height, width))
    w, scales = (each.transpose(1, 2).reshape(features, -1) for each in (values, scales))
    return stored.with_mx_scales(w, scales, 8)
