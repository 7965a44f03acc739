"""Inserts `s_nop` wherever the hardware needs wait states between two instructions and does not add them.

The rules are those of AMD's ISA guides, sections "Manually inserted wait states" and "Dependency resolution",
and of LLVM's hazard recognizer. Where they differ, the longer wait is used.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from subtile.codegen.passes.flow import REMEMBERED_BLOCKS, Block, block_of
from subtile.isa import EXEC, M0, Instruction, Item, Register, Trait, op
from subtile.isa.registers import SCALAR_MASK, VECTOR_MASK
from subtile.target import TARGETS

_MEMORY = Trait.VMEM | Trait.DS
_REPLAYED = Trait.VMEM | Trait.SMEM
_AFTER_VALU = Trait.MFMA | Trait.LANE_ACCESS | Trait.CROSS_LANE
_AFTER_EXEC = _AFTER_VALU | Trait.VMEM  # these depend on EXEC without naming it, and read it early
_FORWARDED_TO = Trait.VALU | Trait.MFMA | Trait.TO_LDS  # LLVM counts a load to LDS as a VALU instruction
_SLOW_VALU = Trait.TRANSCENDENTAL | Trait.SLOW_RESULT
_MFMA_SHAPE = re.compile(r"_(\d+)x\d+x(\d+)_(\d+b_)?")
_MOST_NOPS = 16


class Hazards(NamedTuple):
    recent: frozenset[tuple[Instruction, int]]  # each with the wait states that have passed since
    plain_writes: tuple[int, int]  # vector registers written by the last VALU, and by the one before
    run: tuple[int, int, int]  # back-to-back memory instructions: their kind, reads and writes


NO_HAZARDS = Hazards(frozenset(), (0, 0), (0, 0, 0))


def join_hazards(first: Hazards, second: Hazards) -> Hazards:
    (a, b), (c, d) = first.plain_writes, second.plain_writes
    kind, reads, writes = (x | y for x, y in zip(first.run, second.run, strict=True))
    return Hazards(first.recent | second.recent, (a | c, b | d), (kind, reads, writes))


@lru_cache(maxsize=REMEMBERED_BLOCKS)
def insert_nops(block: Block, entry: Hazards, target: str) -> tuple[Block, Hazards]:
    extra = TARGETS[target].extra_mfma_wait
    now, items = 0, list[Item]()
    # (the time from which it is harmless, the time after it issued, the instruction)
    recent = [(_reach(first, extra) - passed, -passed, first) for first, passed in entry.recent]
    watched = -1 if recent else 0  # covers all that `recent` touches
    last, before = entry.plain_writes
    run_kind, run_reads, run_writes = entry.run
    for item in block.items:
        if type(item) is not Instruction:
            items.append(item)
            continue
        traits, needed = item.traits, 0
        if item.touches & watched or (traits & _AFTER_EXEC and watched & EXEC.mask):
            watched, recent = 0, [each for each in recent if each[0] > now]
            for _, issued, first in recent:
                watched |= first.touches
                if first.touches & (item.touches | EXEC.mask):
                    needed = max(needed, _wait_states(first, item, extra) - (now - issued))
        if traits & _AFTER_VALU and (last or before):
            # DPP keeps its destination in lanes that have no source, so it reads that too.
            inputs = item.touches if traits & Trait.CROSS_LANE else item.reads
            distance = 1 if traits & Trait.LANE_ACCESS else 2
            needed = max(needed, distance if inputs & last else distance - 1 if inputs & before else 0)
        if traits & Trait.CROSS_LANE and item.modifiers and _ends_with_wait(items):
            needed = max(needed, 1)  # for LLVM, DPP is two wait states behind a load too
        if traits & run_kind and run_writes and _spoils_replay(item, run_reads, run_writes):
            needed = max(needed, 1)
        if needed > 0:
            items += (op.s_nop(min(_MOST_NOPS, left) - 1) for left in range(needed, 0, -_MOST_NOPS))
            now, last, before, run_kind = now + needed, 0, last if needed == 1 else 0, 0
        items.append(item)
        slots = _slots(item) if traits & Trait.SALU else 1
        now += slots
        last, before = item.writes if traits & Trait.VALU else 0, last if slots == 1 else 0
        if not traits & _REPLAYED:
            run_kind = 0
        elif traits & run_kind:
            run_reads, run_writes = run_reads | item.reads, run_writes | item.writes
        else:
            run_kind, run_reads, run_writes = traits & _REPLAYED, item.reads, item.writes
        if reach := _reach(item, extra):
            recent.append((now + reach, now, item))
            watched |= item.writes if traits & Trait.SALU else item.touches
    live = frozenset((first, now - issued) for expiry, issued, first in recent if expiry > now)
    run = (run_kind, run_reads, run_writes) if run_kind else (0, 0, 0)
    return block_of(tuple(items)), Hazards(live, (last & VECTOR_MASK, before & VECTOR_MASK), run)


def _ends_with_wait(items: list[Item]) -> bool:
    return bool(items) and type(items[-1]) is Instruction and items[-1].mnemonic == "s_waitcnt"


def _spoils_replay(instruction: Instruction, run_reads: int, run_writes: int) -> int:
    """A replayed run must not find its own results in place of its inputs, in registers or in memory."""
    overwrites_input = (run_reads | instruction.reads) & (run_writes | instruction.writes)
    return overwrites_input or instruction.traits & (Trait.STORE | Trait.TO_LDS)


def _slots(instruction: Instruction) -> int:
    count = instruction.operands[0] if instruction.mnemonic == "s_nop" else 0
    return 1 + count if isinstance(count, int) else 1


def _reach(first: Instruction, extra: int) -> int:
    """The most wait states that anything needs after this. Plain VALU results are tracked apart."""
    traits = first.traits
    if traits & Trait.MFMA:
        return _result_wait(first, extra)
    if traits & Trait.VALU:
        if first.writes & SCALAR_MASK:
            return 5
        return 3 if traits & Trait.DOT else 1 if traits & _SLOW_VALU else 0
    if traits & Trait.SALU:
        return 1 if first.writes & M0.mask else 0
    return 2 if traits & Trait.WIDE_STORE else 0


def _wait_states(first: Instruction, second: Instruction, extra: int) -> int:
    traits = first.traits
    if traits & Trait.MFMA:
        return _after_mfma(first, second, extra)
    if traits & Trait.VALU:
        return _after_valu(first, second)
    if traits & Trait.SALU:
        return 1 if second.traits & Trait.TO_LDS else 0
    stored = _mask(first, 1 if first.mnemonic.startswith("global") else 0)
    return 2 if second.traits & (Trait.VALU | Trait.MFMA) and second.writes & stored else 0


def _after_valu(first: Instruction, second: Instruction) -> int:
    traits = second.traits
    if first.writes & EXEC.mask and traits & _AFTER_EXEC:
        return 5
    if first.writes & second.reads & SCALAR_MASK:
        if traits & Trait.VMEM:
            return 5
        if traits & (Trait.VALU | Trait.MFMA):
            return 4 if traits & Trait.LATE_SCALAR_READ else 2
    if not first.writes & second.touches & VECTOR_MASK:
        return 0
    if first.traits & Trait.DOT:
        return 3
    if not traits & _FORWARDED_TO:
        return 0
    inputs = second.touches if traits & Trait.SLOW_RESULT else second.reads
    forwarded = first.traits & ~traits & Trait.TRANSCENDENTAL and first.writes & inputs
    return 1 if forwarded or first.traits & Trait.SLOW_RESULT else 0


def _after_mfma(first: Instruction, second: Instruction, extra: int) -> int:
    passes, result = _passes(first), first.writes
    if not second.traits & Trait.MFMA:
        if not second.traits & (Trait.VALU | _MEMORY):
            return 0
        if result & second.touches:
            return _result_wait(first, extra)
        return passes - 1 if second.writes & _mask(first, 3) and not first.traits & Trait.F32_INPUTS else 0
    if not result & second.reads:
        return 0
    if any(result & _mask(second, index) for index in range(1, len(second.operands)) if index != 3):
        return _result_wait(first, extra)
    if result == _mask(second, 3) and first.mnemonic == second.mnemonic and passes == _passes(second):
        return 2 if passes == 2 else 0
    return passes if first.traits & Trait.F32_INPUTS else passes + 1 + extra


def _result_wait(mfma: Instruction, extra: int) -> int:
    passes = _passes(mfma)
    if mfma.traits & Trait.F32_INPUTS:
        return passes + 2
    return passes + 3 + (extra if passes > 2 else 0)


def _mask(instruction: Instruction, index: int) -> int:
    operand = instruction.operands[index] if index < len(instruction.operands) else None
    return operand.mask if isinstance(operand, Register) else 0


def _passes(mfma: Instruction) -> int:
    passes = _passes_of(mfma.mnemonic, bool(mfma.traits & Trait.F32_INPUTS))
    if "f8f6f4" in mfma.mnemonic and any(_mask(mfma, index).bit_count() == 8 for index in (1, 2)):
        return 2 * passes
    return passes


@cache
def _passes_of(mnemonic: str, f32_inputs: bool) -> int:
    shape = _MFMA_SHAPE.search(mnemonic)
    side = int(shape[1]) if shape else 32
    if side == 4:
        return 2
    slow = f32_inputs or not shape or shape[3]
    return side // 4 * (2 if slow else 1)
