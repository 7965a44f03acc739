"""LDS reads and writes, and the lane shuffles that go through the LDS unit."""

import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Operation, Role, Unit
from subtile.emulator.ops.widths import Width
from subtile.emulator.records import build, table_of, vector
from subtile.emulator.syntax import Statement

_DWORDS = {f"b{8 * size}": Width(size) for size in (4, 8, 12, 16)}
_READS = {
    **_DWORDS,
    **{f"{sign}{bits}": Width(bits // 8, sign == "i") for sign in "ui" for bits in (8, 16)},
    **{
        f"{name}_d16{suffix}": Width(int(name[1:]) // 8, name == "i8", half)
        for name in ("u8", "i8", "u16")
        for half, suffix in enumerate(("", "_hi"))
    },
    **{f"b64_tr_b{bits}": Width(8, transposed_bits=bits) for bits in (4, 8, 16)},
    "b96_tr_b6": Width(12, transposed_bits=6),
    **{
        f"tr{bits}_b{8 * size}": Width(size, transposed_bits=bits)
        for bits, size in ((16, 16), (8, 8), (6, 12), (4, 8))
    },
}
_WRITES = {
    **_DWORDS,
    **{f"b{bits}": Width(bits // 8) for bits in (8, 16)},
    **{f"b{bits}_d16_hi": Width(bits // 8, half=1) for bits in (8, 16)},
}


def _offsets(statement: Statement, pair_step: int) -> list[int]:
    if not pair_step:
        return [statement.number("offset")]
    return [pair_step * statement.number(name) for name in ("offset0", "offset1")]


def _read(width: Width, pair_step: int, statement: Statement) -> Operation:
    output, address = statement.operands
    offsets = _offsets(statement, pair_step)
    result, transfer, traits = width.loaded(output, statement.architecture, len(offsets))
    fields = *transfer, len(offsets), *offsets
    table = width.groups if statement.architecture.is_rdna else None
    return build(statement, Unit.LDS, "lds_load", (vector(address), result), fields, traits, table)


def _write(width: Width, pair_step: int, statement: Statement) -> Operation:
    address, *data = statement.operands
    slots, fields = [vector(address), *map(width.stored, data)], (*width.transfer(), len(data))
    return build(
        statement, Unit.LDS, "lds_store", slots, (*fields, *_offsets(statement, pair_step)), width.traits
    )


def _swizzled(pattern: int, lane: int) -> int:
    if pattern >> 8 == 0x80:
        return (lane & ~3) + (pattern >> 2 * (lane & 3) & 3)
    if pattern >> 15:
        raise Unmodelled("the rotate and FFT patterns of ds_swizzle_b32")
    keep, force, flip = pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31
    return lane & 32 | (lane & keep | force) ^ flip


def _shuffle(statement: Statement) -> Operation:
    """Bind `ds_bpermute_b32` or `ds_swizzle_b32`, which pull from a lane, or `ds_permute_b32`."""
    output, *index, data = statement.operands
    statement.word("offset")
    offset, pushes = statement.immediate, statement.mnemonic == "ds_permute_b32"
    table = None if index else table_of(bytes(_swizzled(offset, lane) for lane in range(64)))
    slots = [vector(output, Role.WRITE), vector(data), *map(vector, index)]
    return build(statement, Unit.LDS, "shuffle", slots, (0, 0, 0, offset, pushes), 0, table)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{f"ds_read_{name}": functools.partial(_read, width, 0) for name, width in _READS.items()},
    **{f"ds_write_{name}": functools.partial(_write, width, 0) for name, width in _WRITES.items()},
    **{
        f"ds_{verb}2{suffix}_b{8 * size}": functools.partial(binder, Width(size), size * step)
        for verb, binder in (("read", _read), ("write", _write))
        for suffix, step in (("", 1), ("st64", 64))
        for size in (4, 8)
    },
    **dict.fromkeys(("ds_bpermute_b32", "ds_permute_b32", "ds_swizzle_b32"), _shuffle),
}
