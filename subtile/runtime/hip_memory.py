"""The memory that the runtime takes on a GPU, and when it goes back to HIP.

HIP's own stream-ordered pool (`hipMallocAsync`) returns zeros or loses stores on some Radeons, and a captured
memset leaves stale bytes on ROCm 7.0. So a block comes from PyTorch's allocator or from `hipMalloc`, and only
later work on the same stream reuses it. A finalizer may run inside a capture, which `hipFree` would
invalidate, so finalizers only queue what the next call outside a capture frees.
"""

import ctypes
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from subtile.base.rounding import round_up
from subtile.runtime.hip_api import HipError, HipLibrary
from subtile.runtime.streams import torch_stream_on

_MOST_IDLE_BYTES = 1 << 30  # beyond this, or so many sizes and streams, idle blocks go back to HIP
_MOST_POOLS = 4096
_RESERVE_BYTES = 1 << 20  # of zeros, enough for the Stream-K flags of some tens of graphs
_SMALLEST_BLOCK = 256
_RELAXED = 2  # hipStreamCaptureModeRelaxed
_NON_BLOCKING = 1  # hipStreamNonBlocking


class Timeline(NamedTuple):
    """Work that runs in order, so that each piece may reuse the memory of the one before."""

    stream: int
    thread: int = 0  # for the handle that means each thread's own stream
    capture: int | None = None  # a graph may be replayed on any stream, beside any other work


class Block:
    """Memory from `hipMalloc`. When the last reference goes, it joins its pool, or else is queued to free."""

    __slots__ = ("_allocator", "_pool", "address")

    def __init__(self, allocator: "Allocator", address: int, pool: tuple[Timeline, int, bool] | None) -> None:
        self._allocator, self.address, self._pool = allocator, address, pool

    def leave_pool(self) -> None:
        """Stop its stream from reusing it, since another stream may still be at work on it."""
        if self._pool and self._pool[0].capture is not None:
            self.address = 0  # the graph keeps it
        self._pool = None

    def __del__(self) -> None:
        if self._pool:
            self._allocator.idle[self._pool].append(self.address)
        elif self.address:
            self._allocator.unused.append((self.address, None))


class Allocator:
    """One GPU's memory, which all libraries in the process share. That GPU must be current."""

    def __init__(self, hip: HipLibrary, device: int) -> None:
        self._hip, self._device = hip, device
        self.idle: defaultdict[tuple[Timeline, int, bool], list[int]] = defaultdict(list)
        self.unused: deque[tuple[int, bytes | None]] = deque()  # an address; or a module, and its image
        self.captured: set[object] = set()  # what graphs use. Nothing tells us when one is destroyed
        self._reserve = range(0)  # zeros that nothing has used
        self._lock = threading.Lock()  # of the reserve

    def torch_stream(self) -> int | None:
        """Give PyTorch's current stream, if PyTorch is using AMD GPUs."""
        torch = sys.modules.get("torch")
        if torch and getattr(getattr(torch, "version", None), "hip", None) and torch.cuda.is_initialized():
            return torch_stream_on(self._device)
        return None

    def take(self, size: int, timeline: Timeline, zeroed: bool, pooled: bool) -> tuple[int, object]:
        """Give an address and its owner. Zeroed memory must hold zeros again when its owner goes.

        PyTorch keeps all that it has freed, and knows when its graphs end, so it comes first on its stream.
        """
        if zeroed or timeline.stream != self.torch_stream():
            block = self.block(size, timeline, zeroed, pooled)
            return block.address, block
        torch: Any = sys.modules["torch"]
        tensor = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", self._device))
        return tensor.data_ptr(), tensor

    def block(self, size: int, timeline: Timeline, zeroed: bool = False, pooled: bool = True) -> Block:
        pool = None
        if pooled:
            size += -size % max(1 << size.bit_length() >> 3, _SMALLEST_BLOCK)  # four sizes to a doubling
            pool = timeline, size, zeroed
            try:
                return Block(self, self.idle[pool].pop(), pool)
            except IndexError:
                self._limit_idle()
        if zeroed and timeline.capture is not None:
            return Block(self, self._from_reserve(size), pool)
        block = Block(self, self._malloc(size, timeline), None)
        if zeroed:
            self._hip.hipMemsetAsync(block.address, 0, size, timeline.stream)
            if pooled and not self._reserve:
                self._from_reserve(0)  # a warm-up prepares for the capture that follows it
        block._pool = pool
        return block

    def collect(self) -> None:
        """Free what finalizers have queued. `hipFree` first waits for all of the GPU's work."""
        with self._beside_captures():
            for _ in range(len(self.unused)):
                with suppress(HipError, IndexError):  # another thread may be collecting too
                    handle, image = self.unused.popleft()
                    if image is None:
                        self._hip.hipFree(handle)
                    else:  # unloading does not wait, and hipDeviceSynchronize invalidates any capture
                        self._hip.hipFree(self._hip.hipMalloc(1))
                        self._hip.hipModuleUnload(handle)

    def release(self) -> None:
        """Free every idle block that no graph uses."""
        self._retire_idle()
        self.collect()

    def _retire_idle(self) -> None:
        for pool in [pool for pool in [*self.idle] if pool[0].capture is None]:
            addresses = self.idle.pop(pool, [])
            with suppress(IndexError):
                while True:
                    self.unused.append((addresses.pop(), None))

    def _limit_idle(self) -> None:
        sizes = [
            pool[1] * len(blocks) for pool, blocks in self.idle.copy().items() if pool[0].capture is None
        ]
        if sum(sizes) > _MOST_IDLE_BYTES or len(sizes) > _MOST_POOLS:
            self._retire_idle()

    def _malloc(self, size: int, timeline: Timeline) -> int:
        with self._beside_captures():
            if timeline.capture is None:
                with suppress(HipError):
                    return int(self._hip.hipMalloc(size))
                self.release()
            return int(self._hip.hipMalloc(size))

    def _from_reserve(self, size: int) -> int:
        """Take zeros for good. They were zeroed on a stream of their own, so no graph gets a memset."""
        with self._lock:
            if len(self._reserve) < max(size, 1):
                room = max(round_up(size, _SMALLEST_BLOCK), _RESERVE_BYTES)
                with self._beside_captures():
                    start = self._hip.hipMalloc(room)
                    stream = self._hip.hipStreamCreateWithFlags(_NON_BLOCKING)
                    self._hip.hipMemsetAsync(start, 0, room, stream)
                    self._hip.hipStreamSynchronize(stream)
                    self._hip.hipStreamDestroy(stream)
                self._reserve = range(start, start + room)
            start, self._reserve = self._reserve.start, self._reserve[size:]
        return start

    @contextmanager
    def _beside_captures(self) -> Iterator[None]:
        """Let this thread allocate and free while any stream is captured, as PyTorch's allocator does."""
        mode = ctypes.c_int(_RELAXED)
        self._hip.hipThreadExchangeStreamCaptureMode(mode)
        try:
            yield
        finally:
            self._hip.hipThreadExchangeStreamCaptureMode(mode)


allocator_of = cache(Allocator)
