"""Finds the one HIP runtime that a process may use, and calls it.

PyTorch brings a `libamdhip64` of its own. Streams and memory of one copy mean nothing to another, and
hip-python always opens ROCm's, so the copy that is mapped is called directly, through ctypes.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from enum import IntEnum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from subtile.base.errors import SubtileError

_FILE = "libamdhip64.so"
_MISSING = (
    "ROCm is not installed, or not on the library path: {}. Set ROCM_PATH, "
    "or let AMD's hip-python find it: pip install 'subtile[hip]'"
)
TO_DEVICE, TO_HOST, WITHIN_DEVICE = 1, 2, 3  # hipMemcpyKind
_KERNEL_FAULTS = (700, 701, 702, 710, 719)  # illegal address, out of resources, timeout, assert, failure


class HipError(SubtileError):
    """HIP is missing, or one of its calls failed."""


class KernelFault(HipError):
    """A kernel could not start, or faulted. HIP reports that at a later call, if the process lives."""


class _Properties(ctypes.Structure):
    """What we read of `hipDeviceProp_tR0600`, whose layout is fixed from ROCm 6 on."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("uuid", ctypes.c_ubyte * 16),
        ("_before", ctypes.c_byte * 116),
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
    "hipGetDevice": ((_OUT,), c_int),
    "hipGetDeviceCount": ((_OUT,), c_int),
    "hipGetDeviceProperties": ((_OUT, c_int), _Properties),
    "hipGraphDestroy": ((c_void_p,), None),
    "hipGraphExecDestroy": ((c_void_p,), None),
    "hipGraphInstantiateWithFlags": ((_OUT, c_void_p, c_ulonglong), c_void_p),
    "hipGraphLaunch": ((c_void_p, c_void_p), None),
    "hipMalloc": ((_OUT, c_size_t), c_void_p),
    "hipMemcpyAsync": ((c_void_p, c_void_p, c_size_t, c_int, c_void_p), None),
    "hipMemsetAsync": ((c_void_p, c_int, c_size_t, c_void_p), None),
    "hipModuleGetFunction": ((_OUT, c_void_p, c_char_p), c_void_p),
    "hipModuleLoadData": ((_OUT, c_char_p), c_void_p),
    "hipModuleUnload": ((c_void_p,), None),
    "hipRuntimeGetVersion": ((_OUT,), c_int),
    "hipStreamBeginCapture": ((c_void_p, c_int), None),
    "hipStreamCreate": ((_OUT,), c_void_p),
    "hipStreamCreateWithFlags": ((_OUT, c_uint), c_void_p),
    "hipStreamDestroy": ((c_void_p,), None),
    "hipStreamEndCapture": ((c_void_p, _OUT), c_void_p),
    "hipStreamSynchronize": ((c_void_p,), None),
    "hipStreamWaitEvent": ((c_void_p, c_void_p, c_uint), None),
    "hipThreadExchangeStreamCaptureMode": ((POINTER(c_int),), None),
}
_SYMBOLS = {"hipGetDeviceProperties": "hipGetDevicePropertiesR0600"}


class HipLibrary:
    """A `libamdhip64`. Each function returns its result, if it has one, or raises `HipError`."""

    hipStreamCaptureMode = IntEnum("hipStreamCaptureMode", {"hipStreamCaptureModeThreadLocal": 1})

    def __init__(self, path: str) -> None:
        self.path = path
        self._library = ctypes.CDLL(path)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        function, (parameters, kind) = self.unchecked(name), _SIGNATURES[name]
        function.argtypes = [POINTER(kind) if each is _OUT else each for each in parameters]
        place = parameters.index(_OUT) if kind else 0

        def plain(*arguments: object) -> None:
            if status := function(*arguments):
                raise self.error(name, status)

        def returning(*arguments: object) -> Any:
            result = kind()  # ctypes passes it by reference
            plain(*arguments[:place], result, *arguments[place:])
            return result if kind is _Properties else result.value or 0

        setattr(self, name, returning if kind else plain)
        return returning if kind else plain

    def unchecked(self, name: str) -> Any:
        """Give a function as it is: it takes ctypes' values and returns a status. That is the quickest."""
        try:
            return self._library[_SYMBOLS.get(name, name)]
        except AttributeError:
            raise HipError(f"{self.path} has no {name}; subtile needs ROCm 6 or later") from None

    def error(self, function: str, status: int) -> HipError:
        """Make a failed call's exception, and clear its error. From HIP 7 on, that stays until it is read.

        PyTorch reads it after each of its own launches, and would blame that one.
        """
        self.unchecked("hipGetLastError")()
        name = ctypes.CFUNCTYPE(c_char_p, c_int)(("hipGetErrorName", self._library))(status)
        kind = KernelFault if status in _KERNEL_FAULTS else HipError
        return kind(f"{function} failed with {os.fsdecode(name)}")


def load_hip() -> HipLibrary:
    """Find the runtime that is mapped, else the one that hip-python opens, else ROCm's."""
    if not mapped_runtime():
        with suppress(ImportError, AttributeError, RuntimeError):
            import_module("hip").hip.hipGetDeviceCount()  # the first call opens the library
    path = mapped_runtime() or _installed_runtime()
    return _library(mapped_runtime() or path)  # by one name, whoever loaded it


def mapped_runtime() -> str | None:
    """Find the runtime in this process. Of several, PyTorch's own is the one with its tensors."""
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


_library = cache(HipLibrary)


def _installed_runtime() -> str:
    """Load ROCm's runtime. The loader's search comes first, so that `LD_LIBRARY_PATH` decides."""
    in_rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib", _FILE)
    for path in (_FILE, f"{_FILE}.7", f"{_FILE}.6", str(in_rocm)):
        try:
            return _library(path).path
        except OSError as error:
            failure = error
    raise HipError(_MISSING.format(failure))
