"""A staggered start of K: each row of tiles starts further along it, and wraps round to the first tile of K.

Rows whose length is a power of two all start in one channel of memory. Staggered, workgroups ask different
channels at the same time. The tail loop is left as it is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.copiers import Copier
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
        stride = tuning.stagger_tiles(planned.a.bits)
        return cls(tuning.stagger, stride, tuning.tile[0]) if tuning.is_staggered else None

    def start(self, copiers: Sequence[Copier]) -> Instructions:
        """Move loads that were opened at K_TILE on to this workgroup's start."""
        code = Code()
        # A short K has fewer starts: `fitting` masks the row's number to a power of two of strides.
        room = code.compute("s_or_b32", symbol(ITERATIONS, SIZE_LIMIT) // self.stride, 1)
        fitting = code.compute("s_lshr_b32", 0x7FFFFFFF, code.compute("s_flbit_i32_b32", room))
        row = symbol(scalars.OPERANDS[0].first_row, SIZE_LIMIT) // self.tile_m
        skipped: Any = code.scalar("s_and_b32", row % self.starts, fitting) * self.stride
        code.assign(WRAP_AT, skipped - 1, "one less than the tiles of K that we leave until last")
        code.assign(FIRST_K_TILE, symbol(K_TILE))
        code.assign(DIRECT_TILE, symbol(K_TILE) + skipped)
        for copier in copiers:
            own = copier.source.scalars
            if copier.base:
                code.emit("s_mov_b64", own.first_address, copier.base)
                memory.add_product(code, copier.base, copier.base, skipped, symbol(own.advance))
            else:
                code.assign(own.advance, skipped * copier.source.tile_stride)
        return code.finish()

    def wrap_fills(self, copiers: Sequence[Copier]) -> Instructions:
        wraps = [_test_wrap(scalars.FILLS_LEFT)]
        for copier in copiers:
            own, base = copier.source.scalars, copier.base
            if base:
                wraps.append(op.s_cselect_b64(base, own.first_address, base))
            else:
                wraps.append(op.s_cselect_b32(own.advance, 0, own.advance))
        return tuple(wraps)

    def wrap_direct_reads(self) -> Instructions:
        return _test_wrap(scalars.DIRECT_READS_LEFT), op.s_cselect_b32(DIRECT_TILE, FIRST_K_TILE, DIRECT_TILE)


def _test_wrap(left: Register) -> Instruction:
    return op.s_cmp_eq_u32(left, WRAP_AT, note="back to the first tile of K?")
