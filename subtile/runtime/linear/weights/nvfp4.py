"""NVFP4: fp4 with an E4M3 scale for each 16 elements along K, and an f32 one over those.

If all rows have the same f32 scale, it is the format's `factor`. If not, each matrix's packed scales end with
a vector of them.
"""

from typing import Any

import numpy as np

from subtile.contract.formats import NV_A, NV_B
from subtile.runtime.call import Array, Tensor, Within
from subtile.runtime.linear.arrays import SIXTEEN_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.epilogue_scales import Scales, row_scales, scaled
from subtile.runtime.linear.weights.microscaled import fp4_values, narrow_tokens, packed_elements
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, in_order, viewed, widenings
from subtile.runtime.operands import element_of, laid_out
from subtile.runtime.views import View
from subtile.target import ELEMENTS, NV

_FP4 = ELEMENTS["nvfp4"].numpy


class Nvfp4Weight(Weight):
    kind = "nvfp4"
    row_step = 32

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        is_fp4 = arrays["w"].unpacked_dtype.name == _FP4
        return is_fp4 and "scale" in arrays and arrays["scale"].dtype.name == NV.numpy

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        arrays.refuse("zero", "w")
        *rows, k = arrays.whole_blocks(NV.block)
        arrays.shaped("scale", [(*rows, k // NV.block)], f"one for each {NV.block} elements along K")
        scales, factors = laid_out(NV_A, arrays.on_host("scale").view(np.uint8), k), _factors(arrays)
        format, w = Format(cls.kind, "nvfp4"), View.of(packed_elements(arrays))
        if len(distinct := np.unique(factors)) <= 1:
            return Packed(format._replace(factor=float(distinct.sum())), w, scales)
        vectors = np.broadcast_to(factors, (scales.shape[0], 1, rows[-1])).copy().view(np.uint8)
        both = np.concatenate([scales.host("packing"), vectors], axis=2)
        return Packed(format._replace(factor=None), w, View.of(both))

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        values = fp4_values(w)
        size = NV_A.layout(*values.shape[-2:]).size
        scales = viewed(in_order(NV_A, scale[..., :size], values.shape), NV.numpy).float()
        factors = format.factor
        if factors is None:
            factors = viewed(scale[..., size:].contiguous(), "float32").reshape(*w.shape[:-1], 1)
        return (values.unflatten(-1, (-1, NV.block)) * scales).flatten(-2) * factors

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        vector = 4 * self.rows * (self.format.factor is None)
        return [(self.batch, 1, NV_A.layout(self.rows, self.k).size + vector)]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x, layout = arrays.typed("x", (*SIXTEEN_BIT_FLOATS, _FP4), self.dtype), NV_A.layout(self.rows, self.k)
        own = self._scales(layout.padded_shape[1])
        tensors = {"a": self._a, NV_A.name: own, "b": narrow_tokens(arrays, tokens, self.k)}
        if x.dtype.name in SIXTEEN_BIT_FLOATS:
            arrays.refuse("scale_x", "x")
            plain = [Product({"a": "nvfp4", "b": element_of("x", x.dtype)}, tensors)]
        else:
            tensors[NV_B.name] = self._block_scales(arrays, tokens, NV.numpy, NV.block)
            plain = widenings([Product({"a": "nvfp4", "b": "nvfp4", "plain_scales": True}, tensors)])
        factors: Any = self.format.factor
        if factors is None:
            vectors: Any = own.memory
            factors = Scales(Tensor(Within(vectors, layout.size), 0, own.batch_stride // 4), False, True)
        return [each for product in plain for each in scaled(product, factors, 1.0)]


def _factors(arrays: Arrays) -> Array:
    if "global_scale" not in arrays:
        return np.ones(1, np.float32)
    shape = row_scales(arrays, "global_scale").shape
    return arrays.on_host("global_scale").reshape(shape)
