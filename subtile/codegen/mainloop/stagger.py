"""A staggered start of K: each row of tiles starts further along it, and wraps round to the first tile of K.

Rows whose length is a power of two all start in one channel of memory. Staggered, workgroups ask different
channels at the same time. The tail loop is left as it is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from subtile.base.rounding import ceil_div
from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.codegen.scalars import DIRECT_TILE, FIRST_K_TILE, ITERATIONS, K_TILE, WRAP_AT
from subtile.codegen.symbolic import symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry import Plan
from subtile.isa import Instruction, Register, op


class Stagger(NamedTuple):
    starts: int
    stride: int  # tiles of K between two starts
    tile_m: int

    @classmethod
    def of(cls, planned: Plan) -> "Stagger | None":
        tuning = planned.solution.tuning
        stride = ceil_div(8 * tuning.stagger_stride, tuning.tile[2] * planned.a.bits)
        return cls(tuning.stagger, stride, tuning.tile[0]) if tuning.stagger > 1 else None

    def start(self, sources: Sequence[LdsSource]) -> Instructions:
        """Move loads that were opened at K_TILE on to this workgroup's start."""
        code = Code()
        room = code.compute("s_or_b32", symbol(ITERATIONS, SIZE_LIMIT) // self.stride, 1)
        fitting = code.compute("s_lshr_b32", 0x7FFFFFFF, code.compute("s_flbit_i32_b32", room))
        row = symbol(scalars.OPERANDS[0].first_row, SIZE_LIMIT) // self.tile_m
        skipped: Any = code.scalar("s_and_b32", row % self.starts, fitting) * self.stride
        code.assign(WRAP_AT, skipped - 1, "one less than the tiles of K that we leave until last")
        code.assign(FIRST_K_TILE, symbol(K_TILE))
        code.assign(DIRECT_TILE, symbol(K_TILE) + skipped)
        for source in sources:
            own, operand = source.scalars, source.operand
            if operand.k_contiguous:
                code.assign(own.advance, skipped * (operand.tile_k * operand.bits // 8))
            else:
                code.emit("s_mov_b64", own.first_address, own.descriptor.part(0, 2))
                memory.add_product(code, own.descriptor, own.descriptor, skipped, symbol(own.advance))
        return code.finish()

    def wrap_fills(self, sources: Sequence[LdsSource]) -> Instructions:
        wraps = [_test_wrap(scalars.FILLS_LEFT)]
        for source in sources:
            own, base = source.scalars, source.scalars.descriptor.part(0, 2)
            if source.operand.k_contiguous:
                wraps.append(op.s_cselect_b32(own.advance, 0, own.advance))
            else:
                wraps.append(op.s_cselect_b64(base, own.first_address, base))
        return tuple(wraps)

    def wrap_direct_reads(self) -> Instructions:
        return _test_wrap(scalars.DIRECT_READS_LEFT), op.s_cselect_b32(DIRECT_TILE, FIRST_K_TILE, DIRECT_TILE)


def _test_wrap(left: Register) -> Instruction:
    return op.s_cmp_eq_u32(left, WRAP_AT, note="back to the first tile of K?")
