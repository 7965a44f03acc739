"""Repacks buffer descriptors, for an architecture whose size field does not start with word 2.

All code writes a descriptor as gfx942 has it: the base in words 0 and 1, and the size in word 2. CDNA5 keeps
the size's lowest seven bits at the top of word 1. This pass moves them there before an access, and back
before anything else sees those words or the block ends. It multiplies and adds in 64 bits, since shifts and
narrower additions would overwrite SCC.
"""

from subtile.base import memo
from subtile.codegen.passes.flow import Block, block_of
from subtile.codegen.passes.lowering import SPARE
from subtile.isa import Instruction, Item, Register, Trait, op, s
from subtile.target import Arch

_ADDEND = s(102, 2)  # for the high word of a base. Its own low word stays 0
_CARRIES = ("s_addc_u32", "s_subb_u32")


def pack_descriptors(blocks: list[Block], arch: Arch) -> list[Block]:
    if not (shift := arch.buffer_size_bit % 32):
        return blocks
    start = op.s_mov_b32(_ADDEND[0], 0, note="for packing descriptors")
    return [block_of((start,)), *(_pack_block(block, shift) for block in blocks)]


@memo.per_block
def _pack_block(block: Block, shift: int) -> Block:
    items, packed = list[Item](), list[Register]()
    for item in block.items:
        if type(item) is Instruction:
            used = _descriptor_of(item)
            for descriptor in [each for each in packed if _needs_unpacked(item, each, used)]:
                items += _unpack(descriptor, shift)
                packed.remove(descriptor)
            if used and used not in packed:
                items += _pack(used, shift)
                packed.append(used)
        items.append(item)
    if block.falls_through:
        items += (each for descriptor in packed for each in _unpack(descriptor, shift))
    return block_of(tuple(items))


def _descriptor_of(access: Instruction) -> Register | None:
    if not access.mnemonic.startswith(("buffer_", "s_buffer_")):
        return None
    return next((x for x in access.operands[1:] if type(x) is Register and x.shape == "s4"), None)


def _needs_unpacked(instruction: Instruction, descriptor: Register, used: Register | None) -> bool:
    if instruction.traits & Trait.BRANCH:
        return True
    if instruction.mnemonic in _CARRIES and instruction.operands[:2] == (descriptor[1], descriptor[1]):
        return False  # the base moves, below the size's bits
    return bool(
        (instruction.writes if used is descriptor else instruction.touches) & descriptor.part(1, 2).mask
    )


def _pack(descriptor: Register, shift: int) -> tuple[Instruction, ...]:
    base, size = descriptor.part(0, 2), descriptor[2]
    return (
        op.s_mul_i32(_ADDEND[1], size, 1 << shift, note=f"pack {descriptor}"),
        op.s_mul_hi_u32(size, size, 1 << shift),
        op.s_add_nc_u64(base, base, _ADDEND),
    )


def _unpack(descriptor: Register, shift: int) -> tuple[Instruction, ...]:
    _, high, size, _ = descriptor
    return (
        op.s_mov_b32(SPARE[0], high, note=f"unpack {descriptor}"),
        op.s_mov_b32(SPARE[1], size),
        op.s_mul_u64(SPARE, SPARE, 1 << 32 - shift),
        op.s_mul_hi_u32(high, SPARE[0], 1 << shift),
        op.s_mov_b32(size, SPARE[1]),
    )
