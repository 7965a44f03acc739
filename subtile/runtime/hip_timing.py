"""Times launches on a GPU so that neither the host nor the caches show in the figure.

The launches are captured in one graph, since a Python loop takes longer to queue a small kernel than the
kernel takes to run. Each gets its own copy of the arrays, as a model's layers do.
"""

from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress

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
    hip = device.hip
    with ExitStack() as stack:

        def owned(handle: int, destroy: Callable[[int], None]) -> int:
            stack.callback(_release, destroy, handle)
            return handle

        stream = owned(hip.hipStreamCreate(), hip.hipStreamDestroy)  # the null stream cannot be captured
        addresses = stack.enter_context(device.placed(launches, stream))
        sizes = _sizes(launches)
        one_copy = sum(round_up(size, _ALIGNMENT) for size in sizes.values())
        spares = min(repeats, ceil_div(rotating_bytes, max(one_copy, 1))) - 1
        rest = max(rotating_bytes - (spares + 1) * one_copy, 0) if rotating_bytes else 0
        copies = [addresses]
        for _ in range(spares):
            copy, free = dict(addresses), owned(hip.hipMalloc(one_copy), hip.hipFree)
            for key, size in sizes.items():
                hip.hipMemcpyAsync(free, addresses[key], size, WITHIN_DEVICE, stream)
                copy[key], free = free, free + round_up(size, _ALIGNMENT)
            copies.append(copy)
        evictor = owned(hip.hipMalloc(rest), hip.hipFree) if rest else None

        call = PackedCall(device, code_object, launches, {key: place for place, key in enumerate(addresses)})
        hip.hipStreamBeginCapture(stream, hip.hipStreamCaptureMode.hipStreamCaptureModeThreadLocal)
        try:
            for repeat in range(repeats):
                call.queue([*copies[repeat % len(copies)].values()], stream)
        finally:  # the capture ends even if a launch fails
            captured = owned(hip.hipStreamEndCapture(stream), hip.hipGraphDestroy)
        graph = owned(hip.hipGraphInstantiateWithFlags(captured, 0), hip.hipGraphExecDestroy)
        start, stop = (owned(hip.hipEventCreate(), hip.hipEventDestroy) for _ in range(2))

        # Nothing waits for the warm-up, so the timed graph is already queued when its turn comes.
        hip.hipGraphLaunch(graph, stream)
        if evictor:
            hip.hipMemsetAsync(evictor, 0, rest, stream)
        hip.hipEventRecord(start, stream)
        hip.hipGraphLaunch(graph, stream)
        hip.hipEventRecord(stop, stream)
        hip.hipEventSynchronize(stop)
        return 1000 * float(hip.hipEventElapsedTime(start, stop)) / repeats


def _release(destroy: Callable[[int], None], handle: int) -> None:
    """Destroy a handle. If that fails, it must not hide the error that led here."""
    with suppress(HipError):
        destroy(handle)


def _sizes(launches: list[Launch]) -> dict[Hashable, int]:
    """Count the bytes of each memory that can rotate, by its identity."""
    return {
        identity(memory): memory.size if isinstance(memory, Scratch) else memory.array.nbytes
        for launch in launches
        for memory in launch.memories
        if isinstance(memory, Resident | Scratch)
    }
