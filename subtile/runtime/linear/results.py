"""A new array for a result, of the same kind as another and on its device."""

import sys
from collections.abc import Callable
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.runtime.call import Device, DeviceMemory
from subtile.runtime.hip import HipDevice
from subtile.runtime.hip_memory import Block
from subtile.runtime.streams import torch_stream
from subtile.runtime.views import (
    DLPACK_ROCM,
    DLPACK_TYPES,
    dl_tensor,
    dlpack_stream,
    is_on_gpu,
    is_torch,
    type_name,
)

_DLPACK_CODES = {np.dtype(name): code for code, name in DLPACK_TYPES.items()}

Allocate = Callable[[Any, int], tuple[Any, int]]  # from an array and a stream to a new array and its address


def allocator(
    example: Any, shape: tuple[int, ...], dtype: np.dtype[Any], device: Device, zeroed: bool = False
) -> Allocate:
    """Make the function that allocates results for arrays like the example."""
    if dtype not in _DLPACK_CODES and not isinstance(example, np.ndarray):
        raise Unsupported(f"only NumPy has arrays of {dtype}")
    size, cupy = prod(shape) * dtype.itemsize, sys.modules.get("cupy")
    torch_type = getattr(sys.modules["torch"], type_name(dtype)) if is_torch(example) else None

    def tensor(like: Any, stream: int) -> tuple[Any, int]:
        result = like.new_empty(shape, dtype=torch_type)
        if zeroed:
            result.zero_()
            if isinstance(device, HipDevice) and is_on_gpu(like) and stream != (own := torch_stream(like)):
                device.order(own, stream)
        return result, result.data_ptr()

    def on_host(like: Any, stream: int) -> tuple[Any, int]:
        result = np.zeros(shape, dtype)
        return result, result.ctypes.data

    def on_gpu(like: Any, stream: int) -> tuple[Any, int]:
        memory = device.allocate(size, stream, zeroed)
        result = GpuArray(device, memory, shape, dtype, stream)
        return cupy.from_dlpack(result) if cupy and isinstance(like, cupy.ndarray) else result, memory.address

    return tensor if torch_type else on_gpu if is_on_gpu(example) else on_host


class GpuArray:
    """A row-major result for a caller whose arrays we know only through DLPack. It speaks only that."""

    def __init__(
        self, device: Any, memory: DeviceMemory, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._device, self._memory, self._stream = device, memory, stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_ROCM, self._memory.device or 0

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        """Have NumPy make the capsule, which keeps the memory alive, and correct its device and type."""
        if stream != -1 and (stream or 0) != self._stream:
            self._device.order(dlpack_stream(self._stream), stream or 0)
        if (stream or 0) != self._stream and isinstance(self._memory.owner, Block):
            self._memory.owner.leave_pool()
        interface = {"shape": self.shape, "typestr": f"<u{self.dtype.itemsize}", "version": 3}
        interface["data"] = self._memory.address, False
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._memory)).__dlpack__()
        tensor = dl_tensor(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code, tensor.bits, tensor.lanes = _DLPACK_CODES[self.dtype]
        return capsule

    def __repr__(self) -> str:
        return f"<subtile array of {self.dtype}, {self.shape}, on GPU {self._memory.device}>"
