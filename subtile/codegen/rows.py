"""Which of an operand's rows a tile has: the next ones in order, or those that an array of indices names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Place
from subtile.codegen.symbolic import Value, symbol
from subtile.contract.kernel import INDEXED_LEAD
from subtile.isa import Register

# A schedule with gathered rows sets these for each tile.
INDICES = scalars.SCHEDULE  # a descriptor of the tile's indices. It is empty if there is no such array
IN_ORDER = scalars.SPLIT_PART  # all ones if there is none, and otherwise 0
LAST_ROW = scalars.OUTPUT_TILE  # of the operand. An index beyond it stands for it


class Rows(NamedTuple):
    """An operand's descriptor starts at row `first`, and has `count` of them."""

    axis: int
    side: int  # of the tile
    evenly_spaced: bool = True  # so that one row's offset follows from another's
    # Bytes that loads to LDS start before that row: they take their offset field off a lane's offset.
    lead: int = 0

    @property
    def first(self) -> Any:
        return symbol(scalars.OPERANDS[self.axis].first_row)

    @property
    def count(self) -> Any:
        return symbol(scalars.OPERANDS[self.axis].rows, self.side + 1)

    def move(self, code: Code, pointer: Register, row_bytes: Value) -> None:
        memory.add_product(code, pointer, pointer, self.first, row_bytes)

    def look_up(self, code: Code, row: Value, into: Place) -> None:
        """Start any load that `place` needs for this row of the tile."""

    def place(self, code: Code, row: Value, looked_up: Place) -> Any:
        """Compute the row's number, counted from `first`."""
        return row


class GatheredRows(Rows):
    @property
    def first(self) -> Any:
        return 0

    @property
    def count(self) -> Any:
        return symbol(LAST_ROW) + 1

    def move(self, code: Code, pointer: Register, row_bytes: Value) -> None:
        code.emit("s_cmp_lg_u64", pointer, 0, note="a null pointer must stay a valid address")
        code.emit("s_sub_u32", pointer[0], pointer[0], code.compute("s_cselect_b32", self.lead, 0))
        code.emit("s_subb_u32", pointer[1], pointer[1], 0)

    def look_up(self, code: Code, row: Value, into: Place) -> None:
        code.emit(
            "buffer_load_dword", into, code.vector(row * 4), INDICES, 0, mods="offen", note="a row's index"
        )

    def place(self, code: Code, row: Value, looked_up: Place) -> Any:
        index = code.compute("v_and_or_b32", code.vector(super().first + row), IN_ORDER, looked_up)
        return symbol(code.compute("v_min_u32", LAST_ROW, index))


def rows_of(tile: Sequence[int], is_indexed: bool) -> tuple[Rows, Rows]:
    """Give the rows of A and of B."""
    of_b = (
        GatheredRows(1, tile[1], evenly_spaced=False, lead=INDEXED_LEAD) if is_indexed else Rows(1, tile[1])
    )
    return Rows(0, tile[0]), of_b
