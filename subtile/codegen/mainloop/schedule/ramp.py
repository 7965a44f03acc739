"""The prologue of the pipeline: what the timetables put before the first multiply."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from operator import or_
from typing import NamedTuple

from subtile.base.rounding import ceil_div
from subtile.codegen.mainloop.schedule.timing import DIRECT, FILLS, TICKS, TimedItem, is_load
from subtile.isa import Instruction, Item, Trait

FILLER_PER_LOAD = 12  # instructions that fit in the time that memory takes to accept one load


class Prologue(NamedTuple):
    """The code before the first multiply. The first tile's loads wait for nothing, and so go first."""

    first_fills: list[Item]
    first_direct: list[Item]
    rest: list[Item]


def prologue(tiles: list[list[TimedItem]], multiplies: int, depth: int) -> Prologue:
    iteration = multiplies * TICKS
    early = [
        (event.time + tile * iteration, event.stream, event.order, tile, event.item)
        for tile in range(depth + 2)
        for event in tiles[tile % len(tiles)]
        if event.time + tile * iteration < TICKS
    ]
    parts = Prologue([], [], [])
    for _, stream, _, tile, item in sorted(early, key=lambda each: each[:3]):
        if tile == 0 and stream == FILLS and not (isinstance(item, Instruction) and item.traits & Trait.DS):
            parts.first_fills.append(item)
        else:
            (parts.first_direct if tile == 0 and stream == DIRECT else parts.rest).append(item)
    return parts


def on_demand(items: Sequence[Item], pieces: Sequence[Sequence[Instruction]], results: int) -> list[Item]:
    """Put each piece just before the first item that reads one of its `results`, or else last."""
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
    """Share `filler` out after the parts' loads, where the wave would be waiting for memory's queue."""
    loads = sum(1 for part in parts for item in part if is_load(item))
    share, left = min(FILLER_PER_LOAD, ceil_div(len(filler), loads)), iter(filler)
    woven: list[list[Item]] = []
    for part in parts:
        woven.append([])
        for item in part:
            if isinstance(item, Instruction) and (
                item.traits & (Trait.AWAIT | Trait.DS) or item.mnemonic == "s_barrier"
            ):
                woven[-1] += left
            woven[-1] += (item, *islice(left, share if is_load(item) else 0))
    woven[-1] += left
    return woven
