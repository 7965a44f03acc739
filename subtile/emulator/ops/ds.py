"""LDS reads and writes, and the lane shuffles that go through the LDS unit."""

import functools
from collections.abc import Callable

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Origin, Unmodelled
from subtile.emulator.hardware import VGPR, Array
from subtile.emulator.operation import Unit
from subtile.emulator.ops import lds_access
from subtile.emulator.ops.transfer import Loaded, Width
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

_DWORDS = {f"b{8 * size}": Width(size) for size in (4, 8, 12, 16)}
_READS = {
    **_DWORDS,
    **{f"{sign}{bits}": Width(bits // 8, sign == "i") for sign in "ui" for bits in (8, 16)},
    **{
        f"{name}_d16{suffix}": Width(int(name[1:]) // 8, name == "i8", half)
        for name in ("u8", "i8", "u16")
        for half, suffix in enumerate(("", "_hi"))
    },
}
_WRITES = {
    **_DWORDS,
    **{f"b{bits}": Width(bits // 8) for bits in (8, 16)},
    **{f"b{bits}_d16_hi": Width(bits // 8, half=1) for bits in (8, 16)},
}


def _offsets(statement: Statement, pair_step: int) -> list[np.uint32]:
    if not pair_step:
        return [np.uint32(statement.number("offset"))]
    return [np.uint32(pair_step * statement.number(name)) for name in ("offset0", "offset1")]


def _split(operand: Operand, count: int) -> list[Operand]:
    each = len(operand.registers) // count
    return [Operand(operand.registers[index * each : (index + 1) * each]) for index in range(count)]


def _read(
    width: Width, pair_step: int, statement: Statement, rearrange: Callable[[Array], Array] | None = None
) -> Runnable:
    output, address = statement.operands
    offsets = _offsets(statement, pair_step)
    pieces = [Loaded(piece, width, statement.architecture) for piece in _split(output, len(offsets))]
    address_row = address.registers[0] - VGPR

    def run(waves: Waves) -> None:
        waves.in_flight.issue_lds(waves.at)
        addresses = [waves.v[address_row] + offset for offset in offsets]
        if rearrange:
            _require_transposable(waves, addresses[0], width.size)
        for piece, lane_addresses in zip(pieces, addresses, strict=True):
            items, garbage = lds_access.read(waves, lane_addresses, width.size)
            piece.write(waves, rearrange(items) if rearrange else items)
            if garbage is not None:
                origin = Origin("uninitialised LDS", waves.at)
                piece.set_garbage(waves, rearrange(garbage) if rearrange else garbage, origin)

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, address.registers, "an LDS address", waves.lanes)
        for piece in pieces:
            piece.clear_garbage(waves)
        run(waves)

    return Runnable(
        Unit.LDS,
        run,
        run_tainted,
        reads=address.registers,
        writes=output.registers,
        merges=pieces[0].merges,
        traits=pieces[0].traits,
    )


def _require_transposable(waves: Waves, addresses: Array, size: int) -> None:
    waves.require_all_or_no_lanes("a transposed read needs every lane on in EXEC")
    alignment = 8 if size == 8 else 4
    misaligned = (
        addresses & alignment - 1 if waves.lanes is None else (addresses & alignment - 1) * waves.lanes
    )
    if np.count_nonzero(misaligned):
        row, lane = np.argwhere(misaligned)[0].tolist()
        cause = f"a transposed read needs {alignment}-byte alignment; lane {lane} has {addresses[row, lane]}"
        waves.uncertain(cause, row)


def transpose(items: Array, item_bits: int, group: int = 16) -> Array:
    """Joins what a group of lanes fetched, cuts it into rows as long, and gives lane c column c."""
    if item_bits % 8:
        cells = np.unpackbits(items.view(np.uint8), bitorder="little").view(f"V{item_bits}")
    else:
        cells = items.view(f"u{item_bits // 8}")
    columns: Array = cells.reshape(len(items), items.shape[1] // group, -1, group).swapaxes(2, 3).copy()
    if item_bits % 8:
        columns = np.packbits(columns.view(np.uint8), bitorder="little")
    return columns.reshape(len(items), -1).view(items.dtype)


def _transposed_read(size: int, item_bits: int, statement: Statement) -> Runnable:
    return _read(Width(size), 0, statement, lambda items: transpose(items, item_bits))


def _write(width: Width, pair_step: int, statement: Statement) -> Runnable:
    address, *data = statement.operands
    pieces = list(zip(data, _offsets(statement, pair_step), strict=True))
    address_row = address.registers[0] - VGPR

    def run(waves: Waves, with_garbage: bool = False) -> None:
        waves.in_flight.issue_lds(waves.at)
        for operand, offset in pieces:
            garbage = width.to_items(taint.stacked_bits(waves, operand.registers)) if with_garbage else None
            items = width.to_items(waves.v[operand.rows])
            lds_access.write(waves, waves.v[address_row] + offset, items, garbage)

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, address.registers, "an LDS address", waves.lanes)
        run(waves, with_garbage=True)

    stored = tuple(register for operand in data for register in operand.registers)
    return Runnable(
        Unit.LDS, run, run_tainted, reads=address.registers + stored, data=stored, traits=width.traits
    )


def _swizzle_lanes(pattern: int, lane: Array) -> Array:
    if pattern >> 8 == 0x80:
        return (lane & ~3) + (pattern >> 2 * (lane & 3) & 3)
    if pattern >> 15:
        raise Unmodelled("the rotate and FFT patterns of ds_swizzle_b32")
    keep, force, flip = pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31
    return lane & 32 | (lane & keep | force) ^ flip


def _shuffle(statement: Statement) -> Runnable:
    """`ds_bpermute_b32` and `ds_swizzle_b32` pull from a lane, `ds_permute_b32` pushes to one."""
    output, *index, data = statement.operands
    statement.word("offset")
    offset, pushes = statement.immediate, statement.mnemonic == "ds_permute_b32"
    fixed = None if index else _swizzle_lanes(offset, np.arange(statement.architecture.wave_size))[None]
    selector = index[0].registers if index else ()

    def move(waves: Waves, values: Array) -> Array:
        other = (waves.v[selector[0] - VGPR] + offset) // 4 % waves.wave_size if fixed is None else fixed
        if not pushes:  # a lane that is off gives zero
            return np.take_along_axis(values if waves.lanes is None else values * waves.lanes, other, axis=1)
        moved = np.zeros_like(values)
        rows, lanes = np.nonzero(np.ones(values.shape) if waves.lanes is None else waves.lanes)
        moved[rows, other[rows, lanes]] = values[rows, lanes]
        return moved

    def run(waves: Waves) -> None:
        waves.in_flight.issue_lds(waves.at)
        waves.write(output.rows, move(waves, waves.v[data.rows][0]))

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, selector, "a lane select", waves.lanes)
        bits = move(waves, taint.bits_of(waves, data.registers[0]))[None]
        taint.assign_active(
            waves, output.registers, bits, taint.origin_of(waves, data.registers + output.registers)
        )
        run(waves)

    return Runnable(Unit.LDS, run, run_tainted, reads=selector + data.registers, writes=output.registers)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **{f"ds_read_{name}": functools.partial(_read, width, 0) for name, width in _READS.items()},
    **{f"ds_write_{name}": functools.partial(_write, width, 0) for name, width in _WRITES.items()},
    **{
        f"ds_{verb}2{suffix}_b{8 * size}": functools.partial(binder, Width(size), size * step)
        for verb, binder in (("read", _read), ("write", _write))
        for suffix, step in (("", 1), ("st64", 64))
        for size in (4, 8)
    },
    **{f"ds_read_b64_tr_b{bits}": functools.partial(_transposed_read, 8, bits) for bits in (4, 8, 16)},
    "ds_read_b96_tr_b6": functools.partial(_transposed_read, 12, 6),
    **dict.fromkeys(("ds_bpermute_b32", "ds_permute_b32", "ds_swizzle_b32"), _shuffle),
}
