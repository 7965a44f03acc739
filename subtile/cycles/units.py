"""The units that a compute unit's SIMDs share. Each serves its requests in the order of their issue."""

from collections import deque

from subtile.cycles.accesses import LdsAccess, MemoryAccess
from subtile.target import timing
from subtile.target.timing import L1_LINES, LDS_QUEUE, MEMORY_QUEUE, SIMDS


class Lds:
    """Each pair of SIMDs has a queue and a port. Both pairs share the banks."""

    def __init__(self) -> None:
        self._queues = [deque([0] * LDS_QUEUE, LDS_QUEUE) for _ in range(SIMDS // 2)]  # when each entry left
        self._ports_free = [0] * (SIMDS // 2)
        self._banks_free = 0

    def has_room_at(self, simd: int) -> int:
        return self._queues[simd // 2][0]

    def serve(self, now: int, simd: int, access: LdsAccess) -> int:
        """Queue an instruction, and say when it completes."""
        pair = simd // 2
        start = max(now, self._ports_free[pair])
        self._ports_free[pair] = start + access.port_cycles
        self._banks_free = max(now, self._banks_free) + access.bank_cycles
        served = max(self._ports_free[pair], self._banks_free)
        self._queues[pair].append(served)
        return served + timing.LDS_LATENCY

    def fill(self, now: int, cycles: int) -> None:
        """Charge the banks for a load to LDS. Charging at issue, not arrival, leaves the throughput right."""
        self._banks_free = max(now, self._banks_free) + cycles


class VectorMemory:
    """A queue in front of the L1, which claims a line for each miss and keeps it until the data is back."""

    def __init__(self) -> None:
        self._queue = deque([0] * MEMORY_QUEUE, MEMORY_QUEUE)  # when each entry left
        self._arrivals: dict[tuple[int, int], int] = {}  # when each line in the cache has its data
        self._oldest_first: deque[tuple[int, int]] = deque()

    def has_room_at(self) -> int:
        return self._queue[0]

    def serve(self, now: int, workgroup: int, access: MemoryAccess) -> int:
        """Queue an instruction, and say when it completes. Workgroups are taken to share no lines."""
        start = max(now, self._queue[-1])
        lines = [(workgroup, line) for line in access.lines]
        hits = [self._arrivals[line] for line in lines if line in self._arrivals]
        misses = [line for line in lines if line not in self._arrivals]
        processed = start + access.cycles
        for _ in range(len(self._oldest_first) + min(len(misses), L1_LINES) - L1_LINES):  # a tile has more
            processed = max(processed, self._arrivals.pop(self._oldest_first.popleft()))
        self._queue.append(processed)
        if not misses and not access.is_store:
            return max([processed + timing.L1_LATENCY, *hits])
        arrival = processed + timing.MEMORY_LATENCY
        self._arrivals.update(dict.fromkeys(misses, arrival))
        self._oldest_first.extend(misses)
        return arrival


class TensorMover:
    """Moves one tile after another. Its writes are spread thinly over LDS's time, and hold no read up."""

    def __init__(self) -> None:
        self._free = 0

    def serve(self, now: int, access: MemoryAccess) -> int:
        self._free = max(now, self._free) + access.cycles
        return self._free + timing.MEMORY_LATENCY
