"""Finds the one HIP runtime that a process may use, and calls it.

PyTorch brings a `libamdhip64` of its own. Streams and memory of one copy mean nothing to another, and
hip-python always opens ROCm's, so a copy that is already mapped is called directly.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from enum import IntEnum
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from subtile.base.errors import SubtileError

_FILE = "libamdhip64.so"
_MISSING = (
    "ROCm is not installed, or not on the library path: {}. Set ROCM_PATH, "
    "or let AMD's hip-python find it: pip install 'subtile[hip]'"
)
# HIP_LAUNCH_PARAM_* in hip_runtime_api.h
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3


class HipError(SubtileError):
    """HIP is missing, or one of its calls failed."""


class _Properties(ctypes.Structure):
    """What we read of `hipDeviceProp_tR0600`, whose layout is fixed from ROCm 6 on."""

    _fields_ = (
        ("_before", ctypes.c_byte * 388),
        ("multiProcessorCount", c_int),
        ("_between", ctypes.c_byte * 768),
        ("gcnArchName", ctypes.c_char * 256),
        ("_after", ctypes.c_byte * 56),
    )


_OUT = "the result"
# From hip_runtime_api.h: each function's parameters, and the type that its result points to.
_SIGNATURES: dict[str, tuple[tuple[Any, ...], Any]] = {
    "hipEventCreate": ((_OUT,), c_void_p),
    "hipEventDestroy": ((c_void_p,), None),
    "hipEventElapsedTime": ((_OUT, c_void_p, c_void_p), c_float),
    "hipEventRecord": ((c_void_p, c_void_p), None),
    "hipEventSynchronize": ((c_void_p,), None),
    "hipFree": ((c_void_p,), None),
    "hipFreeAsync": ((c_void_p, c_void_p), None),
    "hipGetDevice": ((_OUT,), c_int),
    "hipGetDeviceCount": ((_OUT,), c_int),
    "hipGetDeviceProperties": ((_OUT, c_int), _Properties),
    "hipGraphDestroy": ((c_void_p,), None),
    "hipGraphExecDestroy": ((c_void_p,), None),
    "hipGraphInstantiateWithFlags": ((_OUT, c_void_p, c_ulonglong), c_void_p),
    "hipGraphLaunch": ((c_void_p, c_void_p), None),
    "hipMalloc": ((_OUT, c_size_t), c_void_p),
    "hipMallocAsync": ((_OUT, c_size_t, c_void_p), c_void_p),
    "hipMemcpyAsync": ((c_void_p, c_void_p, c_size_t, c_int, c_void_p), None),
    "hipMemsetAsync": ((c_void_p, c_int, c_size_t, c_void_p), None),
    "hipModuleGetFunction": ((_OUT, c_void_p, c_char_p), c_void_p),
    "hipModuleLaunchKernel": ((c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p), None),
    "hipModuleLoadData": ((_OUT, c_char_p), c_void_p),
    "hipStreamBeginCapture": ((c_void_p, c_int), None),
    "hipStreamCreate": ((_OUT,), c_void_p),
    "hipStreamDestroy": ((c_void_p,), None),
    "hipStreamEndCapture": ((c_void_p, _OUT), c_void_p),
    "hipStreamIsCapturing": ((c_void_p, _OUT), c_int),
    "hipStreamSynchronize": ((c_void_p,), None),
    "hipStreamWaitEvent": ((c_void_p, c_void_p, c_uint), None),
}
_SYMBOLS = {"hipGetDeviceProperties": "hipGetDevicePropertiesR0600"}


class HipLibrary:
    """A `libamdhip64`, called as hip-python's `hip` module is: each function returns (status, results...)."""

    hipMemcpyKind = IntEnum(
        "hipMemcpyKind",
        {"hipMemcpyHostToDevice": 1, "hipMemcpyDeviceToHost": 2, "hipMemcpyDeviceToDevice": 3},
    )
    hipStreamCaptureMode = IntEnum("hipStreamCaptureMode", {"hipStreamCaptureModeThreadLocal": 1})

    def __init__(self, path: str) -> None:
        self.path = path
        self._library = ctypes.CDLL(path)

    def error_name(self, status: int) -> str:
        function = ctypes.CFUNCTYPE(c_char_p, c_int)(("hipGetErrorName", self._library))
        return os.fsdecode(function(status))

    def __getattr__(self, name: str) -> Callable[..., tuple[Any, ...]]:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        parameters, result = _SIGNATURES[name]
        types = [POINTER(result) if parameter is _OUT else parameter for parameter in parameters]
        try:
            function = ctypes.CFUNCTYPE(c_int, *types)((_SYMBOLS.get(name, name), self._library))
        except AttributeError:
            raise HipError(f"{self.path} has no {name}; subtile needs ROCm 6 or later") from None
        bound = _returning(function, parameters.index(_OUT), result) if result else _plain(function)
        setattr(self, name, bound)
        return bound


def _plain(function: Any) -> Callable[..., tuple[Any, ...]]:
    return lambda *arguments: (function(*arguments),)


def _returning(function: Any, place: int, kind: Any) -> Callable[..., tuple[Any, ...]]:
    def call(*arguments: object) -> tuple[Any, ...]:
        result = kind()  # ctypes passes it by reference, and sooner without `byref`
        status = function(*arguments[:place], result, *arguments[place:])
        return status, result if kind is _Properties else result.value or 0

    return call


def with_leading(hip: Any, name: str, *arguments: Any) -> Callable[..., tuple[Any, ...]]:
    """A function with its first arguments fixed. For ctypes they are converted once, and not on each call."""
    if isinstance(hip, HipLibrary):
        arguments = tuple(kind(value) for kind, value in zip(_SIGNATURES[name][0], arguments, strict=False))
    return partial(getattr(hip, name), *arguments)


def launch_extra(buffer: ctypes.Array[ctypes.c_char]) -> tuple[int, object]:
    """A launch's `extra` for these arguments, and what must be kept while it is used.

    Given a tuple, hip-python would align each argument, but this ABI has no padding.
    """
    size = c_size_t(len(buffer))
    extra = (c_void_p * 5)(
        _BUFFER_POINTER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END
    )
    return ctypes.addressof(extra), (buffer, size, extra)


def load_hip() -> Any:
    """The runtime that is mapped, else hip-python's, else ROCm's."""
    if mapped := mapped_runtime():
        return _library(mapped)
    try:
        hip = import_module("hip").hip
    except (ImportError, AttributeError):
        return _installed_runtime()
    try:
        hip.hipGetDeviceCount()  # the first call opens the library
    except RuntimeError as error:
        raise HipError(f"ROCm is not installed, or not on the library path: {error}") from error
    return hip


def mapped_runtime() -> str | None:
    """The path of the runtime in this process. Of several, PyTorch's own is the one with its tensors."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    files = {Path(line.split(maxsplit=5)[5]) for line in lines if f"/{_FILE}" in line}
    paths = sorted(path for path in files if path.name.startswith(_FILE))
    if len(paths) > 1 and (torch_file := getattr(sys.modules.get("torch"), "__file__", None)):
        paths = [path for path in paths if path.is_relative_to(Path(torch_file).resolve().parent)] or paths
    if len(paths) > 1:
        raise HipError(
            f"this process has several HIP runtimes, {' and '.join(map(str, paths))}; load only one"
        )
    return str(paths[0]) if paths else None


def error_name(hip: Any, status: Any) -> str:
    return hip.error_name(status) if isinstance(hip, HipLibrary) else str(status.name)


_library = cache(HipLibrary)


def _installed_runtime() -> HipLibrary:
    """The loader's search comes first, so that `LD_LIBRARY_PATH` decides."""
    in_rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib", _FILE)
    for path in (_FILE, f"{_FILE}.7", f"{_FILE}.6", str(in_rocm)):
        try:
            return _library(path)
        except OSError as error:
            failure = error
    raise HipError(_MISSING.format(failure))
