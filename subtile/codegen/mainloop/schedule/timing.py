"""When each read, load and barrier of one tile of K runs, among the multiplies.

Time is counted in multiplies, from the first one of a tile of K, so a tile's own preparation has negative
times. With two LDS buffers, two k-blocks and T multiplies, one tile looks like this:

    -2T          -T           0            T
      .. loads ..       |reads| reads |
                     publish        free
                              multiplies ..

Every tile has the same timetable, T later than the last. Folding them onto one another gives the loop, and
what falls before time 0 is the prologue. Nothing drains, because loads past the end of K are switched off.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from subtile.geometry.arithmetic import LANE_BYTES
from subtile.geometry.pipeline import Pipeline
from subtile.isa import Comment, Instruction, IsaError, Item, Label, Trait, await_
from subtile.isa.registers import M0, SCC

TICKS = 1000  # to a multiply; finer times only settle the order within one gap
JUST = 10  # ticks by which one event precedes or follows another, in the same gap
CLEAR = 50  # the same between a barrier and the reads, which leaves room for fills in between
MID_GAP = TICKS // 2
LATE_IN_GAP = 600  # after the reads at MID_GAP
READ_LATENCY = 176  # cycles that a read is given before its use
READ_SPACING = 32  # cycles between one wave's reads, so that four waves leave LDS room for the fills
READ_SHARE = 0.5  # of an iteration that its reads may spread over
FILL_SHARE = 0.9  # of an iteration that its loads may spread over
LATEST_FREE = 0.75  # of an iteration after its publishing, by which a buffer is freed if its reads allow
TO_LDS_SHARE = 2 / 3  # of the time that a buffer is open, in which loads to it are issued
BESIDE_BATCHES_SHARE = 0.5  # the same where they queue behind batches of scales, with a line for each row
LEAST_DIRECT_SHARE = 0.25  # of an iteration that direct reads spread over, even if they then come late
LOAD_LATENCY = 900  # cycles that a direct read is given
_NO_BOUND = 1 << 40
READS, BARRIERS, FILLS, DIRECT = range(4)  # streams; at one time, their events go in this order
FIRST_WAIT, BARRIER_WAIT, BARRIER = range(3)  # the order within BARRIERS


class Unit(NamedTuple):
    """Reads that must come after multiply number `release`, and before number `need`, counting from 0."""

    release: int
    need: int
    items: Sequence[Item]


class TileWork(NamedTuple):
    """The instructions that one tile of K needs besides its multiplies."""

    reads: list[Unit]
    fill: Sequence[Item]
    fill_advance: Sequence[Item]
    direct: Sequence[Item]
    direct_k_blocks: int  # over which its loads come into use
    first_wait: Instruction  # for all that the first block of multiplies reads
    publish: Instruction
    free: Instruction | None  # None where the next tile's `publish` does that too
    delayed: int = 0  # loads that read these registers go an iteration later, with the next tile's


class TimedItem(NamedTuple):
    time: int
    stream: int
    order: int  # within the stream
    earliest: int  # gap; gap n follows n multiplies
    latest: int
    item: Item


def timetable(work: TileWork, pipeline: Pipeline, multiplies: int, cycles: int) -> list[TimedItem]:
    """Time the reads by their multiplies, the barriers by the reads, and the loads by the barriers."""
    iteration = multiplies * TICKS
    if pipeline.copy is None:
        return _direct_events(work, pipeline, iteration, cycles)
    latency = READ_LATENCY * TICKS // cycles
    events = _read_events(work.reads, iteration, latency, READ_SPACING * TICKS // cycles)
    publish, last_read = events[0].time - CLEAR, events[-1].time
    if max(event.time for event in events if event.latest == 0) < -TICKS - latency // 2:
        # The wait for the first block goes ahead of the branch, so that a multiply hides the branch alone.
        events.append(event_at(-TICKS + LATE_IN_GAP, BARRIERS, FIRST_WAIT, work.first_wait))
    free = publish + iteration
    if work.free is not None:
        free = max(last_read + CLEAR, min(last_read + latency, publish + int(iteration * LATEST_FREE)))
        events += _barrier_events(work.free, free, not_before=last_read)
    opens = free - pipeline.buffers * iteration + JUST  # the buffer, for this tile's fills
    fills = _fill_events(work, pipeline, iteration, opens, publish - opens - JUST, latency)
    done = max(event.time for event in fills)
    events += _barrier_events(work.publish, publish, done if work.free else max(done, last_read - iteration))
    return events + fills + _direct_events(work, pipeline, iteration, cycles)


def _direct_events(work: TileWork, pipeline: Pipeline, iteration: int, cycles: int) -> list[TimedItem]:
    """Start direct loads when their registers are free, and spread them while each arrives in time."""
    ahead = (pipeline.direct_buffers - pipeline.direct_batch) * iteration
    least_ahead = ahead - (pipeline.direct_batch - 1) * iteration  # a batch's last loads serve its first tile
    in_time = work.direct_k_blocks * (least_ahead - LOAD_LATENCY * TICKS // cycles)
    span = min(max(in_time, int(iteration * LEAST_DIRECT_SHARE)), int((iteration - TICKS) * FILL_SHARE))
    return _spread(work.direct, DIRECT, TICKS - ahead, span)


def _barrier_events(barrier: Instruction, time: int, not_before: int) -> list[TimedItem]:
    """Put a barrier's wait one multiply ahead of it, where neither holds the next multiply up."""
    wait = event_at(time - TICKS, BARRIERS, BARRIER_WAIT, await_(barrier.reads))
    event = event_at(time, BARRIERS, BARRIER, barrier)
    return [wait, event] if wait.time > not_before else [event]


def _fill_events(
    work: TileWork, pipeline: Pipeline, iteration: int, opens: int, room: int, latency: int
) -> list[TimedItem]:
    """Spread the loads over as much of an iteration as is safe, since memory delivers steadily."""
    staged = pipeline.staged
    to_lds = int(room * (TO_LDS_SHARE if pipeline.direct_batch == 1 else BESIDE_BATCHES_SHARE))
    span = min(int(iteration * FILL_SHARE), max(room - latency, room // 2) if staged else to_lds)
    if pipeline.copy and pipeline.copy.by_descriptor:  # one load, which paces itself
        span = 0
    fills = _spread(work.fill, FILLS, opens, span)
    advance = [
        event_at(opens + span, FILLS, len(fills) + at, item) for at, item in enumerate(work.fill_advance)
    ]
    if not staged:
        return fills + advance
    # Through registers, a load follows the write that frees them, and so belongs to a later tile.
    loads = [event for event in fills if is_load(event.item)]
    iterations_early = {event.order: pipeline.staging_buffers for event in (*loads, *advance)}
    for event in loads:
        if isinstance(event.item, Instruction) and event.item.reads & work.delayed:
            iterations_early[event.order] -= 1
    return [
        event._replace(time=event.time - iterations_early.get(event.order, 0) * iteration)
        for event in fills + advance
    ]


def alternate(fills: Sequence[Sequence[Item]]) -> list[Item]:
    """Mix the operands' fills evenly. What precedes a load stays with it."""
    placed = []
    for axis, items in enumerate(fills):
        loads, before = sum(map(is_load, items)), 0
        for item in items:
            placed.append((before / loads, axis, item))
            before += is_load(item)
    return [item for *_, item in sorted(placed, key=lambda each: each[:2])]


def event_at(time: int, stream: int, index: int, item: Item) -> TimedItem:
    return TimedItem(time, stream, index, -_NO_BOUND, _NO_BOUND, item)


def _read_events(units: list[Unit], iteration: int, latency: int, spacing: int) -> list[TimedItem]:
    """Start the reads as late as can be and let the rest follow at once, which frees LDS soonest."""
    in_order = sorted(units, key=lambda unit: (unit.need, unit.release))
    reads = [(unit, bundle) for unit in in_order for bundle in _bundles(unit.items)]
    spacing = min(spacing, int(iteration * READ_SHARE) // len(reads))
    start = min(unit.need * TICKS - latency - index * spacing for index, (unit, _) in enumerate(reads))
    # All of a tile's reads must fit in one iteration, to stay ahead of the next tile's.
    start = max(
        start, max(unit.release for unit in units) * TICKS - iteration + MID_GAP, reads[0][0].release * TICKS
    )
    events: list[TimedItem] = []
    time = start - spacing
    for unit, bundle in reads:
        time = max(unit.release * TICKS, time + spacing)
        if 0 <= time < TICKS:
            time = TICKS  # the gap between two iterations belongs to the branch
        time = min(time, unit.need * TICKS + MID_GAP, start + iteration - TICKS + LATE_IN_GAP)
        for item in bundle:
            events.append(TimedItem(time, READS, len(events), unit.release, unit.need, item))
    return events


def _spread(items: Sequence[Item], stream: int, start: int, span: int) -> list[TimedItem]:
    """Space the loads by their size, so that memory is asked for bytes at an even rate."""
    bundles, events = _bundles(items), list[TimedItem]()
    ends = [0, *accumulate(max(map(_share, bundle)) for bundle in bundles)]
    for before, bundle in zip(ends, bundles, strict=False):
        for item in bundle:
            events.append(event_at(start + span * before // ends[-1], stream, len(events), item))
    return events


def _share(item: Item) -> int:
    """Count the dwords that a lane loads. A write of M0 gets as much time, so its load needs no nop."""
    if not isinstance(item, Instruction):
        return 1
    if item.touches & M0.mask:
        return LANE_BYTES // 4
    return max(1, item.writes.bit_count()) if item.traits & Trait.VMEM else 1


def _bundles(items: Sequence[Item]) -> list[list[Item]]:
    """Keep a write of SCC together with its readers, and a comment with its instruction."""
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


def is_load(item: Item) -> bool:
    return isinstance(item, Instruction) and bool(item.traits & Trait.VMEM)
