"""Keeps the sources of a memory access intact until its address is translated, since a replay rereads them.

The state is the registers that such accesses read. The rules are those of LLVM's `SIInsertWaitcnts`.
A tensor load has its own copy of its descriptor.
"""

from operator import or_

from subtile.codegen.passes.flow import Block, block_of, run_to_fixed_point
from subtile.isa import EXEC, Instruction, Item, Trait, op
from subtile.target import Arch

_VECTOR_ACCESS = Trait.LOAD | Trait.STORE


def wait_for_translations(blocks: list[Block], arch: Arch) -> list[Block]:
    if not (wait := arch.hazards.translation_wait):
        return blocks
    return run_to_fixed_point(blocks, 0, or_, _insert_waits, wait)


def _insert_waits(block: Block, sources: int, wait: str) -> tuple[Block, int]:
    items = list[Item]()
    for item in block.items:
        if type(item) is Instruction:
            if _must_wait(item, sources):
                items.append(op[wait](0, note="for accesses that may be replayed"))
                sources = 0
            if item.traits & _VECTOR_ACCESS:
                sources |= item.reads | EXEC.mask
            elif item.traits & Trait.SMEM:
                sources |= item.reads
            elif item.traits & Trait.BARRIER or item.mnemonic in (wait, "s_set_vgpr_msb"):  # these wait too
                sources = 0
        items.append(item)
    return block_of(tuple(items)), sources


def _must_wait(instruction: Instruction, sources: int) -> bool:
    if instruction.traits & Trait.ATOMIC:  # which must not run twice
        return bool(sources)
    return bool(instruction.writes & sources) and not instruction.traits & Trait.LOAD  # loads stay in order
