"""8-bit elements with one f32 scale, or one for each row. The epilogue applies it, and that of x."""

from math import prod
from typing import NamedTuple

import numpy as np

from subtile.contract.solution import ANY
from subtile.runtime.call import Tensor
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import EIGHT_BIT_FLOATS, SIXTEEN_BIT_FLOATS, Product, Weight
from subtile.runtime.operands import element_of


class _Scales(NamedTuple):
    tensor: Tensor
    is_uniform: bool  # one value serves all
    is_vector: bool  # memory holds a value for each, even if they are all the same


class ChannelScaledWeight(Weight):
    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return arrays["w"].dtype.name in ("int8", *EIGHT_BIT_FLOATS)

    def _store(self, arrays: Arrays) -> None:
        self._refuse(arrays, "zero")
        self._scales = self._of_weight(arrays) if "scale" in arrays else None
        self._a = self._matrices(arrays, "w")

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x = self._tokens(arrays, tokens, *SIXTEEN_BIT_FLOATS, self.dtype.name)
        if arrays["x"].dtype != self.dtype:
            self._refuse(arrays, "scale_x", "x")
        scales, alpha = {"a": self._scales} if self._scales else {}, 1.0
        if "scale_x" in arrays:
            leading = arrays["x"].shape[:-1]
            shapes = [(), (1,), (1, 1), (tokens,), (tokens, 1), leading, (*leading, 1)]
            given = arrays.floats("scale_x", shapes, f"one value, or one for each of {tokens} tokens")
            if prod(given.shape) != 1 or not isinstance(given.memory, np.ndarray):
                is_one = prod(given.shape) == 1
                scales["b"] = _Scales(arrays.vectors("scale_x"), is_one, not is_one)
            else:  # as an argument, it needs no copy to the GPU
                alpha = given.memory.item()
        types = {"a": element_of("w", self.dtype), "b": element_of("x", arrays["x"].dtype)}
        tensors = {"a": self._a, "b": x} | {f"scale_{name}": each.tensor for name, each in scales.items()}
        steps = {f"step_scale_{name}": int(each.is_vector) for name, each in scales.items()}

        def product(scale: str) -> Product:
            return Product(types | {"scale": scale}, tensors, steps, alpha)

        if not scales:
            return [product("none")]
        if any(each.tensor.batch_stride for each in scales.values()):
            return [product(ANY)]
        is_uniform = all(each.is_uniform for each in scales.values())
        if all(each.is_vector for each in scales.values()):
            return [product("scalar" if is_uniform else "vector")]
        as_scalars = product("scalar")._replace(fits=lambda solution: solution.scale != "vector")
        return [product(ANY), *[as_scalars] * is_uniform]

    def _of_weight(self, arrays: Arrays) -> _Scales:
        experts = self.shape[:-2]
        for_all, for_each = [(), (1,), (1, 1)], [experts, (*experts, 1), (*experts, 1, 1)]
        for_rows = [(*experts, self.rows), (*experts, self.rows, 1)]
        meaning = f"one value{' for each expert' * len(experts)}, or one for each row: {for_rows[0]}"
        given = arrays.floats("scale", for_all + for_each + for_rows, meaning)
        batch = 1 if given.shape in for_all else self.batch
        is_uniform = prod(given.shape) == batch
        if not isinstance(given.memory, np.ndarray):
            shared = self._shared(arrays, "scale", arrays.vectors("scale", batch))
            return _Scales(shared, is_uniform, not is_uniform)
        values = np.empty((batch, 1, self.rows), np.float32)
        values[...] = given.memory.reshape(batch, 1, 1 if is_uniform else self.rows)
        return _Scales(self._kept(arrays, values)._replace(ld=0), is_uniform, True)
