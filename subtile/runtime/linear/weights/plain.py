"""Floats of 16 or 32 bits, multiplied by their own type."""

from typing import Any

from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, viewed
from subtile.runtime.operands import element_of
from subtile.target import ELEMENTS


class PlainWeight(Weight):
    kind = "plain"

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return arrays["w"].dtype.name in ("bfloat16", "float16", "float32")

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        arrays.refuse("scale", "w")
        arrays.refuse("zero", "w")
        return Packed(Format(cls.kind, element_of("w", arrays["w"].dtype)), arrays.row_major("w"))

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        return viewed(w, ELEMENTS[format.element].numpy).float()

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        return [None]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x, element = self._tokens(arrays, tokens, self.dtype.name), self.format.element
        arrays.refuse("scale_x", "x")
        return [Product({"a": element, "b": element}, {"a": self._a, "b": x})]
