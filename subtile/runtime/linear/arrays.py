"""The arrays of one call, each known by the caller's name for it."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.runtime.call import Array, Device, Tensor
from subtile.runtime.checks import scales_view
from subtile.runtime.linear.nibble_order import NibbleOrder
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.streams import torch_stream
from subtile.runtime.views import View, is_torch, view

_MAY_BE_NUMBERS = ("scale", "global_scale", "scale_x", "row_scale")
SIXTEEN_BIT_FLOATS = ("bfloat16", "float16")
EIGHT_BIT_FLOATS = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")


class Arrays:
    pack_int4: Callable[[Any, NibbleOrder], Any] | None = (
        None  # on the GPU of a weight that is being prepared
    )

    def __init__(self, stream: int, device: Device | None = None, /, **given: Any) -> None:
        self.device = device  # of a weight that is being prepared
        self.stream, self.given = stream, {name: x for name, x in given.items() if x is not None}
        self.views: dict[str, View] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def __getitem__(self, name: str) -> View:
        if name not in self.views:
            if name not in self.given:
                raise InvalidArgument(f"{name} must be an array, not None")
            read = scales_view if name in _MAY_BE_NUMBERS else view
            self.views[name] = read(name, self.given[name], self.stream)
        return self.views[name]

    def on_host(self, name: str) -> Array:
        """Read an array of a weight that is being prepared, wherever it is."""
        return host_array(self[name], self.device, self.stream)

    def whole_blocks(self, block: int) -> tuple[int, ...]:
        """Give the shape of `w`, whose K must be a multiple of `block`."""
        shape = self["w"].unpacked_shape
        if shape[-1] % block:
            raise InvalidArgument(f"w is {shape}, but with such scales its K must be a multiple of {block}")
        return shape

    def shaped(self, name: str, shapes: list[tuple[int, ...]], meaning: str) -> View:
        if self[name].shape not in shapes:
            wanted = " or ".join(map(str, dict.fromkeys(shapes)))
            raise InvalidArgument(f"{name} must have shape {wanted}, {meaning}, not {self[name].shape}")
        return self[name]

    def floats(self, name: str, shapes: list[tuple[int, ...]], meaning: str) -> View:
        """Give scales as f32. Those on the host may be a number, or floats of any width."""
        given = self[name]
        if given.shape not in shapes:
            raise InvalidArgument(f"{name} must be {meaning}; its shape is {given.shape}")
        if isinstance(given.memory, np.ndarray) and given.dtype.name in ("float64", "float16", "bfloat16"):
            wide = given.memory
            with np.errstate(over="ignore"):
                narrow = wide.astype(np.float32)
            is_lost = (np.isinf(narrow) | ((narrow == 0) & (name != "row_scale"))) & (narrow != wide)
            if is_lost.any():  # another scale might have brought the product back into range
                raise InvalidArgument(f"{name} has {wide[is_lost][0]}, which float32 cannot hold")
            given = self.views[name] = View.of(narrow)
        if given.dtype != np.float32:
            raise InvalidArgument(f"{name} must be float32, not {given.dtype}")
        return given

    def typed(self, name: str, types: tuple[str, ...], of_w: np.dtype[Any]) -> View:
        """Give an array that a weight of type `of_w` needs, in one of these types."""
        if name not in self:
            where = ", which prepare_weight takes" if name == "scale" else ""
            raise InvalidArgument(f"w is {of_w}, so it needs {name}{where}")
        if (found := self[name].unpacked_dtype).name not in types:
            raise InvalidArgument(f"{name} must be {' or '.join(types)} for this w of {of_w}, not {found}")
        return self[name]

    def refuse(self, name: str, cause: str) -> None:
        """Raise if `name` was given, since the type of the array `cause` leaves no use for it."""
        if name in self:
            raise InvalidArgument(f"{name} must be None when {cause} is {self[cause].unpacked_dtype}")

    def row_major(self, name: str, shape: tuple[int, ...] | None = None) -> View:
        """Give the array, perhaps reshaped, with contiguous rows. It is copied if it must be."""
        found = self[name]
        shape = shape or found.shape
        if (reshaped := found.reshaped(shape)) and reshaped.batched().as_rows():
            return reshaped
        if isinstance(found.memory, np.ndarray):
            found = View.of(found.memory.copy())
        elif is_torch(self.given[name]) and self.stream == torch_stream(self.given[name]):
            # On another stream, PyTorch could reuse the copy's memory before the kernel has read it.
            found = view(name, self.given[name].contiguous(), self.stream)
        if (reshaped := found.reshaped(shape)) and reshaped.batched().as_rows():
            return reshaped
        raise Unsupported(f"{name} is on the GPU with strides {found.strides}; make it contiguous")

    def rows(self, name: str, shape: tuple[int, int, int]) -> Tensor:
        """Describe the array to a kernel, as (batch, rows, length)."""
        return as_rows(self[name], shape) or self.row_major(name, shape).as_rows() or Tensor()

    def vectors(self, name: str, batch: int = 1) -> Tensor:
        """Describe the array as `batch` contiguous vectors."""
        rows = self.rows(name, (batch, 1, prod(self[name].shape) // max(batch, 1)))
        return rows._replace(ld=0)


def as_rows(array: View, shape: tuple[int, int, int]) -> Tensor | None:
    reshaped = array.reshaped(shape)
    return reshaped and reshaped.as_rows()


def host_array(array: View, device: Device | None, stream: int) -> Array:
    if isinstance(array.memory, np.ndarray):
        return array.memory
    assert device, "only a prepared weight is repacked"
    return device.download(array.outline(), stream).view(array.dtype)
