"""8-bit elements with one f32 scale, or one for each row. The epilogue applies it, and that of x."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from subtile.contract.formats import BLOCK_A, BLOCK_B, BLOCK_SIDE
from subtile.contract.keys import ANY
from subtile.contract.operations.scales import BLOCK
from subtile.runtime.call import Tensor
from subtile.runtime.linear.arrays import EIGHT_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, viewed
from subtile.runtime.operands import element_of
from subtile.runtime.views import View
from subtile.target import ELEMENTS


class _Scales(NamedTuple):
    tensor: Tensor
    is_uniform: bool  # one value serves all
    is_vector: bool  # memory holds a value for each, even if they are all the same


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
        experts, rows = w.shape[:-2], w.shape[-2]
        for_all, for_each = [(), (1,), (1, 1)], [experts, (*experts, 1), (*experts, 1, 1)]
        for_rows = [(*experts, rows), (*experts, rows, 1)]
        meaning = f"one value{' for each expert' * len(experts)}, or one for each row: {for_rows[0]}"
        given = arrays.floats("scale", for_all + for_each + for_rows, meaning)
        batch = 1 if given.shape in for_all else prod(experts)
        is_uniform = prod(given.shape) == batch
        scale = arrays.row_major("scale", (batch, 1, 1 if is_uniform else rows))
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
        scales, alpha = {}, 1.0
        if own := self.packed.scale:
            scales["a"] = _Scales(self._scales(0), self.format.is_uniform, own.shape[2] == self.rows)
        if "scale_x" in arrays:
            leading = arrays["x"].shape[:-1]
            shapes = [(), (1,), (1, 1), (tokens,), (tokens, 1), leading, (*leading, 1)]
            given = arrays.floats("scale_x", shapes, f"one value, or one for each of {tokens} tokens")
            if prod(given.shape) != 1 or not isinstance(given.memory, np.ndarray):
                is_one = prod(given.shape) == 1
                scales["b"] = _Scales(arrays.vectors("scale_x"), is_one, prod(given.shape) == tokens)
            else:  # as an argument, it needs no copy to the GPU
                alpha = given.memory.item()
        types = {"a": self.format.element, "b": element_of("x", arrays["x"].dtype)}
        tensors = {"a": self._a, "b": x} | {f"scale_{name}": each.tensor for name, each in scales.items()}
        steps = {f"step_scale_{name}": int(each.is_vector) for name, each in scales.items()}
        is_uniform = all(each.is_uniform for each in scales.values())

        def product(scale: str) -> Product:
            return Product(types | {"scale": scale}, tensors, steps, alpha)

        if not scales:
            products = [product("none")]
        elif any(each.tensor.batch_stride for each in scales.values()):
            products = [product(ANY)]
        elif all(each.is_vector for each in scales.values()):
            products = [product("scalar" if is_uniform else "vector")]
        else:
            as_scalars = product("scalar")._replace(fits=lambda solution: solution.epilogue.scale != "vector")
            products = [product(ANY), *[as_scalars] * is_uniform]
        if self._is_one_block() and "scale_x" in arrays and prod(arrays["scale_x"].shape) == tokens:
            of_x = arrays.vectors("scale_x")._replace(ld=1)
            blocks = {"a": self._a, BLOCK_A.name: self._scales(1), "b": x, BLOCK_B.name: of_x}
            products.append(Product(types | {"scale": BLOCK}, blocks))
        return products

    def _is_one_block(self) -> bool:
        """Tell whether a block-scaled kernel computes the same, as it does for a small fp8 weight."""
        is_float = self.dtype.name in EIGHT_BIT_FLOATS
        return is_float and self.format.is_uniform and self.k == BLOCK_SIDE and self.rows <= BLOCK_SIDE
