"""The loop over a lane's subtiles of results.

Accumulators cannot be indexed, so each subtile has a stub that copies its own into the same VGPRs, and one
body serves them all. That keeps the epilogue small, however large the tile and however much it fuses.
"""

from typing import NamedTuple

from subtile.base import memo
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.scalars import SUBTILE_COLUMN, SUBTILE_NUMBER, SUBTILE_ROW
from subtile.geometry.output import EpilogueSubtile, Output
from subtile.isa import Item, Label, Register, op


class SubtileLoop(NamedTuple):
    output: Output
    accumulators: Accumulators | None  # None where the values come from memory instead
    values: Register  # of each half
    name: str = "subtile"  # starts its labels, so that a kernel can have two loops

    def for_parts(self) -> "SubtileLoop":
        return self._replace(name="stored_subtile")

    def from_memory(self) -> "SubtileLoop":
        return self._replace(accumulators=None, name="summed_subtile")

    def begin(self) -> tuple[Item, ...]:
        return _stubs(self)[0]

    def repeat(self) -> tuple[Item, ...]:
        """Go back for the next subtile, or fall through after the last."""
        return _stubs(self)[1]


@memo.per_kernel
def _stubs(loop: SubtileLoop) -> tuple[tuple[Item, ...], tuple[Item, ...]]:
    subtiles, number, done = loop.output.subtiles(), SUBTILE_NUMBER, Label(f"{loop.name}s_done")
    body = Label(loop.name)

    def enter(subtile: EpilogueSubtile) -> list[Item]:
        row, column, firsts = subtile
        place: list[Item] = [op.s_mov_b32(SUBTILE_ROW, row), op.s_mov_b32(SUBTILE_COLUMN, column)]
        if loop.accumulators is not None:
            place += map(loop.accumulators.read, loop.output.registers_of(firsts), loop.values)
        return place

    def search(low: int, high: int) -> list[Item]:
        if high - low == 1:
            return [*enter(subtiles[low]), op.s_branch(body)]
        middle = (low + high) // 2
        upper = Label(f"{loop.name}_{middle}")
        test = op.s_cmp_ge_u32(number, middle), op.s_cbranch_scc1(upper)
        return [*test, *search(low, middle), upper, *search(middle, high)]

    begin = (op.s_mov_b32(number, 0), *enter(subtiles[0]), body)
    if len(subtiles) == 1:
        return begin, ()
    step = op.s_add_i32(number, number, 1), op.s_cmp_eq_u32(number, len(subtiles)), op.s_cbranch_scc1(done)
    return begin, (*step, *search(1, len(subtiles)), done)
