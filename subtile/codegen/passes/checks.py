"""Mistakes that assemble without complaint and then give wrong results."""

from operator import or_

from subtile.base import memo
from subtile.codegen.passes.flow import Block, run_to_fixed_point
from subtile.isa import M0, Instruction, IsaError, Register, Trait
from subtile.isa.instruction import Clobber
from subtile.isa.registers import SCALAR_FILE_MASK, SCC, VECTOR_MASK, names_in


def check_blocks(blocks: list[Block], declared: int) -> None:
    if not blocks:
        raise IsaError("the kernel has no instructions")
    clobbers: dict[Clobber, None] = {}
    for block in blocks:
        used, ended_clobbers = _survey(block)
        if undeclared := used & ~declared:
            culprit = next(each for each in block.instructions if each.touches & undeclared)
            names = names_in(culprit.touches & undeclared)
            raise IsaError(f"`{culprit}` uses {names}, which the kernel does not have")
        if ended_clobbers:
            clobbers |= dict.fromkeys(ended_clobbers)
    for clobber in clobbers:
        run_to_fixed_point(blocks, 0, or_, _follow_clobber, clobber)


@memo.per_block
def _survey(block: Block) -> tuple[int, tuple[Clobber, ...]]:
    """Find the registers that a block uses and the clobbers that end in it, and check its carries."""
    instructions = block.instructions
    used, traits = 0, block.traits
    for instruction in instructions:
        used |= instruction.touches
    if traits & Trait.CARRY_IN:
        _check_carries(instructions)
    marks = instructions if traits & Trait.CLOBBER else ()
    clobbers = tuple(each.clobber for each in marks if each.clobber and not each.writes)
    return used & (VECTOR_MASK | SCALAR_FILE_MASK), clobbers


def _check_carries(instructions: list[Instruction]) -> None:
    last_scc = None
    low_halves: dict[tuple[int, int] | None, Instruction] = {}
    for each in instructions:
        if not each.writes & SCC.mask or each.clobber:
            continue
        if each.traits & Trait.CARRY_IN and last_scc:
            low_half = low_halves.pop(_pairs(each, 1), last_scc)
            if low_half is not last_scc or not _gives_carry(last_scc):
                raise IsaError(f"`{last_scc}` overwrites the carry that `{each}` needs")
        elif each.traits & Trait.CARRY_OUT and (pairs := _pairs(each, 0)):
            low_halves[pairs] = each
        last_scc = each


def _pairs(add: Instruction, half: int) -> tuple[int, int] | None:
    """Find the register pairs of the result and first source, if the add works on this half of both."""
    match add.operands:
        case Register(file="s", index=result), Register(file="s", index=source), _:
            return (result // 2, source // 2) if result % 2 == source % 2 == half else None
    return None


def _gives_carry(instruction: Instruction) -> bool:
    """Accept an unsigned add or subtract of data, or a compare. M0 has no upper half to carry into."""
    if instruction.writes == SCC.mask:
        return True
    return bool(instruction.traits & Trait.CARRY_OUT) and not instruction.writes & M0.mask


def _follow_clobber(block: Block, spoilt: int, clobber: Clobber) -> tuple[Block, int]:
    """Check that the kernel writes what a user's fragment has clobbered before it reads it."""
    for each in block.instructions:
        if each.clobber == clobber and not each.writes:
            spoilt |= clobber.registers
        elif spoilt & each.touches or each.clobber:
            if read := spoilt & _inputs(each):
                raise IsaError(
                    f"{clobber.fragment} overwrites {names_in(read)}, which `{each}` needs after it"
                )
            spoilt &= ~each.writes
    return block, spoilt


def _inputs(instruction: Instruction) -> int:
    """Find the old values that an instruction needs. An await needs none, nor does packing by parts."""
    if instruction.traits & Trait.AWAIT:
        return 0
    if instruction.traits & Trait.SLOW_RESULT and instruction.operands[0] not in instruction.operands[1:]:
        return instruction.reads & ~instruction.writes
    return instruction.reads
