"""Which HIP stream a call goes on."""

import sys
from collections.abc import Iterable
from typing import Any

from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import is_on_gpu, is_torch


def stream_handle(stream: Any, arrays: Iterable[object] = ()) -> int:
    """A hipStream_t from an integer, or from the stream of hip-python, PyTorch or CuPy.

    With none, it is the stream on which the arrays' own library would put its next operation.
    """
    if stream is None:
        return _current_stream(arrays)
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, float) or not hasattr(handle, "__int__") or not 0 <= int(handle) < 1 << 64:
        raise InvalidArgument(f"stream must be a HIP stream or its handle, not {stream!r}")
    return int(handle)


def torch_stream(tensor: Any) -> int:
    """PyTorch's current stream. Its compiler's way to ask is many times quicker than the public one."""
    torch = sys.modules["torch"]
    if tensor.is_cuda and (quickly := getattr(torch._C, "_cuda_getCurrentRawStream", None)):
        return int(quickly(tensor.get_device()))
    return int(torch.cuda.current_stream().cuda_stream)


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
