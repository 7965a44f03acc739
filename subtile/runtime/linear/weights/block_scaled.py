"""8-bit floats with an f32 scale for each block of 128x128, as DeepSeek has them."""

from typing import Any

from subtile.base.rounding import ceil_div
from subtile.contract.formats import BLOCK_A, BLOCK_B, BLOCK_SIDE
from subtile.contract.operations.scales import BLOCK
from subtile.runtime.linear.arrays import EIGHT_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, viewed
from subtile.runtime.operands import element_of
from subtile.target import ELEMENTS


class BlockScaledWeight(Weight):
    kind = "block"
    row_step, joined_axis = BLOCK_SIDE, 1

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        w = arrays["w"]
        if w.dtype.name not in EIGHT_BIT_FLOATS or "scale" not in arrays:
            return False
        shape = arrays["scale"].shape
        return len(shape) == len(w.shape) and shape[-2:] not in ((1, 1), (w.shape[-2], 1))

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        arrays.refuse("zero", "w")
        blocks, dtype = _blocks(arrays.whole_blocks(BLOCK_SIDE)), arrays["w"].dtype
        arrays.shaped("scale", [blocks], f"one for each block of {BLOCK_SIDE}x{BLOCK_SIDE}")
        arrays.typed("scale", ("float32",), dtype)
        scale = arrays.row_major("scale").batched()
        return Packed(Format(cls.kind, element_of("w", dtype), ()), arrays.row_major("w"), scale)

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        scales = viewed(scale, "float32").repeat_interleave(BLOCK_SIDE, 1)[:, : w.shape[-2], :, None]
        blocks = viewed(w, ELEMENTS[format.element].numpy).float().unflatten(-1, (-1, BLOCK_SIDE))
        return (blocks * scales).reshape(w.shape)

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        return [_blocks((self.batch, self.rows, self.k))]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        assert self._scale
        x, element = self._tokens(arrays, tokens, self.dtype.name), self.format.element
        scale_x = self._block_scales(arrays, tokens, "float32", BLOCK_SIDE)
        tensors = {"a": self._a, BLOCK_A.name: self._scale, "b": x, BLOCK_B.name: scale_x}
        return [Product({"a": element, "b": element, "scale": BLOCK}, tensors)]


def _blocks(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-2], *(ceil_div(size, BLOCK_SIDE) for size in shape[-2:]))
