"""What every format of weight has, and what it must answer.

A format packs the caller's arrays into the order that kernels read. A `Weight` is made from packed arrays
alone, so they can be copied, pickled, or held by a PyTorch module and passed to an operator.
"""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from subtile.base.errors import Unsupported
from subtile.base.rounding import ceil_div
from subtile.contract.formats import ScaleArray
from subtile.contract.kernel import Tiling
from subtile.contract.scale_range import scale_shift
from subtile.contract.solution import Solution
from subtile.contract.tiled import operand_layout
from subtile.runtime.call import Array, Device, DeviceMemory, Resident, Tensor
from subtile.runtime.emulated import EmulatedDevice
from subtile.runtime.linear.arrays import SIXTEEN_BIT_FLOATS, Arrays, host_array
from subtile.runtime.operands import tiled_bytes
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View
from subtile.target import ELEMENTS, TARGETS


class Product(NamedTuple):
    """One way to put `x @ w.T` to a kernel."""

    keys: Mapping[str, Any]  # of a `ProblemType`: `a`, `b` and any others that the format needs
    tensors: Mapping[str, Tensor]  # by the ABI's names. Experts are the batch axis of the weight's
    numbers: Mapping[str, float] = {}
    alpha: float = 1.0
    fits: Callable[[Solution], bool] = lambda solution: True  # for what the keys cannot say


class Format(NamedTuple):
    """All that a kernel must know of packed arrays, besides their shapes."""

    kind: str  # the `kind` of a subclass of `Weight`
    element: str  # as a spec spells it
    wide_types: tuple[str, ...] = SIXTEEN_BIT_FLOATS  # the 16-bit types that x may have
    shift: int = 0  # the stored scales are 2 ** shift times the true ones
    target: str = ""  # for whose range of 16-bit values the shift was chosen
    is_uniform: bool = False  # all rows of a matrix have the same scale
    has_high_zeros: bool = False  # some `code - zero` may be no fp8
    factor: float | None = 1.0  # of all the values, unless the packed scales have one for each row


class Packed(NamedTuple):
    """A weight as kernels read it. Rows are contiguous, and only the width of their items matters."""

    format: Format
    w: View  # (N, items), or (E, N, items)
    scale: View | None = None  # (batch, rows, items)

    def map(self, change: Callable[[View], View]) -> "Packed":
        return Packed(self.format, change(self.w), self.scale and change(self.scale))


class Weight:
    """A weight from `Library.prepare_weight`, to be passed to `Library.linear` any number of times."""

    kind: str
    # Matrices whose rows are a multiple of this become one when their packed arrays are laid end to end.
    row_step = 0  # never
    joined_axis = 2  # of the scales

    def __init__(self, packed: Packed, device: Device | None = None, stream: int = 0) -> None:
        """Describe packed arrays. With a device it takes over the host's; without, it lasts for one call."""
        self.packed, self.format, self._device = packed, packed.format, device
        element = ELEMENTS[self.format.element]
        *experts, self.rows, items = packed.w.shape
        self.k = items * packed.w.dtype.itemsize * 8 // element.bits
        self.shape, self.dtype = (*experts, self.rows, self.k), np.dtype(element.numpy)
        self.experts = experts[0] if experts else None
        self.memories: list[Resident | DeviceMemory] = []  # all that a kernel reads of a prepared weight
        self.shared: dict[str, View] = {}  # the caller's arrays among them
        self.sources: dict[str, Any] = {}  # the PyTorch tensors that it was made from, if they need gradients
        self.prefers_tiled = False
        self._tiled: dict[Tiling, Tensor] = {}
        if (found := packed.scale and packed.scale.shape) not in self._scale_shapes():
            raise InvalidArgument(f"packed scales of {found} do not go with a w of {self.shape}")
        self._a = self._placed("w", packed.w, stream).in_elements(packed.w.dtype.itemsize * 8 / element.bits)
        self._scale = packed.scale and self._placed("scale", packed.scale, stream)
        # Weights with the same signature differ only in their addresses.
        self.signature = repr([self.format, *(each and (*each[1:], each.on_host) for each in packed[1:])])

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        """Tell whether the caller's weight is of this format. `pack` then says what is wrong with it."""
        raise NotImplementedError

    @classmethod
    def pack(cls, arrays: Arrays, target: str) -> Packed:
        """Check and pack `w`, `scale` and `zero`."""
        raise NotImplementedError

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        """Check `x` and `scale_x`, and list the ways to multiply. The first that has a kernel is taken."""
        raise NotImplementedError

    @classmethod
    def dequantize(cls, format: Format, w: Any, scale: Any) -> Any:
        """Compute the values in f32, from PyTorch tensors of integers that hold the packed arrays."""
        raise NotImplementedError

    def _scale_shapes(self) -> list[tuple[int, ...] | None]:
        """List the shapes that the packed scales may have."""
        raise NotImplementedError

    def tiled(self, product: Product, tiling: Tiling, arrays: Arrays) -> Product:
        """Put the elements in the order of a `tiled_a` kernel.

        The copy is kept, unless the elements are the caller's own, which may change before the next call.
        """
        tensor = self._tiled.get(tiling)
        if tensor is None:
            bits = ELEMENTS[self.format.element].bits
            order = tiled_bytes(tiling, self.rows, self.k, bits)
            rows = np.ascontiguousarray(host_array(self.packed.w.batched(), self._device, arrays.stream))
            copy = View.of(order.pack_each(rows.view(np.uint8))[:, np.newaxis])
            is_kept = self.packed.w.on_host
            tensor = self._placed("w", copy, arrays.stream) if is_kept else copy.as_rows() or Tensor()
            ld = operand_layout(tiling, self.rows, self.k).padded_shape[1]
            tensor = tensor.in_elements(8 / bits)._replace(ld=ld)
            if is_kept:
                self._tiled[tiling] = tensor
                self.signature += repr(tiling)
        return product._replace(tensors={**product.tensors, "a": tensor})

    def check_target(self, target: str) -> None:
        """Raise if the target would flush small weights, which the one that they were packed for keeps."""
        flushed = set(TARGETS[target].arch.flushed_inputs)
        if flushed - set(TARGETS[self.format.target or target].arch.flushed_inputs):
            raise Unsupported(f"w was prepared for {self.format.target}; prepare it for {target}")

    def on_host(self) -> Packed:
        """Give the packed arrays as they are now, reading back any that are shared on a GPU."""
        return self.packed.map(lambda each: View.of(host_array(each, self._device, 0)))

    def __deepcopy__(self, memo: object) -> "Weight":
        return _restored(type(self), self.on_host(), self.prefers_tiled, self._device)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), self.on_host(), self.prefers_tiled)

    def __repr__(self) -> str:
        return f"<subtile weight of {self.dtype}, {self.shape}>"

    @property
    def is_prepared(self) -> bool:
        return self._device is not None

    @property
    def batch(self) -> int:
        return 1 if self.experts is None else self.experts

    def _placed(self, name: str, array: View, stream: int) -> Tensor:
        """Describe an array to a kernel. A prepared weight uploads the host's, and shares the GPU's."""
        tensor = array.batched().as_rows()
        if tensor is None:
            raise InvalidArgument(f"the rows of a packed {name} must be contiguous")
        if self._device is None or tensor.memory is None:
            return tensor
        if isinstance(array.memory, DeviceMemory):
            self.memories.append(array.memory)
            self.shared[name] = array
            return tensor
        self.memories.append(memory := Resident(array.memory))
        self._device.keep(memory, stream)
        return tensor._replace(memory=memory)

    def _scales(self, ld: int) -> Tensor:
        assert self._scale
        return self._scale._replace(ld=ld)

    def _tokens(self, arrays: Arrays, tokens: int, *types: str) -> Tensor:
        """Describe x, which must have one of these types."""
        x = arrays.typed("x", types, self.dtype)
        return arrays.rows("x", (1, tokens, x.shape[-1])).in_elements(x.per_item)

    def _check_wide(self, arrays: Arrays) -> None:
        """Check a 16-bit x, to whose type the loop converts the weight."""
        arrays.refuse("scale_x", "x")
        if arrays["x"].dtype.name not in self.format.wide_types:
            raise Unsupported(
                f"the scales of w are too far apart for all its weights to fit {arrays['x'].dtype}"
            )

    def _block_scales(self, arrays: Arrays, tokens: int, type_name: str, block: int) -> Tensor:
        """Describe `scale_x`, which has one value for each `block` of a token's K."""
        if "scale_x" not in arrays:
            raise InvalidArgument(f"x is {arrays['x'].unpacked_dtype}, so it needs scale_x")
        blocks = ceil_div(self.k, block)
        shapes = [(tokens, blocks), (*arrays["x"].shape[:-1], blocks)]
        arrays.shaped("scale_x", shapes, f"one for each {block} elements of a token")
        arrays.typed("scale_x", (type_name,), self.dtype)
        return arrays.rows("scale_x", (1, tokens, blocks))


def _restored(
    kind: type[Weight], packed: Packed, prefers_tiled: bool, device: Device | None = None
) -> Weight:
    """Make a copy of a weight. One with no device goes to a GPU at its first call there."""
    weight = kind(packed.map(lambda each: View.of(each.host("copying").copy())), device or EmulatedDevice())
    weight.prefers_tiled = prefers_tiled
    return weight


def widened(format: Format, target: str, scales: Array) -> Format:
    """Choose the shift with which the most 16-bit types hold every weight. What fits f16 fits bf16."""
    for wide, types in (("f16", SIXTEEN_BIT_FLOATS), ("bf16", ("bfloat16",))):
        with suppress(Unsupported):
            shift = scale_shift(format.element, wide, target, scales)
            return format._replace(wide_types=types, shift=shift, target=target)
    return format._replace(wide_types=())


def widenings(products: list[Product]) -> list[Product]:
    """Add, for targets with no instruction for two narrow inputs, the product that widens both."""
    return [*products, products[0]._replace(keys={**products[0].keys, "compute": "bf16"})]


def in_order(kind: ScaleArray, scale: Any, shape: tuple[int, ...], group: int | None = None) -> Any:
    """Undo `laid_out` in PyTorch, for a weight of this shape. The result is (..., rows, groups, 1)."""
    layout = kind.layout(shape[-2], shape[-1], group)
    levels, (rows, groups) = layout.levels, layout.shape
    order = sorted(range(len(levels)), key=lambda at: (levels[at].axis, -levels[at].step))
    digits = scale.reshape(len(scale), *(x.extent for x in levels)).permute(0, *(at + 1 for at in order))
    return digits.reshape(*shape[:-2], *layout.padded_shape)[..., :rows, :groups, None]


def viewed(tensor: Any, type_name: str) -> Any:
    """View a PyTorch tensor as the type that has this name in NumPy."""
    return tensor.view(getattr(sys.modules["torch"], type_name))


def nibbles(pairs: Any) -> Any:
    """Split each byte of a PyTorch tensor into two, low bits first."""
    return sys.modules["torch"].stack([pairs & 0xF, pairs >> 4 & 0xF], -1).flatten(-2)
