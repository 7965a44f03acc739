"""CDNA5's copies between global memory and LDS: asynchronous ones, lane by lane, and those of tensors."""

import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Operation, Trait, Unit
from subtile.emulator.ops import caches
from subtile.emulator.ops.vmem import address_of
from subtile.emulator.ops.widths import Width
from subtile.emulator.records import EMPTY, build, scalar, vector
from subtile.emulator.syntax import Statement

_GROUP_SIZES = (4, 8, 4, 4)


def _traits(statement: Statement) -> int:
    direction = Trait.STORE if "_store_" in statement.mnemonic else Trait.LDS_DMA
    return Trait.COPY | direction | caches.take_policy(statement)


def _asynchronous(size: int, statement: Statement) -> Operation:
    operands, traits = statement.operands, _traits(statement)
    in_lds = vector(operands.pop(bool(traits & Trait.STORE)))
    slots, addressing = address_of(statement, operands, size)
    return build(
        statement, Unit.VMEM, "async_copy", [*slots, in_lds], Width(size).transfer() + addressing, traits
    )


def _tensor(statement: Statement) -> Operation:
    groups = statement.operands
    if any(len(group.registers) not in (0, size) for group, size in zip(groups, _GROUP_SIZES, strict=False)):
        raise Unmodelled("this kind of descriptor")
    slots = [*map(scalar, groups), EMPTY, EMPTY][:4]
    return build(statement, Unit.VMEM, "tensor_copy", slots, (), _traits(statement))


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{
        f"global_{verb}_lds_b{8 * size}": functools.partial(_asynchronous, size)
        for verb in ("load_async_to", "store_async_from")
        for size in (1, 4, 8, 16)
    },
    **dict.fromkeys(("tensor_load_to_lds", "tensor_store_from_lds"), _tensor),
}
