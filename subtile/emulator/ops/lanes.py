"""Instructions that move whole values between lanes, or between a lane and a scalar."""

import functools
from collections.abc import Callable

from subtile.emulator.operation import Operation, Role, Trait, Unit
from subtile.emulator.records import build, scalar, vector
from subtile.emulator.syntax import Statement

_SELECT = Role.READ | Role.DATA


def _read_lane(statement: Statement) -> Operation:
    output, source, *select = statement.operands
    slots = [
        scalar(output, "u32", Role.WRITE),
        vector(source),
        *(scalar(each, "u32", _SELECT) for each in select),
    ]
    return build(statement, Unit.VALU, "read_lane", slots, (), Trait.READ_LANE)


def _write_lane(statement: Statement) -> Operation:
    output, value, select = statement.operands
    slots = vector(output, Role.WRITE | Role.MERGE), scalar(value), scalar(select, "u32", _SELECT)
    return build(statement, Unit.VALU, "write_lane", slots, (), Trait.WRITE_LANE)


def _swap(executor: str, width: int, statement: Statement) -> Operation:
    first, second = (vector(operand, Role.READ | Role.WRITE) for operand in statement.operands)
    # Both concern only lanes that are off.
    statement.flag("fi")
    statement.flag("bound_ctrl")
    return build(statement, Unit.VALU, executor, (first, second), (width,), Trait.SWAP if width else 0)


def _permute_rows(is_across: bool, statement: Statement) -> Operation:
    output, source, low, high = statement.operands
    slots = vector(output, Role.WRITE), vector(source), scalar(low), scalar(high)
    fields = 0, is_across, statement.numbers("op_sel")[0]
    return build(statement, Unit.VALU, "permute_rows", slots, fields, Trait.SWAP)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    "v_readfirstlane_b32": _read_lane,
    "v_readlane_b32": _read_lane,
    "v_writelane_b32": _write_lane,
    "v_permlane16_swap_b32": functools.partial(_swap, "swap_rows", 16),
    "v_permlane32_swap_b32": functools.partial(_swap, "swap_rows", 32),
    "v_swap_b32": functools.partial(_swap, "swap_registers", 0),
    "v_permlane16_b32": functools.partial(_permute_rows, False),
    "v_permlanex16_b32": functools.partial(_permute_rows, True),
}
