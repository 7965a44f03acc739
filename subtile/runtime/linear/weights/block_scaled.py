"""8-bit floats with an f32 scale for each block of 128x128, as DeepSeek has them."""

from subtile.base.rounding import ceil_div
from subtile.contract.formats import BLOCK_A, BLOCK_B, BLOCK_SIDE
from subtile.contract.solution import BLOCK
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import EIGHT_BIT_FLOATS, Product, Weight
from subtile.runtime.operands import element_of


class BlockScaledWeight(Weight):
    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        w = arrays["w"]
        if w.dtype.name not in EIGHT_BIT_FLOATS or "scale" not in arrays:
            return False
        shape = arrays["scale"].shape
        is_a_column = shape[-2:] in ((1, 1), (w.shape[-2], 1))
        return shape == _blocks(w.shape) or (len(shape) == len(w.shape) and not is_a_column)

    def _store(self, arrays: Arrays) -> None:
        self._refuse(arrays, "zero")
        self._require_k(BLOCK_SIDE)
        arrays.shaped("scale", [_blocks(self.shape)], f"one for each block of {BLOCK_SIDE}x{BLOCK_SIDE}")
        self._require(arrays, "scale", ("float32",))
        self._tensors = {"a": self._matrices(arrays, "w"), BLOCK_A.name: self._matrices(arrays, "scale")}

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x, element = self._tokens(arrays, tokens, self.dtype.name), element_of("w", self.dtype)
        tensors = {"b": x, BLOCK_B.name: self._block_scales(arrays, tokens, "float32", BLOCK_SIDE)}
        return [Product({"a": element, "b": element, "scale": BLOCK}, self._tensors | tensors)]


def _blocks(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-2], *(ceil_div(size, BLOCK_SIDE) for size in shape[-2:]))
