"""Mistakes that assemble without complaint and then give wrong results."""

from functools import lru_cache

from subtile.codegen.passes.flow import REMEMBERED_BLOCKS, Block
from subtile.isa import M0, Instruction, IsaError, Trait
from subtile.isa.registers import SCALAR_FILE_MASK, SCC, VECTOR_MASK, names_in


def check_block(block: Block, declared: int) -> None:
    if undeclared := _registers_used(block) & ~declared:
        culprit = next(
            item for item in block.items if isinstance(item, Instruction) and item.touches & undeclared
        )
        raise IsaError(
            f"`{culprit}` uses {names_in(culprit.touches & undeclared)}, which the kernel does not have"
        )


@lru_cache(maxsize=REMEMBERED_BLOCKS)
def _registers_used(block: Block) -> int:
    """Checks each carry on the way."""
    used, last_scc = 0, None
    for item in block.items:
        if type(item) is not Instruction:
            continue
        used |= item.touches
        if item.traits & Trait.SALU:
            if item.traits & Trait.CARRY_IN and last_scc and not _gives_carry(last_scc):
                raise IsaError(f"`{last_scc}` overwrites the carry that `{item}` needs")
            if item.writes & SCC.mask:
                last_scc = item
    return used & (VECTOR_MASK | SCALAR_FILE_MASK)


def _gives_carry(instruction: Instruction) -> bool:
    """An unsigned add or subtract of data, or a compare. M0 has no upper half to carry into."""
    if instruction.writes == SCC.mask:
        return True
    return bool(instruction.traits & Trait.CARRY_OUT) and not instruction.writes & M0.mask
