"""A call's own plain weight whose columns are contiguous, as GPT-2's are, and any in a backward pass."""

from subtile.runtime.call import Tensor
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights import Format, Packed, Product
from subtile.runtime.linear.weights.plain import PlainWeight
from subtile.runtime.operands import element_of
from subtile.runtime.views import View


class TransposedWeight(PlainWeight):
    """A weight that kernels of layout NN read where it lies. With NT they read a transposed x so too."""

    def __init__(self, arrays: Arrays, takes_transposed_x: bool) -> None:
        super().__init__(Packed(Format(self.kind, element_of("w", arrays["w"].dtype)), arrays["w"]))
        self._takes_transposed_x = takes_transposed_x

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return super().takes(arrays) and _as_columns(arrays["w"]) is not None

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        x = arrays.typed("x", (self.dtype.name,), self.dtype)
        arrays.refuse("scale_x", "x")
        columns = _as_columns(x) if self._takes_transposed_x and len(x.shape) == 2 else None
        keys = {"a": self.format.element, "b": self.format.element, "layout": "NT" if columns else "NN"}
        return [Product(keys, {"a": self._a, "b": columns or self._tokens(arrays, tokens, self.dtype.name)})]

    def _placed(self, name: str, array: View, stream: int) -> Tensor:
        return super()._placed(name, array.batched().transposed(), stream)


def _as_columns(array: View) -> Tensor | None:
    """Describe matrices to a kernel, if their columns are contiguous and their rows are not."""
    if len(array.shape) not in (2, 3) or array.batched().as_rows():
        return None
    return array.batched().transposed().as_rows()
