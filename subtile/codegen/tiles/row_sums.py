"""The kernel that follows one with a bias gradient of D. Each workgroup sums a few rows of D's copy."""

from functools import partial

from subtile.codegen import memory, passes, scalars
from subtile.codegen.arguments import Arguments, argument_registers
from subtile.codegen.code import Code, Instructions
from subtile.codegen.descriptor import describe_kernel
from subtile.codegen.epilogue.row_sums import RowSums
from subtile.codegen.labels import Items
from subtile.codegen.prologue import Prologue
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles.one_tile import OneTile
from subtile.contract.arguments import Argument
from subtile.contract.assembly import Assembly
from subtile.contract.kernel import Resources
from subtile.contract.operations.bias import SUMMED_ROWS
from subtile.isa import op, s, v
from subtile.target import ELEMENTS, Target

_REGISTERS = v(8, 10)
_VGPRS = _REGISTERS.index + _REGISTERS.count


class RowSummer(OneTile):
    has_accumulators = False

    @property
    def resources(self) -> Resources:
        return self.info.resources._replace(vgprs=_VGPRS, agprs=0, lds_bytes=0)

    def sum_rows(self) -> Items:
        planned = self.planned
        return _sum_rows(
            planned.target, self.arguments, planned.solution.epilogue.bias, SUMMED_ROWS, planned.waves
        )


def summing_kernel(
    name: str, target: Target, layout: tuple[Argument, ...], bias_type: str, rows: int, threads: int
) -> Assembly:
    """The same kernel apart from any solution, for a host that chooses the rows and threads itself."""
    arguments = argument_registers(layout)
    prologue = Prologue(arguments, target.arch)
    sums = _sum_rows(target, arguments, bias_type, rows, threads // target.wave_size)
    items = *prologue.load_outputs(), *prologue.find_wave(), *sums, op.s_endpgm()
    code = passes.finish(items, target, v(0, _VGPRS).mask | s(0, scalars.SCALAR_COUNT).mask)
    return describe_kernel(name, code, target, Resources(threads, _VGPRS, 0, 0, occupancy=1), arguments)


def _sum_rows(target: Target, arguments: Arguments, bias_type: str, rows: int, waves: int) -> Items:
    first, end, code = symbol(scalars.WORKGROUP_ID) * rows, scalars.ROWS_LEFT, Code()
    code.emit("s_min_u32", end, first + rows, arguments["m"])
    sums = RowSums(target, arguments, ELEMENTS["f32"], bias_type, _REGISTERS)
    loop = sums.loop(first + memory.wave_id((waves, 1)), waves, symbol(end), partial(_open_row, arguments))
    return memory.set_format(DESCRIPTOR, target.arch), *code.finish(), *loop


def _open_row(arguments: Arguments) -> Instructions:
    code = Code()
    memory.add_product(code, DESCRIPTOR, arguments["copy_of_d"], symbol(scalars.SUMMED_ROW), 4)
    code.assign(scalars.SUMMAND_STEP, symbol(arguments["ld_copy_of_d"]) * 4)
    return *code.finish(), op.s_mov_b32(scalars.SUMMANDS_LEFT, arguments["n"])
