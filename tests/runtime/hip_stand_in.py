"""hip-python's calls, forwarding to the emulator.

Work waits in its stream until that stream is synchronized, and a kernel may touch only memory that was
allocated here, so a missing wait, an early free or a host pointer shows as a wrong result or an assertion.
"""

import ctypes
from collections import Counter, defaultdict, deque
from enum import IntEnum
from types import SimpleNamespace

import numpy as np

from subtile import emulator
from subtile.target import TARGETS
from subtile.toolchain.elf import Elf


class Status(IntEnum):
    hipSuccess = 0
    hipErrorOutOfMemory = 2
    hipErrorNoDevice = 100
    hipErrorNotFound = 500


OK = Status.hipSuccess


class Hip:
    hipMemcpyKind = IntEnum(
        "hipMemcpyKind",
        {"hipMemcpyHostToDevice": 1, "hipMemcpyDeviceToHost": 2, "hipMemcpyDeviceToDevice": 3},
    )
    hipStreamCaptureMode = IntEnum("hipStreamCaptureMode", {"hipStreamCaptureModeThreadLocal": 1})

    def __init__(self, target="gfx950", devices=1):
        self.target, self.devices, self.current = target, devices, 0
        self.counts = Counter()
        self.allocations = {}
        self.streams = defaultdict(deque)
        self.memory_limit = 1 << 30
        self.clock = 0
        self.compute_units = TARGETS[target].compute_units
        self.captures = {}
        self.launched = []  # the argument bytes of each launch that ran

    def hipGetDeviceCount(self):
        return (OK if self.devices else Status.hipErrorNoDevice), self.devices

    def hipGetDevice(self):
        return OK, self.current

    def hipGetDeviceProperties(self, device):
        return OK, SimpleNamespace(
            gcnArchName=f"{self.target}:sramecc+:xnack-", multiProcessorCount=self.compute_units
        )

    def hipModuleLoadData(self, image):
        assert not self.captures
        self.counts["modules"] += 1
        assert Elf(image).target == self.target
        return OK, image

    def hipModuleGetFunction(self, module, name):
        for kernel in Elf(module).metadata["amdhsa.kernels"]:
            if kernel[".name"].encode() == name:
                return OK, (module, kernel)
        return Status.hipErrorNotFound, None

    def hipMalloc(self, size):
        if size > self.memory_limit:
            return Status.hipErrorOutOfMemory, None
        block = np.empty(size + 256, np.uint8)
        block[: 1 << 24] = 0xFF
        block = block[-block.ctypes.data % 256 :][:size]
        self.allocations[block.ctypes.data] = block
        return OK, block.ctypes.data

    def hipMallocAsync(self, size, stream):
        return self.hipMalloc(size)

    def hipFree(self, address):
        for stream in list(self.streams):
            self.hipStreamSynchronize(stream)
        del self.allocations[address]
        return (OK,)

    def hipFreeAsync(self, address, stream):
        return self._queue(stream, lambda: self.allocations.pop(address))

    def hipMemcpyAsync(self, destination, source, size, kind, stream):
        self.counts[kind.name] += 1
        on_device = destination if kind is self.hipMemcpyKind.hipMemcpyHostToDevice else source

        def copy():
            assert len(self._from(on_device)) >= size
            ctypes.memmove(destination, source, size)

        return self._queue(stream, copy)

    def hipModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra):
        module, kernel = function
        pointer_tag, pointer, size_tag, size, end = (ctypes.c_void_p * 5).from_address(extra)
        assert (parameters, pointer_tag, size_tag, end) == (None, 1, 2, 3)
        packed = ctypes.string_at(pointer, ctypes.c_size_t.from_address(size).value)

        def argument(entry):
            value = packed[entry[".offset"] :][: entry[".size"]]
            assert len(value) == entry[".size"]
            address = int.from_bytes(value, "little")
            is_pointer = entry[".value_kind"] == "global_buffer" and address
            return emulator.Pointer(self._from(address)) if is_pointer else value

        def run():
            self.launched.append(packed)
            arguments = [argument(entry) for entry in kernel[".args"]]
            self.clock += emulator.launch(module, kernel[".name"], (gx, gy, gz), (bx, by, bz), arguments, lds)

        return self._queue(stream, run)

    def hipStreamSynchronize(self, stream):
        while self.streams[stream]:
            self.streams[stream].popleft()()
        return (OK,)

    def hipMemsetAsync(self, address, value, size, stream):
        self.counts["bytes set"] += size
        return self._queue(stream, lambda: self._from(address)[: min(size, 1 << 20)].fill(value))

    def hipStreamCreate(self):
        return OK, 1 + max(self.streams, default=100)

    def hipStreamDestroy(self, stream):
        return self.hipStreamSynchronize(stream)

    def hipStreamBeginCapture(self, stream, mode):
        assert stream
        self.captures[stream] = []
        return (OK,)

    def hipStreamEndCapture(self, stream):
        return OK, self.captures.pop(stream)

    def hipGraphInstantiateWithFlags(self, graph, flags):
        return OK, list(graph)

    def hipGraphLaunch(self, graph, stream):
        self.counts["graphs"] += 1
        self.streams[stream].extend(graph)
        return (OK,)

    def hipGraphDestroy(self, graph):
        return (OK,)

    hipGraphExecDestroy = hipGraphDestroy

    def hipEventCreate(self):
        return OK, SimpleNamespace()

    def hipEventRecord(self, event, stream):
        event.stream = stream
        return self._queue(stream, lambda: setattr(event, "clock", self.clock))

    def hipEventSynchronize(self, event):
        return self.hipStreamSynchronize(event.stream)

    def hipEventElapsedTime(self, start, stop):
        """A wave-instruction counts as a microsecond."""
        return OK, (stop.clock - start.clock) / 1000

    def hipEventDestroy(self, event):
        return (OK,)

    def array(self, values):
        _, address = self.hipMalloc(values.nbytes)
        order = "F" if values.flags.f_contiguous else "C"
        stored = np.ndarray(values.shape, values.dtype, self.allocations[address], order=order)
        stored[...] = values
        return GpuArray(stored)

    def _queue(self, stream, action):
        self.captures.get(stream, self.streams[stream]).append(action)
        return (OK,)

    def _from(self, address):
        [tail] = [a[address - base :] for base, a in self.allocations.items() if 0 <= address - base < len(a)]
        return tail


class GpuArray:
    """Claims to be on a GPU, as a PyTorch or CuPy array does. NumPy writes its DLPack capsule."""

    def __init__(self, contents):
        self.contents, self.streams = contents, []

    def __dlpack_device__(self):
        return 10, 0

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self.contents.__dlpack__()
