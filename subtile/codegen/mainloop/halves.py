"""A gated kernel runs its loops twice: for the tile's rows in A's second half, and then in its first."""

from typing import NamedTuple

from subtile.codegen import scalars
from subtile.codegen.code import Instructions
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.isa import Instruction, Register, op

_FIRST_ROW = scalars.OPERANDS[0].first_row


class Halves(NamedTuple):
    m: Register  # the rows of each half
    accumulators: Accumulators

    def start_second(self) -> Instructions:
        return (
            op.s_mov_b32(scalars.HALF, 1),
            op.s_mov_b32(scalars.K_FIRST, scalars.K_TILE),
            op.s_add_u32(_FIRST_ROW, _FIRST_ROW, self.m),
        )

    def test_done(self) -> Instruction:
        return op.s_cmp_eq_u32(scalars.HALF, 0)

    def start_first(self) -> Instructions:
        sums = self.accumulators
        return (
            *(_move(sums.at(sums.total + index), sums.at(index)) for index in range(sums.total)),
            op.s_mov_b32(scalars.HALF, 0),
            op.s_mov_b32(scalars.K_TILE, scalars.K_FIRST),
            op.s_sub_u32(_FIRST_ROW, _FIRST_ROW, self.m),
        )


def _move(result: Register, source: Register) -> Instruction:
    move = {"aa": op.v_accvgpr_mov_b32, "va": op.v_accvgpr_read_b32, "vv": op.v_mov_b32}
    return move[result.file + source.file](result, source, note="keep a sum of the second half")
