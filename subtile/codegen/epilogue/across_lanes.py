"""One value from those of a wave's lanes."""

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code
from subtile.isa import Instruction, Register, op
from subtile.target import Arch


def across_lanes(arch: Arch, mnemonic: str, value: Register) -> list[Instruction]:
    """Every lane gets the result, combined in a fixed order."""
    lane, instructions = memory.lane(arch.wave_size), list[Instruction]()
    other = scalars.VECTOR_TEMPORARIES[6]
    for bit in range(arch.wave_size.bit_length() - 1):
        code = Code()
        code.emit(
            "ds_bpermute_b32", other, (lane ^ 1 << bit) * 4, value, note=f"from the lane {1 << bit} away"
        )
        instructions += *code.finish(), op[mnemonic](value, value, other)
    return instructions
