"""Buffer, global and flat loads, stores and atomics, and loads to LDS."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import M0, Array
from subtile.emulator.observer import Access
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops import ds, formats, lds_access
from subtile.emulator.ops.addressing import (
    Addressing,
    BufferAddressing,
    GlobalAddressing,
    IndexedAddressing,
    Located,
)
from subtile.emulator.ops.transfer import Loaded, Width
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

_DWORDS = {"dword": Width(4), "dwordx2": Width(8), "dwordx3": Width(12), "dwordx4": Width(16)}
_NARROW = {"ubyte": Width(1), "sbyte": Width(1, True), "ushort": Width(2), "sshort": Width(2, True)}
LOADS = {
    **_DWORDS,
    **_NARROW,
    **{
        f"{name}_d16{suffix}": Width(2 if name == "short" else 1, name == "sbyte", half)
        for name in ("ubyte", "sbyte", "short")
        for half, suffix in enumerate(("", "_hi"))
    },
}
STORES = {
    **_DWORDS,
    "byte": Width(1),
    "short": Width(2),
    "byte_d16_hi": Width(1, half=1),
    "short_d16_hi": Width(2, half=1),
}


def _add_bf16(old: Array, new: Array) -> Array:
    return formats.to_bf16(formats.from_bf16(old) + formats.from_bf16(new)).astype(np.uint16)


# The type of the values in a dword, and the new value from the old one and the operand.
_ATOMICS: dict[str, tuple[str, Callable[..., Any]]] = {
    "swap": ("u4", lambda old, new: new),
    "cmpswap": ("u4", lambda old, new, expected: np.where(old == expected, new, old)),
    "add": ("u4", np.add),
    "sub": ("u4", np.subtract),
    "smin": ("i4", np.minimum),
    "umin": ("u4", np.minimum),
    "smax": ("i4", np.maximum),
    "umax": ("u4", np.maximum),
    "and": ("u4", np.bitwise_and),
    "or": ("u4", np.bitwise_or),
    "xor": ("u4", np.bitwise_xor),
    "add_f32": ("f4", np.add),
    "pk_add_f16": ("f2", np.add),
    "pk_add_bf16": ("u2", _add_bf16),
}


def ignore_cache_policy(statement: Statement) -> None:
    """There is one copy of memory here, so cache policy changes nothing."""
    for policy in ("sc0", "sc1", "nt", "glc", "slc", "dlc", "scc", "th", "scope"):
        statement.flag(policy)


def _addressing(statement: Statement, operands: list[Operand]) -> Addressing:
    ignore_cache_policy(statement)
    if statement.mnemonic.startswith("buffer"):
        return (IndexedAddressing if statement.flag("idxen") else BufferAddressing)(statement, *operands)
    return GlobalAddressing(statement, operands[0], operands[1] if len(operands) > 1 else Operand())


def _flat(statement: Statement) -> int:
    return Trait.FLAT if statement.mnemonic.startswith("flat") else 0


def _begin(waves: Waves, addressing: Addressing, size: int, is_write: bool) -> Located:
    waves.in_flight.issue_vector(waves.at)
    located = addressing.locate(waves, size)
    if waves.accesses is not None:
        active = located.dwords[0] if located.dwords else located.active
        waves.accesses.append(Access("global", is_write, size, located.addresses, active))
    return located


def _fetch(waves: Waves, located: Located, size: int) -> Array:
    memory = waves.environment.memory
    if located.dwords is None:
        return memory.load(located.addresses, located.active, size)
    dwords = [memory.load(located.addresses + 4 * i, lanes, 4) for i, lanes in enumerate(located.dwords)]
    return np.stack(dwords, axis=-1).view(f"V{size}")[..., 0]


def _load(width: Width, statement: Statement, rearrange: Callable[[Array], Array] | None = None) -> Runnable:
    if statement.flag("lds"):
        return _load_to_lds(width, statement)
    output, *rest = statement.operands
    addressing, loaded = _addressing(statement, rest), Loaded(output, width, statement.architecture)

    def run(waves: Waves) -> None:
        located = _begin(waves, addressing, width.size, is_write=False)
        items = _fetch(waves, located, width.size)
        if rearrange:
            waves.require_all_or_no_lanes("a transposed load needs every lane on in EXEC")
            items = rearrange(items)
        loaded.write(waves, items)

    def run_tainted(waves: Waves) -> None:
        addressing.require_clean(waves)
        loaded.clear_garbage(waves)
        run(waves)

    return Runnable(
        Unit.VMEM,
        run,
        run_tainted,
        reads=addressing.registers,
        writes=output.registers,
        merges=loaded.merges,
        traits=_flat(statement) | loaded.traits,
    )


def _load_to_lds(width: Width, statement: Statement) -> Runnable:
    if width.half is not None or width.size == 8:
        raise Unmodelled(f"{statement.mnemonic} to LDS")
    addressing = _addressing(statement, statement.operands)
    lane_offsets = (
        np.arange(statement.architecture.wave_size) * (4 if width.size <= 4 else 16) + addressing.immediate
    )
    address_limit = 1 << statement.architecture.lds_dma_address_bits

    def run(waves: Waves) -> None:
        located = _begin(waves, addressing, width.size, is_write=False)
        starts = [start % address_limit for start in waves.s[M0]]
        _require_aligned(
            waves, located, min(width.size, 4), [start + addressing.immediate for start in starts]
        )
        items = _fetch(waves, located, width.size)
        if width.size < 4:
            items = width.to_registers(items)[0].view("V4")
        addresses = (np.array(starts)[:, None] + lane_offsets).astype(np.uint32)
        lds_access.write(waves, addresses, items, is_dma=True)

    def run_tainted(waves: Waves) -> None:
        addressing.require_clean(waves)
        taint.require_clean(waves, [M0], "an LDS address", waves.lanes)
        run(waves)

    return Runnable(Unit.VMEM, run, run_tainted, reads=(*addressing.registers, M0), traits=Trait.LDS_DMA)


def _require_aligned(waves: Waves, located: Located, alignment: int, lds_starts: list[int]) -> None:
    for row, start in enumerate(lds_starts):
        if start % 4 and (waves.lanes is None or waves.lanes[row].any()):
            cause = f"the result of a misaligned load to LDS is uncertain: the LDS address is {start}"
            waves.uncertain(cause, row)
    excess = located.addresses & alignment - 1
    if np.count_nonzero(excess):
        active = located.dwords[0] if located.dwords else located.active
        for row, lane in np.argwhere(excess if active is None else excess * active)[:1].tolist():
            cause = (
                f"the result of a misaligned load to LDS is uncertain: "
                f"lane {lane}'s address is {excess[row, lane]} past a multiple of {alignment}"
            )
            waves.uncertain(cause, row)


def _data_and_addressing(statement: Statement, operands: list[Operand]) -> tuple[Operand, Addressing]:
    data = operands.pop(0 if statement.mnemonic.startswith("buffer") else 1)
    return data, _addressing(statement, operands)


def _require_clean_data(waves: Waves, data: Operand, width: Width, located: Located) -> None:
    if not any(waves.tainted >> register & 1 for register in data.registers):
        return
    stored = width.to_registers(width.to_items(taint.stacked_bits(waves, data.registers)))
    for index, register in enumerate(data.registers):
        lanes = located.dwords[index] if located.dwords else located.active
        bits = stored[index] if lanes is None else stored[index] * lanes
        if bits.any():
            raise taint.violation(waves, taint.origin_of(waves, [register]), "a stored result", bits)


def _store(width: Width, statement: Statement) -> Runnable:
    data, addressing = _data_and_addressing(statement, statement.operands)

    def run(waves: Waves) -> None:
        located = _begin(waves, addressing, width.size, is_write=True)
        memory, values = waves.environment.memory, waves.v[data.rows]
        if located.dwords is None:
            memory.store(located.addresses, located.active, width.to_items(values))
        else:
            for index, lanes in enumerate(located.dwords):
                memory.store(located.addresses + 4 * index, lanes, values[index].view("V4"))

    def run_tainted(waves: Waves) -> None:
        addressing.require_clean(waves)
        _require_clean_data(waves, data, width, addressing.locate(waves, width.size))
        run(waves)

    reads, traits = addressing.registers + data.registers, Trait.STORE | _flat(statement) | width.traits
    return Runnable(Unit.VMEM, run, run_tainted, reads=reads, traits=traits, data=data.registers)


def _returns_old_value(statement: Statement) -> bool:
    modifiers = statement.modifiers
    return "sc0" in modifiers or "glc" in modifiers or "RETURN" in modifiers.get("th", "")


def _atomic(dtype: str, update: Callable[..., Any], statement: Statement) -> Runnable:
    operands, returns = statement.operands, _returns_old_value(statement)
    is_buffer = statement.mnemonic.startswith("buffer")
    output = operands.pop(0) if returns and not is_buffer else Operand(operands[0].registers[: int(returns)])
    data, addressing = _data_and_addressing(statement, operands)

    def run(waves: Waves) -> None:
        addresses, active, _ = _begin(waves, addressing, 4, is_write=True)
        memory, values = waves.environment.memory, waves.v[data.rows].view(dtype)
        pending = np.ones(addresses.shape, bool) if active is None else active.copy()
        found = np.zeros(addresses.shape, "V4")
        while pending.any():  # lanes that share an address take turns
            turn = np.zeros_like(pending)
            turn.flat[np.flatnonzero(pending)[np.unique(addresses[pending], return_index=True)[1]]] = True
            old = memory.load(addresses, turn, 4)
            memory.store(addresses, turn, update(old.view(dtype), *values).view("V4"))
            found[turn] = old[turn]
            pending &= ~turn
        if returns:
            waves.write(output.rows, found.view(np.uint32))

    def run_tainted(waves: Waves) -> None:
        addressing.require_clean(waves)
        _require_clean_data(waves, data, Width(4 * len(data.registers)), addressing.locate(waves, 4))
        taint.clear_active(waves, output.registers)
        run(waves)

    reads, traits = addressing.registers + data.registers, Trait.STORE | _flat(statement)
    return Runnable(
        Unit.VMEM, run, run_tainted, reads=reads, writes=output.registers, traits=traits, data=data.registers
    )


def _cache_control(statement: Statement) -> Runnable:
    """Where no guide says that one is counted, it is not, which only makes waits stricter."""
    ignore_cache_policy(statement)
    if statement.mnemonic not in _COUNTED_CACHE_CONTROLS:
        return Runnable(Unit.VMEM)
    traits = _COUNTED_CACHE_CONTROLS[statement.mnemonic]
    return Runnable(Unit.VMEM, lambda waves: waves.in_flight.issue_vector(waves.at), traits=traits)


def _transposed_load(size: int, statement: Statement) -> Runnable:
    """Each eight lanes fetch the rows of an 8x8 block, and receive its columns."""
    return _load(Width(size), statement, lambda items: ds.transpose(items, size, group=8))


_COUNTED_CACHE_CONTROLS = {
    **dict.fromkeys(("buffer_wbl2", "global_wb", "global_wbinv"), Trait.STORE),
    "global_inv": 0,
}
_INVALIDATIONS = (
    "buffer_inv",
    "buffer_invl2",
    "buffer_wbinvl1",
    "buffer_wbinvl1_vol",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
)
_FAMILIES = ("buffer", "global", "flat")

BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **{f"{f}_load_{name}": functools.partial(_load, w) for f in _FAMILIES for name, w in LOADS.items()},
    **{f"{f}_store_{name}": functools.partial(_store, w) for f in _FAMILIES for name, w in STORES.items()},
    **{
        f"{f}_atomic_{name}": functools.partial(_atomic, *a)
        for f in _FAMILIES
        for name, a in _ATOMICS.items()
    },
    **{
        f"global_load_lds_{name}": functools.partial(_load_to_lds, w)
        for name, w in (_DWORDS | _NARROW).items()
    },
    **{f"global_load_tr_b{8 * size}": functools.partial(_transposed_load, size) for size in (8, 16)},
    **dict.fromkeys((*_COUNTED_CACHE_CONTROLS, *_INVALIDATIONS), _cache_control),
}
