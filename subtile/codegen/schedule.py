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
from typing import NamedTuple

from subtile.geometry.pipeline import Fill, Pipeline
from subtile.isa import Comment, Instruction, IsaError, Item, Label, Trait
from subtile.isa.registers import SCC

TICKS = 1000  # to a multiply; finer times only settle the order within one gap
READ_LATENCY = 176  # cycles that a read is given before its use
READ_SPACING = 32  # cycles between one wave's reads, so that four waves leave LDS room for the fills
READ_SHARE = 0.5  # of a trip that its reads may spread over
FILL_SHARE = 0.65
DIRECT_SHARE = 0.5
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
    events.append(_event(publish, _BARRIERS, 0, work.publish))
    free = publish + trip
    if work.free is not None:
        free = max(last_read + 50, min(last_read + latency, publish + trip * 3 // 4))
        events.append(_event(free, _BARRIERS, 1, work.free))
    opens = free - pipeline.buffers * trip + 10
    staged = pipeline.fill is Fill.THROUGH_REGISTERS
    room = publish - opens - 10
    span = min(int(trip * FILL_SHARE), max(room - latency, room // 2) if staged else room)
    fills = _spread([*work.fill, *work.fill_advance], _FILLS, opens, span)
    for event in fills:
        # Through registers, a load follows the write that frees them, and so belongs to the next tile.
        is_load = isinstance(event.item, Instruction) and event.item.traits & Trait.VMEM
        early = staged and (is_load or event.order >= len(work.fill))
        events.append(event._replace(time=event.time - trip) if early else event)
    direct_opens = TICKS - (pipeline.direct_sets - 1) * trip
    return events + _spread(work.direct, _DIRECT, direct_opens, int((trip - TICKS) * DIRECT_SHARE))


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
        time = min(max(unit.release * TICKS, time + spacing), unit.need * TICKS + 500, start + trip - 400)
        for item in bundle:
            events.append(Event(time, _READS, len(events), unit.release, unit.need, item))
    return events


def _spread(items: Sequence[Item], stream: int, start: int, span: int) -> list[Event]:
    bundles, events = _bundles(items), list[Event]()
    for position, bundle in enumerate(bundles):
        for item in bundle:
            events.append(_event(start + span * position // len(bundles), stream, len(events), item))
    return events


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


def prologue(tiles: list[list[Event]], multiplies: int, depth: int) -> tuple[list[Item], list[Item]]:
    """All that precedes the first multiply: the first tile's loads, which wait for nothing, and the rest."""
    trip = multiplies * TICKS
    early = [
        (tile, event._replace(time=event.time + tile * trip))
        for tile in range(depth + 2)
        for event in tiles[tile % len(tiles)]
        if event.time + tile * trip < TICKS
    ]
    loads, rest = list[Item](), list[Item]()
    for tile, event in sorted(early, key=lambda each: each[1][:3]):
        writes_lds = isinstance(event.item, Instruction) and event.item.traits & Trait.DS
        is_load = event.stream == _DIRECT or (event.stream == _FILLS and not writes_lds)
        (loads if tile == 0 and is_load else rest).append(event.item)
    return loads, rest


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


def interleave(multiplies: Sequence[Sequence[Item]], events: list[Event], last: Instruction) -> list[Item]:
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
        after[gap - 1].append(event.item)
    return [item for multiply, others in zip(multiplies, after, strict=True) for item in (*multiply, *others)]


def _weight(item: Item) -> int:
    """Issue slots, counting the wait that a barrier or a write of loaded data brings with it."""
    if not isinstance(item, Instruction):
        return 0
    return 2 if item.mnemonic == "s_barrier" or item.mnemonic.startswith("ds_write") else 1
