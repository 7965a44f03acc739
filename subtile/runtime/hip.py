"""An AMD GPU as a device. Not yet run on hardware."""

import ctypes
import os
import struct
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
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
from subtile.runtime.hip_api import TO_DEVICE, TO_HOST, HipError, load_hip

_PER_THREAD_STREAM = 2  # hipStreamPerThread
_MOST_ZEROED = 256  # so that a program with ever new streams does not grow without end
_ALIGNMENT = 16  # a copy keeps its address modulo this, so a kernel takes the route it would in place
_MOST_ARGUMENT_BYTES = 4096
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # HIP_LAUNCH_PARAM_*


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
        try:
            self.hip.hipGetDeviceCount()
        except HipError as error:
            raise HipError(f"HIP finds no AMD GPU ({error}); the emulator needs none") from None
        self._id, self._get_device = self.hip.hipGetDevice(), self.hip.unchecked("hipGetDevice")
        properties = self.hip.hipGetDeviceProperties(self._id)
        self.target = processor_of(os.fsdecode(properties.gcnArchName))
        if target is not None and processor_of(target) != self.target:
            raise HipError(f"the GPU is {self.target}, so it cannot run kernels for {target}")
        # A partition of a GPU, or a smaller product of the same target, has fewer than the target's row says.
        self.compute_units: int | None = properties.multiProcessorCount or None
        self._zeroed: dict[tuple[int, str], tuple[int | None, int]] = {}  # address and size
        self._modules: dict[bytes, Any] = {}
        self._functions: dict[tuple[bytes, str], Any] = {}

    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        """Only queues work on the stream, unless some array is on the host."""
        with self.placed(launches, stream) as addresses:
            places = {key: place for place, key in enumerate(addresses)}
            PackedCall(self, code_object, launches, places).queue([*addresses.values()], stream)
            written = [output, *(memory for launch in launches for memory in launch.written)]
            arrays = (memory.memory if isinstance(memory, Within) else memory for memory in written)
            for array in {id(each): each for each in arrays if isinstance(each, np.ndarray)}.values():
                start, end = byte_bounds(array)
                source = addresses[identity(array)] - (array.ctypes.data - start)
                self.copy(start, source, end - start, TO_HOST, stream)

    def call(self, function: str, *arguments: object) -> Any:
        return getattr(self.hip, function)(*arguments)

    def release(self, function: str, *arguments: object) -> None:
        """Make a call that cleans up, whose failure must not hide the error that led to it."""
        with suppress(HipError):
            self.call(function, *arguments)

    def function(self, code_object: bytes, kernel: str) -> Any:
        if code_object not in self._modules:
            self._modules[code_object] = self.call("hipModuleLoadData", code_object)
        if (code_object, kernel) not in self._functions:
            function = self.call("hipModuleGetFunction", self._modules[code_object], kernel.encode())
            self._functions[code_object, kernel] = function
        return self._functions[code_object, kernel]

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
                elif not isinstance(memory, Within):
                    addresses[key] = self.address_of(memory, stream)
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
        if self.hip.hipStreamIsCapturing(stream) or int(stream) == _PER_THREAD_STREAM:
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
            self.release("hipFreeAsync", address, stream)

    def address_of(self, memory: DeviceMemory | Resident, stream: int) -> int:
        if isinstance(memory, Resident):
            return self.keep(memory, stream).address
        if memory.device not in (None, self._id):
            raise HipError(f"an array is on GPU {memory.device}, but the library on GPU {self._id}")
        return memory.address

    def download(self, outline: Array, stream: int) -> Array:
        start, end = byte_bounds(outline)
        copy = np.empty(end - start, np.uint8)
        if copy.size:
            self.copy(copy.ctypes.data, start, copy.size, TO_HOST, stream)
            self.call("hipStreamSynchronize", stream)
        return np.ndarray(outline.shape, outline.dtype, copy, outline.ctypes.data - start, outline.strides)

    def is_current(self) -> bool:
        current = _THREAD.device
        return not self._get_device(current) and bool(current[0] == self._id)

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
        self.copy(copy, start, end - start, TO_DEVICE, stream)
        return int(copy + array.ctypes.data - start)

    def copy(self, destination: int, source: int, size: int, direction: int, stream: int) -> None:
        self.hip.hipMemcpyAsync(destination, source, size, direction, stream)


class _ThreadState(threading.local):
    """What one thread passes to HIP by address. HIP has read it when a call returns."""

    def __init__(self) -> None:
        self.device = (ctypes.c_int * 1)()
        self.stream = ctypes.c_void_p()
        self.arguments = ctypes.create_string_buffer(8 + _MOST_ARGUMENT_BYTES)  # their size comes first
        start = ctypes.addressof(self.arguments)
        self.extra = (ctypes.c_void_p * 5)(_BUFFER_POINTER, start + 8, _BUFFER_SIZE, start, _END)


_THREAD = _ThreadState()


class PackedCall:
    """A call's launches, with their arguments packed but for the addresses. Every launch goes through one.

    `places` gives each memory's place among the addresses, by its identity. Any other must be `Scratch`.
    """

    def __init__(
        self, device: HipDevice, code_object: bytes, launches: list[Launch], places: Mapping[Hashable, int]
    ) -> None:
        memories = (memory for launch in launches for memory in launch.memories)
        self._device = device
        self._scratch = list({x: None for x in memories if isinstance(x, Scratch) and x not in places})
        places = {**places, **{x: place for place, x in enumerate(self._scratch, -len(self._scratch))}}
        self._steps = [self._packed(code_object, launch, places) for launch in launches]

    def run(self, addresses: list[int], stream: int) -> None:
        """Queue the launches, with scratch memory of the stream's."""
        self._device.check_is_current()
        temporaries: list[int] = []
        try:
            scratch = [self._device.scratch(each, stream, temporaries) for each in self._scratch]
            self.queue(addresses + scratch, stream)
        finally:
            self._device.free(temporaries, stream)

    def queue(self, addresses: list[int], stream: int) -> None:
        thread = _THREAD
        thread.stream.value = stream
        for launch, pack_into, constants, pointers in self._steps:
            fields = constants.copy()
            for field, place, offset in pointers:
                fields[field] = addresses[place] + offset
            pack_into(thread.arguments, 0, *fields)
            if status := launch(thread.stream, None, thread.extra):
                raise self._device.hip.error("hipModuleLaunchKernel", status)

    def _packed(self, code_object: bytes, launch: Launch, places: Mapping[Hashable, int]) -> tuple[Any, ...]:
        fields: list[Any] = [0]  # the size; then runs of constant bytes, and a number for each address
        pointers = []
        for value in launch.arguments:
            if not isinstance(value, bytes):
                memory, offset = value if isinstance(value, Within) else (value, 0)
                pointers.append((len(fields), places[identity(memory)], offset))
                fields.append(0)
            elif isinstance(fields[-1], bytes):
                fields[-1] += value
            else:
                fields.append(value)
        layout = struct.Struct("<" + "".join(f"{len(x)}s" if isinstance(x, bytes) else "Q" for x in fields))
        fields[0] = layout.size - 8
        function = ctypes.c_void_p(self._device.function(code_object, launch.kernel))
        grid = ctypes.c_uint(launch.workgroups), 1, 1, launch.threads, 1, 1
        call = partial(self._device.hip.unchecked("hipModuleLaunchKernel"), function, *grid, 0)
        return call, layout.pack_into, fields, pointers


def _packed(value: bytes | Memory, addresses: dict[Hashable, int]) -> bytes:
    if isinstance(value, bytes):
        return value
    memory, offset = value if isinstance(value, Within) else (value, 0)
    return (addresses[identity(memory)] + offset).to_bytes(8, "little")
