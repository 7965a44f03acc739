"""The inputs of a quantized layer, as `Library.linear` would run it."""

from contextlib import suppress
from typing import Any, NamedTuple

from subtile.tune.workload.calls import NATIVE_FP8, Unserved

_STRATEGIES = {"tensor": "scalar", "channel": "vector", "token": "vector", "block": "block"}
_SMALLEST_GROUP = 32


class Inputs(NamedTuple):
    a: str  # the weight
    b: str
    scale: str = "none"
    plain_scales: bool = False


def in_type(element: str, plain: str) -> Inputs:
    """Both inputs have the type, unless it is only for weights. `plain` is the model's own."""
    if element == "u4":
        return Inputs(element, plain)
    if element.startswith("mx"):
        return Inputs(element, element, plain_scales=element == "mxfp4")
    return Inputs(element, element, "vector" if "8" in element else "none")


def as_configured(quantization: Any, plain: str) -> Inputs:
    """From a config's `quantization_config`."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        if found := _configured(quantization, plain):
            return found
    raise Unserved("we have no kernels for this model's quantization; --type tunes its sizes in another type")


def _configured(quantization: Any, plain: str) -> Inputs | None:
    match quantization["quant_method"].lower():
        case "fp8" if block := quantization.get("weight_block_size"):
            return Inputs(NATIVE_FP8, NATIVE_FP8, "block") if block == [128, 128] else None
        case "fp8":
            return Inputs(NATIVE_FP8, NATIVE_FP8, "scalar")
        case "fbgemm_fp8":
            return Inputs(NATIVE_FP8, NATIVE_FP8, "vector")
        case "awq" | "gptq":
            bits = quantization.get("bits", quantization.get("w_bit"))
            group = quantization.get("group_size", quantization.get("q_group_size"))
            return Inputs("u4", plain) if bits == 4 and _is_group(group) else None
        case "compressed-tensors":
            [group] = quantization["config_groups"].values()
            return _compressed(group["weights"], group.get("input_activations"), plain)
    return None


def _compressed(weights: Any, inputs: Any, plain: str) -> Inputs | None:
    kind, strategy = (weights["type"], weights["num_bits"]), weights["strategy"]
    if inputs and (inputs["type"], inputs["num_bits"]) != kind:
        return None
    if kind == ("float", 4) and weights["group_size"] == 32:
        return in_type("mxfp4", plain) if inputs else Inputs("mxfp4", plain)
    if kind == ("int", 4) and not inputs and _is_group(weights["group_size"]):
        return Inputs("u4", plain)
    element = {("float", 8): NATIVE_FP8, ("int", 8): "i8"}[kind]
    if not inputs:
        is_by_row = strategy in ("tensor", "channel")
        return Inputs("i8" if element == "i8" else "fp8", plain, _STRATEGIES[strategy]) if is_by_row else None
    return Inputs(element, element, "vector" if inputs.get("strategy") == "token" else _STRATEGIES[strategy])


def _is_group(size: Any) -> bool:
    return type(size) is int and size >= _SMALLEST_GROUP and size & (size - 1) == 0
