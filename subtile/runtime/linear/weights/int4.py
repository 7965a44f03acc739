"""4-bit integers, with a scale and perhaps a zero point for each group along K."""

from typing import Any

import numpy as np

from subtile.contract import formats
from subtile.contract.formats import GROUP_SHIFT, GROUPS_A, LARGE_GROUP, NIBBLE_ORDER, SIGNED_ZERO, ZERO_BITS
from subtile.contract.scale_range import scale_shift
from subtile.runtime.linear.arrays import SIXTEEN_BIT_FLOATS, Arrays
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, in_order, nibbles, viewed
from subtile.runtime.operands import element_of, laid_out
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View

GROUPS = (32, 64, 128)


class Int4Weight(Weight):
    kind = "int4"
    row_step = 16

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return arrays["w"].dtype.name in ("int4", "uint4")

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        dtype = arrays["w"].dtype
        scale = arrays.typed("scale", SIXTEEN_BIT_FLOATS, dtype)
        *rows, k = arrays.whole_blocks(GROUPS[0])
        groups = {(*rows, k // group): group for group in GROUPS if k % group == 0}
        arrays.shaped(
            "scale", list(groups), f"for groups of {' or '.join(map(str, groups.values()))} along K"
        )
        offset = np.uint8(SIGNED_ZERO if dtype.name == "int4" else 0)
        zeros = np.full((), offset)
        if "zero" in arrays:
            arrays.shaped("zero", [scale.shape], "like scale")
            arrays.typed("zero", ("uint4",), dtype)
            zeros = (arrays.on_host("zero").view(np.uint8) & 0xF) + offset
        codes = formats.pack_u4(arrays.on_host("w").view(np.uint8) + offset)
        scales = arrays.on_host("scale")
        if shift := scale_shift("u4", element_of("scale", scale.dtype), target, scales):
            scales = np.ldexp(scales.astype(np.float64), shift).astype(scale.dtype)
        words = laid_out(GROUPS_A, formats.group_words(scales, zeros), k, groups[scale.shape])
        return Packed(Format(cls.kind, "u4", (scale.dtype.name,), shift, target), View.of(codes), words)

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        places = [NIBBLE_ORDER.index(k) for k in range(8)]
        codes = nibbles(w).unflatten(-1, (-1, 8))[..., places].flatten(-2)
        group = _group_size(codes.shape[-2], codes.shape[-1], scale.shape[2])
        words = in_order(GROUPS_A, scale, codes.shape, group)
        scales = viewed(words.short(), format.wide_types[0]).float() * 2.0**-format.shift
        zeros = (words >> 16 & 0xFFFF) - ZERO_BITS
        return ((codes.unflatten(-1, (-1, group)).float() - zeros) * scales).flatten(-2)

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        return [(self.batch, 1, GROUPS_A.layout(self.rows, self.k, group).size) for group in GROUPS]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        [wide] = self.format.wide_types
        if arrays["x"].dtype.name != wide:
            raise InvalidArgument(f"x must be {wide}, like the scale of w, not {arrays['x'].dtype}")
        arrays.refuse("scale_x", "x")
        assert self.packed.scale
        group = _group_size(self.rows, self.k, self.packed.scale.shape[2])
        keys = {"a": "u4", "b": element_of("x", arrays["x"].dtype), "large_groups": group >= LARGE_GROUP}
        x, words = self._tokens(arrays, tokens, wide), self._scales(self.k // group)
        tensors = {"a": self._a, GROUPS_A.name: words, "b": x}
        return [Product(keys, tensors, {GROUP_SHIFT: group.bit_length() - 1}, 2.0**-self.format.shift)]


def _group_size(rows: int, k: int, words: int) -> int:
    """Work out the size of a matrix's groups from the number of its packed scales."""
    return max(size for size in GROUPS if (k % size == 0 and GROUPS_A.layout(rows, k, size).size == words))
