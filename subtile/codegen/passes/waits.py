"""Inserts a wait wherever something is used that a load may not have delivered yet.

The operations of one counter finish in order. So the state of each counter is a queue: entry n is what is
pending n operations before the latest, and a count of n waits for it. Where paths join, their queues are
laid over one another from the latest entry back. Scalar loads finish in any order, so while one is pending,
only a count of 0 will do for the counter that has it.

Our own LDS accesses name their buffer, and barriers and awaits order them. An access that names none may
touch any: every barrier waits for it, and loads to LDS and DS accesses wait for each other.
"""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import chain, zip_longest
from operator import or_
from typing import NamedTuple

from subtile.base import memo
from subtile.codegen.passes.counts import Counts, spell_wait, written_counts
from subtile.codegen.passes.flow import Block, block_of, innermost_loops, run_to_fixed_point
from subtile.isa import Comment, Instruction, Item, Trait
from subtile.isa.registers import ALL_LDS, MAX_BUFFERS, UNNAMED_LDS, lds_filled, lds_read, runs_in
from subtile.target import Arch

_COUNTED = Trait.LOAD | Trait.STORE | Trait.DS | Trait.SMEM | Trait.TENSOR
_BY_FRAGMENT = UNNAMED_LDS << 1  # a token that marks a fragment's loads in a queue
_MOST_NAMED = 4  # things that a wait's comment lists


class Pending(NamedTuple):
    queues: tuple[tuple[int, ...], ...]  # one for each counter
    scalar: int


class FullWait(NamedTuple):
    """A wait that empties a counter on account of a user's code, and so stops the prefetches in flight."""

    loop: str
    culprit: Instruction
    counter: str

    def __str__(self) -> str:
        return f"`{self.culprit}` makes the loop at .L{self.loop} wait until {self.counter} is 0"


def insert_waits(blocks: list[Block], arch: Arch) -> list[Block]:
    return run_to_fixed_point(blocks, Pending(((),) * len(arch.counters), 0), _join, _insert_waits, arch)


def full_waits(blocks: list[Block]) -> Iterator[FullWait]:
    """Find the full waits in the innermost loops, in blocks that `insert_waits` gave."""
    if any(block.drains for block in blocks):
        for label, body in innermost_loops(blocks):
            for culprit, counter in dict.fromkeys(drain for block in body for drain in block.drains):
                yield FullWait(label.name, culprit, counter)


def _join(first: Pending, second: Pending) -> Pending:
    return Pending(tuple(map(_overlay, first.queues, second.queues)), first.scalar | second.scalar)


def _overlay(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """Join two queues. Keeping only each register's latest entry settles a loop in a pass or two."""
    queue, seen = [], 0
    for x, y in zip_longest(first, second, fillvalue=0):
        queue.append((x | y) & ~seen)
        seen |= x | y
    return _trimmed(queue)


def _trimmed(queue: list[int]) -> tuple[int, ...]:
    """Forget old stores, which hold nothing up, so that more blocks share a state."""
    end = len(queue)
    while end and not queue[end - 1]:
        end -= 1
    return tuple(queue[:end])


@cache
def _places(arch: Arch) -> dict[int, int]:
    """Map each kind of operation to its counter."""
    kinds = Trait.LOAD, Trait.STORE, Trait.DS, Trait.SMEM, Trait.TENSOR
    return {kind: place for place, each in enumerate(arch.counters) for kind in kinds if each.counts & kind}


class _Counters:
    def __init__(self, entry: Pending, arch: Arch) -> None:
        self.queues, self.scalar = [list(queue) for queue in entry.queues], entry.scalar
        self._counters, self._places = arch.counters, _places(arch)
        self._scalar_place = self._places[Trait.SMEM]
        self.pending = self._union()

    def issue(self, instruction: Instruction) -> None:
        pending, traits = instruction.pending, instruction.traits
        if pending & UNNAMED_LDS:
            pending = pending & ~ALL_LDS if traits & Trait.BYPASSES_LDS else pending | ALL_LDS
        if traits & Trait.FROM_FRAGMENT:
            pending |= _BY_FRAGMENT
        self.pending |= pending
        if traits & Trait.SMEM:
            self.scalar |= pending
            return
        place = self._places[traits & _COUNTED]
        queue, most = self.queues[place], self._counters[place].most
        queue.insert(0, pending)
        if len(queue) > most + 1:
            oldest = queue.pop()
            queue[most] |= oldest

    def needs(self, instruction: Instruction) -> tuple[Counts, int]:
        """Find the counts that an instruction must wait for, and the registers and tokens that are why."""
        rivals, own_place = 0, -1
        if instruction.pending & ALL_LDS and not instruction.traits & Trait.BYPASSES_LDS:
            rivals = ALL_LDS if instruction.pending & UNNAMED_LDS else UNNAMED_LDS
            own_place = self._places[instruction.traits & _COUNTED]
        counts, reason = {}, instruction.touches & self.pending
        for place, queue in enumerate(self.queues):
            mask = instruction.touches if place == own_place else instruction.touches | rivals
            for count, entry in enumerate(queue):
                if entry & mask:
                    counts[place] = count
                    reason |= entry & mask
                    break
        if self.scalar and (self.scalar & instruction.touches or self._scalar_place in counts):
            counts[self._scalar_place] = 0
        return counts, reason

    def drained_for_user(self, counts: Counts, culprit: Instruction) -> Iterator[str]:
        """Name the counters that these counts empty of the kernel's loads, only for a user's code."""
        asks_for_all = culprit.traits & Trait.WAIT or (
            culprit.pending & UNNAMED_LDS and not culprit.traits & Trait.BYPASSES_LDS
        )
        asks_for_all = asks_for_all or (culprit.traits & Trait.BARRIER and culprit.reads and not culprit.lds)
        for place in [place for place, count in counts.items() if count == 0]:
            queue, scalar = self.queues[place], self.scalar if place == self._scalar_place else 0
            latest = scalar | (queue[0] if queue else 0)
            ours = any(entry and not entry & (_BY_FRAGMENT | UNNAMED_LDS) for entry in queue)
            if latest & UNNAMED_LDS or (ours and (asks_for_all or latest & _BY_FRAGMENT)):
                yield self._counters[place].name

    def wait(self, counts: Counts) -> None:
        for place, count in counts.items():
            if place == self._scalar_place and count == 0:
                self.scalar = 0
            if place != self._scalar_place or not self.scalar:
                del self.queues[place][count:]
        self.pending = self._union()

    def state(self) -> Pending:
        return Pending(tuple(map(_trimmed, self.queues)), self.scalar)

    def _union(self) -> int:
        return reduce(or_, chain(*self.queues), self.scalar)


def _insert_waits(block: Block, entry: Pending, arch: Arch) -> tuple[Block, Pending]:
    counters, items, drains = _Counters(entry, arch), list[Item](), list[tuple[Instruction, str]]()
    last_wait: tuple[int, int, Counts, int] = 0, -1, {}, 0  # its start and end in `items`, counts and reason
    for item in block.items:
        if type(item) is Instruction:
            traits = item.traits
            counted = traits & _COUNTED
            if item.touches & counters.pending or (
                counted and (item.pending | counters.pending) & UNNAMED_LDS
            ):
                counts, reason = counters.needs(item)
                if counts:
                    if 0 in counts.values():
                        drains += ((item, name) for name in counters.drained_for_user(counts, item))
                    counters.wait(counts)
                    start = len(items)
                    if last_wait[1] == start:
                        start, counts, reason = last_wait[0], last_wait[2] | counts, last_wait[3] | reason
                    items[start:] = _wait(tuple(counts.items()), reason, arch)
                    last_wait = start, len(items), counts, reason
            if counted:
                counters.issue(item)
            elif traits & Trait.AWAIT:
                continue
            elif traits & Trait.WAIT:
                counts = written_counts(item, arch)
                if not traits & Trait.FROM_FENCE:
                    drains += ((item, name) for name in counters.drained_for_user(counts, item))
                counters.wait(counts)
        items.append(item)
    finished = tuple(items) or (Comment(""),)
    return Block(finished, tuple(drains)) if drains else block_of(finished), counters.state()


@memo.per_block
def _wait(counts: tuple[tuple[int, int], ...], reason: int, arch: Arch) -> list[Instruction]:
    return spell_wait(dict(counts), arch, _explain(reason))


@memo.per_block
def _explain(reason: int) -> str:
    things = [run.text for run in runs_in(reason)]
    if reason & UNNAMED_LDS:
        things.append("an LDS access that names no buffer")
    elif reason & ALL_LDS:
        for token, what in ((lds_filled, "the fill"), (lds_read, "reads")):
            things += [f"{what} of LDS buffer {each}" for each in range(MAX_BUFFERS) if reason & token(each)]
    listed = ", ".join(things[:_MOST_NAMED]) or "a scalar load"
    return f"for {listed} and more" if len(things) > _MOST_NAMED else f"for {listed}"
