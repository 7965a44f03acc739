"""One description of a strided array, whether NumPy or a GPU library owns it."""

import ctypes
import struct
import sys
from math import prod
from operator import mul
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  (registers its types with NumPy by name)
import numpy as np

from subtile.base.errors import Unsupported
from subtile.runtime.call import Array, DeviceMemory, Tensor
from subtile.runtime.problem import InvalidArgument

# PyTorch's type for two fp4 elements in a byte, the first in its low bits. NumPy has no such type.
FP4_PAIRS = np.dtype([("float4_e2m1fn_x2", np.uint8)])


class View(NamedTuple):
    memory: Array | DeviceMemory  # starts at the first element
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes

    @classmethod
    def of(cls, array: Array) -> "View":
        return cls(array, array.dtype, array.shape, array.strides)

    @property
    def on_host(self) -> bool:
        return isinstance(self.memory, np.ndarray)

    @property
    def address(self) -> int:
        return self.memory.ctypes.data if isinstance(self.memory, np.ndarray) else self.memory.address

    @property
    def per_item(self) -> int:
        """Count the elements that one item of the array packs."""
        return 2 if self.dtype == FP4_PAIRS else 1

    @property
    def unpacked_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], *(size * self.per_item for size in self.shape[-1:]))

    @property
    def unpacked_dtype(self) -> np.dtype[Any]:
        return np.dtype("float4_e2m1fn") if self.dtype == FP4_PAIRS else self.dtype

    def outline(self) -> Array:
        """Make a NumPy array at the same addresses, to reason about them. It must never be read."""
        if isinstance(self.memory, np.ndarray):
            return self.memory
        interface: Any = {"shape": self.shape, "strides": self.strides, "version": 3}
        size = self.dtype.itemsize
        interface |= {"data": (self.address or size, False), "typestr": f"<u{size}"}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def reshaped(self, shape: tuple[int, ...]) -> "View | None":
        """View the same memory in another shape, if strides can say that."""
        axes = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size > 1]
        strides, left, step = list[int](), 1, 0  # `left` elements, `step` apart, have no new axis yet
        for size in reversed(shape):
            while 0 not in shape and left % size:
                length, stride = axes.pop()
                if left > 1 and stride != left * step:
                    return None
                left, step = left * length, step if left > 1 else stride
            strides.insert(0, step)
            left, step = left // max(size, 1), step * size
        if isinstance(self.memory, np.ndarray):
            return View.of(self.memory.reshape(shape))
        return self._replace(shape=shape, strides=tuple(strides))

    def host(self, purpose: str) -> Array:
        if isinstance(self.memory, DeviceMemory):
            raise Unsupported(f"{purpose} is done on the host, so it needs a NumPy array, not a GPU array")
        return self.memory

    def batched(self, axes: int = 3) -> "View":
        """Add a leading axis of 1, if the array has one axis too few."""
        if len(self.shape) == axes:
            return self
        if isinstance(self.memory, np.ndarray):
            return View.of(self.memory[np.newaxis])
        return self._replace(shape=(1, *self.shape), strides=(0, *self.strides))

    def transposed(self) -> "View":
        if isinstance(self.memory, np.ndarray):
            return View.of(self.memory.swapaxes(1, 2))
        shape, strides = ((batch, second, first) for batch, first, second in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def as_rows(self) -> Tensor | None:
        """Describe this batch as a kernel's operand, if its rows are contiguous and do not overlap.

        The stride of an axis with one element means nothing, and NumPy leaves any value there.
        """
        length, size = self.shape[2], self.dtype.itemsize
        if 0 in self.shape:
            return Tensor(None, max(length, 1), 0)
        dense = (0, length * size, size)
        between, ld, step = (self.strides[axis] if self.shape[axis] > 1 else dense[axis] for axis in range(3))
        is_aligned = not (between % size or ld % size or self.address % size)
        if step != size or ld < length * size or between < 0 or not is_aligned:
            return None
        return Tensor(self.memory, ld // size, between // size)


def overlap(first: View, second: View) -> bool:
    if first.on_host != second.on_host or abs(first.address - second.address) >= _reach(first) + _reach(
        second
    ):
        return False
    try:
        return bool(np.shares_memory(first.outline(), second.outline(), max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _reach(array: View) -> int:
    """Bound the bytes between any two of the array's, much sooner than NumPy can be asked."""
    return sum(map(mul, array.shape, map(abs, array.strides))) + array.dtype.itemsize


def view(name: str, value: Any, stream: int) -> View:
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise InvalidArgument(f"{name} is a masked array, and a kernel cannot honour the mask")
    if isinstance(value, np.ndarray):
        if not value.dtype.isnative:
            raise Unsupported(f"{name} has its bytes swapped ({value.dtype.str}); convert it with astype")
        return View.of(np.asarray(value))
    if is_torch(value):
        value = value.detach() if value.requires_grad else value  # or it refuses to be shared
        if not is_on_gpu(value):
            return View.of(_from_torch(name, value))
    if is_on_gpu(value):
        return _from_dlpack(name, value, stream)
    raise InvalidArgument(
        f"{name} must be a NumPy array, a tensor or an array on an AMD GPU, not {type(value).__name__}"
    )


def type_name(dtype: np.dtype[Any]) -> str:
    """Name a type as PyTorch does."""
    return dtype.names[0] if dtype.names else dtype.name


def is_torch(value: object) -> bool:
    """Tell a tensor without importing PyTorch, which a program that has one has done."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_on_gpu(value: Any) -> bool:
    try:
        return bool(value.__dlpack_device__()[0] == DLPACK_ROCM)
    except (AttributeError, ValueError):  # PyTorch raises the second for a device that DLPack lacks
        return False


def _from_torch(name: str, tensor: Any) -> Array:
    """View a tensor's memory. `Tensor.numpy` knows no bf16 or fp8, so the elements go as integers."""
    torch, kind = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    try:
        integers = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
        if type(integers) is torch.Tensor and integers.is_cpu:
            # `numpy` would forbid resizing the caller's storage, which FSDP does to free it.
            integers = torch.from_dlpack(torch.to_dlpack(integers))
        array: Array = integers.numpy().view(FP4_PAIRS if kind == type_name(FP4_PAIRS) else kind)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise InvalidArgument(
            f"{name}, a {kind} tensor on {tensor.device}, cannot be read: {error}"
        ) from error
    return array


PER_THREAD_STREAM = 2  # hipStreamPerThread
DLPACK_ROCM = 10
DLPACK_TYPES: dict[tuple[int, int, int], Any] = {  # by DLDataTypeCode, bits and lanes
    (0, 8, 1): "int8",
    (0, 32, 1): "int32",
    (0, 64, 1): "int64",
    (1, 8, 1): "uint8",
    (2, 16, 1): "float16",
    (2, 32, 1): "float32",
    (2, 64, 1): "float64",
    (4, 16, 1): "bfloat16",
    (10, 8, 1): "float8_e4m3fn",
    (11, 8, 1): "float8_e4m3fnuz",
    (12, 8, 1): "float8_e5m2",
    (13, 8, 1): "float8_e5m2fnuz",
    (14, 8, 1): "float8_e8m0fnu",
    (17, 4, 2): FP4_PAIRS,
}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_DL_FIELDS = struct.Struct("QQiIQQQ")  # the same, with the device in one field and the type in another
# Slices of this are quicker than ctypes.
_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).cast("B")
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def dlpack_stream(stream: int) -> int:
    """Name a stream as DLPack does on ROCm. It has no per-thread stream, but that waits for the null one."""
    return 0 if stream == PER_THREAD_STREAM else stream


def dl_tensor(capsule: object) -> _DLTensor:
    return _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def describe_dlpack(value: Any, stream: int) -> tuple[int, tuple[Any, ...], object]:
    """Give a GPU array's address, all else that its view depends on, and what keeps it alive."""
    if value.__dlpack_device__()[0] != DLPACK_ROCM:
        raise TypeError("the array is not on a GPU")
    capsule = value.__dlpack__(stream=dlpack_stream(stream))
    start = _capsule_pointer(capsule, b"dltensor")
    data, device, ndim, kind, shape, strides, offset = _DL_FIELDS.unpack_from(_MEMORY, start)
    size = 8 * ndim
    steps = strides and _MEMORY[strides : strides + size].tobytes()
    return data + offset, (device, kind, _MEMORY[shape : shape + size].tobytes(), steps), capsule


def _from_dlpack(name: str, value: Any, stream: int) -> View:
    """View a GPU array. Only DLPack is spoken by PyTorch, CuPy and JAX on ROCm, with bf16 and fp8."""
    try:
        capsule = value.__dlpack__(stream=dlpack_stream(stream))  # which waits for the pending writes
    except (AssertionError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{name} cannot be shared through DLPack: {error}") from error
    # The capsule is left unconsumed, so it releases the array when the last view of it goes.
    tensor = dl_tensor(capsule)
    if (tensor.code, tensor.bits, tensor.lanes) not in DLPACK_TYPES:
        raise Unsupported(
            f"no kernel takes the type of {name} (DLPack code {tensor.code}, {tensor.bits} bits)"
        )
    dtype = np.dtype(DLPACK_TYPES[tensor.code, tensor.bits, tensor.lanes])
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    steps = [
        tensor.strides[axis] if tensor.strides else prod(shape[axis + 1 :]) for axis in range(len(shape))
    ]
    layout = dtype, shape, tuple(step * dtype.itemsize for step in steps)
    address = (tensor.data or 0) + tensor.byte_offset
    return View(DeviceMemory(address, tensor.device_id, capsule, layout), *layout)
