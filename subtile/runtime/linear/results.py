"""A new array for a result, of the same kind as another and on its device."""

import sys
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from subtile.runtime.call import Device, DeviceMemory
from subtile.runtime.views import DLPACK_ROCM, DLPACK_TYPES, dl_tensor, is_on_gpu, is_torch

_DLPACK_CODES = {name: code for code, name in DLPACK_TYPES.items()}


def empty_like(array: Any, shape: tuple[int, ...], dtype: np.dtype[Any], device: Device, stream: int) -> Any:
    if is_torch(array):
        return array.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if not is_on_gpu(array):
        return np.empty(shape, dtype)
    result = GpuArray(device, device.allocate(prod(shape) * dtype.itemsize, stream), shape, dtype, stream)
    cupy = sys.modules.get("cupy")
    return cupy.from_dlpack(result) if cupy and isinstance(array, cupy.ndarray) else result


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
        """NumPy makes the capsule, which keeps the memory alive. Its device and type are then put right."""
        if stream != -1 and (stream or 0) != self._stream:
            self._device.order(self._stream, stream or 0)
        interface = {"shape": self.shape, "typestr": f"<u{self.dtype.itemsize}", "version": 3}
        interface["data"] = self._memory.address, False
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._memory)).__dlpack__()
        tensor = dl_tensor(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code, tensor.bits, tensor.lanes = _DLPACK_CODES[self.dtype.name]
        return capsule

    def __repr__(self) -> str:
        return f"<subtile array of {self.dtype}, {self.shape}, on GPU {self._memory.device}>"
