"""What one wave's memory instruction costs, given the addresses of its lanes."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from subtile.target import TARGETS, timing
from subtile.target.timing import LDS_SEND_LANES, LINE_BYTES, PIPELINES, STORE_SEGMENT_BYTES

Lanes = Sequence[int | None]  # a byte address for each lane, or None where it makes no access

_HALF = 32  # lanes that a target's read phases are given for
_NARROW_BANKS = 32


class LdsAccess(NamedTuple):
    port_cycles: int
    bank_cycles: int
    banks: int = _NARROW_BANKS
    # For each group of lanes that is served together, and each bank: a lane for each dword asked of it.
    phases: tuple[dict[int, list[int]], ...] = ()

    @property
    def conflict_cycles(self) -> int:
        return self.bank_cycles - len(self.phases) if self.phases else 0


class MemoryAccess(NamedTuple):
    cycles: int  # for the L1 to process it
    lines: tuple[int, ...] = ()  # that it reads
    is_store: bool = False
    lds_cycles: int = 0  # in the banks, if it loads straight to LDS


CROSSBAR = LdsAccess(port_cycles=8, bank_cycles=2)  # permutes use the LDS but none of its banks
NO_ACCESS = MemoryAccess(timing.NARROW_ACCESS)


def lds_access(target: str, parts: Sequence[Lanes], size: int, *, is_write: bool) -> LdsAccess:
    """`parts` has two entries for `ds_read2` and `ds_write2`; `size` is the bytes that a lane has in each."""
    dwords = -(-size // 4)
    wave = len(parts[0])
    banks, groups = _lane_groups(target, dwords, is_write)
    phases = tuple(
        phase for lanes in parts for group in groups if (phase := _bank_requests(lanes, group, size, banks))
    )
    if is_write:
        port_cycles = wave // LDS_SEND_LANES * (1 + dwords * len(parts))
    else:
        port_cycles = wave * 4 * dwords * len(parts) // PIPELINES[target].lds_port_bytes
    bank_cycles = sum(max(map(len, phase.values())) for phase in phases)
    return LdsAccess(port_cycles, bank_cycles, banks, phases)


def memory_access(lanes: Lanes, size: int, *, is_store: bool, to_lds: bool) -> MemoryAccess:
    fewest = timing.NARROW_ACCESS if size <= 4 else timing.WIDE_ACCESS
    if is_store:
        segments = _blocks(lanes, size, STORE_SEGMENT_BYTES)
        return MemoryAccess(max(fewest, timing.STORE_SEGMENT * len(segments)), is_store=True)
    lines = _blocks(lanes, size, LINE_BYTES)
    lds_cycles = len(lanes) * max(size, 4) // timing.LDS_WRITE_BYTES if to_lds else 0
    return MemoryAccess(max(fewest, timing.LINE_LOOKUP * len(lines)), lines, lds_cycles=lds_cycles)


def tensor_access(pieces: Sequence[tuple[Lanes, int]]) -> MemoryAccess:
    lines = {line for lanes, size in pieces for line in _blocks(lanes, size, LINE_BYTES)}
    return MemoryAccess(len(lines) * LINE_BYTES // timing.TENSOR_BYTES)


def _blocks(lanes: Lanes, size: int, block_bytes: int) -> tuple[int, ...]:
    firsts = [address for address in lanes if address is not None]
    blocks = {address // block_bytes for address in firsts}
    return tuple(sorted(blocks.union((address + size - 1) // block_bytes for address in firsts)))


def _bank_requests(lanes: Lanes, group: Sequence[int], size: int, banks: int) -> dict[int, list[int]]:
    askers: dict[int, int] = {}  # lanes that ask for the same dword share one request
    for lane in group:
        if (address := lanes[lane]) is not None:
            for dword in range(address // 4, (address + size + 3) // 4):
                askers.setdefault(dword, lane)
    requests: dict[int, list[int]] = {}
    for dword, lane in askers.items():
        requests.setdefault(dword % banks, []).append(lane)
    return requests


@cache
def _lane_groups(target: str, dwords: int, is_write: bool) -> tuple[int, tuple[Sequence[int], ...]]:
    """The number of banks that an access sees, and the groups of lanes that can collide in them."""
    wave = TARGETS[target].wave_size
    if not is_write and dwords >= 3:
        # Twelve-byte reads behave on every target as 16-byte reads do on gfx942.
        gpu = TARGETS[target if dwords == 4 else "gfx942"]
        halves = range(0, wave, _HALF)
        groups = (tuple(half + lane for lane in phase) for phase in gpu.wide_read_phases for half in halves)
        return gpu.lds_read_banks, tuple(groups)
    banks = TARGETS[target].lds_read_banks if dwords == 2 and not is_write else _NARROW_BANKS
    run = banks // (4 if dwords == 3 else dwords)
    return banks, tuple(range(first, first + run) for first in range(0, wave, run))
