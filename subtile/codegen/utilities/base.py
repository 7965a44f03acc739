"""The base of what a utility's template gets, and the code of the simplest."""

from math import prod

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.row_sums import RowSumLoop
from subtile.codegen.labels import Items
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import symbol
from subtile.contract.solution import Solution
from subtile.isa import op, v
from subtile.target import ELEMENTS, TARGETS


class UtilityCode:
    """A template gets this as `schedule`. One that spells out all its instructions needs no subclass."""

    def __init__(self, solution: Solution, arguments: Arguments) -> None:
        self.target, self.arguments = TARGETS[solution.target], arguments
        self.problem, self.tile = solution.problem, solution.tuning.tile
        self.waves = prod(solution.tuning.wave_group)


class RowSumsCode(UtilityCode):
    """Each workgroup sums its tile's rows. After a GEMM, the arguments have that GEMM's names."""

    def sum_rows(self) -> Items:
        rows, result, code = self.tile[0], self.arguments.layout[1].name, Code()
        first, end = symbol(scalars.WORKGROUP_ID) * rows, scalars.ROWS_LEFT
        code.emit("s_min_u32", end, first + rows, self.arguments["m"])
        sums = RowSumLoop(self.target, self.arguments, ELEMENTS["f32"], self.problem.d, v(8, 10), result)
        loop = sums.loop(first + memory.wave_id((self.waves, 1)), self.waves, symbol(end), self._open_row)
        return memory.set_format(DESCRIPTOR, self.target.arch), *code.finish(), *loop

    def _open_row(self) -> Instructions:
        code, arguments, matrix = Code(), self.arguments, self.arguments.layout[0].name
        memory.add_product(code, DESCRIPTOR, arguments[matrix], symbol(scalars.SUMMED_ROW), 4)
        code.assign(scalars.SUMMAND_STEP, symbol(arguments[f"ld_{matrix}"]) * 4)
        return *code.finish(), op.s_mov_b32(scalars.SUMMANDS_LEFT, arguments["n"])
