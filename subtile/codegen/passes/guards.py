"""Inserts the instruction that each of an architecture's `Guard`s asks for between a write and a read.

For each guard the state holds the registers that are *hot*: written, and not yet safe to read. Where time
cools them, it holds them by their age in vector instructions.
"""

from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from subtile.base import memo
from subtile.codegen.passes.flow import Block, block_of, run_to_fixed_point
from subtile.isa import VCC, Instruction, Item, Trait, op
from subtile.isa.instruction import mask_of
from subtile.isa.registers import SCALAR_FILE_MASK, VECTOR_MASK, runs_in
from subtile.target import Arch
from subtile.target.hazards import Guard

_VECTOR = Trait.VALU | Trait.MATRIX
_MEMORY = Trait.SMEM | Trait.LOAD | Trait.STORE
_SCALARS = SCALAR_FILE_MASK | VCC.mask
_EVEN_SCALARS = _SCALARS & int("01" * _SCALARS.bit_length(), 2)
_REGISTERS = {
    "inputs": VECTOR_MASK,
    "vector": VECTOR_MASK,
    "sgpr": SCALAR_FILE_MASK,
    "vcc": VCC.mask,
    "scalar": _SCALARS,
}
_NO_WAIT = 0xFFFF  # each field of the operand at its largest


class Heat(NamedTuple):
    hot: tuple[tuple[int, ...], ...]  # for each guard, from the youngest
    read_by_valu: int  # both halves of each such pair of scalars


def insert_guards(blocks: list[Block], arch: Arch) -> list[Block]:
    if not arch.hazards.guards:
        return blocks
    cold = Heat(tuple(map(_cold, arch.hazards.guards)), 0)
    return run_to_fixed_point(blocks, cold, _join, _insert_guards, arch)


@cache
def _cold(guard: Guard) -> tuple[int, ...]:
    return (0,) * (guard.lasts or 1)


def _join(first: Heat, second: Heat) -> Heat:
    hot = tuple(tuple(map(or_, x, y)) for x, y in zip(first.hot, second.hot, strict=True))
    return Heat(hot, first.read_by_valu | second.read_by_valu)


def _insert_guards(block: Block, entry: Heat, arch: Arch) -> tuple[Block, Heat]:
    tracker, items = _Tracker(entry, arch.hazards.guards), list[Item]()
    for item in block.items:
        if type(item) is Instruction:
            if item.reads & tracker.any_hot:
                for guard in tracker.guards_before(item):
                    tracker.run(guard)
                    items.append(guard)
            tracker.run(item)
        items.append(item)
    return block_of(tuple(items)), Heat(tuple(tracker.hot), tracker.read_by_valu)


class _Tracker:
    def __init__(self, entry: Heat, guards: tuple[Guard, ...]) -> None:
        self._guards, self.hot, self.read_by_valu = guards, list(entry.hot), entry.read_by_valu
        self._mnemonics, self._heated_by = _mnemonics(guards), _heated_by(guards)
        self._sum_up()

    def guards_before(self, second: Instruction) -> list[Instruction]:
        """List the guards that an instruction needs. Those with one opcode share an instruction."""
        fields: dict[str, int] = {}
        reason = 0
        for guard, ages in zip(self._guards, self.hot, strict=True):
            if second.traits & guard.second and (hot := reduce(or_, ages) & _reads(second, guard)):
                fields[guard.mnemonic] = fields.get(guard.mnemonic, 0) | guard.field
                reason |= hot
        return [_guard(mnemonic, field, reason) for mnemonic, field in fields.items()]

    def run(self, instruction: Instruction) -> None:
        """Follow an instruction. Most neither heat nor cool a register, and pass with two tests."""
        traits = instruction.traits
        if traits & _VECTOR and (scalars := instruction.reads & _SCALARS):
            self.read_by_valu |= ((scalars | scalars >> 1) & _EVEN_SCALARS) * 0b11
        if self.any_hot and (traits & self._cooling or instruction.mnemonic in self._mnemonics):
            self._cool(instruction)
        if instruction.writes & self._heated_by(traits):
            self._heat(instruction)

    def _cool(self, instruction: Instruction) -> None:
        for place, guard in enumerate(self._guards):
            if any(ages := self.hot[place]):
                if _settles(instruction, guard):
                    self.hot[place] = _cold(guard)
                elif guard.lasts and instruction.traits & _VECTOR:
                    self.hot[place] = (0, *ages[:-1])
        self._sum_up()

    def _heat(self, instruction: Instruction) -> None:
        for place, guard in enumerate(self._guards):
            if instruction.traits & guard.first:
                exposed = self.read_by_valu if guard.once_read_by_valu else -1
                if written := instruction.writes & _REGISTERS[guard.registers] & exposed:
                    youngest, *older = self.hot[place]
                    self.hot[place] = (youngest | written, *older)
                    self.any_hot |= written
                    self._cooling |= _VECTOR if guard.lasts else 0

    def _sum_up(self) -> None:
        self.any_hot, self._cooling = 0, _MEMORY  # the traits of what may cool them, besides a guard
        for place, ages in enumerate(self.hot):
            for mask in filter(None, ages):
                self.any_hot |= mask
                self._cooling |= _VECTOR if self._guards[place].lasts else 0


@cache
def _mnemonics(guards: tuple[Guard, ...]) -> set[str]:
    return {guard.mnemonic for guard in guards}


@cache
def _heated_by(guards: tuple[Guard, ...]) -> Callable[[int], int]:
    """Map an instruction's traits to the registers that its writes can make hot."""
    return cache(lambda traits: reduce(or_, (_REGISTERS[x.registers] for x in guards if traits & x.first), 0))


def _reads(second: Instruction, guard: Guard) -> int:
    if guard.registers == "inputs":
        return mask_of(second.operands[1]) | mask_of(second.operands[2])
    return second.reads


def _settles(instruction: Instruction, guard: Guard) -> bool:
    if instruction.traits & _MEMORY:
        return guard.drained_by_memory and not instruction.mnemonic.startswith("global_")
    if instruction.mnemonic != guard.mnemonic:
        return False
    return not guard.field or not int(str(instruction.operands[0]), 0) & guard.field


@memo.per_piece
def _guard(mnemonic: str, field: int, reason: int) -> Instruction:
    names = [run.text for run in runs_in(reason)] + (["vcc"] if reason & VCC.mask else [])
    operands = [hex(_NO_WAIT & ~field)] if field else []
    return op[mnemonic](*operands, note=f"for {', '.join(names)}")
