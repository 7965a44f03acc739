"""Integers of 4 or 8 bits, with a scale and perhaps a zero point for each group along K."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from subtile.base.rounding import ceil_div
from subtile.contract import formats
from subtile.contract.formats import (
    GROUP_SHIFT,
    GROUPS_A,
    LARGE_GROUP,
    NIBBLE_ORDER,
    SMALLEST_GROUP,
    ZERO_BITS,
)
from subtile.contract.scale_range import scale_shift
from subtile.runtime.call import Array
from subtile.runtime.linear.arrays import EIGHT_BIT_FLOATS, SIXTEEN_BIT_FLOATS, Arrays
from subtile.runtime.linear.nibble_order import NibbleOrder
from subtile.runtime.linear.weights.epilogue_scales import scaled, token_scales
from subtile.runtime.linear.weights.weight import Format, Packed, Product, Weight, in_order, nibbles, viewed
from subtile.runtime.operands import element_of, laid_out
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View, view
from subtile.target import ELEMENTS

GROUPS = (16, 32, 64, 128)
K_STEP = 8
_EXACT_IN_FP8 = 16  # the largest zero point whose differences from the codes all are


class _Codes(NamedTuple):
    element: str
    offset: int  # that makes them unsigned
    zero_type: str


_CODES = {
    "int4": _Codes("u4", 8, "uint4"),
    "uint4": _Codes("u4", 0, "uint4"),
    "int32": _Codes("u4", 0, "uint4"),  # eight to a word, lowest first
    "int8": _Codes("u8", 128, "int8"),
    "uint8": _Codes("u8", 0, "uint8"),
}


class Int4Weight(Weight):
    kind = "int4"
    row_step = 16

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        w = arrays["w"]
        if w.dtype.name != "int8" or "zero" in arrays:
            return w.dtype.name in _CODES
        return "scale" in arrays and len(shape := arrays["scale"].shape) == len(w.shape) and shape[-1] > 1

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        w = arrays["w"]
        element, offset, zero_type = _CODES[w.dtype.name]
        scale = arrays.typed("scale", SIXTEEN_BIT_FLOATS, w.dtype)
        *rows, k = (*w.shape[:-1], 8 * w.shape[-1]) if w.dtype == np.int32 else arrays.whole_blocks(K_STEP)
        groups = {(*rows, ceil_div(k, group)): group for group in GROUPS}
        arrays.shaped(
            "scale", list(groups), f"for groups of {' or '.join(map(str, groups.values()))} along K"
        )
        zeros = np.full((), offset, np.uint8)
        if "zero" in arrays:
            arrays.shaped("zero", [scale.shape], "like scale")
            arrays.typed("zero", (zero_type,), w.dtype)
            zeros = zeros + (arrays.on_host("zero").view(np.uint8) & (1 << ELEMENTS[element].bits) - 1)
        format, words = grouped_scales(
            element, arrays.on_host("scale"), zeros, k, groups[scale.shape], target
        )
        if w.dtype == np.int32:
            return Packed(format, _packed_words(arrays), words)
        codes = arrays.on_host("w").view(np.uint8) + np.uint8(offset)
        return Packed(format, View.of(formats.pack_u4(codes) if element == "u4" else codes), words)

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        codes = viewed(w, "uint8")
        if format.element == "u4":
            places = [NIBBLE_ORDER.index(k) for k in range(8)]
            codes = nibbles(w).unflatten(-1, (-1, 8))[..., places].flatten(-2)
        k = codes.shape[-1]
        group = _group_size(codes.shape[-2], k, scale.shape[2])
        words = in_order(GROUPS_A, scale, codes.shape, group)
        scales = viewed(words.short(), format.wide_types[0]).float() * 2.0**-format.shift
        zeros = (words >> 16 & 0xFFFF) - ZERO_BITS
        zeros, scales = (x.expand(*x.shape[:-1], group).flatten(-2)[..., :k] for x in (zeros, scales))
        return (codes.float() - zeros) * scales

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        return [(self.batch, 1, GROUPS_A.layout(self.rows, self.k, group).size) for group in GROUPS]

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        [wide], dtype = self.format.wide_types, arrays["x"].dtype
        if dtype.name not in (wide, "int8", *EIGHT_BIT_FLOATS):
            raise InvalidArgument(f"x must be {wide}, like the scale of w, or of 8 bits, not {dtype}")
        assert self.packed.scale
        group = _group_size(self.rows, self.k, self.packed.scale.shape[2])
        keys = {"a": self.format.element, "b": element_of("x", dtype)} | group_keys(
            self.format.element, group, self.k
        )
        if dtype.name == wide:
            arrays.refuse("scale_x", "x")
        else:
            keys["compute"] = element_of("scale", np.dtype(wide))
            keys["large_groups"] = keys["large_groups"] and (
                dtype == np.int8 or not self.format.has_high_zeros
            )
        x, words = self._tokens(arrays, tokens, dtype.name), self._scales(ceil_div(self.k, group))
        tensors, numbers = {"a": self._a, GROUPS_A.name: words, "b": x}, {GROUP_SHIFT: group.bit_length() - 1}
        plain = Product(keys, tensors, numbers, 2.0**-self.format.shift)
        return scaled(plain, 1.0, token_scales(arrays, tokens))


def group_keys(element: str, group: int, k: int) -> dict[str, Any]:
    """Give the keys of the kernels for these groups."""
    is_small = group < SMALLEST_GROUP or k % SMALLEST_GROUP > 0
    return {
        "small_groups": is_small,
        "large_groups": element == "u4" and group >= LARGE_GROUP and not is_small,
    }


def grouped_scales(
    element: str, scales: Array, zeros: Array, k: int, group: int, target: str
) -> tuple[Format, View]:
    """Pack 16-bit scales of (..., rows, groups) with the zero points of unsigned codes."""
    if shift := scale_shift(element, element_of("scale", scales.dtype), target, scales):
        scales = np.ldexp(scales.astype(np.float64), shift).astype(scales.dtype)
    has_high_zeros = element == "u4" and bool((zeros > _EXACT_IN_FP8).any())
    format = Format(
        Int4Weight.kind, element, (scales.dtype.name,), shift, target, has_high_zeros=has_high_zeros
    )
    return format, laid_out(GROUPS_A, formats.group_words(scales, zeros), k, group)


def _packed_words(arrays: Arrays) -> View:
    *rows, words = arrays["w"].shape
    order = NibbleOrder(np.arange(prod(rows)), np.arange(8 * words))
    if arrays.pack_int4 and order.suits_gpu(arrays["w"]):
        packed = view("w", arrays.pack_int4(arrays.given["w"], order), arrays.stream)
    else:
        packed = View.of(order.pack(arrays.on_host("w").reshape(prod(rows), words)))
    return packed.reshaped((*rows, 4 * words)) or packed


def _group_size(rows: int, k: int, words: int) -> int:
    """Work out the size of a matrix's groups from the number of its packed scales."""
    return max(size for size in GROUPS if GROUPS_A.layout(rows, k, size).size == words)
