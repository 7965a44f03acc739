"""AMD Quark. A layer's settings are its own `weight`, `input_tensors` and so on, with the `pack_method`.

A list of two quantizers is in stages, and the second's tensors end in `_2`.
"""

from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.contract.quantization import GRIDS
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
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked

TENSORS = {"weight"} | {
    f"{of}_{name}{stage}"
    for of in ("weight", "input")
    for name in ("scale", "zero_point")
    for stage in ("", "_2")
}
_MX = {"fp4": "mxfp4", "fp6_e2m3": "mxfp6", "fp6_e3m2": "mxbf6", "fp8_e4m3": "mxfp8"}
_NVFP4 = [("fp4", "per_group", NV.block, False), ("fp8_e4m3", "per_tensor", None, True)]
_INT4_OF_FP8 = [("fp8_e4m3", "per_tensor", None, False), ("int4", "per_channel", None, False)]


def settings(config: Settings, layer: str) -> Settings | None:
    export = config.get("export") or {}
    if export.get("weight_format", "real_quantized") != "real_quantized":
        raise Unsupported(f"its weights are {export['weight_format']}, not real_quantized")
    if any(each.get("name") in ("rotation", "quarot") for each in config.get("algo_config") or ()):
        raise Unsupported("the checkpoint may rotate its layers' inputs")
    if any(fnmatchcase(layer, each) for each in config.get("exclude") or ()):
        return None
    named = (
        own
        for pattern, own in (config.get("layer_quant_config") or {}).items()
        if fnmatchcase(layer, pattern)
    )
    found = next(
        named, (config.get("layer_type_quant_config") or {}).get("Linear", config["global_quant_config"])
    )
    own = {"quant_method": "quark", "pack_method": export.get("pack_method", "reorder")}
    return own | found if found and found.get("weight") else None


def scheme(settings: Settings) -> Scheme:
    for name in ("output_tensors", "bias"):
        if settings.get(name):
            raise Unsupported(f"its {name.removesuffix('_tensors')} is quantized")
    found, inputs = _scheme(settings["weight"]), settings.get("input_tensors")
    return found._replace(name=f"Quark {found.name}", quantizer=_quantizer(inputs) if inputs else None)


def _stages(spec: Any) -> list[tuple[Any, ...]]:
    stages = spec if isinstance(spec, list) else [spec]
    return [
        (x["dtype"], x.get("qscheme"), x.get("group_size"), bool(x.get("is_scale_quant"))) for x in stages
    ]


def _is_mx(spec: Settings) -> bool:
    is_blocked = (spec.get("scale_format"), spec.get("group_size")) == ("e8m0", MX_BLOCK)
    return is_blocked and spec["dtype"] in _MX and spec.get("ch_axis") in (-1, 1)


def _scheme(weight: Any) -> Scheme:
    if (stages := _stages(weight)) in (_NVFP4, _INT4_OF_FP8):
        return NVFP4 if stages == _NVFP4 else integers(4, 0)
    if not isinstance(weight, list):
        [(dtype, span, group, _)], axis = stages, weight.get("ch_axis")
        is_by_row = span == "per_tensor" or (span, axis) == ("per_channel", 0)
        is_grouped = span == "per_group" and axis in (-1, 1)
        if _is_mx(weight):
            return {"fp4": MXFP4, "fp8_e4m3": MXFP8}.get(dtype, MXFP6)
        if is_by_row and (dtype == "fp8_e4m3" or (dtype == "int8" and weight.get("symmetric"))):
            return Scheme("fp8", "fp8") if dtype == "fp8_e4m3" else Scheme("int8", "i8")
        if (dtype, span, list(weight.get("block_size") or ())) == ("fp8_e4m3", "per_block", [BLOCK_SIDE] * 2):
            return BLOCK_FP8
        has_whole_zeros = weight.get("zero_point_type") in (None, "int32")
        if (
            dtype in ("int4", "uint4", "int8", "uint8")
            and has_whole_zeros
            and (is_grouped or (is_by_row and axis == 0))
        ):
            return integers(int(dtype[-1]), group if is_grouped else 0)
    raise Unsupported(f"its weights are {' then '.join(f'{x[0]} {x[1]}' for x in stages)}")


def _quantizer(inputs: Any) -> Quantizer:
    if (stages := _stages(inputs)) == _NVFP4 and not inputs[1]["is_dynamic"]:
        return Quantizer("nvfp4", is_static=True)
    if not isinstance(inputs, list) and inputs.get("round_method") in (None, "half_even"):
        [(dtype, span, group, _)], axis, is_dynamic = stages, inputs.get("ch_axis"), inputs["is_dynamic"]
        if is_dynamic and _is_mx(inputs):
            thresholds = {
                "floor": 2,
                "even": 2 - 0.5 ** (GRIDS[_MX[dtype]].mantissa_bits + 1),
                "ceil": 1 + 2**-23,
            }
            return Quantizer(_MX[dtype], rounding=thresholds[inputs.get("scale_calculation_mode") or "even"])
        is_by_token = (span, axis) in (
            ("per_channel", 0),
            ("per_channel", 1),
            ("per_group", -1),
            ("per_group", 1),
        )
        is_plain = inputs.get("symmetric") is not False and inputs.get("scale_format") in (None, "float32")
        if is_plain and (span == "per_tensor" or (is_dynamic and is_by_token)):
            fields = {
                "group": group,
                "is_static": not is_dynamic,
                "is_per_tensor": is_dynamic and not is_by_token,
            }
            if dtype in ("int4", "int8"):
                return Quantizer.of_integers(int(dtype[-1]), **fields)
            if dtype == "fp8_e4m3":
                return Quantizer("fp8", **fields)
    raise Unsupported(f"its input is quantized to {' then '.join(f'{x[0]} {x[1]}' for x in stages)}")


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    (features, k), weight, inputs = layer.shape, layer.settings["weight"], scheme.quantizer
    if scheme.element in ("u4", "u8"):
        found = _integers(layer, scheme)
    elif scheme.element == "nvfp4":
        found = stored.nvfp4(layer, "weight", "weight_scale", layer.scales("weight_scale_2"))
    elif scheme.group == MX_BLOCK:
        found = stored.microscaled(layer, _MX[weight["dtype"]], "weight", "weight_scale")
    else:
        w = layer.tensor("weight", torch.int8 if scheme.element == "i8" else torch.float8_e4m3fn, features, k)
        found = stored.eight_bits(w, layer.scales("weight_scale"), scheme.group)
    if not (inputs and inputs.is_static):
        return found
    return found._replace(
        input_scale=layer.one_scale("input_scale_2" if inputs.element == "nvfp4" else "input_scale")
    )


def _integers(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    """Unpack integers. With groups, every tensor is transposed. Each word packs along the last axis."""
    (features, k), weight, is_grouped = layer.shape, layer.settings["weight"], bool(scheme.group)
    stage, spec = ("_2", weight[1]) if isinstance(weight, list) else ("", weight)
    is_signed, is_reordered = spec["dtype"].startswith("int"), layer.settings["pack_method"] == "reorder"
    groups = (-(-k // scheme.group),) if is_grouped else ()

    def by_row(tensor: Tensor) -> Tensor:
        return tensor.T if is_grouped else tensor.unsqueeze(1)

    scale = by_row(layer.tensor(f"weight_scale{stage}", None, *groups, features))
    scale = scale * layer.one_scale("weight_scale") if stage else scale
    outer, inner = (k, features) if is_grouped else (features, k)
    if scheme.element == "u8":
        dtype = torch.int8 if is_signed else torch.uint8
        given = (
            layer.tensor("weight", dtype, outer, inner),
            layer.tensor("weight_zero_point", dtype, *groups, features),
        )
        codes, zeros = (each.view(torch.uint8) ^ 0x80 * is_signed for each in given)
        return stored.grouped(layer, codes.T if is_grouped else codes, scale, by_row(zeros), scheme)
    words = layer.tensor("weight", torch.int32, outer, -(-inner // 8))
    places = [stored.awq_places(n) if is_reordered else torch.arange(n) for n in (features, inner)]
    zeros = layer.tensor(f"weight_zero_point{stage}", torch.int32, *groups, -(-features // 8))
    zeros = stored.codes_of(zeros, 4)[..., places[0]] ^ 8 * is_signed
    nibbles = stored.Nibbles(words, is_grouped, places[1], is_signed)
    return stored.grouped(layer, nibbles, scale, by_row(zeros), scheme)
