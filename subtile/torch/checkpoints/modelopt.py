"""NVIDIA's Model Optimizer. A layer's settings are its `quant_algo`, and perhaps a `group_size`."""

from fnmatch import fnmatchcase

import torch

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE, SIGNED_ZERO
from subtile.target import ELEMENTS
from subtile.torch.checkpoints import stored
from subtile.torch.checkpoints.scheme import BLOCK_FP8, MXFP4, MXFP8, NVFP4, Quantizer, Scheme, integers
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked

_OF_KV_CACHE = {"k_scale", "v_scale", "k_bias", "v_bias"}  # which no layer applies
TENSORS = {"weight", "weight_scale", "weight_scale_2", "input_scale", "pre_quant_scale", *_OF_KV_CACHE}
_FP8, _INT8 = Scheme("fp8", "fp8"), Scheme("int8", "i8")
_STATIC_FP8, _STATIC_NVFP4 = (Quantizer(element, is_static=True) for element in ("fp8", "nvfp4"))
_ALGORITHMS = {
    "FP8": (_FP8, _STATIC_FP8),
    "FP8_PER_CHANNEL_PER_TOKEN": (_FP8, Quantizer("fp8")),
    "FP8_PB_WO": (BLOCK_FP8, None),
    "W8A16": (_INT8, None),
    "W8A8_SQ_PER_CHANNEL": (_INT8, Quantizer.of_integers(8, is_static=True)),
    "W4A16_AWQ": (integers(4, BLOCK_SIDE), None),
    "NVFP4": (NVFP4, _STATIC_NVFP4),
    "NVFP4_AWQ": (NVFP4, _STATIC_NVFP4),
    "W4A16_NVFP4": (NVFP4, None),
    "W4A8_NVFP4_FP8": (NVFP4, _STATIC_FP8),
    "MXFP8": (MXFP8, Quantizer("mxfp8", rounding="up")),
    "MXFP4": (MXFP4, Quantizer("mxfp4", rounding="up")),
    "W4A16_MXFP4": (MXFP4, None),
    "W4A8_MXFP4_FP8": (MXFP4, _STATIC_FP8),
}


def settings(config: Settings, layer: str) -> Settings | None:
    """Read the `quantization_config` of config.json, or hf_quant_config.json."""
    details = config.get("quantization", config)
    if any(fnmatchcase(layer, x) for x in details.get("ignore") or details.get("exclude_modules") or ()):
        return None
    if details["quant_algo"] == "MIXED_PRECISION":
        details = details["quantized_layers"].get(layer) or {"quant_algo": None}
    own = {name: details.get(name) for name in ("quant_algo", "group_size")}
    return {"quant_method": "modelopt", **own} if own["quant_algo"] else None


def scheme(settings: Settings) -> Scheme:
    algorithm, group = settings["quant_algo"].upper(), settings.get("group_size")
    if algorithm not in _ALGORITHMS:
        raise Unsupported(f"it is ModelOpt's {algorithm}, not {', '.join(_ALGORITHMS)}")
    found, inputs = _ALGORITHMS[algorithm]
    if group and found.element == "u4":
        found = found._replace(group=group)
    if group and found.group and group != found.group and (inputs != _STATIC_FP8 or found != NVFP4):
        raise Unsupported(f"it is ModelOpt's {algorithm} in groups of {group}, not of {found.group}")
    return found._replace(name=f"ModelOpt {found.name}", quantizer=inputs)


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    features, k = layer.shape
    if scheme.element == "u4":  # each byte has two rows' codes
        pairs, scale = layer.tensor("weight", torch.uint8, features // 2, k), layer.scales("weight_scale")
        zeros = torch.full(scale.shape, SIGNED_ZERO, dtype=torch.uint8)
        found = stored.grouped(layer, stored.Nibbles(pairs.T, True, is_signed=True), scale, zeros, scheme)
    elif scheme.element == "nvfp4":
        found = stored.nvfp4(layer, "weight", "weight_scale", layer.scales("weight_scale_2"))
    elif ELEMENTS[scheme.element].is_mx:
        found = stored.microscaled(layer, scheme.element, "weight", "weight_scale")
    else:
        w = layer.tensor("weight", torch.int8 if scheme.element == "i8" else torch.float8_e4m3fn, features, k)
        scale = layer.scales("weight_scale")
        found = stored.eight_bits(w, scale.squeeze(1, 3) if scale.ndim == 4 else scale, scheme.group)
    if "pre_quant_scale" in layer.tensors:
        found = found._replace(smoothing=layer.tensor("pre_quant_scale", None, k).float())
    is_static = scheme.quantizer and scheme.quantizer.is_static
    return found._replace(input_scale=layer.one_scale("input_scale")) if is_static else found
