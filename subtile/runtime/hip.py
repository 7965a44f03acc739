"""An AMD GPU as a device. Not yet run on hardware."""

import ctypes
import os
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from subtile.base.target_ids import processor_of
from subtile.runtime.call import (
    Array,
    DeviceMemory,
    Launch,
    Memory,
    Resident,
    Scratch,
    Table,
    Within,
    identity,
)
from subtile.runtime.hip_api import HipError, error_name, launch_extra, load_hip
from subtile.runtime.hip_timing import ROTATING_BYTES, graph_microseconds

__all__ = ["HipDevice", "HipError"]

_PER_THREAD_STREAM = 2  # hipStreamPerThread
_MOST_ZEROED = 256  # so that a program with ever new streams does not grow without end
_ALIGNMENT = 16  # a copy keeps its address modulo this, so a kernel takes the route it would in place


@dataclass(slots=True, eq=False)
class _Allocation:
    free: Any
    address: int
    stream: int

    def __del__(self) -> None:
        self.free(self.address, self.stream)


class HipDevice:
    """The GPU that is current when this is made. It must be current for each call too."""

    def __init__(self, target: str | None = None) -> None:
        self.hip = load_hip()
        status, count = self.hip.hipGetDeviceCount()
        if int(status) or not count:
            raise HipError(f"HIP finds no AMD GPU ({error_name(self.hip, status)}); the emulator needs none")
        self._id = self.call("hipGetDevice")
        properties = self._properties()
        self.target = processor_of(os.fsdecode(properties.gcnArchName))
        if target is not None and processor_of(target) != self.target:
            raise HipError(f"the GPU is {self.target}, so it cannot run kernels for {target}")
        # A partition of a GPU, or a smaller product of the same target, has fewer than the target's row says.
        self.compute_units: int | None = getattr(properties, "multiProcessorCount", None) or None
        self._zeroed: dict[tuple[int, str], tuple[int | None, int]] = {}  # address and size
        self._modules: dict[bytes, Any] = {}
        self._functions: dict[tuple[bytes, str], Any] = {}

    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        """Only queues work on the stream, unless some array is on the host."""
        with self.placed(launches, stream) as addresses:
            self.launch(code_object, launches, addresses, stream)
            written = [output, *(memory for launch in launches for memory in launch.written)]
            arrays = (memory.memory if isinstance(memory, Within) else memory for memory in written)
            for array in {id(each): each for each in arrays if isinstance(each, np.ndarray)}.values():
                start, end = byte_bounds(array)
                source = addresses[identity(array)] - (array.ctypes.data - start)
                self.copy(start, source, end - start, "hipMemcpyDeviceToHost", stream)

    def microseconds(
        self, code_object: bytes, launches: list[Launch], repeats: int, rotating_bytes: int = ROTATING_BYTES
    ) -> float:
        """The mean time of the launches, repeated in one graph over copies of their arrays."""
        return graph_microseconds(self, code_object, launches, repeats, rotating_bytes)

    def call(self, function: str, *arguments: object) -> Any:
        outcome = getattr(self.hip, function)(*arguments)  # the status, and any result
        if int(outcome[0]):
            raise HipError(f"{function} failed with {error_name(self.hip, outcome[0])}")
        return outcome[1] if len(outcome) > 1 else None

    def release(self, function: str, *arguments: object) -> None:
        """A call that cleans up, whose failure must not hide the error that led to it."""
        getattr(self.hip, function)(*arguments)

    def _properties(self) -> Any:
        try:
            return self.call("hipGetDeviceProperties", self._id)
        except TypeError:  # hip-python 7 fills in a structure, where later releases return one
            properties = self.hip.hipDeviceProp_t()
            self.call("hipGetDeviceProperties", properties, self._id)
            return properties

    def function(self, code_object: bytes, kernel: str) -> Any:
        if code_object not in self._modules:
            self._modules[code_object] = self.call("hipModuleLoadData", code_object)
        if (code_object, kernel) not in self._functions:
            function = self.call("hipModuleGetFunction", self._modules[code_object], kernel.encode())
            self._functions[code_object, kernel] = function
        return self._functions[code_object, kernel]

    def launch(
        self, code_object: bytes, launches: list[Launch], addresses: dict[Hashable, int], stream: Any
    ) -> None:
        for launch in launches:
            packed = b"".join(_packed(value, addresses) for value in launch.arguments)
            extra, _kept = launch_extra(ctypes.create_string_buffer(packed, len(packed)))
            function = self.function(code_object, launch.kernel)
            grid, block = (launch.workgroups, 1, 1), (launch.threads, 1, 1)
            self.call("hipModuleLaunchKernel", function, *grid, *block, 0, stream, None, extra)

    @contextmanager
    def placed(self, launches: list[Launch], stream: Any) -> Iterator[dict[Hashable, int]]:
        """The device address of each memory argument, by its identity.

        Temporaries are allocated in stream order, so calls on different streams never share a workspace.
        """
        self.check_is_current()
        memories = {identity(value): value for launch in launches for value in launch.memories}
        addresses: dict[Hashable, int] = {}
        temporaries: list[int] = []
        try:
            for key, memory in memories.items():
                if isinstance(memory, np.ndarray):
                    start, end = byte_bounds(memory)
                    room = self.scratch(Scratch(end - start + _ALIGNMENT), stream, temporaries)
                    addresses[key] = self._upload(memory, room, stream)
                elif isinstance(memory, Scratch):
                    addresses[key] = self.scratch(memory, stream, temporaries)
                elif isinstance(memory, Table):
                    packed = np.frombuffer(b"".join(_packed(x, addresses) for x in memory.entries), np.uint8)
                    room = self.scratch(Scratch(packed.size + _ALIGNMENT), stream, temporaries)
                    addresses[key] = self._upload(packed, room, stream)
                elif isinstance(memory, Resident):
                    addresses[key] = self.keep(memory, stream).address
                elif isinstance(memory, DeviceMemory):
                    addresses[key] = self.address_of(memory)
            yield addresses
        finally:
            self.free(temporaries, stream)
        if any(isinstance(memory, np.ndarray) for memory in memories.values()):
            self.call("hipStreamSynchronize", stream)

    def scratch(self, memory: Scratch, stream: Any, temporaries: list[int]) -> int:
        """Its address. What the caller must `free` after its launches is added to `temporaries`."""
        if memory.zeroed and (address := self._streams_own(memory, stream)):
            return address
        temporaries.append(address := int(self.call("hipMallocAsync", memory.size, stream)))
        if memory.zeroed:
            self.call("hipMemsetAsync", address, 0, memory.size, stream)
        return address

    def _streams_own(self, memory: Scratch, stream: Any) -> int | None:
        """Kernels leave such memory zeroed, so a stream keeps its own and clears it once.

        Not so a graph, which may be replayed on any stream, or the handle that means each thread's stream.
        """
        status, capturing = self.hip.hipStreamIsCapturing(stream)
        if int(status) or int(capturing) or int(stream) == _PER_THREAD_STREAM:
            return None
        key = int(stream), memory.purpose
        address, size = self._zeroed.get(key, (None, 0))
        if size < memory.size:
            if address is None and len(self._zeroed) >= _MOST_ZEROED:
                return None
            size = max(memory.size, 2 * size)
            address = int(self.call("hipMallocAsync", size, stream))
            weakref.finalize(self, self.hip.hipFree, address)  # another thread may still use one outgrown
            self.call("hipMemsetAsync", address, 0, size, stream)
            self._zeroed[key] = address, size
        return address

    def free(self, temporaries: list[int], stream: Any) -> None:
        for address in temporaries:
            self.hip.hipFreeAsync(address, stream)

    def address_of(self, memory: DeviceMemory) -> int:
        if memory.device not in (None, self._id):
            raise HipError(f"an array is on GPU {memory.device}, but the library on GPU {self._id}")
        return memory.address

    def download(self, outline: Array, stream: int) -> Array:
        start, end = byte_bounds(outline)
        copy = np.empty(end - start, np.uint8)
        if copy.size:
            self.copy(copy.ctypes.data, start, copy.size, "hipMemcpyDeviceToHost", stream)
            self.call("hipStreamSynchronize", stream)
        return np.ndarray(outline.shape, outline.dtype, copy, outline.ctypes.data - start, outline.strides)

    def is_current(self) -> bool:
        status, current = self.hip.hipGetDevice()
        return bool(current == self._id and not int(status))

    def check_is_current(self) -> None:
        if not self.is_current():
            current = self.call("hipGetDevice")
            raise HipError(f"the library was opened on GPU {self._id}, but GPU {current} is now current")

    def allocate(self, size: int, stream: int) -> DeviceMemory:
        """Memory that is taken in stream order, and freed so when the last reference to it goes."""
        address = int(self.call("hipMallocAsync", max(size, 1), stream))
        return DeviceMemory(address, self._id, _Allocation(self.hip.hipFreeAsync, address, stream))

    def order(self, first: int, then: int) -> None:
        """Makes one stream's later work wait for what another has queued. The host does not wait."""
        event = self.call("hipEventCreate")
        try:
            self.call("hipEventRecord", event, first)
            self.call("hipStreamWaitEvent", then, event, 0)
        finally:
            self.release("hipEventDestroy", event)

    def keep(self, memory: Resident, stream: int) -> DeviceMemory:
        place = id(self.hip), self._id
        if place not in memory.copies:
            self.check_is_current()
            allocation = int(self.call("hipMalloc", memory.array.nbytes + _ALIGNMENT))
            weakref.finalize(memory, self.hip.hipFree, allocation)  # hipFree waits for running kernels
            address = self._upload(memory.array, allocation, stream)
            self.call("hipStreamSynchronize", stream)  # any stream may use it from now on
            memory.copies[place] = DeviceMemory(address)
        return memory.copies[place]

    def _upload(self, array: Array, allocation: int, stream: int) -> int:
        start, end = byte_bounds(array)
        copy = allocation + start % _ALIGNMENT
        self.copy(copy, start, end - start, "hipMemcpyHostToDevice", stream)
        return int(copy + array.ctypes.data - start)

    def copy(self, destination: int, source: int, size: int, direction: str, stream: Any) -> None:
        kind = getattr(self.hip.hipMemcpyKind, direction)
        self.call("hipMemcpyAsync", destination, source, size, kind, stream)


def _packed(value: bytes | Memory, addresses: dict[Hashable, int]) -> bytes:
    if isinstance(value, bytes):
        return value
    memory, offset = value if isinstance(value, Within) else (value, 0)
    return (addresses[identity(memory)] + offset).to_bytes(8, "little")
