"""What every format of weight has, and what it must answer."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from subtile.contract.formats import ScaleArray
from subtile.contract.kernel import Tiling
from subtile.contract.solution import Solution
from subtile.contract.tiled import operand_layout
from subtile.runtime.call import Array, Device, DeviceMemory, Resident, Tensor
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.operands import tiled_bytes
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View
from subtile.target import ELEMENTS

SIXTEEN_BIT_FLOATS = ("bfloat16", "float16")
EIGHT_BIT_FLOATS = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")


class Product(NamedTuple):
    """One way to put `x @ w.T` to a kernel."""

    keys: Mapping[str, Any]  # of a `ProblemType`: `a`, `b` and any others that the format needs
    tensors: Mapping[str, Tensor]  # by the ABI's names. Experts are the batch axis of the weight's
    numbers: Mapping[str, float] = {}
    alpha: float = 1.0
    fits: Callable[[Solution], bool] = lambda solution: True  # for what the keys cannot say


class Weight:
    """A weight from `Library.prepare_weight`, to be passed to `Library.linear` any number of times."""

    def __init__(self, arrays: Arrays, device: Device | None) -> None:
        """`arrays` has `w`, and perhaps `scale` and `zero`. Without a device, it lasts for one call."""
        self.shape, self.dtype = arrays["w"].unpacked_shape, arrays["w"].unpacked_dtype
        self.experts = self.shape[0] if len(self.shape) == 3 else None
        self.rows, self.k = self.shape[-2:]
        self.memories: list[Resident | DeviceMemory] = []  # all that a kernel reads of a prepared weight
        self.shared: dict[str, View] = {}  # the caller's arrays among them
        self.prefers_tiled = False
        self._device = device
        self._tiled: dict[Tiling, Tensor] = {}
        self._store(arrays)
        # Weights with the same signature differ only in their addresses.
        self.signature = repr([(name, *each[1:], each.on_host) for name, each in arrays.views.items()])

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        """Whether the weight is of this format, rightly or not: `_store` says what is wrong with it."""
        raise NotImplementedError

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        """Checks `x` and `scale_x`. The first product that some kernel computes is taken."""
        raise NotImplementedError

    def tiled(self, product: Product, tiling: Tiling, arrays: Arrays) -> Product:
        """With its elements in the order of a `tiled_a` kernel. Each order is made once, and kept."""
        if tiling not in self._tiled:
            bits, layout = ELEMENTS[product.keys["a"]].bits, operand_layout(tiling, self.rows, self.k)
            order, rows = (
                tiled_bytes(tiling, self.rows, self.k, bits),
                self._bytes(product.tensors["a"], bits, arrays),
            )
            packed = np.empty((self.batch, 1, order.size), np.uint8)
            for place, matrix in zip(packed, rows, strict=True):
                place[0] = order.pack(matrix)
            self._tiled[tiling] = self._kept(arrays, packed, 8 / bits)._replace(ld=layout.padded_shape[1])
            self.signature += repr(tiling)
        return product._replace(tensors={**product.tensors, "a": self._tiled[tiling]})

    def _bytes(self, elements: Tensor, bits: int, arrays: Arrays) -> Array:
        if isinstance(elements.memory, DeviceMemory):
            return np.ascontiguousarray(self._on_host(self.shared["w"], arrays.stream)).view(np.uint8)
        stored = elements.memory.array if isinstance(elements.memory, Resident) else np.empty(0)
        return stored.view(np.uint8).reshape(self.batch, self.rows, self.k * bits // 8)

    def _store(self, arrays: Arrays) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<subtile weight of {self.dtype}, {self.shape}>"

    @property
    def is_prepared(self) -> bool:
        return self._device is not None

    @property
    def batch(self) -> int:
        return 1 if self.experts is None else self.experts

    def _matrices(self, arrays: Arrays, name: str) -> Tensor:
        """One of the given arrays, as it is. The GPU's memory is shared, and the host's is copied."""
        given = arrays[name]
        shape = self.batch, given.shape[-2], given.shape[-1]
        if self._device and isinstance(given.memory, np.ndarray):
            return self._kept(arrays, given.memory.reshape(shape).copy(), given.per_item)
        return in_elements(self._shared(arrays, name, arrays.rows(name, shape)), given.per_item)

    def _shared(self, arrays: Arrays, name: str, tensor: Tensor) -> Tensor:
        if self._device and isinstance(tensor.memory, DeviceMemory):
            self.memories.append(tensor.memory)
            self.shared[name] = arrays[name]
        return tensor

    def _kept(self, arrays: Arrays, matrices: Array, per_item: float = 1) -> Tensor:
        """An array of (batch, rows, length) that nothing else holds. Each item packs `per_item` elements."""
        batch, rows, length = matrices.shape
        tensor = in_elements(Tensor(None, max(length, 1), rows * length if batch > 1 else 0), per_item)
        if not matrices.size:
            return tensor
        assert self._device, "only a prepared weight has arrays of its own"
        self.memories.append(memory := Resident(matrices))
        self._device.keep(memory, arrays.stream)
        return tensor._replace(memory=memory)

    def _laid_out(self, arrays: Arrays, kind: ScaleArray, items: Array, group: int | None = None) -> Tensor:
        """Scales of (batch, rows, groups), in the order that the loops read them."""
        layout = kind.layout(self.rows, self.k, group)
        packed = np.empty((self.batch, 1, layout.size), items.dtype)
        for place, matrix in zip(packed, items, strict=True):
            place[0] = layout.pack(matrix)
        return self._kept(arrays, packed)._replace(ld=layout.padded_shape[1])

    def _on_host(self, given: View, stream: int) -> Array:
        """As (batch, rows, length), to be repacked."""
        assert self._device, "only a prepared weight is repacked"
        array = given.memory if isinstance(given.memory, np.ndarray) else None
        if array is None:
            array = self._device.download(given.outline(), stream).view(given.dtype)
        return array.reshape(self.batch, *given.shape[-2:])

    def _require(self, arrays: Arrays, name: str, types: tuple[str, ...]) -> View:
        if name not in arrays:
            where = ", which prepare_weight takes" if name == "scale" else ""
            raise InvalidArgument(f"w is {self.dtype}, so it needs {name}{where}")
        if (found := arrays[name].unpacked_dtype).name not in types:
            raise InvalidArgument(
                f"{name} must be {' or '.join(types)} for this w of {self.dtype}, not {found}"
            )
        return arrays[name]

    def _require_k(self, multiple: int) -> None:
        if self.k % multiple:
            raise InvalidArgument(
                f"w is {self.shape}, but with such scales its K must be a multiple of {multiple}"
            )

    def _refuse(self, arrays: Arrays, name: str, cause: str = "w") -> None:
        if name in arrays:
            dtype = self.dtype if cause == "w" else arrays[cause].dtype
            raise InvalidArgument(f"{name} must be None when {cause} is {dtype}")

    def _tokens(self, arrays: Arrays, tokens: int, *types: str) -> Tensor:
        """x, which must have one of these types."""
        x = self._require(arrays, "x", types)
        return in_elements(arrays.rows("x", (1, tokens, x.shape[-1])), x.per_item)

    def _block_scales(self, arrays: Arrays, tokens: int, type_name: str, block: int) -> Tensor:
        """`scale_x`, with one for each `block` of a token's K."""
        if "scale_x" not in arrays:
            raise InvalidArgument(f"x is {arrays['x'].unpacked_dtype}, so it needs scale_x")
        blocks = self.k // block
        shapes = [(tokens, blocks), (*arrays["x"].shape[:-1], blocks)]
        arrays.shaped("scale_x", shapes, f"one for each {block} elements of a token")
        self._require(arrays, "scale_x", (type_name,))
        return arrays.rows("scale_x", (1, tokens, blocks))


def in_elements(tensor: Tensor, per_item: float) -> Tensor:
    return Tensor(tensor.memory, round(tensor.ld * per_item), round(tensor.batch_stride * per_item))
