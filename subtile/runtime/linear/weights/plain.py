"""Floats of 16 or 32 bits, multiplied by their own type."""

from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import Product, Weight
from subtile.runtime.operands import element_of


class PlainWeight(Weight):
    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return arrays["w"].dtype.name in ("bfloat16", "float16", "float32")

    def _store(self, arrays: Arrays) -> None:
        self._refuse(arrays, "scale")
        self._refuse(arrays, "zero")
        self._a = self._matrices(arrays, "w")

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x, element = self._tokens(arrays, tokens, self.dtype.name), element_of("w", self.dtype)
        self._refuse(arrays, "scale_x", "x")
        return [Product({"a": element, "b": element}, {"a": self._a, "b": x})]
