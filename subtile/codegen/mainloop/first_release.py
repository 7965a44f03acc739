"""What the small templates of the first release called, so that overrides written for them keep working."""

from collections.abc import Sequence

from subtile.codegen import memory
from subtile.codegen.mainloop.accesses import BufferLoad, FragmentReads
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.isa import M0, Instruction, op
from subtile.isa.registers import lds_filled, lds_read


class FillNames:
    source: LdsSource

    def point_m0(self, group: Sequence[BufferLoad], buffer: int) -> Instruction:
        address = buffer * self.source.fill.image.size + group[0].address
        return op.s_add_i32(M0, self.source.scalars.lds_base, address)

    def write(self, load: BufferLoad, buffer: int) -> Instruction:
        assert load.write
        width, data, base, offset, *_ = load.write
        return op[memory.ds_write(width)](base, data, mods=memory.ds_offset(offset), lds=lds_filled(buffer))


def load(load: BufferLoad, buffer: int) -> Instruction:
    """For a tag's template that calls `fetch(group)` and spells no load."""
    build, address = op[memory.buffer_load(load.width)], (load.offset, load.descriptor, load.soffset)
    if load.to_lds:
        return build(*address, mods=f"{memory.offen(load.immediate)} lds", lds=lds_filled(buffer))
    return build(load.data, *address, mods="offen")


def read(
    fragments: Sequence[FragmentReads], transposed_bits: int | None, buffer: int, step: int
) -> list[Instruction]:
    """`read(step)`. The guarded loop reads one step at a time, so there a second step is nothing."""
    instructions = []
    for fragment in fragments[step : step + 1]:
        for width, data, base, offset, *_ in fragment.reads:
            mnemonic = f"ds_read_b64_tr_b{transposed_bits}" if transposed_bits else memory.ds_read(width)
            instructions.append(op[mnemonic](data, base, mods=memory.ds_offset(offset), lds=lds_read(buffer)))
        instructions += (*(op.v_perm_b32(*join) for join in fragment.joins), *fragment.decode)
    return instructions
