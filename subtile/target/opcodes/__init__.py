"""Every opcode that kernels can use: which architectures have it, its operands and its effects.

There is no rule for opcodes that are not listed. Names are gfx942's wherever it has the instruction, and an
architecture's own names for them are in its `renames`. `table.py` explains the rows.

The facts are from the instruction chapters of AMD's ISA guides for CDNA2 to 5 and RDNA3 to 4. A test
assembles every row for every architecture, and so holds names, operands and availability to LLVM's.
"""

from functools import cache

from subtile.target.opcodes.table import Opcode, expand, read_families

__all__ = ["Opcode", "expand", "opcodes"]


@cache
def opcodes() -> dict[str, Opcode]:
    from subtile.target.opcodes import matrix, memory, scalar, vector  # a build with no work skips this

    return read_families(*scalar.FAMILIES, *vector.FAMILIES, *memory.FAMILIES, *matrix.FAMILIES)
