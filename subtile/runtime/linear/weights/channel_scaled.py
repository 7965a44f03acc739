"""8-bit elements with one f32 scale, or one for each row. The epilogue applies it, and that of x."""

from math import prod
from typing import Any

import numpy as np

from subtile.contract.formats import BLOCK_A, BLOCK_B, BLOCK_SIDE
from subtile.contract.operations.scales import BLOCK
from subtile.runtime.linear.arrays import EIGHT_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.epilogue_scales import Scales, row_scales, scaled, token_scales
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, viewed
from subtile.runtime.operands import element_of
from subtile.runtime.views import View
from subtile.target import ELEMENTS


class ChannelScaledWeight(Weight):
    kind = "channel"
    row_step = 1

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return arrays["w"].dtype.name in ("int8", *EIGHT_BIT_FLOATS)

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        arrays.refuse("zero", "w")
        w, format = arrays.row_major("w"), Format(cls.kind, element_of("w", arrays["w"].dtype))
        if "scale" not in arrays:
            return Packed(format, w)
        scale, rows = row_scales(arrays, "scale"), w.shape[-2]
        is_uniform = scale.shape[2] == 1
        if is_uniform and isinstance(scale.memory, np.ndarray):  # as a vector, it suits more kernels
            scale = View.of(scale.memory.repeat(rows, axis=2))
        return Packed(format._replace(is_uniform=is_uniform), w, scale)

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        values = viewed(w, ELEMENTS[format.element].numpy).float()
        return values if scale is None else (values * viewed(scale, "float32").mT).reshape(w.shape)

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        lengths = (self.rows, 1) if self.format.is_uniform else (self.rows,)
        return [None, *((batch, 1, length) for batch in (1, self.batch) for length in lengths)]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x = self._tokens(arrays, tokens, *self.format.wide_types, self.dtype.name)
        if arrays["x"].dtype != self.dtype:
            arrays.refuse("scale_x", "x")
        of_w: Scales | float = 1.0
        if own := self.packed.scale:
            of_w = Scales(self._scales(0), self.format.is_uniform, own.shape[2] == self.rows)
        types = {"a": self.format.element, "b": element_of("x", arrays["x"].dtype)}
        products = scaled(Product(types, {"a": self._a, "b": x}), of_w, token_scales(arrays, tokens))
        if self._is_one_block() and "scale_x" in arrays and prod(arrays["scale_x"].shape) == tokens:
            of_x = arrays.vectors("scale_x")._replace(ld=1)
            blocks = {"a": self._a, BLOCK_A.name: self._scales(1), "b": x, BLOCK_B.name: of_x}
            products.append(Product(types | {"scale": BLOCK}, blocks))
        return products

    def _is_one_block(self) -> bool:
        """Tell whether a block-scaled kernel computes the same, as it does for a small fp8 weight."""
        is_float = self.dtype.name in EIGHT_BIT_FLOATS
        return is_float and self.format.is_uniform and self.k == BLOCK_SIDE and self.rows <= BLOCK_SIDE
