"""An AMD GPU as a device. Not yet run on hardware."""

import ctypes
import os
import platform
import struct
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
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
    written_arrays,
)
from subtile.runtime.hip_api import TO_DEVICE, TO_HOST, WITHIN_DEVICE, HipError, load_hip
from subtile.runtime.hip_memory import Timeline, allocator_of
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import PER_THREAD_STREAM

ALIGNMENT = 16  # a copy keeps its address modulo this, so a kernel takes the route it would in place
_NULL_TIMELINE = Timeline(0)
_timeline = lru_cache(1024)(Timeline)  # quicker than making one
_MOST_ARGUMENT_BYTES = 4096
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # HIP_LAUNCH_PARAM_*


class HipDevice:
    """The GPU that is current when this is made. It must be current for each call too."""

    def __init__(self, target: str | None = None) -> None:
        self.hip = load_hip()
        try:
            self.hip.hipGetDeviceCount()
        except HipError as error:
            raise HipError(f"HIP finds no AMD GPU ({error}); the emulator needs none") from None
        self._id = self.hip.hipGetDevice()
        self._properties = self.hip.hipGetDeviceProperties(self._id)
        self.target = processor_of(os.fsdecode(self._properties.gcnArchName))
        if target is not None and processor_of(target) != self.target:
            raise HipError(f"the GPU is {self.target}, so it cannot run kernels for {target}")
        # A partition of a GPU, or a smaller product of the same target, has fewer than the target's row says.
        self.compute_units: int | None = self._properties.multiProcessorCount or None
        self.allocator = allocator_of(self.hip, self._id)
        self._get_device = self.hip.unchecked("hipGetDevice")
        self._get_capture = self.hip.unchecked("hipStreamGetCaptureInfo")
        self._modules: dict[bytes, int] = {}
        self._functions: dict[tuple[bytes, str], int] = {}

    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        """Queue the launches on the stream. Wait for them only if some array is copied from the host."""
        with self.placed(launches, stream) as addresses:
            places = {key: place for place, key in enumerate(addresses)}
            PackedCall(self, code_object, launches, places).queue([*addresses.values()], stream)
            for array in written_arrays(launches, output):
                # The bytes between its rows may be another array's, which another thread may be writing.
                array[...] = self._download(array, addresses[identity(array)], stream)

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """List what tells this GPU and its software from any other, such as the emulated one."""
        gpu, software = self._properties, (self.hip.path, self.hip.hipRuntimeGetVersion())
        return platform.node(), gpu.name, bytes(gpu.uuid), gpu.gcnArchName, self.compute_units, *software

    def call(self, function: str, *arguments: object) -> Any:
        return getattr(self.hip, function)(*arguments)

    def function(self, code_object: bytes, kernel: str) -> int:
        if code_object not in self._modules:
            module = self._modules[code_object] = self.hip.hipModuleLoadData(code_object)
            weakref.finalize(self, self.allocator.unused.append, (module, code_object))
        if (code_object, kernel) not in self._functions:
            function = self.hip.hipModuleGetFunction(self._modules[code_object], kernel.encode())
            self._functions[code_object, kernel] = function
        return self._functions[code_object, kernel]

    def is_current(self) -> bool:
        return bool(self.hip.hipGetDevice() == self._id)

    def begin(self, stream: int) -> Timeline:
        """Start a call: check the GPU, and learn whether the stream is captured. If not, free the unused."""
        number, capture, handle, _, _ = _THREAD.slots
        if self._get_device(number) or number[0] != self._id:
            current = self.hip.hipGetDevice()
            raise HipError(f"the library was opened on GPU {self._id}, but GPU {current} is now current")
        timeline = _NULL_TIMELINE  # the null stream cannot be captured
        if stream:
            handle.value, thread = stream, threading.get_ident() if stream == PER_THREAD_STREAM else 0
            if status := self._get_capture(handle, number, capture):
                raise self.hip.error("hipStreamGetCaptureInfo", status)
            if number[0]:
                self.allocator.captured.add(self)  # and so its modules
                return Timeline(stream, thread, capture[0])
            timeline = _timeline(stream, thread)
        if self.allocator.unused:
            self.allocator.collect()
        return timeline

    @contextmanager
    def placed(self, launches: list[Launch], stream: int) -> Iterator[dict[Hashable, int]]:
        """Give the device address of each memory argument, by its identity.

        A call that copies from the host waits at its end, and keeps no memory for the next.
        """
        timeline = self.begin(stream)
        memories = {identity(value): value for launch in launches for value in launch.memories}
        waits = any(map(self._needs_upload, memories.values()))
        if waits:
            _refuse_capture(timeline)
        addresses: dict[Hashable, int] = {}
        owners: list[Any] = []
        try:
            for key, memory in memories.items():
                if isinstance(memory, Table):
                    memory = np.frombuffer(b"".join(_packed(x, addresses) for x in memory.entries), np.uint8)
                if isinstance(memory, np.ndarray):
                    owners += self._upload(memory, timeline), memory
                    addresses[key] = owners[-2].address
                elif isinstance(memory, Scratch):
                    owners.append(self.allocator.take(memory.size, timeline, memory.zeroed, not waits))
                    addresses[key] = owners[-1][0]
                elif not isinstance(memory, Within):
                    addresses[key] = self.address_of(memory, stream)
            yield addresses
            if waits:
                self.hip.hipStreamSynchronize(stream)
        finally:
            owners.clear()
            if waits:
                self.allocator.collect()

    def address_of(self, memory: DeviceMemory | Resident, stream: int) -> int:
        if isinstance(memory, Resident):
            return (memory.copies.get(self.allocator) or self.keep(memory, stream)).address
        if memory.device not in (None, self._id):
            raise HipError(f"an array is on GPU {memory.device}, but the library on GPU {self._id}")
        return memory.address

    def keep(self, memory: Resident, stream: int) -> DeviceMemory:
        if self.allocator not in memory.copies:
            of_torch = self.allocator.torch_stream()  # on which its allocator serves
            stream = stream if of_torch is None else of_torch
            copy = self._upload(memory.array, self.begin(stream))
            self.hip.hipStreamSynchronize(stream)  # any stream may use it from now on
            memory.copies.setdefault(self.allocator, copy)
        return memory.copies[self.allocator]

    def allocate(self, size: int, stream: int, zeroed: bool = False) -> DeviceMemory:
        timeline = self.begin(stream)
        block = self.allocator.block(max(size, 1), timeline)
        if zeroed and size and timeline.capture is None:
            self.hip.hipMemsetAsync(block.address, 0, size, stream)
        elif zeroed and size:  # a captured memset is not safe
            zeros = self.allocator.block(size, timeline, zeroed=True)
            self.hip.hipMemcpyAsync(block.address, zeros.address, size, WITHIN_DEVICE, stream)
        return DeviceMemory(block.address, self._id, block)

    def download(self, outline: Array, stream: int) -> Array:
        _refuse_capture(self.begin(stream))
        return self._download(outline, outline.ctypes.data, stream)

    def order(self, first: int, then: int) -> None:
        """Make one stream's later work wait for what another has queued. The host does not wait."""
        event = self.hip.hipEventCreate()
        try:
            self.hip.hipEventRecord(event, first)
            self.hip.hipStreamWaitEvent(then, event, 0)
        finally:
            self.hip.hipEventDestroy(event)

    def _needs_upload(self, memory: Memory) -> bool:
        if isinstance(memory, Resident):
            return self.allocator not in memory.copies
        return isinstance(memory, np.ndarray | Table)

    def _upload(self, array: Array, timeline: Timeline) -> DeviceMemory:
        _refuse_capture(timeline)
        start, end = byte_bounds(array)
        room, owner = self.allocator.take(end - start + ALIGNMENT, timeline, zeroed=False, pooled=False)
        copy = room + start % ALIGNMENT
        self.hip.hipMemcpyAsync(copy, start, end - start, TO_DEVICE, timeline.stream)
        return DeviceMemory(copy + array.ctypes.data - start, self._id, owner)

    def _download(self, like: Array, address: int, stream: int) -> Array:
        """Read the array that has the shape and strides of `like`, and starts at this address."""
        start, end = byte_bounds(like)
        copy, first = np.empty(end - start, np.uint8), like.ctypes.data - start
        if copy.size:
            self.hip.hipMemcpyAsync(copy.ctypes.data, address - first, copy.size, TO_HOST, stream)
            self.hip.hipStreamSynchronize(stream)
        return np.ndarray(like.shape, like.dtype, copy, first, like.strides)


def _refuse_capture(timeline: Timeline) -> None:
    if timeline.capture is not None:
        raise InvalidArgument(
            "the stream is being captured, and this call copies to or from the host: put its arrays and "
            "scales on the GPU, and make the same call once before the capture"
        )


class _ThreadState(threading.local):
    """What one thread passes to HIP by address. HIP has read it when a call returns."""

    def __init__(self) -> None:
        arguments = ctypes.create_string_buffer(8 + _MOST_ARGUMENT_BYTES)  # their size comes first
        start = ctypes.addressof(arguments)
        extra = (ctypes.c_void_p * 5)(_BUFFER_POINTER, start + 8, _BUFFER_SIZE, start, _END)
        number, capture, stream = (ctypes.c_int * 1)(), (ctypes.c_ulonglong * 1)(), ctypes.c_void_p()
        self.slots = number, capture, stream, arguments, extra  # a thread-local attribute is slow to read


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
        scratch = {x: None for x in memories if isinstance(x, Scratch) and x not in places}
        self._scratch = [(x.size, x.zeroed) for x in scratch]
        places = {**places, **{x: place for place, x in enumerate(scratch, -len(scratch))}}
        self._steps = [self._packed(code_object, launch, places) for launch in launches]

    def run(self, addresses: list[int], stream: int) -> None:
        """Queue the launches, with scratch memory of the stream's. Each thread gets its own."""
        timeline = self._device.begin(stream)
        owners = []
        for size, zeroed in self._scratch:
            owners.append(taken := self._device.allocator.take(size, timeline, zeroed, True))
            addresses.append(taken[0])
        self.queue(addresses, stream)

    def queue(self, addresses: list[int], stream: int) -> None:
        _, _, handle, arguments, extra = _THREAD.slots
        handle.value = stream
        for launch, pack_into, constants, pointers in self._steps:
            fields = constants.copy()
            for field, place, offset in pointers:
                fields[field] = addresses[place] + offset
            pack_into(arguments, 0, *fields)
            if status := launch(handle, None, extra):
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
        grid = *map(ctypes.c_uint, launch.grid), launch.threads, 1, 1
        call = partial(self._device.hip.unchecked("hipModuleLaunchKernel"), function, *grid, 0)
        return call, layout.pack_into, fields, pointers


def _packed(value: bytes | Memory, addresses: dict[Hashable, int]) -> bytes:
    if isinstance(value, bytes):
        return value
    memory, offset = value if isinstance(value, Within) else (value, 0)
    return (addresses[identity(memory)] + offset).to_bytes(8, "little")
