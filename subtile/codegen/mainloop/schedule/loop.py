"""The steady state of the pipeline: timetables folded into iterations, and placed between the multiplies."""

from collections.abc import Sequence
from typing import TypeVar

from subtile.base.rounding import ceil_div
from subtile.codegen.mainloop.schedule.timing import TICKS, TimedItem, event_at
from subtile.isa import Instruction, Item, Trait

Multiply = TypeVar("Multiply")


def fold(tiles: list[list[TimedItem]], multiplies: int) -> list[list[TimedItem]]:
    """List the events of each iteration of the unrolled loop, in order and timed from its start."""
    iterations: list[list[TimedItem]] = [[] for _ in tiles]
    for tile, events in enumerate(tiles):
        for time, stream, index, earliest, latest, item in events:
            later = (time // TICKS - 1) // multiplies
            shift = later * multiplies
            moved = TimedItem(time - shift * TICKS, stream, index, earliest - shift, latest - shift, item)
            iterations[(tile + later) % len(tiles)].append(moved)
    return [sorted(events, key=lambda event: event[:3]) for events in iterations]


def interleave(
    multiplies: Sequence[Sequence[Multiply]], events: list[TimedItem], last: Instruction
) -> list[Multiply | Item]:
    """Put one iteration's events between its multiplies, in order but evenly. `last` ends them."""
    count = len(multiplies)
    events = [*events, event_at(max(1, count - 1) * TICKS, 0, 0, last)]
    weights = [_weight(event.item) for event in events]
    capacity = max(2, ceil_div(sum(weights), count))
    gaps, floors = [], []
    gap, floor, filled = 1, 1, 0
    for event, weight in zip(events, weights, strict=True):
        if event.time // TICKS > gap or (filled and filled + weight > capacity):
            gap, filled = max(gap + 1, event.time // TICKS), 0
        filled += weight
        floor = max(floor, event.earliest)
        gaps.append(gap)
        floors.append(floor)
    # Going backwards, move events earlier to meet their deadlines and the iteration's end.
    # The last gap is full already: the branch and a wait go there.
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
    """Move scalar work ahead of what it does not affect: only it can issue right after an MFMA."""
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
    """Count issue slots, with the wait that a write of loaded data brings with it."""
    if not isinstance(item, Instruction) or item.mnemonic == "s_cselect_b64":
        return 0  # a switch of address takes the slot after a multiply, which only scalar work can
    return 2 if item.mnemonic == "s_barrier" or item.mnemonic.startswith("ds_write") else 1
