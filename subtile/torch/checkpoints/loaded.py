"""The quantized layers that other libraries put in a model."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from subtile.base.errors import Unsupported
from subtile.torch.checkpoints.stored import Settings

# Classes that keep their tensors as the checkpoint has them. Others repack them in place, in the same shapes.
_AS_STORED = {
    "WQLinear_GEMM": "awq",
    "AwqTorchLinear": "awq",
    "AwqGEMMLinear": "awq",
    "AwqGEMMTritonLinear": "awq",
    "TorchLinear": "gptq",
    "TorchQuantLinear": "gptq",
    "TritonV2Linear": "gptq",
    "TritonV2QuantLinear": "gptq",
}
_REPACKED = (
    "CompressedTensorsFP8Linear",
    "Mxfp4GptOssExperts",
    "QParamsLinear",
)  # and any other class with a `qweight`
_OF_QUARK = re.compile(r"^(weight|input)_quantizer\.(?:([01])\.)?(scale|zero_point)$")


def own_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Give the tensors that the module would save."""
    named = ((_OF_QUARK.sub(_as_quark_saves, name), x) for name, x in module.state_dict().items())
    return {name: x for name, x in named if "." not in name and isinstance(x, Tensor)}


def _as_quark_saves(name: re.Match[str]) -> str:
    return f"{name[1]}_{name[3]}{'_2' if name[2] == '1' else ''}"


def settings_of(module: nn.Module) -> Settings | None:
    """Describe a module that holds its checkpoint's tensors, or give None for any other."""
    kind = type(module).__name__
    if any(getattr(module, name, None) for name in ("adapter", "online_full_had", "online_partial_had")):
        raise Unsupported("it has an adapter or a rotation")
    if is_compressed(module) and (type(module) is nn.Linear or kind == "CompressedLinear"):
        if not getattr(module, "quantization_enabled", True):
            raise Unsupported("its quantization is switched off")
        return {"quant_method": "compressed-tensors", **module.quantization_scheme.model_dump(mode="json")}
    if kind in ("FP8Linear", "FP8Experts"):
        scales = module.weight_scale_inv if kind == "FP8Linear" else module.down_proj_scale_inv
        is_e8m0 = scales.dtype in (torch.float8_e8m0fnu, torch.uint8)
        return {
            "quant_method": "fp8",
            "weight_block_size": module.block_size,
            "activation_scheme": module.activation_scheme,
            "scale_fmt": "ue8m0" if is_e8m0 else "float",
        }
    if kind == "QParamsLinear" and module._custom_mode == "quark" and module.weight_quantizer is not None:
        stages = (
            module.weight_quantizer
            if isinstance(module.weight_quantizer, nn.Sequential)
            else [module.weight_quantizer]
        )
        pack_method = "reorder" if stages[-1].reorder else "order"
        return {"quant_method": "quark", "pack_method": pack_method, **module._quant_config.to_dict()}
    if kind not in _AS_STORED:
        return None
    return {
        "quant_method": _AS_STORED[kind],
        "bits": getattr(module, "bits", None) or module.w_bit,
        "group_size": module.group_size,
        "checkpoint_format": "gptq_v2",  # GPTQModel corrects zero points as it loads them
    }


def is_repacked(module: nn.Module) -> bool:
    """Tell whether a module without `settings_of` is a quantized layer in a layout of its own."""
    return hasattr(module, "qweight") or type(module).__name__ in _REPACKED


def holds_codes(weight: Tensor, settings: Settings) -> bool:
    """Tell whether transformers has loaded ModelOpt's 8-bit elements as a dense weight, unscaled."""
    codes = weight.to(torch.float8_e4m3fn).to(weight.dtype), weight.round()
    return settings["quant_method"] == "modelopt" and bool(weight.any()) and any(map(weight.equal, codes))


def is_compressed(module: nn.Module) -> bool:
    status = getattr(module, "quantization_status", None)
    return hasattr(module, "quantization_scheme") and status == "compressed"


def stand_in_scheme(module: nn.Module) -> dict[str, Any]:
    """Give the attributes that keep a moved layer in step with compressed-tensors.

    That library unpacks a model at its first forward pass, and marks the config so. With a scheme of format
    "dense" it only sets the layer's status, which tells the layer to save what that config now promises.
    """
    if not is_compressed(module) and "_packed_scheme" not in vars(module):
        return {}
    scheme = module.quantization_scheme
    return {
        "quantization_scheme": scheme.model_copy(update={"format": "dense"}),
        "_packed_scheme": vars(module).get("_packed_scheme", scheme),
    }


def as_configured(module: nn.Module, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give a moved layer's tensors, unpacked by compressed-tensors if that has unpacked the model."""
    if "_packed_scheme" not in vars(module) or is_compressed(module):
        return tensors
    from compressed_tensors.compressors import BaseCompressor

    scheme = module._packed_scheme
    compressor = BaseCompressor.get_value_from_registry(getattr(scheme.format, "value", scheme.format))
    return compressor.decompress(tensors, scheme)


def keep_compressed(model: nn.Module) -> None:
    """Stop compressed-tensors from unpacking a model, if every layer that it would unpack has moved."""
    for owner in model.modules():
        needs_hook = (is_compressed(each) and "_packed_scheme" not in vars(each) for each in owner.modules())
        if hasattr(owner, "ct_decompress_hook") and not any(needs_hook):
            owner.ct_decompress_hook.remove()
            del owner.ct_decompress_hook


def resume_unpacking(model: nn.Module) -> None:
    """Have compressed-tensors unpack a restored model at its next forward pass, as it would have."""
    for owner in model.modules():
        compressor = getattr(getattr(owner, "hf_quantizer", None), "compressor", None)
        if compressor and any(map(is_compressed, owner.modules())):
            compressor.add_decompress_hook(owner)


def state_gptq_version(model: nn.Module, settings: list[Settings]) -> None:
    """Make a transformers config say that zero points are GPTQ v2's, if the moved layers' all are.

    Loading converts them from v1 and leaves the config as it was, so a saved model would be converted twice.
    """
    if {each.get("checkpoint_format") for each in settings if each["quant_method"] == "gptq"} == {"gptq_v2"}:
        for module in model.modules():
            config: Any = getattr(getattr(module, "config", None), "quantization_config", None)
            if getattr(config, "format", None) == "gptq":
                config.format = "gptq_v2"
