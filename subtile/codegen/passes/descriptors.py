"""Repacks buffer descriptors, for an architecture whose size field does not start with word 2.

All code writes a descriptor as gfx942 has it: the base in words 0 and 1, and the size in word 2. CDNA5 keeps
the size's lowest seven bits at the top of word 1. This pass moves them there before an access, and back
before anything else sees those words or the block ends. It multiplies and adds in 64 bits, since shifts and
narrower additions would overwrite SCC.
"""

from subtile.base import memo
from subtile.codegen.passes.flow import Block, block_of
from subtile.isa import Instruction, Item, Register, Trait, op, s
from subtile.target import Arch

# Addends for the odd and for the even word of a pair. Their other halves stay 0.
_ODD, _EVEN = s(102, 2), s(104, 2)
_CARRIES = ("s_addc_u32", "s_subb_u32")


def pack_descriptors(blocks: list[Block], arch: Arch) -> list[Block]:
    if not (shift := arch.buffer_size_bit % 32):
        return blocks
    zeros = tuple(op.s_mov_b32(half, 0, note="for packing descriptors") for half in (_ODD[0], _EVEN[1]))
    return [block_of(zeros), *(_pack_block(block, shift) for block in blocks)]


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
        (instruction.writes if used is descriptor else instruction.touches) & descriptor.part(1, 3).mask
    )


def _pack(descriptor: Register, shift: int) -> tuple[Instruction, ...]:
    base, size = descriptor.part(0, 2), descriptor[2]
    return (
        op.s_mul_i32(_ODD[1], size, 1 << shift, note=f"pack {descriptor}"),
        op.s_mul_hi_u32(size, size, 1 << shift),
        op.s_add_nc_u64(base, base, _ODD),
    )


def _unpack(descriptor: Register, shift: int) -> tuple[Instruction, ...]:
    base, size, unit = descriptor.part(0, 2), descriptor.part(2, 2), 1 << 32 - shift
    return (
        op.s_mul_hi_u32(_EVEN[0], base[1], unit, note=f"unpack {descriptor}"),
        op.s_mul_i32(_ODD[1], _EVEN[0], 1 << shift),
        op.s_mul_i32(size[0], size[0], unit),
        op.s_sub_nc_u64(base, base, _ODD),
        op.s_add_nc_u64(size, size, _EVEN),
    )
