"""Reaches VGPRs above 255, which an instruction's fields cannot name.

`s_set_vgpr_msb` holds two more bits for each of four operand slots, until it is changed. An operand is
printed less its bank's first register, which is how the assembler wants it:

    s_set_vgpr_msb 0x0040
    ds_load_b128 v[300-256:303-256], v9

All bits are 0 between blocks, as in LLVM's code, so each block is done alone.
"""

from collections.abc import Iterator
from copy import copy
from itertools import chain

from subtile.base import memo
from subtile.codegen.passes.flow import Block, block_of
from subtile.isa import Instruction, IsaError, Item, Register, Trait, op
from subtile.isa.instruction import Modified
from subtile.isa.naming import with_banks
from subtile.isa.registers import v
from subtile.target.arch import BANK, Arch

_SOURCES, _RESULT = 3, 6  # the slots of sources, and the lowest bit of the result's
_ALL = 0xFF


def switch_banks(blocks: list[Block], arch: Arch) -> list[Block]:
    if not arch.has_banks:
        return blocks
    high = v(BANK, arch.vgprs - BANK).mask
    return [_switch_block(block, high) for block in blocks]


@memo.per_block
def _switch_block(block: Block, high: int) -> Block:
    if not any(each.touches & high for each in block.instructions):
        return block
    wanted = [_wanted(item) if type(item) is Instruction else (0, 0) for item in block.items]
    items, mode = list[Item](), 0
    for at, (item, (slots, bits)) in enumerate(zip(block.items, wanted, strict=True)):
        if mode & slots != bits:
            before, mode = mode, _longest_lasting(chain(wanted[at:], [(_ALL, 0)]))
            items.append(_switch(before, mode))
        items.append(_printed(item) if bits and type(item) is Instruction else item)
    return block_of((*items, _switch(mode, 0)) if mode and block.falls_through else tuple(items))


def _longest_lasting(wanted: Iterator[tuple[int, int]]) -> int:
    """Find the mode that serves the most of the next instructions."""
    known = mode = 0
    for slots, bits in wanted:
        if (mode ^ bits) & known & slots:
            break
        known, mode = known | slots, mode | bits
    return mode


def _switch(before: int, mode: int) -> Instruction:
    """Name the mode before as well, in the high byte, as LLVM does."""
    return op.s_set_vgpr_msb(f"{before << 8 | mode:#06x}")


@memo.per_line
def _wanted(instruction: Instruction) -> tuple[int, int]:
    """Find the bits of the mode that an instruction uses, and their values."""
    if instruction.traits & Trait.BRANCH:
        return _ALL, 0
    slots = bits = source = 0
    for at, (operand, slot) in enumerate(zip(instruction.operands, instruction.slots, strict=True)):
        if at == 0 and (slot.written or instruction.mnemonic.startswith("buffer_")):  # even a store's data
            shift = _RESULT
        elif slot.written and slot.lane_mask:
            continue
        else:
            shift, source = 2 * source, source + 1
        register = operand.register if isinstance(operand, Modified) else operand
        if not isinstance(register, Register) or register.file != "v":
            continue
        if source <= _SOURCES:
            slots, bits = slots | 3 << shift, bits | register.index // BANK << shift
        elif register.index >= BANK:
            raise IsaError(f"`{instruction}`: scales must lie below v{BANK}")
    return slots, bits


@memo.per_line
def _printed(instruction: Instruction) -> Instruction:
    printed = copy(instruction)
    printed.text = with_banks(instruction.text)
    return printed
