"""Picks from a log the few accesses to bytes that several workgroups touch and one of them writes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from subtile.emulator.checks.global_log import GlobalEvent, Logged
from subtile.emulator.hardware import Array
from subtile.emulator.memory import Piece, Region
from subtile.emulator.operation import Trait


class Shared(NamedTuple):
    """The part of one wave's access that touches shared bytes."""

    row: int
    cells: Array
    """Numbers for the pieces of memory that it touches, which other accesses touch whole or not at all."""
    values: Array | None
    """What a store wrote to each cell."""
    offset: int
    """Of its first shared byte, in the array."""
    is_uniform: bool
    """Whether all of the wave's lanes have one address."""


class _Lanes(NamedTuple):
    """One entry for each active lane of an event."""

    rows: Array
    offsets: Array


def _lanes(piece: Piece) -> _Lanes:
    if piece.lanes is None:
        return _Lanes(np.arange(len(piece.offsets)).repeat(piece.offsets.shape[1]), piece.offsets.ravel())
    return _Lanes(np.nonzero(piece.lanes)[0], piece.offsets)


def shared_accesses(events: Sequence[GlobalEvent], waves_per_workgroup: int) -> dict[int, list[Shared]]:
    """By the index of the event."""
    by_region: dict[Region, list[tuple[int, Logged, Piece]]] = defaultdict(list)
    for index, event in enumerate(events):
        if isinstance(event, Logged) and event.piece and event.piece.region.is_written:
            by_region[event.piece.region].append((index, event, event.piece))
    found: dict[int, list[Shared]] = defaultdict(list)
    first_cell = 0
    for accesses in by_region.values():
        lanes = [_lanes(piece) for _, _, piece in accesses]
        is_shared = _shared_lanes([event for _, event, _ in accesses], lanes, waves_per_workgroup)
        involved = [each for each in zip(accesses, lanes, is_shared, strict=False) if each[2].any()]
        if not involved:
            continue
        starts = np.concatenate([lane.offsets[mask] for _, lane, mask in involved])
        bits = int(
            np.bitwise_or.reduce([4, np.bitwise_or.reduce(starts), *(e[1].size for e, _, _ in involved)])
        )
        grain = bits & -bits
        spans = [(lane.offsets[mask, None] + np.arange(0, e[1].size, grain)) for e, lane, mask in involved]
        cells = np.unique(np.concatenate(spans, axis=None))
        for ((index, event, piece), lane, mask), span in zip(involved, spans, strict=True):
            found[index] += _by_wave(
                event, piece, lane, mask, np.searchsorted(cells, span) + first_cell, grain
            )
        first_cell += len(cells)
    return found


def _shared_lanes(events: list[Logged], lanes: list[_Lanes], waves_per_workgroup: int) -> list[Array]:
    """For each event, its lanes in a run of overlapping accesses that can hold a race; or an empty list."""
    counts = [len(lane.rows) for lane in lanes]
    starts = np.concatenate([lane.offsets for lane in lanes])
    order = np.argsort(starts, kind="stable")
    ends = (starts + np.repeat([event.size for event in events], counts))[order]
    is_first = np.append(True, starts[order[1:]] >= np.maximum.accumulate(ends)[:-1])
    if is_first.all():
        return []
    firsts = np.flatnonzero(is_first)

    def in_run(values: Array, reduce: np.ufunc) -> Array:
        return reduce.reduceat(values[order], firsts)

    waves = np.concatenate([event.waves[lane.rows] for event, lane in zip(events, lanes, strict=True)])
    workgroups = waves // waves_per_workgroup
    operations = [event.instruction.operation for event in events]
    writes = np.repeat([bool(each.traits & Trait.STORE) for each in operations], counts)
    # Among themselves, atomics that return nothing neither race nor order anything.
    matters = np.repeat([not each.traits & Trait.ATOMIC or bool(each.writes) for each in operations], counts)
    can_race = in_run(workgroups, np.minimum) != in_run(workgroups, np.maximum)
    can_race &= in_run(writes, np.logical_or) & in_run(matters, np.logical_or)
    is_shared = np.empty(len(order), bool)
    is_shared[order] = can_race[np.cumsum(is_first) - 1]
    return np.split(is_shared, np.cumsum(counts)[:-1])


def _by_wave(
    event: Logged, piece: Piece, lanes: _Lanes, mask: Array, cells: Array, grain: int
) -> Iterator[Shared]:
    rows, offsets, values = lanes.rows[mask], lanes.offsets[mask], None
    if event.items is not None:
        items = event.items.ravel() if piece.lanes is None else event.items[piece.lanes]
        values = items[mask].view(f"u{grain}").reshape(cells.shape)
    for row in np.unique(rows).tolist():
        mine, everything = rows == row, lanes.offsets[lanes.rows == row]
        written = None if values is None else values[mine].ravel()
        is_uniform = bool((everything == everything[0]).all())
        yield Shared(row, cells[mine].ravel(), written, int(offsets[mine][0]), is_uniform)
