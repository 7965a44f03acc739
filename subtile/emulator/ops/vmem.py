"""Buffer, global and flat loads and stores, and loads to LDS."""

import functools
from collections.abc import Callable

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import M0, Array
from subtile.emulator.observer import Access
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops import caches, ds, global_access, lds_access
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


def _addressing(statement: Statement, operands: list[Operand]) -> Addressing:
    if statement.mnemonic.startswith("buffer"):
        return (IndexedAddressing if statement.flag("idxen") else BufferAddressing)(statement, *operands)
    return GlobalAddressing(statement, operands[0], operands[1] if len(operands) > 1 else Operand())


def traits_of(statement: Statement) -> int:
    return caches.take_policy(statement) | (Trait.FLAT if statement.mnemonic.startswith("flat") else 0)


def begin(waves: Waves, addressing: Addressing, size: int, is_write: bool) -> Located:
    waves.in_flight.issue_vector(waves.at)
    located = addressing.locate(waves, size)
    if waves.accesses is not None:
        active = located.dwords[0] if located.dwords else located.active
        waves.accesses.append(Access("global", is_write, size, located.addresses, active))
    return located


def _fetch(waves: Waves, located: Located, size: int) -> Array:
    if located.dwords is None:
        return global_access.read(waves, located.addresses, located.active, size)
    dwords = [
        global_access.read(waves, located.addresses + 4 * i, lanes, 4)
        for i, lanes in enumerate(located.dwords)
    ]
    return np.stack(dwords, axis=-1).view(f"V{size}")[..., 0]


def _load(width: Width, statement: Statement, rearrange: Callable[[Array], Array] | None = None) -> Runnable:
    if statement.flag("lds"):
        return _load_to_lds(width, statement)
    output, *rest = statement.operands
    addressing, loaded = _addressing(statement, rest), Loaded(output, width, statement.architecture)

    def run(waves: Waves) -> None:
        located = begin(waves, addressing, width.size, is_write=False)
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
        traits=traits_of(statement) | loaded.traits,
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
        located = begin(waves, addressing, width.size, is_write=False)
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

    return Runnable(
        Unit.VMEM,
        run,
        run_tainted,
        reads=(*addressing.registers, M0),
        traits=Trait.LDS_DMA | caches.take_policy(statement),
    )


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


def data_and_addressing(statement: Statement, operands: list[Operand]) -> tuple[Operand, Addressing]:
    data = operands.pop(0 if statement.mnemonic.startswith("buffer") else 1)
    return data, _addressing(statement, operands)


def require_clean_data(waves: Waves, data: Operand, width: Width, located: Located) -> None:
    if not any(waves.tainted >> register & 1 for register in data.registers):
        return
    stored = width.to_registers(width.to_items(taint.stacked_bits(waves, data.registers)))
    for index, register in enumerate(data.registers):
        lanes = located.dwords[index] if located.dwords else located.active
        bits = stored[index] if lanes is None else stored[index] * lanes
        if bits.any():
            raise taint.violation(waves, taint.origin_of(waves, [register]), "a stored result", bits)


def _store(width: Width, statement: Statement) -> Runnable:
    data, addressing = data_and_addressing(statement, statement.operands)

    def run(waves: Waves) -> None:
        located = begin(waves, addressing, width.size, is_write=True)
        values = waves.v[data.rows]
        if located.dwords is None:
            global_access.write(waves, located.addresses, located.active, width.to_items(values))
        else:
            for index, lanes in enumerate(located.dwords):
                global_access.write(
                    waves, located.addresses + 4 * index, lanes, values[index].copy().view("V4")
                )

    def run_tainted(waves: Waves) -> None:
        addressing.require_clean(waves)
        require_clean_data(waves, data, width, addressing.locate(waves, width.size))
        run(waves)

    reads, traits = addressing.registers + data.registers, Trait.STORE | traits_of(statement) | width.traits
    return Runnable(Unit.VMEM, run, run_tainted, reads=reads, traits=traits, data=data.registers)


def _transposed_load(statement: Statement) -> Runnable:
    """Each eight lanes fetch the rows of an 8x8 block, and receive its columns."""
    return _load(Width(16), statement, lambda items: ds.transpose(items, 16, group=8))


def _transposed_bytes(statement: Statement) -> Runnable:
    """The same, but a block's rows come from lanes 0-3 and 8-11 of a half wave, or from the other eight."""
    lanes = np.arange(32).reshape(2, 2, 2, 4).swapaxes(1, 2).ravel()
    return _load(Width(8), statement, lambda items: ds.transpose(items.take(lanes, axis=1), 8, group=8))


_FAMILIES = ("buffer", "global", "flat")

BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **{f"{f}_load_{name}": functools.partial(_load, w) for f in _FAMILIES for name, w in LOADS.items()},
    **{f"{f}_store_{name}": functools.partial(_store, w) for f in _FAMILIES for name, w in STORES.items()},
    **{
        f"global_load_lds_{name}": functools.partial(_load_to_lds, w)
        for name, w in (_DWORDS | _NARROW).items()
    },
    "global_load_tr_b128": _transposed_load,
    "global_load_tr_b64": _transposed_bytes,
}
