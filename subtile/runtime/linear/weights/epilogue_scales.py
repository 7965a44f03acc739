"""The f32 scales that the epilogue applies: one of a weight or of each of its rows, and the same of x."""

from math import prod
from typing import NamedTuple

import numpy as np

from subtile.contract.keys import ANY
from subtile.runtime.call import Tensor
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import Product
from subtile.runtime.views import View


class Scales(NamedTuple):
    tensor: Tensor
    is_uniform: bool  # one value serves all
    is_vector: bool  # memory holds a value for each, even if they are all the same


def row_scales(arrays: Arrays, name: str) -> View:
    """Check scales for all of `w`, for each expert or for each row, and shape them (batch, 1, 1 or rows)."""
    *experts, rows, _ = arrays["w"].shape
    for_all, for_each = [(), (1,), (1, 1)], [(*experts,), (*experts, 1), (*experts, 1, 1)]
    for_rows = [(*experts, rows), (*experts, rows, 1)]
    meaning = f"one value{' for each expert' * len(experts)}, or one for each row: {for_rows[0]}"
    given = arrays.floats(name, for_all + for_each + for_rows, meaning)
    batch = 1 if given.shape in for_all else prod(experts)
    return arrays.row_major(name, (batch, 1, 1 if prod(given.shape) == batch else rows))


def token_scales(arrays: Arrays, tokens: int) -> Scales | float:
    """Check `scale_x`. One value on the host is a number, which needs no copy to the GPU."""
    if "scale_x" not in arrays:
        return 1.0
    leading = arrays["x"].shape[:-1]
    shapes = [(), (1,), (1, 1), (tokens,), (tokens, 1), leading, (*leading, 1)]
    given = arrays.floats("scale_x", shapes, f"one value, or one for each of {tokens} tokens")
    if prod(given.shape) == 1 and isinstance(given.memory, np.ndarray):
        return float(given.memory.item())
    return Scales(arrays.vectors("scale_x"), prod(given.shape) == 1, prod(given.shape) == tokens)


def scaled(plain: Product, of_w: Scales | float, of_x: Scales | float) -> list[Product]:
    """List the ways to apply both to a product."""
    scales = {name: each for name, each in (("a", of_w), ("b", of_x)) if isinstance(each, Scales)}
    alpha = prod(each for each in (plain.alpha, of_w, of_x) if not isinstance(each, Scales))
    tensors = {**plain.tensors, **{f"scale_{name}": each.tensor for name, each in scales.items()}}
    numbers = {**plain.numbers, **{f"step_scale_{name}": int(x.is_vector) for name, x in scales.items()}}
    is_uniform = all(each.is_uniform for each in scales.values())

    def product(scale: str) -> Product:
        return Product({**plain.keys, "scale": scale}, tensors, numbers, alpha)

    if not scales:
        return [product("none")]
    if any(each.tensor.batch_stride for each in scales.values()):
        return [product(ANY)]
    if all(each.is_vector for each in scales.values()):
        return [product("scalar" if is_uniform else "vector")]
    as_scalars = product("scalar")._replace(fits=lambda solution: solution.epilogue.scale != "vector")
    return [product(ANY), *[as_scalars] * is_uniform]
