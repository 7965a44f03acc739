"""The quantized layers that other libraries put in a model. None of those is imported."""

from typing import Any

from torch import Tensor, nn

from subtile.base.errors import Unsupported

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


def own_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Those that it would save."""
    return {name: x for name, x in module.state_dict().items() if "." not in name and isinstance(x, Tensor)}


def settings_of(module: nn.Module) -> dict[str, Any] | None:
    """As a `quantization_config` would have them, or None if the module is not quantized."""
    kind = type(module).__name__
    if (scheme := getattr(module, "quantization_scheme", None)) is not None:
        if getattr(getattr(module, "quantization_status", None), "value", None) != "compressed":
            raise Unsupported("compressed-tensors has not packed it, or has unpacked it for a forward pass")
        return {"quant_method": "compressed-tensors", **scheme.model_dump(mode="json")}
    if kind == "FP8Linear":
        return {"quant_method": "fp8", "weight_block_size": module.block_size}
    if not hasattr(module, "qweight"):
        return None
    if kind not in _AS_STORED:
        raise Unsupported(f"a {kind} may have repacked its weights; pass checkpoint=")
    if any(getattr(module, name, None) for name in ("adapter", "online_full_had", "online_partial_had")):
        raise Unsupported("it has an adapter or a rotation")
    return {
        "quant_method": _AS_STORED[kind],
        "bits": getattr(module, "bits", None) or module.w_bit,
        "group_size": module.group_size,
        "checkpoint_format": "gptq_v2",  # GPTQModel corrects zero points as it loads them
    }
