"""MX types, such as MXFP4: each 32 elements along K share an E8M0 scale."""

from math import nan
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.formats import MX_A, MX_B
from subtile.runtime.call import Array, Tensor
from subtile.runtime.linear.arrays import EIGHT_BIT_FLOATS, SIXTEEN_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.weight import (
    Format,
    Packed,
    Product,
    Weight,
    in_order,
    nibbles,
    viewed,
    widened,
    widenings,
)
from subtile.runtime.mx import SCALE_TYPE, pack_bits, shifted_scales, used_scales
from subtile.runtime.operands import element_of, laid_out
from subtile.runtime.views import View
from subtile.target import ELEMENTS, MX, MX_BLOCK

_BITS = {each.numpy: each.bits for each in ELEMENTS.values() if each.is_mx}


class MicroscaledWeight(Weight):
    kind = "mx"
    row_step = 32

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        name = arrays["w"].unpacked_dtype.name
        if name in EIGHT_BIT_FLOATS:
            return name in _BITS and "scale" in arrays and arrays["scale"].dtype == SCALE_TYPE
        return name in _BITS

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        """Copy the elements with their scales, so that a later change to both cannot pair new with old."""
        dtype = arrays["w"].unpacked_dtype
        arrays.refuse("zero", "w")
        arrays.typed("scale", (SCALE_TYPE.name,), dtype)
        *rows, k = arrays.whole_blocks(MX_BLOCK)
        arrays.shaped("scale", [(*rows, k // MX_BLOCK)], f"one for each {MX_BLOCK} elements along K")
        w = packed_elements(arrays)
        format, codes = Format(cls.kind, element_of("w", dtype, MX)), arrays.on_host("scale").view(np.uint8)
        if format.element in ("mxfp4", "mxfp8"):
            format = widened(format, target, used_scales(w, codes))
            codes = shifted_scales(w, codes, format.shift)
        return Packed(format, View.of(w), laid_out(MX_A, codes, k))

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        if (bits := ELEMENTS[format.element].bits) == 6:
            raise Unsupported(f"there is no derivative through a w of {format.element}")
        values = fp4_values(w) if bits == 4 else viewed(w, ELEMENTS[format.element].numpy).float()
        powers = viewed(in_order(MX_A, scale, values.shape), "uint8").float()
        scales = (powers - (127 + format.shift)).exp2().masked_fill(powers == 0xFF, nan)
        return (values.unflatten(-1, (-1, MX_BLOCK)) * scales).flatten(-2)

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        return [(self.batch, 1, MX_A.layout(self.rows, self.k).size)]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x = arrays.typed("x", (*SIXTEEN_BIT_FLOATS, *_BITS), self.dtype)
        b = narrow_tokens(arrays, tokens, self.k)
        own = self._scales(MX_A.layout(self.rows, self.k).padded_shape[1])
        tensors, alpha = {"a": self._a, MX_A.name: own, "b": b}, 2.0**-self.format.shift
        if x.dtype.name in SIXTEEN_BIT_FLOATS:
            self._check_wide(arrays)
            return [Product({"a": self.format.element, "b": element_of("x", x.dtype)}, tensors, alpha=alpha)]
        keys = {"a": self.format.element, "b": element_of("x", x.unpacked_dtype, MX)}
        plain = self._block_scales(arrays, tokens, SCALE_TYPE.name, MX_BLOCK)
        products = [Product(keys | {"plain_scales": True}, tensors | {MX_B.name: plain}, alpha=alpha)]
        if isinstance(codes := arrays["scale_x"].memory, np.ndarray):  # the host can suit gemm's kernels too
            layout = MX_B.layout(tokens, self.k)
            swizzled = layout.pack(codes.view(np.uint8).reshape(layout.shape))
            scales = Tensor(swizzled if swizzled.size else None, layout.padded_shape[1])
            products.append(Product(keys, tensors | {MX_B.name: scales}, alpha=alpha))
        return widenings(products) if self.format.target and self.format.wide_types else products


def packed_elements(arrays: Arrays) -> Array:
    return pack_bits(arrays.on_host("w"), _loose_bits(arrays["w"]) or 8)


def narrow_tokens(arrays: Arrays, tokens: int, k: int) -> Tensor:
    """Describe x to a kernel. The host packs elements that come one to a byte."""
    x = arrays["x"]
    if bits := _loose_bits(x):
        packed = pack_bits(x.host("packing x").reshape(1, tokens, k), bits)
        return (View.of(packed).as_rows() or Tensor()).in_elements(8 / bits)
    return arrays.rows("x", (1, tokens, x.shape[-1])).in_elements(x.per_item)


def fp4_values(pairs: Any) -> Any:
    """Give the f32 values of a PyTorch tensor of bytes."""
    codes = nibbles(pairs)
    exponents, mantissas = (codes >> 1 & 3).float(), (codes & 1).float() / 2
    return (mantissas + (exponents > 0)) * (exponents - 1).clamp(min=0).exp2() * (1 - (codes >> 3) * 2)


def _loose_bits(array: View) -> int | None:
    """Give the width of elements that come one to a byte and do not fill it."""
    bits = _BITS.get(array.dtype.name, 8)
    return bits if bits < 8 else None
