"""Times launches on a GPU so that neither the host nor the caches show in the figure.

The launches are captured in one graph, since a Python loop takes longer to queue a small kernel than the
kernel takes to run. Each gets its own copy of the arrays, as a model's layers do.
"""

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from subtile.base.rounding import ceil_div, round_up
from subtile.runtime.call import Launch, Resident, Scratch, identity
from subtile.runtime.hip import HipDevice, PackedCall
from subtile.runtime.hip_api import WITHIN_DEVICE, HipError

ROTATING_BYTES = 512 << 20  # twice the largest last-level cache, as AMD's tuner has it
_ALIGNMENT = 256


def graph_microseconds(
    device: HipDevice,
    code_object: bytes,
    launches: list[Launch],
    repeats: int,
    rotating_bytes: int = ROTATING_BYTES,
) -> float:
    """Give the mean time of the launches, repeated in one graph over copies of their arrays."""
    with ExitStack() as stack:

        def made(create: str, destroy: str, *arguments: object) -> Any:
            handle = device.call(create, *arguments)
            stack.callback(_release, device, destroy, handle)
            return handle

        stream = made("hipStreamCreate", "hipStreamDestroy")  # the null stream cannot be captured
        addresses = stack.enter_context(device.placed(launches, stream))
        sizes = _sizes(launches)
        one_copy = sum(round_up(size, _ALIGNMENT) for size in sizes.values())
        spares = min(repeats, ceil_div(rotating_bytes, max(one_copy, 1))) - 1
        rest = max(rotating_bytes - (spares + 1) * one_copy, 0) if rotating_bytes else 0
        copies = [addresses]
        for _ in range(spares):
            copies.append(_copied(device, addresses, sizes, made("hipMalloc", "hipFree", one_copy), stream))
        evictor = made("hipMalloc", "hipFree", rest) if rest else None

        call = PackedCall(device, code_object, launches, {key: place for place, key in enumerate(addresses)})
        with _captured(device, stream, stack) as graphs:
            for repeat in range(repeats):
                call.queue([*copies[repeat % len(copies)].values()], stream)
        graph = made("hipGraphInstantiateWithFlags", "hipGraphExecDestroy", graphs[0], 0)
        start, stop = (made("hipEventCreate", "hipEventDestroy") for _ in range(2))

        # Nothing waits for the warm-up, so the timed graph is already queued when its turn comes.
        device.call("hipGraphLaunch", graph, stream)
        if evictor:
            device.call("hipMemsetAsync", evictor, 0, rest, stream)
        device.call("hipEventRecord", start, stream)
        device.call("hipGraphLaunch", graph, stream)
        device.call("hipEventRecord", stop, stream)
        device.call("hipEventSynchronize", stop)
        return 1000 * float(device.call("hipEventElapsedTime", start, stop)) / repeats


def _release(device: HipDevice, function: str, handle: int) -> None:
    """Destroy a handle. If that fails, it must not hide the error that led here."""
    with suppress(HipError):
        device.call(function, handle)


def _sizes(launches: list[Launch]) -> dict[Hashable, int]:
    """Count the bytes of each memory that can rotate, by its identity."""
    return {
        identity(memory): memory.size if isinstance(memory, Scratch) else memory.array.nbytes
        for launch in launches
        for memory in launch.memories
        if isinstance(memory, Resident | Scratch)
    }


def _copied(
    device: HipDevice,
    addresses: dict[Hashable, int],
    sizes: dict[Hashable, int],
    allocation: Any,
    stream: Any,
) -> dict[Hashable, int]:
    copies, free = dict(addresses), int(allocation)
    for key, size in sizes.items():
        device.hip.hipMemcpyAsync(free, addresses[key], size, WITHIN_DEVICE, stream)
        copies[key] = free
        free += round_up(size, _ALIGNMENT)
    return copies


@contextmanager
def _captured(device: HipDevice, stream: Any, stack: ExitStack) -> Iterator[list[Any]]:
    """Give a list that holds the graph afterwards. The capture ends even if a launch fails."""
    graphs: list[Any] = []
    device.call(
        "hipStreamBeginCapture", stream, device.hip.hipStreamCaptureMode.hipStreamCaptureModeThreadLocal
    )
    try:
        yield graphs
    finally:
        graphs.append(device.call("hipStreamEndCapture", stream))
        stack.callback(_release, device, "hipGraphDestroy", graphs[0])
