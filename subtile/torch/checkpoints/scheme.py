"""How a layer is quantized, and the problem that it therefore puts to a library. No tensor is needed."""

from typing import NamedTuple

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.runtime.linear.weights.int4 import GROUPS
from subtile.target import MX_BLOCK, TARGETS
from subtile.torch.activations import Quantizer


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
        element, group = (
            self.stored_as(target),
            kernel_group(self.group or k, k) if self.element == "u4" else 0,
        )
        if self.element != "u4" and k % (self.group or 1):
            raise Unsupported(f"its K, {k}, is not a multiple of its blocks of {self.group}")
        if dtype == "f32":  # no kernel multiplies f32 by less, so the weight is dequantized
            return LayerProblem(dtype, dtype, dtype)
        scale = "none" if self.element in ("u4", "mxfp4") else "block" if self.group else "vector"
        return LayerProblem(element, element if self.quantizer else dtype, dtype, scale, group)


MXFP4 = Scheme("MXFP4", "mxfp4", MX_BLOCK)
BLOCK_FP8 = Scheme("block fp8", "fp8", BLOCK_SIDE, Quantizer("block"))


def kernel_group(group: int, k: int) -> int:
    """Choose the largest group of the int4 kernels that divides the checkpoint's."""
    for size in reversed(GROUPS):
        if group % size == k % size == 0:
            return size
    raise Unsupported(f"its groups of {group}, along a K of {k}, are not multiples of {GROUPS[0]}")
