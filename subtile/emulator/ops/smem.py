"""Scalar loads, stores and atomics."""

import functools
from collections.abc import Callable

from subtile.emulator.hardware import U32
from subtile.emulator.operation import Operation, Role, Slot, Trait, Unit
from subtile.emulator.ops import caches, vmem
from subtile.emulator.ops.widths import Width
from subtile.emulator.records import EMPTY, build, scalar
from subtile.emulator.syntax import Statement, in_registers


def _access(
    statement: Statement, executor: str, width: Width, data: Slot, result: Slot, traits: int, atomic: int = 0
) -> Operation:
    _, base, offset = statement.operands
    slots = scalar(base, "u64"), scalar(offset, "u32" if offset.registers else "i32"), data, result
    fields = (
        *width.transfer(),
        0,
        statement.number("offset") & U32,
        atomic,
        width.size * statement.flag("scale_offset"),
    )
    return build(statement, Unit.SMEM, executor, slots, fields, traits | caches.take_policy(statement))


def _load(statement: Statement, width: Width | None = None) -> Operation:
    result = scalar(statement.operand(0), "u32", Role.WRITE)
    return _access(statement, "scalar_load", width or Width(4 * len(result.registers)), EMPTY, result, 0)


def _store(statement: Statement) -> Operation:
    data = scalar(statement.operand(0))
    return _access(
        statement, "scalar_store", Width(4 * max(len(data.registers), 1)), data, EMPTY, Trait.STORE
    )


def _atomic(number: int, size: int, statement: Statement) -> Operation:
    data, result = scalar(statement.operand(0)), EMPTY
    if caches.returns_old_value(statement):
        result = scalar(in_registers(*data.registers[: size // 4]), "u32", Role.WRITE)
    return _access(statement, "scalar_atomic", Width(size), data, result, Trait.STORE | Trait.ATOMIC, number)


def binders() -> dict[str, Callable[[Statement], Operation]]:
    return {
        **{f"s_load_dword{suffix}": _load for suffix in ("", "x2", "x3", "x4", "x8", "x16")},
        **{f"s_load_{name}": functools.partial(_load, width=width) for name, width in vmem.NARROW.items()},
        **{f"s_store_dword{suffix}": _store for suffix in ("", "x2", "x4")},
        **{
            f"s_atomic_{name}": functools.partial(_atomic, number, size)
            for name, number, size in vmem.atomics()
        },
    }
