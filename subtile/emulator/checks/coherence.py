"""Finds races between workgroups in global memory, by each architecture's rules for caches and scopes.

The rules are those of the AMDGPU memory model in LLVM's AMDGPUUsage.rst. An access reaches another
workgroup through a *flag*: an atomic, or a device-scope store of one address. These must follow in turn:

    release   the access completes (a wait); on CDNA3 and CDNA4 a plain store is also written back
    flag      is written, and read by a device-scope load or an atomic, which completes
    acquire   the reader invalidates its caches, unless it reads at device scope

A barrier passes each step on to the other waves of a workgroup. The log is replayed with a vector clock
for each wave, so the verdict does not depend on which access the emulator happened to run first.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subtile.emulator.checks.global_log import GlobalLog, Logged, Progress, Released
from subtile.emulator.checks.sharing import Shared, shared_accesses
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.faults import Violation
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.targets import CDNA2

_MOST_LANES = 1 << 23

Clock = dict[tuple[int, str], int]
"""By a wave and a field of `Progress`, what is known of that wave. Never changed, so it can be shared.

Two more keys: "written back" is the last of its stores to have left L2; "flag N" says that its
instruction N has been seen.
"""

_PLAIN_READ, _DEVICE_READ, _FLAG, _DATA = 1, 2, 4, 8
_RACES_WITH = {
    _PLAIN_READ: _FLAG | _DATA,
    _DEVICE_READ: _DATA,
    _FLAG: _PLAIN_READ | _DATA,
    _DATA: _PLAIN_READ | _DEVICE_READ | _FLAG | _DATA,
}


class Race(Violation):
    """Its `wave` is a number in the launch, and so is `other_wave`."""

    other_wave = 0


def _joined(one: Clock, other: Clock) -> Clock:
    if one is other or not other or not one:
        return one or other
    return one | {key: value for key, value in other.items() if value > one.get(key, 0)}


def _own(wave: int, progress: Progress) -> Clock:
    return {(wave, name): value for name, value in zip(Progress._fields, progress, strict=True)}


def _counter_of(event: Logged) -> str:
    operation = event.instruction.operation
    if operation.unit is Unit.SMEM:
        return "scalar"
    return "stores" if operation.traits & Trait.STORE and not operation.writes else "loads"


@dataclass
class _View:
    """What one wave may rely on. Each level is at most as new as `ordered`."""

    ordered: Clock = field(default_factory=dict)
    shared_caches: Clock = field(default_factory=dict)
    """As it was when the caches beyond the compute unit's own were last invalidated."""
    own_cache: Clock = field(default_factory=dict)
    scalar_cache: Clock = field(default_factory=dict)
    pending: list[tuple[str, int, Clock]] = field(default_factory=list)
    """What joins `ordered` when an instruction completes: its counter, its number, and the clock."""

    def advance(self, progress: Progress) -> None:
        waiting = []
        for counter, number, clock in self.pending:
            if getattr(progress, counter) >= number:
                self.ordered = _joined(self.ordered, clock)
            else:
                waiting.append((counter, number, clock))
        self.pending = waiting


class _Past(NamedTuple):
    """An access to a cell, linked to the earlier ones since the last write of data."""

    event: Logged
    wave: int
    kind: int
    earlier: int
    kinds: int
    """Those of all accesses in the chain."""
    released: Clock
    """What a reader of the cell's present value learns."""


def limit_memory(log: GlobalLog, kernel: LoadedKernel, waves_per_workgroup: int) -> None:
    """Drops reads of arrays that nobody has written; if that is too little, judges and drops everything."""
    if log.lanes > _MOST_LANES:
        log.keep(
            [e for e in log.events if isinstance(e, Released) or not e.piece or e.piece.region.is_written]
        )
        if log.lanes > _MOST_LANES // 2:
            check(log, kernel, waves_per_workgroup)
            log.keep([])


def check(log: GlobalLog, kernel: LoadedKernel, waves_per_workgroup: int) -> None:
    if shared := shared_accesses(log.events, waves_per_workgroup):
        cells = 1 + max(int(part.cells.max()) for parts in shared.values() for part in parts)
        replay = _Replay(kernel, waves_per_workgroup, cells)
        for index, event in enumerate(log.events[: max(shared) + 1]):
            if isinstance(event, Released):
                replay.leave_barrier(event.workgroups)
            elif event.piece is None:
                replay.synchronise(event)
            for part in shared.get(index, ()):
                assert isinstance(event, Logged)
                replay.access(event, part)


class _Replay:
    def __init__(self, kernel: LoadedKernel, waves_per_workgroup: int, cells: int) -> None:
        self._kernel, self._size = kernel, waves_per_workgroup
        self._views: dict[int, _View] = defaultdict(_View)
        self._arrived: dict[int, _View] = defaultdict(_View)
        """By workgroup, what its waves brought to the barrier."""
        self._pasts: list[_Past] = []
        self._latest = np.full(cells, -1)
        self._values = np.zeros(cells, np.uint32)

    def synchronise(self, event: Logged) -> None:
        traits = event.instruction.operation.traits
        for wave in event.waves.tolist():
            view = self._views[wave]
            view.advance(event.progress)
            if event.instruction.operation.unit is Unit.CONTROL:
                self._pass_on(view, self._arrived[wave // self._size], _own(wave, self._at_barrier(event)))
            if traits & Trait.WRITES_BACK:
                known = _joined(view.ordered, _own(wave, event.progress))
                first = wave - wave % self._size
                covered = {
                    (w, "written back"): known.get((w, "issued"), 0) for w in range(first, first + self._size)
                }
                view.pending.append((_counter_of(event), event.progress.issued, covered))
            if traits & Trait.INVALIDATES_SHARED:
                view.shared_caches = view.ordered
            if traits & Trait.INVALIDATES_OWN:
                view.own_cache = view.shared_caches
            if traits & Trait.INVALIDATES_SCALAR:
                view.scalar_cache = view.ordered

    def _at_barrier(self, event: Logged) -> Progress:
        """On CDNA2, LLVM waits only in the wave that sets the flag; the compute unit keeps the order."""
        progress = event.progress
        return progress._replace(stores=progress.issued) if self._kernel.architecture is CDNA2 else progress

    def leave_barrier(self, workgroups: range) -> None:
        for workgroup in workgroups:
            arrived = self._arrived.pop(workgroup, _View())
            for wave in range(workgroup * self._size, (workgroup + 1) * self._size):
                self._pass_on(arrived, self._views[wave], {})

    def _pass_on(self, giver: _View, taker: _View, own: Clock) -> None:
        taker.ordered = _joined(_joined(taker.ordered, giver.ordered), own)
        taker.shared_caches = _joined(taker.shared_caches, giver.shared_caches)
        taker.scalar_cache = _joined(taker.scalar_cache, giver.scalar_cache)
        if not self._kernel.spans_two_units:
            taker.own_cache = _joined(taker.own_cache, giver.own_cache)

    def access(self, event: Logged, part: Shared) -> None:
        wave, operation = int(event.waves[part.row]), event.instruction.operation
        view, kind = self._views[wave], _kind_of(event, part)
        view.advance(event.progress)
        latest = self._latest[part.cells]
        for index in np.unique(latest).tolist():
            here = latest == index
            cells = part.cells[here]
            is_repeat = part.values is not None and bool((self._values[cells] == part.values[here]).all())
            for past in self._rivals(index, kind, wave):
                if not (is_repeat and past.kind == kind == _DATA):
                    self._require_order(past, event, wave, kind, part.offset)
            before = self._pasts[index] if index >= 0 else _Past(event, wave, 0, -1, 0, {})
            if kind in (_DEVICE_READ, _FLAG) and operation.writes and before.released:
                view.pending.append((_counter_of(event), event.progress.issued, before.released))
            self._latest[cells] = len(self._pasts)
            if kind == _DATA:
                self._pasts.append(_Past(event, wave, kind, -1, kind, {}))
            else:
                released = self._released(event, wave, before.released) if kind == _FLAG else before.released
                self._pasts.append(_Past(event, wave, kind, index, before.kinds | kind, released))
        if part.values is not None:
            self._values[part.cells] = part.values

    def _released(self, event: Logged, wave: int, before: Clock) -> Clock:
        """An atomic also hands on what the flag's earlier writers released."""
        own = _own(wave, event.progress) | {(wave, f"flag {event.progress.issued}"): 1}
        clock = self._views[wave].ordered | own
        return _joined(before, clock) if event.instruction.operation.traits & Trait.ATOMIC else clock

    def _rivals(self, index: int, kind: int, wave: int) -> Iterator[_Past]:
        while index >= 0 and self._pasts[index].kinds & _RACES_WITH[kind]:
            past = self._pasts[index]
            if past.kind & _RACES_WITH[kind] and past.wave // self._size != wave // self._size:
                yield past
            index = past.earlier

    def _require_order(self, past: _Past, event: Logged, wave: int, kind: int, offset: int) -> None:
        view = self._views[wave]
        is_scalar = event.instruction.operation.unit is Unit.SMEM
        clock = view.ordered if kind != _PLAIN_READ else view.scalar_cache if is_scalar else view.own_cache
        if self._covers(clock, past):
            return
        if self._covers(view.ordered, past):
            lack = "this wave has not invalidated its caches since it saw the flag"
        elif view.ordered.get((past.wave, "issued"), 0) < past.event.progress.issued:
            lack = "no flag orders the two"
        elif self._needs_write_back(past):
            lack = "that store was not written back from L2 before the flag was set"
        else:
            lack = "no wait completed that access before the flag was set"
        here, there = (
            "read" if each in (_PLAIN_READ, _DEVICE_READ) else "written" for each in (kind, past.kind)
        )
        cause = f"race in global memory: byte {offset} of an array is {here} here and {there} by {{}}; {lack}"
        race = Race(
            "coherence", cause, earlier=past.event.instruction, instruction=event.instruction, wave=wave
        )
        race.other_wave = past.wave
        raise race

    def _needs_write_back(self, past: _Past) -> bool:
        is_plain = not past.event.instruction.operation.traits & Trait.COHERENT
        return past.kind == _DATA and is_plain and self._kernel.architecture.has_several_l2s

    def _covers(self, clock: Clock, past: _Past) -> bool:
        number, wave = past.event.progress.issued, past.wave
        if clock.get((wave, "written back"), 0) >= number and _counter_of(past.event) != "scalar":
            return True
        has_completed = clock.get((wave, _counter_of(past.event)), 0) >= number
        return (wave, f"flag {number}") in clock or (has_completed and not self._needs_write_back(past))


def _kind_of(event: Logged, part: Shared) -> int:
    traits = event.instruction.operation.traits
    if not traits & Trait.STORE:
        return _DEVICE_READ if traits & Trait.COHERENT else _PLAIN_READ
    is_flag = traits & Trait.ATOMIC or (part.is_uniform and event.size <= 8)
    return _FLAG if is_flag and traits & Trait.COHERENT else _DATA
