"""The loop over a lane's subtiles of results.

Accumulators cannot be indexed, so each subtile has a stub that copies its own into the same VGPRs, and one
body serves them all. That keeps the epilogue small, however large the tile and however much it fuses.
"""

from typing import NamedTuple

from subtile.base import memo
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.labels import Items
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.scalars import SUBTILE_COLUMN, SUBTILE_NUMBER, SUBTILE_ROW
from subtile.geometry.output import EpilogueSubtile
from subtile.isa import Item, Label, op


class SubtileLoop(NamedTuple):
    context: EpilogueContext
    accumulators: Accumulators | None  # None where the values come from memory instead
    name: str = "subtile"  # starts its labels, so that a kernel can have two loops
    reads_vectors: bool = True

    def for_parts(self) -> "SubtileLoop":
        return self._replace(name="stored_subtile", reads_vectors=False)

    def from_memory(self) -> "SubtileLoop":
        return self._replace(accumulators=None, name="summed_subtile")

    def begin(self) -> Items:
        return (
            op.s_mov_b32(SUBTILE_NUMBER, 0),
            *_enter(self, self.context.output.subtiles()[0]),
            Label(self.name),
        )

    def repeat(self, same_rows: Label | None = None) -> Items:
        """Go back for the next subtile, or fall through after the last. Within a band, go to `same_rows`."""
        return _stubs(self, same_rows or Label(self.name))


def _enter(loop: SubtileLoop, subtile: EpilogueSubtile) -> list[Item]:
    context, (row, column, firsts) = loop.context, subtile
    place: list[Item] = [] if column else [op.s_mov_b32(SUBTILE_ROW, row)]
    place += (
        op.s_mov_b32(SUBTILE_COLUMN, column),
        *(context.read_columns(column) if loop.reads_vectors else ()),
    )
    if loop.accumulators is not None:
        place += map(loop.accumulators.read, context.output.registers_of(firsts), context.all_values)
    return place


@memo.per_kernel
def _stubs(loop: SubtileLoop, same_rows: Label) -> Items:
    subtiles = loop.context.output.subtiles()

    def search(low: int, high: int) -> list[Item]:
        if low == len(subtiles):
            return []
        if high - low == 1:
            body = same_rows if subtiles[low].column else Label(loop.name)
            return [*_enter(loop, subtiles[low]), op.s_branch(body)]
        middle = (low + high) // 2
        upper = Label(f"{loop.name}_{middle}")
        test = op.s_cmp_ge_u32(SUBTILE_NUMBER, middle), op.s_cbranch_scc1(upper)
        return [*test, *search(low, middle), upper, *search(middle, high)]

    stubs = search(1, len(subtiles) + 1)
    return (op.s_add_i32(SUBTILE_NUMBER, SUBTILE_NUMBER, 1), *stubs) if stubs else ()
