"""4-bit integers, with a scale and perhaps a zero point for each group along K."""

import numpy as np

from subtile.contract.formats import GROUP_SHIFT, GROUPS_A, LARGE_GROUP, SIGNED_ZERO, group_words, pack_u4
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights.weight import SIXTEEN_BIT_FLOATS, Product, Weight
from subtile.runtime.operands import element_of
from subtile.runtime.problem import InvalidArgument

GROUPS = (32, 64, 128)


class Int4Weight(Weight):
    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        return arrays["w"].dtype.name in ("int4", "uint4")

    def _store(self, arrays: Arrays) -> None:
        scale = self._require(arrays, "scale", SIXTEEN_BIT_FLOATS)
        self._require_k(GROUPS[0])
        sizes = {(*self.shape[:-1], self.k // size): size for size in GROUPS if self.k % size == 0}
        arrays.shaped("scale", list(sizes), f"for groups of {' or '.join(map(str, sizes.values()))} along K")
        self._group, self._x_type = sizes[scale.shape], scale.dtype
        offset = np.uint8(SIGNED_ZERO if self.dtype.name == "int4" else 0)
        zeros = np.full((), offset)
        if "zero" in arrays:
            arrays.shaped("zero", [scale.shape], "like scale")
            self._require(arrays, "zero", ("uint4",))
            zeros = (self._on_host(arrays["zero"], arrays.stream).view(np.uint8) & 0xF) + offset
        codes = self._on_host(arrays["w"], arrays.stream).view(np.uint8) + offset
        words = group_words(self._on_host(arrays["scale"], arrays.stream), zeros)
        self._tensors = {
            "a": self._kept(arrays, pack_u4(codes), 2),
            GROUPS_A.name: self._laid_out(arrays, GROUPS_A, words, self._group),
        }

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        if arrays["x"].dtype != self._x_type:
            raise InvalidArgument(f"x must be {self._x_type}, like the scale of w, not {arrays['x'].dtype}")
        x = self._tokens(arrays, tokens, self._x_type.name)
        self._refuse(arrays, "scale_x", "x")
        keys = {"a": "u4", "b": element_of("x", self._x_type), "large_groups": self._group >= LARGE_GROUP}
        return [Product(keys, self._tensors | {"b": x}, {GROUP_SHIFT: self._group.bit_length() - 1})]
