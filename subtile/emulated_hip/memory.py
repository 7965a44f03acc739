"""Allocating, copying and filling memory."""

import numpy as np

from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.gpu import Gpu, Int, Stream, provides

_NULL_STREAM = 0
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3  # hipMemcpyKind
_UNREGISTERED, _HOST, _DEVICE = 0, 1, 2  # hipMemoryType


def _allocate(gpu: Gpu, out: int, size: int) -> int:
    if not out:
        raise Failure(Status.InvalidValue)
    address = gpu.arena.allocate(size) if size else 0
    gpu.program.put("Q", out, address)
    gpu.details = {"address": address, "bytes": size}
    return address


@provides("hipMalloc", "hipMallocManaged", "hipExtMallocWithFlags")
def allocate(gpu: Gpu, out: int, size: int) -> None:
    gpu.refuse_unless_relaxed()
    _allocate(gpu, out, size)


@provides("hipHostMalloc", "hipHostAlloc", "hipMallocHost")
def allocate_pinned(gpu: Gpu, out: int, size: int) -> None:
    gpu.refuse_unless_relaxed()
    gpu.arena.pinned.add(_allocate(gpu, out, size))


@provides("hipMallocAsync")
def allocate_in_stream(gpu: Gpu, out: int, size: int, stream: int) -> None:
    gpu.thing(stream, Stream)
    _allocate(gpu, out, size)


@provides("hipFree", "hipHostFree", "hipFreeHost")
def free(gpu: Gpu, address: int) -> None:
    if address:
        gpu.refuse_unless_relaxed()
        gpu.wait_for_all()
        gpu.arena.free(address)
        gpu.details = {"address": address}


@provides("hipFreeAsync")
def free_in_stream(gpu: Gpu, address: int, stream: int) -> None:
    """What a graph frees stays allocated, since each launch of the graph uses it again."""
    gpu.details = {"address": address}
    if address and gpu.thing(stream, Stream).captured is None:
        gpu.submit(stream, lambda: gpu.arena.free(address))


@provides("hipMemGetInfo")
def get_amounts(gpu: Gpu, available: int, total: int) -> None:
    gpu.program.put("Q", available, gpu.arena.available)
    gpu.program.put("Q", total, gpu.settings.memory)


@provides("hipHostGetDevicePointer")
def device_pointer(gpu: Gpu, out: int, address: int) -> None:
    gpu.arena.start_of(address)
    gpu.program.put("Q", out, address)


@provides("hipPointerGetAttributes")
def pointer_attributes(gpu: Gpu, out: int, address: int) -> None:
    kind = _UNREGISTERED
    if gpu.arena.holds(address):
        kind = _HOST if gpu.arena.start_of(address) in gpu.arena.pinned else _DEVICE
    on_device, on_host = address * (kind != _UNREGISTERED), address * (kind == _HOST)
    gpu.program.put("iiQQiI", out, kind, gpu.thread.device, on_device, on_host, 0, 0)


@provides("hipMemcpyAsync")
def copy_in_stream(gpu: Gpu, destination: int, source: int, size: int, kind: Int, stream: int) -> None:
    """As in HIP, memory that is not pinned is read or written before the call returns."""
    gpu.details = {"kind": kind, "bytes": size}
    if not size:
        return
    if gpu.arena.holds(source) or kind in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE):
        values = gpu.arena.view(source, size)
    else:
        values = np.frombuffer(gpu.program.read(source, size), np.uint8)
    if gpu.arena.holds(destination) or kind in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE):
        into = gpu.arena.view(destination, size)
        gpu.submit(stream, lambda: np.copyto(into, values))
    else:
        gpu.wait_for(stream)
        gpu.program.write(destination, values.tobytes())


@provides("hipMemcpyWithStream")
def copy_and_wait(gpu: Gpu, destination: int, source: int, size: int, kind: Int, stream: int) -> None:
    copy_in_stream(gpu, destination, source, size, kind, stream)
    gpu.wait_for(stream)


@provides("hipMemcpy")
def copy(gpu: Gpu, destination: int, source: int, size: int, kind: Int) -> None:
    gpu.refuse_during_capture()
    copy_and_wait(gpu, destination, source, size, kind, _NULL_STREAM)


def _provide_copies(direction: str, kind: int) -> None:
    @provides(f"hipMemcpy{direction}")
    def now(gpu: Gpu, destination: int, source: int, size: int) -> None:
        copy(gpu, destination, source, size, kind)

    @provides(f"hipMemcpy{direction}Async")
    def in_stream(gpu: Gpu, destination: int, source: int, size: int, stream: int) -> None:
        copy_in_stream(gpu, destination, source, size, kind, stream)


def _provide_fills(function: str, width: int) -> None:
    @provides(f"{function}Async")
    def in_stream(gpu: Gpu, address: int, value: Int, count: int, stream: int) -> None:
        gpu.details = {"bytes": count * width}
        if count:
            gpu.arena.view(address, count * width)  # refuses now what would fail in the stream
            gpu.submit(stream, lambda: gpu.arena.fill(address, count, value % (1 << 8 * width), width))

    @provides(function)
    def in_null_stream(gpu: Gpu, address: int, value: Int, count: int) -> None:
        gpu.refuse_during_capture()
        in_stream(gpu, address, value, count, _NULL_STREAM)


_provide_copies("HtoD", _HOST_TO_DEVICE)
_provide_copies("DtoH", _DEVICE_TO_HOST)
_provide_copies("DtoD", _DEVICE_TO_DEVICE)
_provide_fills("hipMemset", 1)
_provide_fills("hipMemsetD8", 1)
_provide_fills("hipMemsetD16", 2)
_provide_fills("hipMemsetD32", 4)
