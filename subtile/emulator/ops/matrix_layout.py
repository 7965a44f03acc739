"""Which matrix element each lane's registers hold. A "row" of B is its column."""

import functools
import struct
from typing import NamedTuple

from subtile.emulator.records import Table, table_of

# In the order of core/matrix.h, with their widths.
_FORMATS = {
    **{
        "f64": 64,
        "f32": 32,
        "xf32": 32,
        "f16": 16,
        "bf16": 16,
        "i32": 32,
        "i8": 8,
        "u8": 8,
        "i4": 4,
        "u4": 4,
    },
    **{"e4m3": 8, "e5m2": 8, "e4m3fnuz": 8, "e5m2fnuz": 8, "e2m3": 6, "e3m2": 6, "e2m1": 4},
    **{"e8m0": 8, "e5m3": 8},
}
FORMATS = list(_FORMATS)
_TABLE = struct.Struct("<21I32s32s128s64s64s")
_BOTH_HALVES = 2


class MatrixLayout(NamedTuple):
    size: int
    """Rows of A, and columns of B."""
    depth: int
    blocks: int
    formats: tuple[str, ...]
    """Those of A and B."""
    result: str
    wave_size: int = 64
    copies: int = 1
    """How many times the wave holds A and B."""
    result_run: int = 4
    """The consecutive rows of D that a lane holds."""
    result_half: int | None = None
    """For a 16-bit result, the half of a register that it takes; None if a register holds two."""
    flushes: bool = False
    """Whether denormal inputs count as zero whatever the MODE."""
    saturates: bool = False
    scale_block: int = 0
    """How many of k share a scale."""
    scale_formats: tuple[str, ...] = ("e8m0", "e8m0")
    run_lengths: tuple[int, ...] = ()
    """CDNA5's, for A and B: how many consecutive k a lane holds."""
    is_tall: bool = False
    """Whether A and D have twice the rows, the second half of them in the second half of the registers."""
    broadcasts: tuple[bytes, ...] = (b"", b"")
    """For A and B, if it has a broadcast: the lane from which each lane takes it."""


class PackedLayout(NamedTuple):
    table: Table
    a_registers: int
    b_registers: int
    d_registers: int


def runs_in_a_lane(layout: MatrixLayout, form: str, items: int) -> int:
    """Count a lane's runs of k. 8-bit f8f6f4 and RDNA4's 16-bit types have two, half the depth apart."""
    registers = items * _FORMATS[form] // 32
    is_split = registers == 8 if form.startswith("e") else layout.wave_size == 32 and registers == 4
    return 2 if is_split and items < layout.depth else 1


def _factor_start(layout: MatrixLayout, k: int, items: int, runs: int) -> int:
    """Find where the first row's element k lies in an array of (item, lane)."""
    run, within = divmod(k, layout.depth // runs)
    group, item = divmod(within, items // runs)
    return (
        run * items // runs + item
    ) * layout.wave_size // layout.copies + group * layout.size * layout.blocks


def row_start(layout: MatrixLayout, block: int, row: int) -> int:
    """Find where a row of the result starts in an array of (item, lane)."""
    is_by_row = layout.result == "f64"  # there the row, not the block, picks the 16 lanes
    rest, within = divmod(
        row * layout.blocks + block if is_by_row else block * layout.size + row, layout.result_run
    )
    run, group = divmod(rest, layout.wave_size // layout.size)
    return (run * layout.result_run + within) * layout.wave_size + group * layout.size


def _halves(numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}H", *numbers)


@functools.cache
def packed(layout: MatrixLayout) -> PackedLayout:
    """Pack the `Layout` of core/matrix.h."""
    size, lanes, numbers = layout.size, layout.wave_size // layout.copies, FORMATS
    items, results = (
        layout.depth * size * layout.blocks // lanes,
        layout.blocks * size * size // layout.wave_size,
    )
    runs = [items // length for length in layout.run_lengths]
    runs = runs or [runs_in_a_lane(layout, form, items) for form in layout.formats]
    length = min(items // max(runs), layout.scale_block or items)
    starts = [
        [_factor_start(layout, k, items, each) for k in range(0, layout.depth, length)] for each in runs
    ]
    a, b = (items * _FORMATS[form] // 32 for form in layout.formats)
    table = _TABLE.pack(
        *(size, layout.blocks, lanes, layout.depth // length, length),
        *(*map(numbers.index, layout.formats), a, b, *map(bool, layout.broadcasts)),
        *(
            numbers.index(layout.result),
            results,
            _BOTH_HALVES if layout.result_half is None else layout.result_half,
        ),
        *(layout.flushes, layout.saturates, layout.scale_block, *map(numbers.index, layout.scale_formats)),
        *(bool(layout.run_lengths), layout.is_tall),
        *map(_halves, starts),
        _halves([row_start(layout, block, row) for block in range(layout.blocks) for row in range(size)]),
        *layout.broadcasts,
    )
    d = results * _FORMATS[layout.result] // 32 if layout.result_half is None else results
    return PackedLayout(table_of(table), a << layout.is_tall, b, d << layout.is_tall)
