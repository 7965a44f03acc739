"""The start of a kernel: its arguments, and which tile and which part of K a workgroup takes."""

from functools import lru_cache
from typing import Any, NamedTuple

from subtile.codegen import scalars
from subtile.codegen.code import Code, Instructions, Temporary
from subtile.codegen.scalars import Arguments
from subtile.codegen.symbolic import symbol
from subtile.contract.kernel import OFFSET_LIMIT, SIZE_LIMIT
from subtile.contract.solution import Shape
from subtile.isa import Item, Label, Register, op, s

BAND_COLUMNS = 8  # an XCD's 32 or so workgroups then cover 4x8 tiles, and share what its L2 holds
MOST_WORKGROUPS = 1 << 26
_ALMOST_2_TO_THE_32 = 0x4F7FFFFE  # as a float; it keeps a reciprocal from rounding up


class Launch(NamedTuple):
    arguments: Arguments
    tile: Shape
    parts: int  # workgroups for one output tile
    xcds: int

    def load_arguments(self) -> Instructions:
        return _load_arguments(self.arguments)

    def find_wave(self) -> Instructions:
        return (
            op.v_readfirstlane_b32(scalars.WAVE_ID, scalars.THREAD_ID),
            op.s_lshr_b32(scalars.WAVE_ID, scalars.WAVE_ID, 6, note="this wave's number"),
            op.s_mov_b32(scalars.LANE_OFF, OFFSET_LIMIT),
        )

    def find_tile(self) -> tuple[Item, ...]:
        sizes = (self.arguments["m"], self.arguments["n"], self.arguments["batch"])
        return _find_tile(sizes, self.tile[:2], self.parts, self.xcds)

    def find_k_range(self) -> Instructions:
        integer = any(argument.kind == "i32" for argument in self.arguments.layout)
        return _find_k_range(self.arguments["k"], self.arguments["alpha"], integer, self.tile[2], self.parts)


@lru_cache(maxsize=64)
def _load_arguments(arguments: Arguments) -> Instructions:
    loads, offset = [], scalars.SKIPPED_ARGUMENT_BYTES
    while offset < arguments.size:
        count = next(count for count in (16, 8, 4, 2, 1) if offset + 4 * count <= arguments.size)
        first = scalars.FIRST_ARGUMENT + (offset - scalars.SKIPPED_ARGUMENT_BYTES) // 4
        names = " ".join(each.name for each in arguments.layout if 0 <= each.offset - offset < 4 * count)
        mnemonic = "s_load_dword" + (f"x{count}" if count > 1 else "")
        loads.append(op[mnemonic](s(first, count), scalars.KERNEL_ARGUMENTS, offset, note=names))
        offset += 4 * count
    return tuple(loads)


@lru_cache(maxsize=1024)
def _find_tile(sizes: tuple[Register, ...], tile: tuple[int, int], parts: int, xcds: int) -> tuple[Item, ...]:
    """Consecutive ids run on different XCDs, so each XCD first gets a run of its own, walked in bands."""
    a, b = scalars.OPERANDS
    code = Code()
    down, across = a.rows, b.rows  # these hold the tile counts until the end
    for count, size, side in zip((down, across), sizes, tile, strict=False):
        code.assign(count, (symbol(size, SIZE_LIMIT) + side - 1) // side)
    items: list[Item] = [*code.finish(), *_walk_bands(down, across, sizes[2], parts, xcds)]

    one_batch = Label("one_batch")
    items += (op.s_mov_b32(scalars.BATCH, 0), op.s_cmp_eq_u32(sizes[2], 1), op.s_cbranch_scc1(one_batch))
    code = Code()
    batch, column = _divide(code, symbol(b.first_row), symbol(across))
    code.assign(scalars.BATCH, batch)
    code.assign(b.first_row, column)
    items += (*code.finish(), one_batch)

    code = Code()
    for operand, size, side, what in zip((a, b), sizes, tile, ("row", "column"), strict=False):
        code.assign(operand.first_row, symbol(operand.first_row) * side, f"the tile's first {what}")
        left = symbol(size) - symbol(operand.first_row)
        code.emit("s_min_u32", operand.rows, left, side, note=f"its {what}s that exist")
    return (*items, *code.finish())


@lru_cache(maxsize=256)
def _walk_bands(down: Register, across: Register, batches: Register, parts: int, xcds: int) -> Instructions:
    """Leaves the tile's row number, and its column number counted through all batches."""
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
        code.emit("s_cmp_lt_u32", given, per_xcd * xcds)
        code.emit("s_cselect_b32", scalars.OUTPUT_TILE, regrouped, given)
    column, row = _divide(code, symbol(scalars.OUTPUT_TILE), symbol(down))
    band = code.scalar("s_andn2_b32", column, BAND_COLUMNS - 1)
    in_band = code.scalar("s_add_i32", column % BAND_COLUMNS * symbol(down), row)
    banded = code.value(in_band // BAND_COLUMNS), code.value(band + in_band % BAND_COLUMNS)
    code.emit(
        "s_cmp_le_u32", band + BAND_COLUMNS, columns, note="a last, narrower band goes column by column"
    )
    code.emit("s_cselect_b32", a.first_row, banded[0], row)
    code.emit("s_cselect_b32", b.first_row, banded[1], column)
    return code.finish()


def _divide(code: Code, dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """Quotient and remainder. One Newton step leaves the quotient of a workgroup id at most 1 too low."""
    estimate = code.compute("v_rcp_iflag_f32", code.compute("v_cvt_f32_u32", divisor))
    estimate = code.compute("v_cvt_u32_f32", code.compute("v_mul_f32", _ALMOST_2_TO_THE_32, estimate))
    scalar_estimate = Temporary("s")
    code.emit("v_readfirstlane_b32", scalar_estimate, estimate)
    reciprocal = symbol(scalar_estimate)
    reciprocal += code.scalar("s_mul_hi_u32", reciprocal, divisor * -1 * reciprocal)
    quotient = code.scalar("s_mul_hi_u32", dividend, reciprocal)
    remainder = code.value(dividend - quotient * divisor)
    code.emit("s_cmp_ge_u32", remainder, divisor)
    excess = code.compute("s_cselect_b32", divisor, 0)
    return code.scalar("s_addc_u32", quotient, 0), code.scalar("s_sub_i32", remainder, excess)


@lru_cache(maxsize=256)
def _find_k_range(k: Register, alpha: Register, integer: bool, tile_k: int, parts: int) -> Instructions:
    code = Code()
    code.compute("s_and_b32", alpha, -1 if integer else 0x7FFFFFFF)
    code.emit("s_cselect_b32", scalars.K_END, k, 0, note="with alpha = 0, A and B are never read")
    if parts == 1:
        code.assign(scalars.K_TILE, 0)
        return code.finish()
    share = (symbol(scalars.K_END, SIZE_LIMIT) + tile_k - 1) // tile_k
    share = (share + parts - 1) // parts
    code.assign(scalars.K_TILE, symbol(scalars.SPLIT_PART) * share, "this part's first tile of K")
    first = symbol(scalars.K_TILE) * tile_k
    end = code.compute("s_min_u32", scalars.K_END, first + share * tile_k)
    code.emit("s_max_u32", scalars.K_END, end, first, note="a part may be empty")
    return code.finish()
