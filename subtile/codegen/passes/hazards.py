"""Inserts nops wherever an architecture's `WaitStates` ask for more instructions than lie between two."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from subtile.codegen.passes.flow import Block, block_of, run_to_fixed_point
from subtile.isa import EXEC, Instruction, Item, Trait, op
from subtile.isa.instruction import mask_of
from subtile.isa.registers import SCALAR_MASK, VECTOR_MASK
from subtile.target import Arch
from subtile.target.hazards import Link

_C = 3  # a matrix instruction's operands are D, A, B, C and any scales
_EXEC = EXEC.mask
_MOST_NOPS = 16  # wait states in one s_nop
_REPLAYED = Trait.VMEM | Trait.SMEM
_CHANGES_MEMORY = Trait.STORE | Trait.ATOMIC | Trait.TO_LDS


class History(NamedTuple):
    """What may still matter of the instructions before a point."""

    recent: frozenset[tuple[Instruction, int]] = frozenset()  # each with the wait states that have passed
    vector_writes: tuple[int, int] = (0, 0)  # by the VALU, one and two instructions back
    clause: tuple[int, int, int] = (0, 0, 0)  # back-to-back memory instructions: their kind, reads and writes


def insert_nops(blocks: list[Block], arch: Arch) -> list[Block]:
    if not arch.hazards.wait_states:
        return blocks
    return run_to_fixed_point(blocks, History(), _join, _insert_nops, arch)


def _join(first: History, second: History) -> History:
    (a, b), (c, d) = first.vector_writes, second.vector_writes
    kind, reads, writes = (x | y for x, y in zip(first.clause, second.clause, strict=True))
    return History(first.recent | second.recent, (a | c, b | d), (kind, reads, writes))


def _insert_nops(block: Block, entry: History, arch: Arch) -> tuple[Block, History]:
    """Pad one block. This loop is hot, so tests on masks and traits spare most instructions a call."""
    rules, items, counted = _rules(arch), list[Item](), arch.hazards.counted
    recent, clause = _Recent(entry.recent, rules), _Clause(*entry.clause)
    now, (last, before) = 0, entry.vector_writes
    for item in block.items:
        if type(item) is Instruction:
            traits, needed = item.traits, 0
            if item.touches & recent.written or item.writes & recent.touched or recent.written & _EXEC:
                needed = recent.needed_before(item, now)
            if traits & rules.after_vector_write and (last or before):
                needed = max(needed, rules.after_writes(item, last, before))
            if traits & clause.kind and clause.is_spoilt_by(item):
                needed = max(needed, 1)
            if traits & Trait.DPP and rules.after_vector_write and _ends_with_wait(items):
                needed = max(needed, 1)  # for LLVM, DPP is two wait states behind a load too
            if needed > 0:
                items += [op.v_nop()] * needed if counted else _scalar_nops(needed)
                now, last, before, clause.kind = now + needed, 0, last if needed == 1 else 0, 0
            length = _length(item) if item.mnemonic == "s_nop" else 1
            now += bool(traits & counted) if counted else length
            last, before = item.writes if traits & Trait.VALU else 0, last if length == 1 else 0
            if traits & rules.replayed:
                clause.add(item)
            else:
                clause.kind = 0
            if traits & rules.firsts:
                recent.add(item, now)
        items.append(item)
    history = History(recent.at(now), (last & VECTOR_MASK, before & VECTOR_MASK), clause.state())
    return block_of(tuple(items)), history


def _scalar_nops(count: int) -> list[Instruction]:
    return [op.s_nop(min(_MOST_NOPS, left) - 1) for left in range(count, 0, -_MOST_NOPS)]


def _length(nop: Instruction) -> int:
    return 1 + int(str(nop.operands[0]))


def _ends_with_wait(items: list[Item]) -> bool:
    return bool(items) and type(items[-1]) is Instruction and bool(items[-1].traits & Trait.WAIT)


class _Clause:
    """Back-to-back memory instructions. After a page fault they start again, and need their old inputs."""

    def __init__(self, kind: int, reads: int, writes: int) -> None:
        self.kind, self._reads, self._writes = kind, reads, writes

    def add(self, access: Instruction) -> None:
        if not access.traits & self.kind:
            self.kind, self._reads, self._writes = access.traits & _REPLAYED, 0, 0
        self._reads |= access.reads
        self._writes |= access.writes

    def is_spoilt_by(self, access: Instruction) -> bool:
        overwritten = (self._reads | access.reads) & (self._writes | access.writes)
        return bool(self._writes and (overwritten or access.traits & _CHANGES_MEMORY))

    def state(self) -> tuple[int, int, int]:
        return (self.kind, self._reads, self._writes) if self.kind else (0, 0, 0)


class _Recent:
    """The instructions that a rule may yet apply to. Times are in wait states from the start of the block."""

    def __init__(self, entry: frozenset[tuple[Instruction, int]], rules: "_Rules") -> None:
        self._rules = rules
        self._entries: list[tuple[int, int, Instruction]] = []  # harmless from, issued before, what
        self.written = self.touched = 0  # by any of them
        for first, passed in entry:
            self.add(first, -passed)

    def add(self, first: Instruction, now: int) -> None:
        self._entries.append((now + self._rules.reach(first), now, first))
        self.written |= first.writes
        self.touched |= first.writes if first.traits & Trait.SALU else first.touches

    def needed_before(self, second: Instruction, now: int) -> int:
        self._entries = [each for each in self._entries if each[0] > now]
        needed = self.written = self.touched = 0
        for _, issued, first in self._entries:
            self.written |= first.writes
            self.touched |= first.touches
            if first.writes & (second.touches | _EXEC) or first.touches & second.writes:
                needed = max(needed, self._rules.between(first, second) - (now - issued))
        return needed

    def at(self, now: int) -> frozenset[tuple[Instruction, int]]:
        return frozenset((first, now - issued) for expiry, issued, first in self._entries if expiry > now)


class _Rules:
    """An architecture's tables, indexed by traits."""

    def __init__(self, arch: Arch) -> None:
        self._arch, self._hazards = arch, arch.hazards
        self.firsts = self.after_vector_write = 0
        for rule in arch.hazards.wait_states:
            self.firsts |= rule.first
        for each in arch.hazards.after_vector_write:
            self.after_vector_write |= each.second
        self.replayed = _REPLAYED if arch.hazards.replays else 0
        self._applying = cache(self._find)
        self._reach = cache(lambda first, passes: max(count for _, count in self._find(first, passes, -1)))

    def reach(self, first: Instruction) -> int:
        """Count the most wait states that anything needs after `first`."""
        return self._reach(first.traits, self._passes(first))

    def between(self, first: Instruction, second: Instruction) -> int:
        for linked, count in self._applying(first.traits, self._passes(first), second.traits):
            if linked(first, second):
                return count
        return 0

    def after_writes(self, second: Instruction, last: int, before: int) -> int:
        needed = 0
        for traits, link, count in self._hazards.after_vector_write:
            if second.traits & traits:
                used = second.reads if link is Link.READS else second.touches if link is Link.TOUCHES else -1
                used &= VECTOR_MASK
                needed = max(needed, count if used & last else count - 1 if used & before else 0)
        return needed

    def _find(self, first: int, passes: int, second: int) -> list[tuple["_Test", int]]:
        """List the rules between these traits, longest first. `second` is -1 for any."""
        found = [
            (_LINKS[rule.link], rule.least if isinstance(rule.least, int) else rule.least[passes])
            for rule in self._hazards.wait_states
            if rule.first & first and rule.second & second and (second == -1 or not rule.unless & second)
        ]
        return sorted(found, key=lambda rule: -rule[1])

    def _passes(self, instruction: Instruction) -> int:
        if not instruction.traits & Trait.MATRIX:
            return 0
        return self._arch.passes(instruction.effects.name) * (2 if _has_8_bit_format(instruction) else 1)


_rules = cache(_Rules)


def _has_8_bit_format(matrix: Instruction) -> bool:
    if not matrix.traits & Trait.CHOSEN_FORMATS:
        return False
    registers = 16 if matrix.mnemonic.startswith("v_wmma") else 8
    return registers in (mask_of(matrix.operands[1]).bit_count(), mask_of(matrix.operands[2]).bit_count())


def _stored(store: Instruction) -> int:
    return mask_of(store.operands[1 if store.mnemonic.startswith("global") else 0])


def _multiplies(first: Instruction, second: Instruction) -> int:
    operands = second.operands
    inputs = mask_of(operands[1]) | mask_of(operands[2])
    if len(operands) > _C + 1:
        inputs |= mask_of(operands[_C + 1]) | mask_of(operands[_C + 2])
    return first.writes & inputs


def _accumulates(first: Instruction, second: Instruction) -> int:
    same_opcode = first.effects.name == second.effects.name
    same_passes = _has_8_bit_format(first) == _has_8_bit_format(second)
    return same_opcode and same_passes and first.writes == mask_of(second.operands[_C])


def _overlaps_c(first: Instruction, second: Instruction) -> int:
    return first.writes & mask_of(second.operands[_C]) and not _accumulates(first, second)


_Test = Callable[[Instruction, Instruction], int]
_LINKS: dict[Link, _Test] = {
    Link.READS: lambda first, second: first.writes & second.reads & VECTOR_MASK,
    Link.TOUCHES: lambda first, second: first.writes & second.touches & VECTOR_MASK,
    Link.READS_SCALAR: lambda first, second: first.writes & second.reads & SCALAR_MASK,
    Link.RUNS_UNDER_EXEC: lambda first, _: first.writes & EXEC.mask,
    Link.OVERWRITES_DATA: lambda first, second: second.writes & _stored(first),
    Link.OVERWRITES_SOURCE: lambda first, second: second.writes & first.reads & VECTOR_MASK,
    Link.OVERWRITES_C: lambda first, second: second.writes & mask_of(first.operands[_C]),
    Link.MULTIPLIES: _multiplies,
    Link.ACCUMULATES: _accumulates,
    Link.OVERLAPS_C: _overlaps_c,
}
