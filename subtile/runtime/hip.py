"""An AMD GPU as a device, through AMD's hip-python. Not yet run on hardware."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.runtime.call import Array, DeviceMemory, Launch, Memory, Resident, Scratch

# HIP_LAUNCH_PARAM_* in hip_runtime_api.h
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3
_ALIGNMENT = 16  # a copy keeps its address modulo this, so a kernel takes the route it would in place


class HipError(SubtileError):
    """HIP is missing, or one of its calls failed."""


class HipDevice:
    """The GPU that is current when this is made. It must be current for each call too."""

    def __init__(self, target: str | None = None) -> None:
        try:
            self._hip = import_module("hip").hip
        except (ImportError, AttributeError) as error:
            raise HipError("running on a GPU needs AMD's hip-python: pip install 'subtile[hip]'") from error
        try:
            status, count = self._hip.hipGetDeviceCount()
        except RuntimeError as error:
            raise HipError(f"ROCm is not installed, or not on the library path: {error}") from error
        if int(status) or not count:
            raise HipError(f"HIP finds no AMD GPU ({status.name}); the emulator needs none")
        self._id = self._call("hipGetDevice")
        self.target = self._architecture()
        if target is not None and processor_of(target) != self.target:
            raise HipError(f"the GPU is {self.target}, so it cannot run kernels for {target}")
        self._modules: dict[bytes, Any] = {}
        self._functions: dict[tuple[bytes, str], Any] = {}

    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        """Only queues work on the stream, unless some array is on the host."""
        with self._placed(launches, stream) as addresses:
            self._launch(code_object, launches, addresses, stream)
            if isinstance(output, np.ndarray):
                start, end = byte_bounds(output)
                source = addresses[id(output)] - (output.ctypes.data - start)
                self._copy(start, source, end - start, "hipMemcpyDeviceToHost", stream)

    def microseconds(self, code_object: bytes, launches: list[Launch], repeats: int) -> float:
        """The mean time of the launches after one warm-up, between two events, with no copies."""
        with self._placed(launches, 0) as addresses, self._event() as start, self._event() as stop:
            self._launch(code_object, launches, addresses, 0)
            self._call("hipEventRecord", start, 0)
            for _ in range(repeats):
                self._launch(code_object, launches, addresses, 0)
            self._call("hipEventRecord", stop, 0)
            self._call("hipEventSynchronize", stop)
            return 1000 * float(self._call("hipEventElapsedTime", start, stop)) / repeats

    def _call(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self._hip, function)(*arguments)
        if int(status):
            raise HipError(f"{function} failed with {status.name}")
        return results[0] if results else None

    def _architecture(self) -> str:
        try:
            properties = self._call("hipGetDeviceProperties", self._id)
        except TypeError:  # hip-python 7 fills in a structure, where later releases return one
            properties = self._hip.hipDeviceProp_t()
            self._call("hipGetDeviceProperties", properties, self._id)
        return os.fsdecode(properties.gcnArchName).partition(":")[0]  # bytes or text, likewise

    def _function(self, code_object: bytes, kernel: str) -> Any:
        if code_object not in self._modules:
            self._modules[code_object] = self._call("hipModuleLoadData", code_object)
        if (code_object, kernel) not in self._functions:
            function = self._call("hipModuleGetFunction", self._modules[code_object], kernel.encode())
            self._functions[code_object, kernel] = function
        return self._functions[code_object, kernel]

    def _launch(
        self, code_object: bytes, launches: list[Launch], addresses: dict[int, int], stream: int
    ) -> None:
        for launch in launches:
            packed = b"".join(
                value if isinstance(value, bytes) else addresses[id(value)].to_bytes(8, "little")
                for value in launch.arguments
            )
            # Given a tuple, hip-python would align each argument, but this ABI has no padding.
            buffer, size = ctypes.create_string_buffer(packed), ctypes.c_size_t(len(packed))
            extra = (ctypes.c_void_p * 5)(
                _BUFFER_POINTER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END
            )
            function = self._function(code_object, launch.kernel)
            grid, block = (launch.workgroups, 1, 1), (launch.threads, 1, 1)
            self._call(
                "hipModuleLaunchKernel", function, *grid, *block, 0, stream, None, ctypes.addressof(extra)
            )

    @contextmanager
    def _placed(self, launches: list[Launch], stream: int) -> Iterator[dict[int, int]]:
        """The device address of each memory argument, by its id.

        Temporaries are allocated in stream order, so calls on different streams never share a workspace.
        """
        if (current := self._call("hipGetDevice")) != self._id:
            raise HipError(f"the library was opened on GPU {self._id}, but GPU {current} is now current")
        memories = {id(value): value for launch in launches for value in launch.arguments}
        addresses: dict[int, int] = {}
        temporaries: list[int] = []

        def allocate(size: int) -> int:
            temporaries.append(int(self._call("hipMallocAsync", size, stream)))
            return temporaries[-1]

        try:
            for key, memory in memories.items():
                if isinstance(memory, np.ndarray):
                    start, end = byte_bounds(memory)
                    addresses[key] = self._upload(memory, allocate(end - start + _ALIGNMENT), stream)
                elif isinstance(memory, Scratch):
                    addresses[key] = allocate(memory.size)
                elif isinstance(memory, Resident):
                    addresses[key] = self._resident(memory, stream).address
                elif isinstance(memory, DeviceMemory):
                    if memory.device not in (None, self._id):
                        raise HipError(
                            f"an array is on GPU {memory.device}, but the library on GPU {self._id}"
                        )
                    addresses[key] = memory.address
            yield addresses
        finally:
            for address in temporaries:
                self._hip.hipFreeAsync(address, stream)
        if any(isinstance(memory, np.ndarray) for memory in memories.values()):
            self._call("hipStreamSynchronize", stream)

    def _resident(self, memory: Resident, stream: int) -> DeviceMemory:
        if self._id not in memory.copies:
            allocation = int(self._call("hipMalloc", memory.array.nbytes + _ALIGNMENT))
            weakref.finalize(memory, self._hip.hipFree, allocation)  # hipFree waits for running kernels
            address = self._upload(memory.array, allocation, stream)
            self._call("hipStreamSynchronize", stream)  # any stream may use it from now on
            memory.copies[self._id] = DeviceMemory(address)
        return memory.copies[self._id]

    def _upload(self, array: Array, allocation: int, stream: int) -> int:
        start, end = byte_bounds(array)
        copy = allocation + start % _ALIGNMENT
        self._copy(copy, start, end - start, "hipMemcpyHostToDevice", stream)
        return int(copy + array.ctypes.data - start)

    def _copy(self, destination: int, source: int, size: int, direction: str, stream: int) -> None:
        kind = getattr(self._hip.hipMemcpyKind, direction)
        self._call("hipMemcpyAsync", destination, source, size, kind, stream)

    @contextmanager
    def _event(self) -> Iterator[Any]:
        event = self._call("hipEventCreate")
        try:
            yield event
        finally:
            self._hip.hipEventDestroy(event)
