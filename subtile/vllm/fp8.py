"""vLLM's fp8 weights, which kernels read where they lie."""

import torch
from torch import Tensor
from vllm.platforms import current_platform

from subtile.runtime.linear.weights import Format
from subtile.target import TARGETS
from subtile.torch.operators import format_name
from subtile.vllm import setting

_ELEMENT = "fp8_fnuz" if current_platform.fp8_dtype() == torch.float8_e4m3fnuz else "fp8"
_BLOCKS = format_name(Format("block", _ELEMENT))
_CHANNELS, _UNIFORM = (format_name(Format("channel", _ELEMENT, is_uniform=each)) for each in (False, True))


def fp8_element() -> str | None:
    """Name the form of fp8 in which vLLM keeps weights, if the target multiplies it."""
    return _ELEMENT if _ELEMENT in TARGETS[setting.target()].elements else None


def fp8_weight(w: Tensor, scale: Tensor, has_blocks: bool) -> tuple[str, Tensor]:
    """Give the format and the packed scales of a weight of (N, K) or (E, N, K)."""
    experts = w.shape[0] if w.ndim == 3 else 1
    scale = (scale.view(torch.float8_e8m0fnu) if scale.dtype == torch.uint8 else scale).float()
    if has_blocks:
        return _BLOCKS, scale.view(experts, *scale.shape[-2:])
    return _UNIFORM if scale.numel() == experts else _CHANNELS, scale.view(experts, 1, -1)
