"""Inserts `s_waitcnt` wherever something is used that a load may not have delivered yet.

Vector memory operations retire in order, and so do LDS operations. So the state of each counter is a queue:
entry n is what is pending n operations before the latest, and a count of n waits for it. Where paths join,
their queues are laid over one another from the latest entry back. Scalar loads share LDS's counter but
return in any order, so while one is pending only a count of 0 will do.

Our own LDS accesses name their buffer, and barriers and awaits order them. An access that a user wrote names
none, so it may touch any: every barrier waits for it, and loads to LDS and DS accesses wait for each other.
"""

import re
from functools import lru_cache, reduce
from itertools import zip_longest
from operator import or_
from typing import NamedTuple

from subtile.codegen.passes.flow import REMEMBERED_BLOCKS, Block, block_of
from subtile.isa import Comment, Instruction, Item, Trait, op
from subtile.isa.registers import ALL_LDS, UNNAMED_LDS
from subtile.target import TARGETS

_COUNTED = Trait.VMEM | Trait.DS | Trait.SMEM
_COUNT = re.compile(r"(vm|lgkm)cnt\((\d+)\)")


class Pending(NamedTuple):
    vm: tuple[int, ...]
    lds: tuple[int, ...]
    scalar: int


NOTHING_PENDING = Pending((), (), 0)


def join_pending(first: Pending, second: Pending) -> Pending:
    return Pending(
        _overlay(first.vm, second.vm), _overlay(first.lds, second.lds), first.scalar | second.scalar
    )


def _overlay(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """Only the latest entry for each register counts. Dropping the rest settles a loop in a pass or two."""
    queue, seen = [], 0
    for x, y in zip_longest(first, second, fillvalue=0):
        queue.append((x | y) & ~seen)
        seen |= x | y
    return _trimmed(queue)


class _Counters:
    def __init__(self, entry: Pending, target: str) -> None:
        self.vm, self.lds, self.scalar = list(entry.vm), list(entry.lds), entry.scalar
        self._most_vm, self._most_lgkm = TARGETS[target].max_vmcnt, TARGETS[target].max_lgkmcnt
        self.pending = self._union()

    def issue(self, instruction: Instruction) -> None:
        pending = instruction.pending
        if pending & UNNAMED_LDS:
            pending = pending & ~ALL_LDS if instruction.traits & Trait.BYPASSES_LDS else pending | ALL_LDS
        self.pending |= pending
        if instruction.traits & Trait.SMEM:
            self.scalar |= pending
            return
        queue, most = (
            (self.vm, self._most_vm) if instruction.traits & Trait.VMEM else (self.lds, self._most_lgkm)
        )
        queue.insert(0, pending)
        if len(queue) > most + 1:
            oldest = queue.pop()
            queue[most] |= oldest

    def counts_for(self, instruction: Instruction) -> dict[str, int]:
        vm_mask = lds_mask = instruction.touches
        if instruction.pending & ALL_LDS and not instruction.traits & Trait.BYPASSES_LDS:
            rivals = ALL_LDS if instruction.pending & UNNAMED_LDS else UNNAMED_LDS
            if instruction.traits & Trait.DS:
                vm_mask |= rivals
            else:
                lds_mask |= rivals
        counts = {}
        for name, queue, mask in (("vm", self.vm, vm_mask), ("lgkm", self.lds, lds_mask)):
            for count, entry in enumerate(queue):
                if entry & mask:
                    counts[name] = count
                    break
        if self.scalar and (self.scalar & lds_mask or "lgkm" in counts):
            counts["lgkm"] = 0
        return counts

    def wait(self, counts: dict[str, int]) -> None:
        if "vm" in counts:
            del self.vm[counts["vm"] :]
        if counts.get("lgkm") == 0:
            self.scalar = 0
        if "lgkm" in counts and not self.scalar:
            del self.lds[counts["lgkm"] :]
        self.pending = self._union()

    def state(self) -> Pending:
        return Pending(_trimmed(self.vm), _trimmed(self.lds), self.scalar)

    def _union(self) -> int:
        return reduce(or_, self.vm, reduce(or_, self.lds, self.scalar))


def _trimmed(queue: list[int]) -> tuple[int, ...]:
    """Old stores hold nothing up, and forgetting them lets more blocks share a state."""
    end = len(queue)
    while end and not queue[end - 1]:
        end -= 1
    return tuple(queue[:end])


@lru_cache(maxsize=REMEMBERED_BLOCKS)
def insert_waits(block: Block, entry: Pending, target: str) -> tuple[Block, Pending]:
    counters, items = _Counters(entry, target), list[Item]()
    last_wait: tuple[int, dict[str, int]] = -1, {}
    for item in block.items:
        if type(item) is Instruction:
            counted = item.traits & _COUNTED
            may_wait = item.touches & counters.pending or (
                counted and (item.pending | counters.pending) & UNNAMED_LDS
            )
            if may_wait and (counts := counters.counts_for(item)):
                counters.wait(counts)
                if last_wait[0] == len(items):
                    items.pop()
                    counts = last_wait[1] | counts
                items.append(_waitcnt(counts))
                last_wait = len(items), counts
            if counted:
                counters.issue(item)
            elif item.traits & Trait.AWAIT:
                continue
            elif item.mnemonic == "s_waitcnt":
                counters.wait({name: int(count) for name, count in _COUNT.findall(item.modifiers)})
        items.append(item)
    return block_of(tuple(items) or (Comment(""),)), counters.state()


def _waitcnt(counts: dict[str, int]) -> Instruction:
    return op.s_waitcnt(
        mods=" ".join(f"{name}cnt({counts[name]})" for name in ("vm", "lgkm") if name in counts)
    )
