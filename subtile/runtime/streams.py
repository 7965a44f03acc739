"""Which HIP stream a call goes on."""

import reprlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import is_on_gpu, is_torch

_LEGACY_STREAM = 1  # hipStreamLegacy, which is the null stream


def stream_handle(stream: Any, arrays: Iterable[object] = ()) -> int:
    """Read a hipStream_t from an integer, or from the stream of hip-python, PyTorch or CuPy.

    With none, it is the stream on which the arrays' own library would put its next operation.
    """
    if stream is None:
        stream = _current_stream(arrays)
    handle = stream
    if type(handle) is not int:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        # Floats and arrays convert to integers too.
        is_mistake = isinstance(handle, bool | float) or hasattr(handle, "dtype")
        is_handle = isinstance(handle, np.integer) or (hasattr(handle, "__int__") and not is_mistake)
        handle = int(handle) if is_handle else -1
    if not 0 <= handle < 1 << 64:
        raise InvalidArgument(f"stream must be a HIP stream or its handle, not {reprlib.repr(stream)}")
    return 0 if handle == _LEGACY_STREAM else int(handle)


def torch_stream(tensor: Any) -> int:
    return torch_stream_on(tensor.get_device())


def torch_stream_on(device: int) -> int:
    """Give PyTorch's current stream. Its compiler's way to ask is many times quicker than the public one."""
    torch = sys.modules["torch"]
    if quickly := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return int(quickly(device))
    return int(torch.cuda.current_stream(device).cuda_stream)


def _current_stream(arrays: Iterable[object]) -> int:
    cupy: Any = sys.modules.get("cupy")
    for array in arrays:
        if array is None:
            continue
        if is_torch(array) and is_on_gpu(array):
            return torch_stream(array)
        if cupy and isinstance(array, cupy.ndarray) and is_on_gpu(array):
            return int(cupy.cuda.get_current_stream().ptr)
    return 0
