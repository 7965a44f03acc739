"""Quantizing a layer's input, for checkpoints whose activations are 8 bits wide too."""

from typing import NamedTuple

import torch
from torch import Tensor

from subtile.contract.formats import BLOCK_SIDE

# Each e4m3fn value is twice the e4m3fnuz value with the same bits, but for the zero with a sign.
FNUZ_FACTOR = 2


class Quantizer(NamedTuple):
    """Symmetric quantization. A scale is the largest magnitude that it covers, over half the type's range."""

    span: str  # of one scale: "tensor", "token" or "block"
    is_static: bool = False  # the checkpoint has the scale
    has_powers_of_two: bool = False  # scales are rounded up to one

    def quantize(self, x: Tensor, element: str, static_scale: Tensor | None) -> tuple[Tensor, Tensor]:
        """Give the elements, and an f32 scale for each token or for each block of one."""
        low, high = (-128, 127) if element == "i8" else (-448, 448)
        spans = torch.unflatten(x.float(), -1, (-1, BLOCK_SIDE if self.span == "block" else x.shape[-1]))
        largest = spans.abs().amax(-1, keepdim=True)
        if static_scale is not None:
            scales = torch.where(largest.isnan(), largest, static_scale)  # an int8 cannot carry the NaN
        else:
            if self.span == "tensor" and x.numel():
                largest = largest.amax().expand_as(largest)
            scales = (largest / ((high - low) / 2)).clamp(min=torch.finfo(torch.float32).tiny)
            scales = scales.log2().ceil().exp2() if self.has_powers_of_two else scales
        values, scales = (spans / scales).clamp(low, high).flatten(-2), scales.squeeze(-1)
        if element == "i8":
            return values.round().to(torch.int8), scales
        if element == "fp8_fnuz":
            return (values / FNUZ_FACTOR).to(torch.float8_e4m3fnuz), scales * FNUZ_FACTOR
        return values.to(torch.float8_e4m3fn), scales
