"""How a layer and its input are quantized, and the problem that it therefore puts to a library."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE, LARGE_GROUP, compute_for
from subtile.contract.quantization import GRIDS
from subtile.runtime.linear.weights import block_scaled, int4
from subtile.target import ELEMENTS, GROUPS, MX_BLOCK, NV, TARGETS

# Each e4m3fn value is twice the e4m3fnuz value with the same bits, but for the zero with a sign.
FNUZ_FACTOR = 2


class LayerProblem(NamedTuple):
    """The keys of a layer's GEMM, as a spec spells them. The weight is A."""

    a: str
    b: str
    d: str
    scale: str = "none"
    large_groups: bool = False
    small_groups: bool = False
    plain_scales: bool = False
    compute: str = "none"


class Quantizer(NamedTuple):
    """The symmetric quantization of a layer's input. The first fields are `Library.quantize`'s arguments."""

    element: str
    group: int | None = None
    limit: float | None = None
    rounding: str | float | None = None
    fake: bool = False
    is_static: bool = False  # the checkpoint has the scale
    is_per_tensor: bool = False  # all of a call's tokens decide it

    @classmethod
    def of_integers(cls, bits: int, **fields: Any) -> Quantizer:
        """Use all of a signed type's codes, as compressed-tensors and Quark do."""
        if not 4 <= bits <= 8:
            raise Unsupported(f"its input is quantized to integers of {bits} bits, not of 4 to 8")
        return cls("i8", limit=(2**bits - 1) / 2, **fields)

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(zip(self._fields[:5], self, strict=False))

    def tensor_scale(self, x: Tensor) -> Tensor:
        """Compute the one scale of a quantizer that `is_per_tensor`."""
        largest = x.abs().amax().float() if x.numel() else x.new_zeros((), dtype=torch.float32)
        scale = largest / (self.limit or GRIDS[self.element].largest)
        return scale.clamp(min=torch.finfo(torch.float32).tiny).reshape(1)

    def quantize(self, x: Tensor, scale: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Do as `Library.quantize` with PyTorch's operators, for a built library that lacks its kernel."""
        if ELEMENTS[self.element].scaling or x.shape[-1] % (self.group or 1):
            raise Unsupported(f"the library has no kernel that quantizes its input to {self.element}")
        limit, is_integer = self.limit or GRIDS[self.element].largest, ELEMENTS[self.element].is_integer
        groups = torch.unflatten(x.float(), -1, (-1, self.group or x.shape[-1]))
        largest = groups.abs().amax(-1, keepdim=True)
        if scale is None:
            scale = (largest / limit).clamp(min=torch.finfo(torch.float32).tiny)
            scale = scale.log2().ceil().exp2() if self.rounding else scale
        scales = torch.where(largest.isfinite(), scale, torch.nan)  # an int8 cannot carry a NaN
        values = (groups / scales).clamp(-limit, int(limit))
        elements = (values.round() if is_integer else values).to(getattr(torch, ELEMENTS[self.element].numpy))
        if self.fake:
            return (elements.float() * scales).flatten(-2).to(x.dtype), None
        return elements.flatten(-2), scales.squeeze(-1)


class Scheme(NamedTuple):
    name: str  # for the report
    element: str  # of the weight, as kernels read it
    group: int = 0  # the K that shares a scale, or 0 for a whole row
    quantizer: Quantizer | None = None  # of the input

    def on(self, target: str, k: int) -> Scheme:
        """Settle how a target computes it. An input that no instruction takes is only rounded."""
        inputs, own, scaling = self.quantizer, TARGETS[target].elements, ELEMENTS[self.element].scaling
        step = (
            int4.K_STEP
            if scaling == GROUPS
            else self.group and (self.group if scaling else block_scaled.K_STEP)
        )
        if step and k % step:
            raise Unsupported(f"its K, {k}, is not a multiple of {step}")
        if inputs is None:
            return self
        has_fnuz = "fp8_fnuz" in own
        if self.element == inputs.element == "fp8" and not ("fp8" in own or has_fnuz):
            return self._replace(quantizer=None)
        if not self._multiplies(inputs, target, k):
            return self._replace(quantizer=inputs._replace(fake=True))
        if inputs.element != "fp8" or not has_fnuz:
            return self
        halved = inputs._replace(element="fp8_fnuz", limit=GRIDS["fp8"].largest / FNUZ_FACTOR)
        return self._replace(element="fp8_fnuz" if self.element == "fp8" else self.element, quantizer=halved)

    def problem(self, k: int, dtype: str, target: str) -> LayerProblem:
        """Give the problem of a layer in a model of type `dtype`."""
        _, element, group, inputs = self.on(target, k)
        scaling, keys = ELEMENTS[element].scaling, dict[str, Any]()
        if scaling == GROUPS:
            keys = int4.group_keys(element, kernel_group(group, k), k)
        if dtype == "f32":  # no kernel multiplies f32 by less, so the weight is dequantized
            return LayerProblem(dtype, dtype, dtype)
        if not scaling or scaling == NV:  # NVFP4's experts each have a scale of their own
            keys["scale"] = "block" if group and not scaling else "vector"
        if not inputs or inputs.fake:
            return LayerProblem(element, dtype, dtype, **keys)
        if scaling:
            keys |= {"scale": "vector", "compute": dtype} if scaling == GROUPS else {"plain_scales": True}
        return LayerProblem(element, inputs.element, dtype, **keys)

    def _multiplies(self, inputs: Quantizer, target: str, k: int) -> bool:
        """Tell whether the target multiplies the weight by the input's own elements."""
        a, b, own = self.element, inputs.element, TARGETS[target].elements
        if ELEMENTS[a].is_mx:
            return b in ("mxfp4", "mxfp8") and compute_for(target, a, b, "bf16") == "none"
        if a == "u4":
            is_large = kernel_group(self.group, k) >= LARGE_GROUP and k % MX_BLOCK == 0
            return is_large and not inputs.group and bool({b, f"{b}_fnuz"} & own & {"i8", "fp8", "fp8_fnuz"})
        return (
            a == b and a in ("i8", "fp8") and (inputs.group or 0) == self.group and k % (self.group or 1) == 0
        )


def kernel_group(group: int, k: int) -> int:
    """Choose the largest group of the integer kernels that lies within the checkpoint's. 0 is a whole row."""
    for size in reversed(int4.GROUPS):
        if group % size == 0 or group >= k:
            return size
    raise Unsupported(f"its groups of {group} are not multiples of {int4.GROUPS[0]}")


def integers(bits: int, group: int, quantizer: Quantizer | None = None) -> Scheme:
    """Describe weights that have zero points, groups or fewer than 8 bits."""
    if not 1 <= bits <= 8:
        raise Unsupported(f"its weights are integers of {bits} bits")
    return Scheme(f"int{bits}", "u4" if bits <= 4 else "u8", group, quantizer)


MXFP4 = Scheme("MXFP4", "mxfp4", MX_BLOCK)
MXFP8 = Scheme("MXFP8", "mxfp8", MX_BLOCK)
MXFP6 = MXFP8._replace(name="MXFP6, kept as MXFP8")
NVFP4 = Scheme("NVFP4", "nvfp4", NV.block)
BLOCK_FP8 = Scheme("block fp8", "fp8", BLOCK_SIDE, Quantizer("fp8", BLOCK_SIDE))
