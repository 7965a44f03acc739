"""Fields of gfx1250's encodings that hold no operand, and that releases of LLVM fill differently.

ROCm 7.2's LLVM leaves them 0, against the CDNA5 ISA guide (10.11.1 and 14.3.7). Each release also decodes
only the fillings that it knows.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MNEMONICS = re.compile(r"\b(v_wmma_scale|tensor_load_to_lds|tensor_store_from_lds)", re.IGNORECASE)
PROBES = (
    "tensor_load_to_lds s[0:3], s[4:11]",
    "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[8:23], 0, v24, v24",
)


class _Field(NamedTuple):
    size: int  # of the instruction, in bytes
    opcode_mask: int
    opcodes: tuple[int, ...]
    shift: int
    mask: int
    fillings: tuple[int, ...]  # the guide's comes first


_FIELDS = (
    _Field(12, 0xFC3F_8000, (0xD031_0000,), 56, 0xFF, (0x7C,)),  # a tensor instruction's VADDR4
    # The third source of a WMMA's scales. LLVM 23 and Triton have an inline zero there.
    _Field(16, 0xFFFF_0000, (0xCC35_0000, 0xCC3A_0000), 50, 0x1FF, (0x100, 0x80)),
)


def refilled(code: bytes) -> Iterator[bytes]:
    """Give the instruction that starts `code` with each filling of its fixed field, the guide's first."""
    bits = int.from_bytes(code, "little")
    for field in _FIELDS:
        known = (*field.fillings, 0)
        if len(code) >= field.size and bits & field.opcode_mask in field.opcodes:
            filling = bits >> field.shift & field.mask
            for other in known if filling in known else ():
                yield (bits ^ (filling ^ other) << field.shift).to_bytes(len(code), "little")


def mended(instruction: bytes) -> bytes:
    """Fill an instruction's fixed field as the guide says, if the assembler has left it 0."""
    fillings = list(refilled(instruction))
    return fillings[0] if fillings and instruction == fillings[-1] else instruction
