"""8-bit floats with an f32 scale for each block of 128x128, as DeepSeek has them."""

from typing import Any

import numpy as np

from subtile.base.rounding import ceil_div
from subtile.contract.formats import BLOCK_A, BLOCK_B, BLOCK_SIDE
from subtile.contract.operations.scales import BLOCK
from subtile.runtime.linear.arrays import EIGHT_BIT_FLOATS, SIXTEEN_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, viewed, widened, widenings
from subtile.runtime.operands import element_of
from subtile.runtime.views import View
from subtile.target import ELEMENTS, TARGETS

K_STEP = 16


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
        blocks, dtype = _blocks(arrays.whole_blocks(K_STEP)), arrays["w"].dtype
        arrays.shaped("scale", [blocks], f"one for each block of {BLOCK_SIDE}x{BLOCK_SIDE}")
        arrays.typed("scale", ("float32",), dtype)
        scale = arrays.row_major("scale").batched()
        format = Format(cls.kind, element_of("w", dtype), SIXTEEN_BIT_FLOATS[:1])
        if isinstance(scale.memory, np.ndarray) and target:  # what is shared on a GPU may change
            shifted = widened(format, target, scale.memory)
            # Where 8-bit inputs multiply, a shift would only cost their kernels a factor.
            if not shifted.shift or format.element not in TARGETS[target].elements:
                format, scale = shifted, View.of(np.ldexp(scale.memory, shifted.shift))
        return Packed(format, arrays.row_major("w"), scale)

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        scales = viewed(scale, "float32").repeat_interleave(BLOCK_SIDE, 1).repeat_interleave(BLOCK_SIDE, 2)
        scales = scales[:, : w.shape[-2], : w.shape[-1]].reshape(w.shape) * 2.0**-format.shift
        return viewed(w, ELEMENTS[format.element].numpy).float() * scales

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        return [_blocks((self.batch, self.rows, self.k))]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        assert self._scale
        x = self._tokens(arrays, tokens, *SIXTEEN_BIT_FLOATS, self.dtype.name)
        keys = {"a": self.format.element, "b": element_of("x", arrays["x"].dtype), "scale": BLOCK}
        tensors, alpha = {"a": self._a, BLOCK_A.name: self._scale, "b": x}, 2.0**-self.format.shift
        if arrays["x"].dtype != self.dtype:
            self._check_wide(arrays)
            return [Product(keys, tensors, alpha=alpha)]
        tensors[BLOCK_B.name] = self._block_scales(arrays, tokens, "float32", BLOCK_SIDE)
        return widenings([Product(keys, tensors, alpha=alpha)])


def _blocks(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-2], *(ceil_div(size, BLOCK_SIDE) for size in shape[-2:]))
