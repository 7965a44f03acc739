"""The software pipeline: when each read, load and barrier runs among a loop's multiplies.

Time is counted in multiplies, from the first one of a tile of K, so a tile's own preparation has negative
times. With two LDS buffers, two stages and T multiplies, one tile looks like this:

    -2T          -T           0            T
      .. loads ..       |reads| reads |
                     publish        free
                              multiplies ..

Every tile has the same timetable, T later than the last. Folding them onto one another gives the loop, and
what falls before time 0 is the prologue. Nothing drains, because loads past the end of K are switched off.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, islice
from operator import or_
from typing import NamedTuple, TypeVar

from subtile.geometry.mma import LANE_BYTES
from subtile.geometry.pipeline import Fill, Pipeline
from subtile.isa import Comment, Instruction, IsaError, Item, Label, Trait, await_
from subtile.isa.registers import M0, SCC

TICKS = 1000  # to a multiply; finer times only settle the order within one gap
READ_LATENCY = 176  # cycles that a read is given before its use
READ_SPACING = 32  # cycles between one wave's reads, so that four waves leave LDS room for the fills
READ_SHARE = 0.5  # of a trip that its reads may spread over
FILL_SHARE = 0.9
LOAD_LATENCY = 900  # cycles that a direct read is given
FILLER_PER_LOAD = 12
Multiply = TypeVar("Multiply")
_NO_BOUND = 1 << 40
_READS, _BARRIERS, _FILLS, _DIRECT = range(4)


class Unit(NamedTuple):
    """Reads that must come after multiply number `release`, and before number `need`, counting from 0."""

    release: int
    need: int
    items: Sequence[Item]


class TileWork(NamedTuple):
    """Everything that one tile of K needs besides its multiplies."""

    reads: list[Unit]
    fill: Sequence[Item]
    fill_advance: Sequence[Item]
    direct: Sequence[Item]
    direct_stages: int  # over which its loads come into use
    first_wait: Instruction  # for all that the first block of multiplies reads
    publish: Instruction
    free: Instruction | None  # None where the next tile's `publish` does that too


class Event(NamedTuple):
    time: int
    stream: int
    order: int  # within the stream
    earliest: int  # gap; gap n follows n multiplies
    latest: int
    item: Item


def shares_one_barrier(pipeline: Pipeline) -> bool:
    """With a spare buffer, the barrier that publishes a tile can also free the one before it."""
    return pipeline.buffers > (2 if pipeline.fill is Fill.TO_LDS else 1)


def timetable(work: TileWork, pipeline: Pipeline, multiplies: int, cycles: int) -> list[Event]:
    trip = multiplies * TICKS
    latency = READ_LATENCY * TICKS // cycles
    events = _read_events(work.reads, trip, latency, READ_SPACING * TICKS // cycles)
    publish, last_read = events[0].time - 50, events[-1].time
    if max(event.time for event in events if event.latest == 0) < -TICKS - latency // 2:
        # The wait for the first block goes ahead of the branch, so that a multiply hides the branch alone.
        events.append(_event(-TICKS + 600, _BARRIERS, 0, work.first_wait))
    free = publish + trip
    if work.free is not None:
        free = max(last_read + 50, min(last_read + latency, publish + trip * 3 // 4))
        events += _meet(work.free, free, not_before=last_read)
    opens = free - pipeline.buffers * trip + 10
    fills = _fill_events(work, pipeline, trip, opens, publish - opens - 10, latency)
    done = max(event.time for event in fills)
    events += _meet(work.publish, publish, done if work.free else max(done, last_read - trip))
    ahead = (pipeline.direct_sets - 1) * trip
    in_time = work.direct_stages * (ahead - LOAD_LATENCY * TICKS // cycles)
    span = min(max(in_time, trip // 4), int((trip - TICKS) * FILL_SHARE))
    return events + fills + _spread(work.direct, _DIRECT, TICKS - ahead, span)


def _meet(barrier: Instruction, time: int, not_before: int) -> list[Event]:
    """A barrier's wait goes one multiply ahead of it, where neither holds the next multiply up."""
    wait = [_event(time - TICKS, _BARRIERS, 1, await_(barrier.reads))] if time - TICKS > not_before else []
    return [*wait, _event(time, _BARRIERS, 2, barrier)]


def _fill_events(
    work: TileWork, pipeline: Pipeline, trip: int, opens: int, room: int, latency: int
) -> list[Event]:
    """Memory delivers at a steady rate, so loads spread over as much of a trip as they safely can."""
    staged = pipeline.fill is Fill.THROUGH_REGISTERS
    span = min(int(trip * FILL_SHARE), max(room - latency, room // 2) if staged else room * 2 // 3)
    fills = _spread(work.fill, _FILLS, opens, span)
    advance = [
        _event(opens + span, _FILLS, len(fills) + at, item) for at, item in enumerate(work.fill_advance)
    ]
    if not staged:
        return fills + advance
    # Through registers, a load follows the write that frees them, and so belongs to the next tile.
    loads = [event for event in fills if _is_load(event.item)]
    early = {event.order for event in (*loads, *advance)}
    return [
        event._replace(time=event.time - trip) if event.order in early else event for event in fills + advance
    ]


def _event(time: int, stream: int, index: int, item: Item) -> Event:
    return Event(time, stream, index, -_NO_BOUND, _NO_BOUND, item)


def _read_events(units: list[Unit], trip: int, latency: int, spacing: int) -> list[Event]:
    """The first reads start as late as they can and the rest follow at once, which frees LDS soonest."""
    reads = [
        (unit, bundle)
        for unit in sorted(units, key=lambda u: (u.need, u.release))
        for bundle in _bundles(unit.items)
    ]
    spacing = min(spacing, int(trip * READ_SHARE) // len(reads))
    start = min(unit.need * TICKS - latency - index * spacing for index, (unit, _) in enumerate(reads))
    # All of a tile's reads must fit in one trip, to stay ahead of the next tile's.
    start = max(start, max(unit.release for unit in units) * TICKS - trip + 500, reads[0][0].release * TICKS)
    events: list[Event] = []
    time = start - spacing
    for unit, bundle in reads:
        time = max(unit.release * TICKS, time + spacing)
        if 0 <= time < TICKS:
            time = TICKS  # the gap between two trips belongs to the branch
        time = min(time, unit.need * TICKS + 500, start + trip - 400)
        for item in bundle:
            events.append(Event(time, _READS, len(events), unit.release, unit.need, item))
    return events


def _spread(items: Sequence[Item], stream: int, start: int, span: int) -> list[Event]:
    """Each load takes time in proportion to its size, so that memory is asked for bytes at an even rate."""
    bundles, events = _bundles(items), list[Event]()
    ends = [0, *accumulate(max(map(_share, bundle)) for bundle in bundles)]
    for before, bundle in zip(ends, bundles, strict=False):
        for item in bundle:
            events.append(_event(start + span * before // ends[-1], stream, len(events), item))
    return events


def _share(item: Item) -> int:
    """The dwords that a lane loads. A write of M0 counts in full too, which keeps a nop from following it."""
    if not isinstance(item, Instruction):
        return 1
    if item.touches & M0.mask:
        return LANE_BYTES // 4
    return max(1, item.writes.bit_count()) if item.traits & Trait.VMEM else 1


def _bundles(items: Sequence[Item]) -> list[list[Item]]:
    """Runs that no other stream may come between: one sets SCC and the rest read it, or are comments."""
    bundles: list[list[Item]] = []
    setter = 0
    for item in items:
        if isinstance(item, Label) or (isinstance(item, Instruction) and item.traits & Trait.BRANCH):
            raise IsaError("reads are spread between the multiplies, so their templates cannot branch")
        if bundles and isinstance(bundles[-1][-1], Comment):
            bundles[-1].append(item)
        else:
            bundles.append([item])
        if isinstance(item, Instruction):
            if item.reads & SCC.mask:
                bundles[setter:] = [[each for bundle in bundles[setter:] for each in bundle]]
            if item.writes & SCC.mask:
                setter = len(bundles) - 1
    return bundles


class Prologue(NamedTuple):
    """All that precedes the first multiply. The first tile's loads wait for nothing, and so go first."""

    first_fills: list[Item]
    first_direct: list[Item]
    rest: list[Item]


def prologue(tiles: list[list[Event]], multiplies: int, depth: int) -> Prologue:
    trip = multiplies * TICKS
    early = [
        (event.time + tile * trip, event.stream, event.order, tile, event.item)
        for tile in range(depth + 2)
        for event in tiles[tile % len(tiles)]
        if event.time + tile * trip < TICKS
    ]
    parts = Prologue([], [], [])
    for _, stream, _, tile, item in sorted(early, key=lambda each: each[:3]):
        if tile == 0 and stream == _FILLS and not (isinstance(item, Instruction) and item.traits & Trait.DS):
            parts.first_fills.append(item)
        else:
            (parts.first_direct if tile == 0 and stream == _DIRECT else parts.rest).append(item)
    return parts


def on_demand(items: Sequence[Item], pieces: Sequence[Sequence[Instruction]], results: int) -> list[Item]:
    """Puts each piece just before the first item that reads one of its `results`, or else last."""
    waiting = {
        index: reduce(or_, (each.writes for each in piece), 0) & results for index, piece in enumerate(pieces)
    }
    merged: list[Item] = []
    for item in items:
        if isinstance(item, Instruction):
            for index in [index for index, writes in waiting.items() if writes & item.reads]:
                merged += pieces[index]
                del waiting[index]
        merged.append(item)
    return merged + [instruction for index in waiting for instruction in pieces[index]]


def behind_loads(parts: Sequence[Sequence[Item]], filler: Sequence[Instruction]) -> list[list[Item]]:
    """Shares `filler` out after the parts' loads, where the wave would be waiting for memory's queue."""
    loads = sum(1 for part in parts for item in part if _is_load(item))
    share, left = min(FILLER_PER_LOAD, -(-len(filler) // loads)), iter(filler)
    woven: list[list[Item]] = []
    for part in parts:
        woven.append([])
        for item in part:
            if isinstance(item, Instruction) and (
                item.traits & (Trait.AWAIT | Trait.DS) or item.mnemonic == "s_barrier"
            ):
                woven[-1] += left
            woven[-1] += (item, *islice(left, share if _is_load(item) else 0))
    woven[-1] += left
    return woven


def _is_load(item: Item) -> bool:
    return isinstance(item, Instruction) and bool(item.traits & Trait.VMEM)


def fold(tiles: list[list[Event]], multiplies: int) -> list[list[Event]]:
    """The events of each trip of the unrolled loop, in order and timed from that trip's start."""
    trips: list[list[Event]] = [[] for _ in tiles]
    for tile, events in enumerate(tiles):
        for time, stream, index, earliest, latest, item in events:
            later = (time // TICKS - 1) // multiplies
            shift = later * multiplies
            moved = Event(time - shift * TICKS, stream, index, earliest - shift, latest - shift, item)
            trips[(tile + later) % len(tiles)].append(moved)
    return [sorted(events, key=lambda event: event[:3]) for events in trips]


def interleave(
    multiplies: Sequence[Sequence[Multiply]], events: list[Event], last: Instruction
) -> list[Multiply | Item]:
    """One trip. Events keep their order but leave crowded gaps; `last` follows them all."""
    count = len(multiplies)
    events = [*events, _event(max(1, count - 1) * TICKS, 0, 0, last)]
    weights = [_weight(event.item) for event in events]
    capacity = max(2, -(-sum(weights) // count))
    gaps, floors = [], []
    gap, floor, filled = 1, 1, 0
    for event, weight in zip(events, weights, strict=True):
        if event.time // TICKS > gap or (filled and filled + weight > capacity):
            gap, filled = max(gap + 1, event.time // TICKS), 0
        filled += weight
        floor = max(floor, event.earliest)
        gaps.append(gap)
        floors.append(floor)
    # Deadlines and the trip's end push back. The last gap is full already: the branch and a wait go there.
    gap, filled = count, capacity
    for position in reversed(range(len(events))):
        wanted = min(gaps[position], events[position].latest)
        if wanted < gap:
            gap, filled = wanted, 0
        elif filled + weights[position] > capacity and gap > floors[position]:
            gap, filled = gap - 1, 0
        filled += weights[position]
        gaps[position] = gap
    after: list[list[Item]] = [[] for _ in multiplies]
    for gap, event in zip(gaps, events, strict=True):
        _scalars_first(after[gap - 1], event.item)
    return [item for multiply, others in zip(multiplies, after, strict=True) for item in (*multiply, *others)]


def _scalars_first(gap: list[Item], item: Item) -> None:
    """Only scalar work can issue right after an MFMA, so it overtakes what it does not affect."""
    position = len(gap)
    if isinstance(item, Instruction) and item.traits & Trait.SALU and item.writes:
        while position and _independent(gap[position - 1], item):
            position -= 1
    gap.insert(position, item)


def _independent(earlier: Item, scalar: Instruction) -> bool:
    if not isinstance(earlier, Instruction) or not earlier.traits & (Trait.DS | Trait.VMEM | Trait.VALU):
        return False
    return not (earlier.touches & scalar.writes or earlier.writes & scalar.reads)


def _weight(item: Item) -> int:
    """Issue slots, counting the wait that a write of loaded data brings with it."""
    if not isinstance(item, Instruction):
        return 0
    return 2 if item.mnemonic == "s_barrier" or item.mnemonic.startswith("ds_write") else 1
