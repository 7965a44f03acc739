"""Quantizing a layer's input, for checkpoints whose activations are 8 bits wide too."""

from typing import NamedTuple

import torch
from torch import Tensor

from subtile.contract.formats import BLOCK_SIDE

# Each e4m3fn value is twice the e4m3fnuz value with the same bits, but for the zero with a sign.
FNUZ_FACTOR = 2


class Quantizer(NamedTuple):
    """Symmetric. A scale is the largest magnitude that it covers, over half the range of the type."""

    dtype: torch.dtype
    span: str  # of one scale: "tensor", "token" or "group"
    scale: float | None = None  # fixed by calibration

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The elements, and their f32 scales."""
        is_integer, is_fnuz = self.dtype == torch.int8, self.dtype == torch.float8_e4m3fnuz
        low, high = (-128, 127) if is_integer else (-448, 448)
        spans = torch.unflatten(x.float(), -1, (-1, BLOCK_SIDE if self.span == "group" else x.shape[-1]))
        if self.scale is None and x.numel():
            largest = spans.abs().amax(dim=() if self.span == "tensor" else -1, keepdim=True)
            scales = (largest / ((high - low) / 2)).clamp(min=torch.finfo(torch.float32).tiny)
        else:
            scales = spans.new_full(
                (1,) if self.span == "tensor" else (*spans.shape[:-1], 1), self.scale or 1
            )
        values = (spans / scales).clamp(low, high).flatten(-2)
        scales = scales.reshape(1) if self.span == "tensor" else scales.squeeze(-1)
        if is_fnuz:
            values, scales = values / FNUZ_FACTOR, scales * FNUZ_FACTOR
        return (values.round() if is_integer else values).to(self.dtype), scales
