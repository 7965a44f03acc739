"""The kernel that follows one with a bias gradient of D. Each workgroup sums a few rows of D's copy."""

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.row_sums import RowSums
from subtile.codegen.labels import Items
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles.one_tile import OneTile
from subtile.contract.epilogue import SUMMED_ROWS
from subtile.contract.kernel import Resources
from subtile.isa import op, v
from subtile.target import ELEMENTS

_REGISTERS = v(8, 10)


class RowSummer(OneTile):
    has_accumulators = False

    @property
    def resources(self) -> Resources:
        vgprs = _REGISTERS.index + _REGISTERS.count
        return self.info.resources._replace(vgprs=vgprs, agprs=0, lds_bytes=0)

    def sum_rows(self) -> Items:
        target, end = self.planned.target, scalars.ROWS_LEFT
        first, code = symbol(scalars.WORKGROUP_ID) * SUMMED_ROWS, Code()
        code.emit("s_min_u32", end, first + SUMMED_ROWS, self.arguments["m"])
        sums = RowSums(target, self.arguments, ELEMENTS["f32"], self.planned.solution.bias, _REGISTERS)
        start = first + memory.wave_id(self.frame.waves)
        loop = sums.loop(start, self.planned.waves, symbol(end), self._open_row)
        return memory.set_format(DESCRIPTOR, target.arch), *code.finish(), *loop

    def _open_row(self) -> Instructions:
        code = Code()
        memory.add_product(code, DESCRIPTOR, self.arguments["copy_of_d"], symbol(scalars.SUMMED_ROW), 4)
        code.assign(scalars.SUMMAND_STEP, symbol(self.arguments["ld_copy_of_d"]) * 4)
        return *code.finish(), op.s_mov_b32(scalars.SUMMANDS_LEFT, self.arguments["n"])
