"""The memory that HIP allocates, of the GPU or pinned. The program and the server both map all of it."""

import bisect
import mmap
from contextlib import suppress

import numpy as np

from subtile.base.rounding import round_up
from subtile.emulated_hip.errors import Failure, Status
from subtile.emulator.hardware import Array

_GUARD_BYTES = 1 << 20  # belongs to no allocation, so that an access past one does not land in the next
DIRTY_BYTES = 1 << 20  # of new memory; filling a whole workspace would take longer than most kernels
_DIRT = 0xFF  # a NaN in most types


class Arena:
    def __init__(self, descriptor: int, address: int, capacity: int) -> None:
        self._pages = mmap.mmap(descriptor, 0)
        self._bytes = np.frombuffer(self._pages, np.uint8)
        self._address = address
        self._next = _GUARD_BYTES
        self._constants: dict[bytes, int] = {}
        self._starts: list[int] = []
        self.allocations: dict[int, Array] = {}  # by address in the program
        self.pinned: set[int] = set()
        self.initialised: dict[int, Array] = {}  # which bytes are written, of the allocations not wholly so
        self.owed: set[int] = set()  # the allocations that the program has not asked to free
        self.available = capacity

    def allocate(self, size: int) -> int:
        """Addresses are reused as late as possible, so that a use after free is a fault."""
        if size > self.available:
            raise Failure(Status.OutOfMemory)
        offset = self._gap(self._next, size) or self._gap(_GUARD_BYTES, size)
        if not offset:
            raise Failure(Status.OutOfMemory)
        self._next = offset + _footprint(size)
        self.available -= size
        address = self._address + offset
        self.allocations[address] = self._bytes[offset : offset + size]
        self.allocations[address][:DIRTY_BYTES] = _DIRT
        bisect.insort(self._starts, address)
        self.owed.add(address)
        return address

    def watch(self, address: int) -> None:
        """Start to record which bytes of a new allocation are written."""
        with suppress(MemoryError):  # under `ulimit -v`, the program needs the room more
            self.initialised[address] = np.zeros(len(self.allocations[address]), np.bool_)

    def initialised_in(self, address: int, size: int) -> Array | None:
        """View the record of which of these bytes are written. None means all."""
        start = self.find(address)
        known = self.initialised.get(start) if start else None
        return None if start is None or known is None else known[address - start : address - start + size]

    def note_write(self, address: int, size: int, copied: Array | None = None) -> None:
        """Record a write. If it is a copy, `copied` says which of its source's bytes were written."""
        if (known := self.initialised_in(address, size)) is None:
            return
        if copied is None and size == len(self.initialised.get(address, ())):
            del self.initialised[address]
        else:
            known[:] = True if copied is None else copied

    def free(self, address: int) -> None:
        if address not in self.allocations:
            raise Failure(Status.InvalidValue, f"{address:#x} is not the start of an allocation")
        size = len(self.allocations.pop(address))
        self._starts.remove(address)
        self.pinned.discard(address)
        self.owed.discard(address)
        self.initialised.pop(address, None)
        self.available += size
        self._pages.madvise(mmap.MADV_REMOVE, address - self._address, _footprint(size))

    def constant(self, data: bytes) -> int:
        """The address of a copy that lasts. Constants fill the guard before the first allocation."""
        if data not in self._constants:
            offset = sum(map(len, self._constants))
            self._pages[offset : offset + len(data)] = data
            self._constants[data] = self._address + offset
        return self._constants[data]

    def holds(self, address: int) -> bool:
        return 0 <= address - self._address < len(self._bytes)

    def has_addresses(self, memory: Array) -> bool:
        """Find whether any dword-aligned eight bytes look like an address in the arena."""
        words = np.ndarray((max(len(memory) // 4 - 1, 0),), np.uint64, memory, strides=(4,))
        return bool((words - np.uint64(self._address) < len(self._bytes)).any())

    def find(self, address: int) -> int | None:
        """The start of the allocation that has this address."""
        following = bisect.bisect(self._starts, address)
        if not following or address - (start := self._starts[following - 1]) >= len(self.allocations[start]):
            return None
        return start

    def start_of(self, address: int) -> int:
        if (start := self.find(address)) is None:
            raise Failure(Status.InvalidValue, f"{address:#x} is in no allocation")
        return start

    def view(self, address: int, size: int) -> Array:
        start = self.start_of(address)
        rest = self.allocations[start][address - start :]
        if size > len(rest):
            raise Failure(
                Status.InvalidValue, f"{size} bytes from {address:#x}, where {len(rest)} are allocated"
            )
        return rest[:size]

    def fill(self, address: int, count: int, value: int, width: int) -> None:
        """Whole pages of zeros are given back, since programs clear large workspaces that they barely use."""
        memory = self.view(address, count * width)
        self.note_write(address, len(memory))
        head = -address % mmap.PAGESIZE
        whole = (len(memory) - head) // mmap.PAGESIZE * mmap.PAGESIZE
        if value == 0 and whole > 0:
            self._pages.madvise(mmap.MADV_REMOVE, address - self._address + head, whole)
            memory[:head] = memory[head + whole :] = 0
        else:
            memory.view(f"<u{width}").fill(value)

    def _gap(self, offset: int, size: int) -> int | None:
        for start in self._starts:
            taken = start - self._address
            if offset + _footprint(size) <= taken:
                break
            offset = max(offset, taken + _footprint(len(self.allocations[start])))
        return offset if offset + _footprint(size) <= len(self._bytes) else None


def _footprint(size: int) -> int:
    return round_up(size, mmap.PAGESIZE) + _GUARD_BYTES
