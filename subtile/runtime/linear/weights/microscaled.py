"""MX types, such as MXFP4: each 32 elements along K share an E8M0 scale."""

import numpy as np

from subtile.contract.formats import MX_A, MX_B
from subtile.runtime.call import Tensor
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import (
    EIGHT_BIT_FLOATS,
    SIXTEEN_BIT_FLOATS,
    Product,
    Weight,
    in_elements,
)
from subtile.runtime.mx import SCALE_TYPE, pack_bits
from subtile.runtime.operands import element_of
from subtile.runtime.views import View
from subtile.target import ELEMENTS, MX, MX_BLOCK

_BITS = {each.numpy: each.bits for each in ELEMENTS.values() if each.is_mx}


class MicroscaledWeight(Weight):
    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        name = arrays["w"].unpacked_dtype.name
        if name in EIGHT_BIT_FLOATS:
            return name in _BITS and "scale" in arrays and arrays["scale"].dtype == SCALE_TYPE
        return name in _BITS

    def _store(self, arrays: Arrays) -> None:
        self._refuse(arrays, "zero")
        self._require(arrays, "scale", (SCALE_TYPE.name,))
        self._require_k(MX_BLOCK)
        shape = *self.shape[:-1], self.k // MX_BLOCK
        arrays.shaped("scale", [shape], f"one for each {MX_BLOCK} elements along K")
        if bits := _loose_bits(arrays["w"]):
            a = self._kept(arrays, pack_bits(self._on_host(arrays["w"], arrays.stream), bits), 8 / bits)
        else:
            a = self._matrices(arrays, "w")
        scales = self._laid_out(arrays, MX_A, self._on_host(arrays["scale"], arrays.stream).view(np.uint8))
        self._tensors = {"a": a, MX_A.name: scales}

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x, a = self._require(arrays, "x", (*SIXTEEN_BIT_FLOATS, *_BITS)), element_of("w", self.dtype, MX)
        if bits := _loose_bits(x):
            packed = pack_bits(x.host("packing x").reshape(1, tokens, self.k), bits)
            b = in_elements(View.of(packed).as_rows() or Tensor(), 8 / bits)
        else:
            b = self._tokens(arrays, tokens, x.unpacked_dtype.name)
        tensors = self._tensors | {"b": b}
        if x.dtype.name in SIXTEEN_BIT_FLOATS:
            self._refuse(arrays, "scale_x", "x")
            return [Product({"a": a, "b": element_of("x", x.dtype)}, tensors)]
        keys = {"a": a, "b": element_of("x", x.unpacked_dtype, MX)}
        plain = self._block_scales(arrays, tokens, SCALE_TYPE.name, MX_BLOCK)
        products = [Product(keys | {"plain_scales": True}, tensors | {MX_B.name: plain})]
        if isinstance(codes := arrays["scale_x"].memory, np.ndarray):  # the host can suit gemm's kernels too
            layout = MX_B.layout(tokens, self.k)
            swizzled = layout.pack(codes.view(np.uint8).reshape(layout.shape))
            scales = Tensor(swizzled if swizzled.size else None, layout.padded_shape[1])
            products.append(Product(keys, tensors | {MX_B.name: scales}))
        return products


def _loose_bits(array: View) -> int | None:
    """The width of elements that come one to a byte and do not fill it."""
    bits = _BITS.get(array.dtype.name, 8)
    return bits if bits < 8 else None
