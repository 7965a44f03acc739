"""How a layer and its input are quantized, and the problem that it therefore puts to a library."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.runtime.linear.weights.int4 import GROUPS
from subtile.target import MX_BLOCK, TARGETS

# Each e4m3fn value is twice the e4m3fnuz value with the same bits, but for the zero with a sign.
FNUZ_FACTOR = 2


class LayerProblem(NamedTuple):
    """The types of a layer's GEMM, as a spec spells them. The weight is A."""

    a: str
    b: str
    d: str
    scale: str = "none"
    group: int = 0  # of u4, as the kernel reads it


class Scheme(NamedTuple):
    name: str  # for the report
    element: str  # "u4", "mxfp4", "i8" or "fp8"
    group: int = 0  # the K that shares a scale, or 0 for a whole row
    quantizer: Quantizer | None = None  # of the input

    def stored_as(self, target: str) -> str:
        """Name the element that the target's kernels take. Only two fp8 inputs need the target's own form."""
        if self.element != "fp8" or not self.quantizer or "fp8_fnuz" not in TARGETS[target].elements:
            return self.element
        return "fp8_fnuz"

    def problem(self, k: int, dtype: str, target: str) -> LayerProblem:
        """Give the problem of a layer in a model of type `dtype`."""
        element = self.stored_as(target)
        group = kernel_group(self.group or k, k) if self.element == "u4" else 0
        if self.element != "u4" and k % (self.group or 1):
            raise Unsupported(f"its K, {k}, is not a multiple of its blocks of {self.group}")
        if dtype == "f32":  # no kernel multiplies f32 by less, so the weight is dequantized
            return LayerProblem(dtype, dtype, dtype)
        scale = "none" if self.element in ("u4", "mxfp4") else "block" if self.group else "vector"
        return LayerProblem(element, element if self.quantizer else dtype, dtype, scale, group)


def kernel_group(group: int, k: int) -> int:
    """Choose the largest group of the int4 kernels that divides the checkpoint's."""
    for size in reversed(GROUPS):
        if group % size == k % size == 0:
            return size
    raise Unsupported(f"its groups of {group}, along a K of {k}, are not multiples of {GROUPS[0]}")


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


MXFP4 = Scheme("MXFP4", "mxfp4", MX_BLOCK)
BLOCK_FP8 = Scheme("block fp8", "fp8", BLOCK_SIDE, Quantizer("block"))
