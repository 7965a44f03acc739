"""Finds LDS races from what orders the accesses, not from the order in which the emulator ran them.

Between waves, one access precedes another only if a wait completed it and a barrier followed. So all
accesses that were incomplete at any time between two barriers are unordered, and no byte may be
written by one wave and touched by another. Within a wave, DS instructions keep their order and so do
loads to LDS, but only a wait orders one kind against the other.
"""

import copy
import dataclasses
from dataclasses import dataclass

import numpy as np

from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array
from subtile.emulator.operation import Instruction
from subtile.emulator.targets import Counters

_IN_FLIGHT = 1 << 62
_COMPACT_FROM = 2048
_NOBODY, _SEVERAL = 0, 255


@dataclass(slots=True, eq=False)
class LdsAccess:
    instruction: Instruction
    waves: Array
    places: Array
    """Offsets into the batch's LDS, as (wave, lane)."""
    lanes: Array | None
    size: int
    items: Array | None
    """What was written; None for a read."""
    is_dma: bool
    issued: int
    completed: int = _IN_FLIGHT
    """`issued` and `completed` are values of the wave's `InFlight.clock`."""
    handed_over: bool = False
    after_signal: bool = False
    """Whether it completed between the two halves of a split barrier, which so does not order it."""

    @property
    def outlasts_barrier(self) -> bool:
        return self.completed == _IN_FLIGHT or self.after_signal

    def of_rows(self, rows: list[int]) -> "LdsAccess":
        return dataclasses.replace(
            self,
            waves=self.waves[rows],
            places=self.places[rows],
            lanes=None if self.lanes is None else self.lanes[rows],
            items=None if self.items is None else self.items[rows],
            handed_over=False,
        )

    def active(self, values: Array) -> Array:
        """The entries of a (wave, lane) array that belong to active lanes."""
        return values.ravel() if self.lanes is None else values[self.lanes]

    @property
    def verb(self) -> str:
        return "read" if self.items is None else "loaded from memory" if self.is_dma else "written"


class _Cells:
    """Some accesses as flat arrays, with an entry for each cell of `grain` bytes that a lane touches."""

    def __init__(self, accesses: list[LdsAccess], grain: int) -> None:
        self.accesses = accesses
        cells, owners = [], []
        shift = grain.bit_length() - 1
        for access in accesses:
            first = access.active(access.places) >> shift
            per_lane = access.size // grain
            cells.append(first if per_lane == 1 else (first[:, None] + np.arange(per_lane)).ravel())
            lanes = access.places.shape[1] if access.lanes is None else access.lanes.sum(axis=1)
            owners.append(access.waves.repeat(lanes * per_lane))
        self.parts = cells
        self.cells = np.concatenate(cells) if cells else np.zeros(0, np.intp)
        self.owners = np.concatenate(owners).astype(np.uint8) + 1 if cells else np.zeros(0, np.uint8)
        """One more than the wave's index in the batch."""

    def access_at(self, entry: int) -> LdsAccess:
        ends = np.cumsum([len(part) for part in self.parts])
        return self.accesses[int(np.searchsorted(ends, entry, side="right"))]


class LdsLog:
    """The accesses of a batch that a later access could still race with."""

    def __init__(self, stride: int, workgroups: int, waves_per_workgroup: int, counters: Counters) -> None:
        self._counters = counters
        self._stride = stride
        self._bytes = stride * workgroups
        self._waves_per_workgroup = waves_per_workgroup
        self.accesses: list[LdsAccess] = []
        self._next_compaction = _COMPACT_FROM

    def record(self, access: LdsAccess) -> None:
        if len(self.accesses) >= self._next_compaction:
            self._compact()
        self.accesses.append(access)

    def _compact(self) -> None:
        """Judges the accesses so far and drops repeats, so that a loop with no barrier cannot fill memory."""
        distinct: dict[object, LdsAccess] = {}
        for access in self._judge():
            footprint = (access.instruction, access.waves.tobytes(), access.active(access.places).tobytes())
            distinct[access if access.outlasts_barrier else footprint] = access
        self.accesses = list(distinct.values())
        self._next_compaction = max(_COMPACT_FROM, 2 * len(self.accesses))

    def hand_over(self, access: LdsAccess, rows: list[int]) -> LdsAccess:
        """Gives some waves their own record of an access in flight, when their group is split."""
        part = access.of_rows(rows)
        access.handed_over = True
        self.accesses.append(part)
        return part

    def by_workgroup(self) -> dict[int, "LdsLog"]:
        """Judges the accesses so far, and gives each workgroup a log of its own."""
        logs = {workgroup: copy.copy(self) for workgroup in range(self._bytes // self._stride)}
        for log in logs.values():
            log.accesses = []
        for access in self._judge():
            owners = (access.waves // self._waves_per_workgroup).tolist()
            for owner in set(owners):
                rows = [row for row, other in enumerate(owners) if other == owner]
                logs[owner].accesses.append(access if len(rows) == len(owners) else access.of_rows(rows))
        return logs

    def barrier(self) -> None:
        """Judges the accesses so far. Those still in flight are judged again with the next ones."""
        self.accesses = [access for access in self._judge() if access.outlasts_barrier]
        for access in self.accesses:
            access.after_signal = False

    def _judge(self) -> list[LdsAccess]:
        accesses = [access for access in self.accesses if not access.handed_over]
        written = [access for access in accesses if access.items is not None]
        if not written:
            return accesses
        grain = _common_grain(accesses)
        writes = _Cells(written, grain)
        reads = _Cells([access for access in accesses if access.items is None], grain)
        writer = np.zeros(self._bytes // grain, np.uint8)
        writer[writes.cells] = writes.owners
        contested = writer.take(writes.cells) != writes.owners
        if contested.any():
            self._require_same_values(writes, grain, writes.cells[contested])
            writer[writes.cells[contested]] = _SEVERAL
        seen = writer.take(reads.cells)
        reads_see_writes = bool(seen.any())
        if reads_see_writes and (raced := (seen != _NOBODY) & (seen != reads.owners)).any():
            entry = int(raced.argmax())
            rivals = (writes.cells == reads.cells[entry]) & (writes.owners != reads.owners[entry])
            raise self._between_waves(reads, entry, writes, int(rivals.argmax()), grain)
        dma_count = sum(access.is_dma for access in written)
        if dma_count and (reads_see_writes or dma_count < len(written)):
            self._check_within_waves(reads, writes, grain)
        return accesses

    def _require_same_values(self, writes: _Cells, grain: int, contested: Array) -> None:
        """Compilers let several waves write one value to one place, which no order can change."""
        values = np.concatenate(
            [access.active(access.items).view(f"V{grain}") for access in writes.accesses]  # type: ignore[arg-type]
        )
        entries = np.flatnonzero(np.isin(writes.cells, contested))
        entries = entries[np.argsort(writes.cells[entries], kind="stable")]
        before, after = entries[:-1], entries[1:]
        differs = (writes.cells[before] == writes.cells[after]) & (values[before] != values[after])
        if differs.any():
            entry = int(after[differs.argmax()])
            rivals = (writes.cells == writes.cells[entry]) & (writes.owners != writes.owners[entry])
            raise self._between_waves(writes, entry, writes, int(rivals.argmax()), grain)

    def _check_within_waves(self, reads: _Cells, writes: _Cells, grain: int) -> None:
        # Races between waves are ruled out by now, so a written cell's accesses use one wave's clock.
        events = [
            *zip(reads.accesses, reads.parts, strict=True),
            *zip(writes.accesses, writes.parts, strict=True),
        ]
        events.sort(key=lambda event: event[0].issued)
        busy_until = np.zeros((2, self._bytes // grain), np.int64)
        for index, (access, cells) in enumerate(events):
            clash = busy_until[int(not access.is_dma)].take(cells) >= access.issued
            if clash.any():
                cell = int(cells[clash.argmax()])
                earlier = next(
                    other
                    for other, theirs in reversed(events[:index])
                    if other.is_dma != access.is_dma and cell in theirs
                )
                cause = (
                    f"LDS race: byte {cell * grain % self._stride} is {access.verb} while this wave's "
                    f"earlier access to it may still be in flight; it needs a wait on "
                    f"{self._counter_of(earlier)}"
                )
                wave = int(writes.owners[writes.cells == cell][0]) - 1
                raise Violation(
                    "race", cause, earlier=earlier.instruction, instruction=access.instruction, wave=wave
                )
            busy_until[int(access.is_dma)][cells] = access.completed

    def _counter_of(self, access: LdsAccess) -> str:
        return (self._counters.loads if access.is_dma else self._counters.lds).name

    def _between_waves(self, one: _Cells, entry: int, other: _Cells, rival: int, grain: int) -> Violation:
        sides = [
            (one.access_at(entry), int(one.owners[entry]) - 1),
            (other.access_at(rival), int(other.owners[rival]) - 1),
        ]
        (first, first_wave), (second, second_wave) = sorted(sides, key=lambda side: side[0].issued)
        cause = (
            f"LDS race: byte {int(one.cells[entry]) * grain % self._stride} is {second.verb} here and "
            f"{first.verb} by wave {first_wave % self._waves_per_workgroup}, with no wait on "
            f"{self._counter_of(first)} and then a barrier between them"
        )
        return Violation(
            "race", cause, earlier=first.instruction, instruction=second.instruction, wave=second_wave
        )


def _common_grain(accesses: list[LdsAccess]) -> int:
    """The largest power of two, up to 16, that divides every address and size."""
    bits = 16 | int(np.bitwise_or.reduce(np.concatenate([access.places for access in accesses]), axis=None))
    for access in accesses:
        bits |= access.size
    return bits & -bits
