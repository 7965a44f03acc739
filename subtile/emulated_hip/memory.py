"""Allocating, copying and filling memory."""

import numpy as np

from subtile.emulated_hip.arena import DIRTY_BYTES
from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.gpu import Gpu, Int, Stream, provides
from subtile.emulator.hardware import Array

_NULL_STREAM = 0
_LEAKS_LISTED = 8
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3  # hipMemcpyKind
_UNREGISTERED, _HOST, _DEVICE = 0, 1, 2  # hipMemoryType


def _allocate(gpu: Gpu, out: int, size: int, is_for_host: bool = False) -> int:
    """Allocate. The host writes to its own memory unseen, so only the GPU's can be known to be unwritten."""
    if not out:
        raise Failure(Status.InvalidValue)
    address = gpu.arena.allocate(size) if size else 0
    if address and not is_for_host and "unwritten" in gpu.settings.reports:
        gpu.arena.watch(address)
    gpu.program.put("Q", out, address)
    gpu.details = {"address": address, "bytes": size}
    return address


def report_leaks(gpu: Gpu) -> None:
    sizes = [len(gpu.arena.allocations[address]) for address in sorted(gpu.arena.owed)]
    if sizes and "leak" in gpu.settings.reports:
        listed = ", ".join(map(str, sizes[:_LEAKS_LISTED])) + ", ..." * (len(sizes) > _LEAKS_LISTED)
        gpu.note(
            f"leak: the program ends with {sum(sizes)} bytes that it never freed, in allocations of {listed}"
        )


@provides("hipMallocManaged")
def allocate_managed(gpu: Gpu, out: int, size: int) -> None:
    gpu.refuse_unless_relaxed()
    _allocate(gpu, out, size, is_for_host=True)


@provides("hipMalloc", "hipExtMallocWithFlags")
def allocate(gpu: Gpu, out: int, size: int) -> None:
    gpu.refuse_unless_relaxed()
    _allocate(gpu, out, size)


@provides("hipHostMalloc", "hipHostAlloc", "hipMallocHost")
def allocate_pinned(gpu: Gpu, out: int, size: int) -> None:
    gpu.refuse_unless_relaxed()
    gpu.arena.pinned.add(_allocate(gpu, out, size, is_for_host=True))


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
    gpu.arena.owed.discard(address)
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

        def run() -> None:
            _check_copy(gpu, source, values, to_host=gpu.arena.find(destination) in gpu.arena.pinned)
            np.copyto(into, values)
            gpu.arena.note_write(destination, size, gpu.arena.initialised_in(source, size))

        gpu.submit(stream, run)
    else:
        gpu.wait_for(stream)
        _check_copy(gpu, source, values, to_host=True)
        gpu.program.write(destination, values.tobytes())


def _check_copy(gpu: Gpu, source: int, values: Array, to_host: bool) -> None:
    """Report a copy to the host of which no byte was written. Results often have unwritten padding."""
    known = gpu.arena.initialised_in(source, len(values)) if to_host else None
    if known is not None and not known.any():
        dirty = max(DIRTY_BYTES - (source - gpu.arena.start_of(source)), 0)
        if (values[:dirty] == 0xFF).all() and not values[dirty:].any():
            gpu.note(f"unwritten: a copy to the host reads {len(values)} bytes that nothing has written")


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
