"""Buffer, global, flat and scratch loads and stores, their atomics, and loads to LDS."""

import functools
from collections.abc import Callable, Iterator

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import M0, U32
from subtile.emulator.native import core, rows_of
from subtile.emulator.operation import Operation, Role, Slot, Trait, Unit
from subtile.emulator.ops import caches
from subtile.emulator.ops.parts import nth
from subtile.emulator.ops.widths import Width
from subtile.emulator.records import EMPTY, build, scalar, vector
from subtile.emulator.syntax import Operand, Statement, in_registers

_BUFFER, _INDEXED, _GLOBAL = range(3)
_FAMILIES = ("buffer", "global", "flat")

_DWORDS = {"dword": Width(4), "dwordx2": Width(8), "dwordx3": Width(12), "dwordx4": Width(16)}
NARROW = {"ubyte": Width(1), "sbyte": Width(1, True), "ushort": Width(2), "sshort": Width(2, True)}
_LOADS = {
    **_DWORDS,
    **NARROW,
    **{
        f"{name}_d16{suffix}": Width(2 if name == "short" else 1, name == "sbyte", half)
        for name in ("ubyte", "sbyte", "short")
        for half, suffix in enumerate(("", "_hi"))
    },
}
_STORES = {
    **_DWORDS,
    "byte": Width(1),
    "short": Width(2),
    "byte_d16_hi": Width(1, half=1),
    "short_d16_hi": Width(2, half=1),
}


def atomics() -> Iterator[tuple[str, int, int]]:
    """Give the name, the number and the size of each atomic in core/atomics.c."""
    return ((name, number, int(kind[1:]) // 8) for number, (name, kind) in rows_of(core().atomic_opcode))


def address_of(
    statement: Statement, operands: list[Operand], size: int, atomic: int = 0
) -> tuple[list[Slot], tuple[int, ...]]:
    """Give the first four operands of core/addressing.h, and the fields that follow the transfer."""
    offset = statement.number("offset") & U32
    if not statement.mnemonic.startswith("buffer"):
        if not operands[0].registers:
            raise Unmodelled("a global access without a vector address")
        base = scalar(operands[1], "u64") if operands[1:] and operands[1].registers else EMPTY
        scale = size if statement.flag("scale_offset") else statement.architecture.is_cdna5
        slots = [EMPTY, vector(operands[0], Role.READ, 1 if base.registers else 2), base, EMPTY]
        return slots, (_GLOBAL, offset, atomic, scale)
    lanes, descriptor, soffset = operands
    is_indexed, has_offset = statement.flag("idxen"), statement.flag("offen")
    if is_indexed and statement.architecture.is_rdna:
        raise Unmodelled("idxen on RDNA")
    if len(descriptor.registers) != 4:
        raise Unmodelled("this kind of descriptor")
    slots = [
        vector(nth(lanes, 0)) if is_indexed else EMPTY,
        vector(nth(lanes, is_indexed)) if has_offset else EMPTY,
        scalar(descriptor),
        scalar(soffset),
    ]
    return slots, (_INDEXED if is_indexed else _BUFFER, offset, atomic)


def _traits(statement: Statement) -> int:
    return caches.take_policy(statement) | (Trait.FLAT if statement.mnemonic.startswith("flat") else 0)


def _take_data(statement: Statement, operands: list[Operand]) -> Operand:
    return operands.pop(0 if statement.mnemonic.startswith("buffer") else 1)


def _load(width: Width, statement: Statement) -> Operation:
    if statement.flag("lds"):
        return _load_to_lds(width, statement)
    output, *rest = statement.operands
    slots, addressing = address_of(statement, rest, width.size)
    result, transfer, traits = width.loaded(output, statement.architecture)
    table = width.groups
    slots += EMPTY, result
    return build(
        statement, Unit.VMEM, "vector_load", slots, transfer + addressing, traits | _traits(statement), table
    )


def _load_to_lds(width: Width, statement: Statement) -> Operation:
    if width.half is not None or width.size == 8:
        raise Unmodelled(f"{statement.mnemonic} to LDS")
    slots, addressing = address_of(statement, statement.operands, width.size)
    slots.append(scalar(in_registers(M0)))
    traits = Trait.LDS_DMA | caches.take_policy(statement)
    return build(statement, Unit.VMEM, "load_to_lds", slots, width.transfer() + addressing, traits)


def _store(width: Width, statement: Statement) -> Operation:
    operands = statement.operands
    data = width.stored(_take_data(statement, operands))
    slots, addressing = address_of(statement, operands, width.size)
    traits = Trait.STORE | _traits(statement) | width.traits
    return build(statement, Unit.VMEM, "vector_store", [*slots, data], width.transfer() + addressing, traits)


def _atomic(number: int, size: int, statement: Statement) -> Operation:
    operands, returns = statement.operands, caches.returns_old_value(statement)
    if returns and not statement.mnemonic.startswith("buffer"):
        output = operands.pop(0)
    else:
        output = in_registers(*operands[0].registers[: size // 4])
    data = vector(_take_data(statement, operands), Role.READ | Role.DATA)
    slots, addressing = address_of(statement, operands, size, number)
    slots += data, vector(output, Role.WRITE, size // 4) if returns else EMPTY
    fields, traits = (
        (*Width(size).transfer(), *addressing),
        Trait.STORE | Trait.ATOMIC | _traits(statement),
    )
    return build(statement, Unit.VMEM, "vector_atomic", slots, fields, traits)


def _scratch(width: Width, statement: Statement) -> Operation:
    caches.take_policy(statement)
    operands, is_store = statement.operands, "_store_" in statement.mnemonic
    moved = operands.pop(is_store)
    if is_store:
        data, transfer = width.stored(moved), width.transfer()
    else:
        data, transfer, _ = width.loaded(moved, statement.architecture)
    lanes, base = operands
    slots = vector(lanes) if lanes.registers else EMPTY, scalar(base) if base.registers else EMPTY, data
    fields, executor = (
        (*transfer, 0, statement.number("offset") & U32),
        "scratch_store" if is_store else "scratch_load",
    )
    return build(statement, Unit.VMEM, executor, slots, fields, Trait.STORE * is_store)


def _prefetch(statement: Statement) -> Operation:
    """Any address is harmless, and no counter counts it."""
    statement.modifiers.clear()
    return build(statement, Unit.CONTROL, "nothing")


def binders() -> dict[str, Callable[[Statement], Operation]]:
    bind = functools.partial
    return {
        **{
            f"{family}_load_{name}": bind(_load, each)
            for family in _FAMILIES
            for name, each in _LOADS.items()
        },
        **{
            f"{family}_store_{name}": bind(_store, each)
            for family in _FAMILIES
            for name, each in _STORES.items()
        },
        **{
            f"{family}_atomic_{name}": bind(_atomic, number, size)
            for name, number, size in atomics()
            for family in _FAMILIES
        },
        **{f"scratch_load_{name}": bind(_scratch, width) for name, width in _LOADS.items()},
        **{f"scratch_store_{name}": bind(_scratch, width) for name, width in _STORES.items()},
        **{
            f"global_load_lds_{name}": bind(_load_to_lds, width) for name, width in (_DWORDS | NARROW).items()
        },
        "global_load_tr_b128": bind(_load, Width(16, transposed_bits=16)),
        "global_load_tr16_b128": bind(_load, Width(16, transposed_bits=16)),
        "global_prefetch_b8": _prefetch,
        "global_load_tr_b64": bind(_load, Width(8, transposed_bits=8)),
    }
