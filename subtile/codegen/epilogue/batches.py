"""The loop over a lane's batches of results.

Accumulators cannot be indexed, so each batch has a stub that copies its own into the same VGPRs, and one body
serves them all. That keeps the epilogue small, however large the tile and however much it fuses.
"""

from functools import lru_cache
from typing import NamedTuple

from subtile.codegen import scalars
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.geometry.output import Batch, Output
from subtile.isa import Item, Label, Register, op

BODY = Label("batch")


class Batches(NamedTuple):
    output: Output
    accumulators: Accumulators | None  # None where the values come from memory instead
    values: Register

    def begin(self) -> tuple[Item, ...]:
        return _stubs(self)[0]

    def repeat(self) -> tuple[Item, ...]:
        """Goes back for the next batch, and falls through after the last."""
        return _stubs(self)[1]


@lru_cache(maxsize=512)
def _stubs(loop: Batches) -> tuple[tuple[Item, ...], tuple[Item, ...]]:
    batches, number, done = loop.output.batches(), scalars.BATCH_NUMBER, Label("batches_done")

    def enter(batch: Batch) -> list[Item]:
        place = [op.s_mov_b32(scalars.BATCH_ROW, batch.row), op.s_mov_b32(scalars.BATCH_COLUMN, batch.column)]
        if loop.accumulators is None:
            return [*place]
        return [
            *place,
            *map(loop.accumulators.read, loop.output.registers_of(batch.accumulators), loop.values),
        ]

    def search(low: int, high: int) -> list[Item]:
        if high - low == 1:
            return [*enter(batches[low]), op.s_branch(BODY)]
        middle = (low + high) // 2
        upper = Label(f"batch_{middle}")
        test = op.s_cmp_ge_u32(number, middle), op.s_cbranch_scc1(upper)
        return [*test, *search(low, middle), upper, *search(middle, high)]

    begin = (op.s_mov_b32(number, 0), *enter(batches[0]), BODY)
    if len(batches) == 1:
        return begin, ()
    step = op.s_add_i32(number, number, 1), op.s_cmp_eq_u32(number, len(batches)), op.s_cbranch_scc1(done)
    return begin, (*step, *search(1, len(batches)), done)
