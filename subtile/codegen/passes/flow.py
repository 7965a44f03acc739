"""Basic blocks, and a dataflow driver that follows every branch and back edge."""

import heapq
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from operator import or_
from typing import Any, Generic, TypeVar

from subtile.base import memo
from subtile.isa import Instruction, IsaError, Item, Label, Trait

State = TypeVar("State")
Context = TypeVar("Context")
Rewrite = Callable[["Block", State, Context], tuple["Block", State]]
_LEAVES = Trait.BRANCH | Trait.ENDS_FLOW


class Block:
    """Items that run straight through. Make them with `block_of`, which shares equal ones."""

    def __init__(self, items: tuple[Item, ...], drains: tuple[tuple[Instruction, str], ...] = ()) -> None:
        self.items = items
        self.drains = drains  # the wait pass's note of where a user's code empties which counter
        first, last = items[0], items[-1]
        self.label = first if isinstance(first, Label) else None
        traits = last.traits if isinstance(last, Instruction) else 0
        self.falls_through = not traits & Trait.ENDS_FLOW
        self.jumps_to = last.operands[0] if isinstance(last, Instruction) and traits & Trait.BRANCH else None

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [item for item in self.items if type(item) is Instruction]

    @cached_property
    def traits(self) -> int:
        """The traits that any of its instructions has."""
        return reduce(or_, [each.traits for each in self.instructions], 0)

    @cached_property
    def text(self) -> str:
        return "\n".join([item.text for item in self.items]) + "\n"


block_of = memo.per_block(Block)


def split_blocks(items: Sequence[Item]) -> list[Block]:
    cuts = {0, len(items)}
    for position, item in enumerate(items):
        if type(item) is Instruction:
            if item.traits & _LEAVES:
                cuts.add(position + 1)
        elif type(item) is Label or item.text.startswith("\n"):
            cuts.add(position)  # at headings too, since a shorter block is more often shared
    edges = sorted(cuts)
    return [block_of(tuple(items[start:end])) for start, end in pairwise(edges)]


class _Shared(Generic[State]):
    """A state that hashes by identity, which is much quicker than by value. Make them with `_shared`."""

    __slots__ = ("state",)

    def __init__(self, state: State) -> None:
        self.state = state


_shared = memo.per_line(_Shared)


@memo.per_line
def _rewritten(
    rewrite: Rewrite[Any, Any], block: Block, entry: _Shared[Any], context: Any
) -> tuple[Block, _Shared[Any]]:
    block, state = rewrite(block, entry.state, context)
    return block, _shared(state)


@memo.per_block
def _joined(join: Callable[[Any, Any], Any], known: _Shared[Any], other: _Shared[Any]) -> _Shared[Any]:
    state = join(known.state, other.state)
    return known if state == known.state else _shared(state)


def run_to_fixed_point(
    blocks: list[Block],
    initial: State,
    join: Callable[[State, State], State],
    rewrite: Rewrite[State, Context],
    context: Context,
) -> list[Block]:
    """Rewrite each block for the join of all states that reach it. Unreachable blocks are dropped."""
    successors, count = _successors(blocks), len(blocks)
    entries: list[Any] = [_shared(initial), *[None] * (count - 1)]
    rewritten: list[Block | None] = [None] * count
    stale = [0]
    while stale:
        index = heapq.heappop(stale)
        rewritten[index], state = _rewritten(rewrite, blocks[index], entries[index], context)
        for successor in successors[index]:
            if successor == count:
                raise IsaError("the kernel runs past its last instruction; end it with s_endpgm")
            known = entries[successor]
            joined = state if known is None or known is state else _joined(join, known, state)
            if joined is not known:
                entries[successor] = joined
                if successor not in stale:
                    heapq.heappush(stale, successor)
    return list(filter(None, rewritten))


def innermost_loops(blocks: list[Block]) -> list[tuple[Label, list[Block]]]:
    """Find the blocks from a label to the last branch back to it, where they hold no other loop."""
    starts: dict[object, int] = {block.label: index for index, block in enumerate(blocks) if block.label}
    ends = {starts[block.jumps_to]: index for index, block in enumerate(blocks) if block.jumps_to}
    loops = {start: end for start, end in ends.items() if start <= end}
    return [
        (label, blocks[start : end + 1])
        for start, end in loops.items()
        if (label := blocks[start].label)
        and not any(start < inner and loops[inner] <= end for inner in loops)
    ]


def _successors(blocks: list[Block]) -> list[list[int]]:
    labelled: dict[object, int] = {}
    for index, block in enumerate(blocks):
        if block.label and labelled.setdefault(block.label, index) != index:
            raise IsaError(f"the label .L{block.label.name} is defined twice")
    successors = []
    for index, block in enumerate(blocks):
        following = [index + 1] if block.falls_through else []
        if block.jumps_to is not None:
            if block.jumps_to not in labelled:
                raise IsaError(f"`{block.items[-1]}` branches to a label that is not defined")
            following.append(labelled[block.jumps_to])
        successors.append(following)
    return successors
