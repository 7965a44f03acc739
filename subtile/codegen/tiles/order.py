"""Finds a workgroup's tile, in the order that `contract/tile_order.py` describes."""

from typing import NamedTuple

from subtile.base import memo
from subtile.codegen import scalars
from subtile.codegen.code import Code
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import Value, symbol
from subtile.codegen.tiles.division import divide
from subtile.contract.tile_order import TileOrder
from subtile.isa import Comment, Item, Label, Register, op
from subtile.target import Target

MOST_WORKGROUPS = 1 << 26


class Tiles(NamedTuple):
    """The tiles of D."""

    m: Register
    n: Register
    batch: Register
    shape: tuple[int, int]
    order: TileOrder


@memo.per_kernel
def find_tile(tiles: Tiles, parts: int, target: Target) -> tuple[Item, ...]:
    """Set BATCH, and each operand's first row and rows."""
    (a, b), sizes, tile = scalars.OPERANDS, tiles[:3], tiles.shape
    code = Code()
    down, across = a.rows, b.rows  # these hold the tile counts until the end
    for count, size, side in zip((down, across), sizes, tile, strict=False):
        code.assign(count, tiles_in(size, side))
    if target.arch.workgroup_yz:
        yz, own = code.scalar("s_mov_b32", target.arch.workgroup_yz), symbol(scalars.WORKGROUP_ID)
        later = yz % (1 << 16) + yz // (1 << 16) * parts * symbol(across)
        code.assign(scalars.WORKGROUP_ID, own + later * symbol(down), "its number, if the grid is not flat")
    items: list[Item] = [Comment("  // Count the tiles down and across"), *code.finish()]
    items.append(Comment("  // Number ours, and find its place in its band"))
    items += _walk_bands(down, across, sizes[2], parts, tiles.order)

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
def _walk_bands(down: Register, across: Register, batches: Register, parts: int, order: TileOrder) -> Items:
    """Leave the tile's row number, and its column number counted through all batches."""
    a, b = scalars.OPERANDS
    code = Code()
    given, columns = symbol(scalars.WORKGROUP_ID, MOST_WORKGROUPS), symbol(across) * symbol(batches)
    if parts > 1:
        # Parts share no data, so it suits the caches that neighbouring ids go to different dies.
        code.assign(scalars.OUTPUT_TILE, given // parts)
        code.assign(scalars.SPLIT_PART, given - symbol(scalars.OUTPUT_TILE) * parts)
    elif (dies := order.dies) > 1:
        stretch = symbol(code.value(columns * symbol(down)), MOST_WORKGROUPS) // dies
        regrouped = code.value(given % dies * stretch + given // dies)
        code.emit("s_cmp_lt_u32", given, stretch * dies, note="each die takes a stretch of tiles")
        code.emit("s_cselect_b32", scalars.OUTPUT_TILE, regrouped, given)
    else:
        code.assign(scalars.OUTPUT_TILE, given)
    code.assign(a.first_row, symbol(scalars.OUTPUT_TILE))
    code.assign(b.first_row, 0)
    code.emit("s_cmp_eq_u32", columns, 1)
    note = "with one column of tiles, as in decoding, that is its row"
    return skipped_if(code.finish(), 1, "tile_found", _place_in_band(down, columns, order.band), note)


def _place_in_band(down: Register, columns: Value, band: int) -> Items:
    (a, b), code, whole, narrower = scalars.OPERANDS, Code(), Code(), Code()
    number, first = symbol(scalars.OUTPUT_TILE, MOST_WORKGROUPS), symbol(b.first_row)
    column, _ = divide(code, number, symbol(down), "the tile's number by the tiles down")
    code.assign(b.first_row, symbol(code.value(column), MOST_WORKGROUPS) // band * band, "the band's first")
    code.assign(a.first_row, number - first * symbol(down), "the tile's number in the band")
    code.emit("s_cmp_le_u32", first + band, columns, note="only the last band may be narrower")
    in_band = symbol(a.first_row, MOST_WORKGROUPS)
    places = {whole: (in_band // band, in_band % band)}
    places[narrower] = divide(narrower, in_band, columns - first, "that by the band's width")
    for each, (row, within) in places.items():
        row = each.value(row)
        each.assign(b.first_row, first + within)
        each.assign(a.first_row, symbol(row))
    last, placed = Label("narrower_band"), Label("placed_in_band")
    branch = op.s_cbranch_scc0(last)
    return *code.finish(), branch, *whole.finish(), op.s_branch(placed), last, *narrower.finish(), placed
