"""The order in which workgroups take the tiles of D."""

from typing import NamedTuple

from subtile.base import memo
from subtile.codegen import scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.symbolic import Value, symbol
from subtile.codegen.tiles.division import divide
from subtile.contract.kernel import SIZE_LIMIT
from subtile.isa import Comment, Item, Label, Register, op
from subtile.target import Target

BAND_COLUMNS = 8  # an XCD's 32 or so workgroups then cover 4x8 tiles, and share what its L2 holds
MOST_WORKGROUPS = 1 << 26


class Tiles(NamedTuple):
    """The tiles of D."""

    m: Register
    n: Register
    batch: Register
    shape: tuple[int, int]


@memo.per_kernel
def find_tile(tiles: Tiles, parts: int, target: Target) -> tuple[Item, ...]:
    """Find the workgroup's tile. Ids go round the XCDs, so each XCD gets a stretch, walked in bands."""
    (a, b), sizes, tile = scalars.OPERANDS, tiles[:3], tiles.shape
    code = Code()
    down, across = a.rows, b.rows  # these hold the tile counts until the end
    for count, size, side in zip((down, across), sizes, tile, strict=False):
        code.assign(count, (symbol(size, SIZE_LIMIT) + side - 1) // side)
    if target.arch.workgroup_yz:
        yz, own = code.scalar("s_mov_b32", target.arch.workgroup_yz), symbol(scalars.WORKGROUP_ID)
        later = yz % (1 << 16) + yz // (1 << 16) * parts * symbol(across)
        code.assign(scalars.WORKGROUP_ID, own + later * symbol(down), "its number, if the grid is not flat")
    items: list[Item] = [Comment("  // Count the tiles down and across"), *code.finish()]
    items.append(Comment("  // Number ours, and find its place in its band"))
    items += _walk_bands(down, across, sizes[2], parts, target.xcds)

    one_batch = Label("one_batch")
    items += (op.s_mov_b32(scalars.BATCH, 0), op.s_cmp_eq_u32(sizes[2], 1), op.s_cbranch_scc1(one_batch))
    code = Code()
    batch, column = divide(code, symbol(b.first_row), symbol(across), "the column by the tiles across")
    code.assign(scalars.BATCH, batch)
    code.assign(b.first_row, column)
    items += (*code.finish(), one_batch)

    code = Code()
    for operand, size, side, what in zip((a, b), sizes, tile, ("row", "column"), strict=False):
        code.assign(operand.first_row, symbol(operand.first_row) * side, f"the tile's first {what}")
        left = symbol(size) - symbol(operand.first_row)
        code.emit("s_min_u32", operand.rows, left, side, note=f"its {what}s that exist")
    return (*items, *code.finish())


@memo.per_kernel
def _walk_bands(down: Register, across: Register, batches: Register, parts: int, xcds: int) -> Items:
    """Leave the tile's row number, and its column number counted through all batches."""
    a, b = scalars.OPERANDS
    code = Code()
    given, columns = symbol(scalars.WORKGROUP_ID, MOST_WORKGROUPS), symbol(across) * symbol(batches)
    if parts > 1:
        # Parts share no data, so it suits the caches that neighbouring ids go to different XCDs.
        code.assign(scalars.OUTPUT_TILE, given // parts)
        code.assign(scalars.SPLIT_PART, given - symbol(scalars.OUTPUT_TILE) * parts)
    else:
        per_xcd = code.scalar("s_lshr_b32", columns * symbol(down), xcds.bit_length() - 1)
        regrouped = code.value(given % xcds * per_xcd + given // xcds)
        code.emit("s_cmp_lt_u32", given, per_xcd * xcds, note="each XCD takes a stretch of tiles")
        code.emit("s_cselect_b32", scalars.OUTPUT_TILE, regrouped, given)
    code.assign(a.first_row, symbol(scalars.OUTPUT_TILE))
    code.assign(b.first_row, 0)
    code.emit("s_cmp_eq_u32", columns, 1)
    note = "with one column of tiles, as in decoding, that is its row"
    return skipped_if(code.finish(), 1, "tile_found", _place_in_band(down, columns), note)


def _place_in_band(down: Register, columns: Value) -> Instructions:
    (a, b), code = scalars.OPERANDS, Code()
    column, row = divide(
        code, symbol(scalars.OUTPUT_TILE), symbol(down), "the tile's number by the tiles down"
    )
    band = code.scalar("s_andn2_b32", column, BAND_COLUMNS - 1)
    in_band = code.scalar("s_add_i32", column % BAND_COLUMNS * symbol(down), row)
    banded = code.value(in_band // BAND_COLUMNS), code.value(band + in_band % BAND_COLUMNS)
    code.emit(
        "s_cmp_le_u32", band + BAND_COLUMNS, columns, note="a last, narrower band goes column by column"
    )
    code.emit("s_cselect_b32", a.first_row, banded[0], row)
    code.emit("s_cselect_b32", b.first_row, banded[1], column)
    return code.finish()
