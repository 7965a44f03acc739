"""Atomics in global memory, by vector and by scalar instructions."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops import caches, formats, global_access, smem, vmem
from subtile.emulator.ops.transfer import Width
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves


class Atomic(NamedTuple):
    dtype: str
    """The type of the values in an item."""
    update: Callable[..., Any]
    """The new value, from the old one and the operands."""
    size: int = 4


def _add_bf16(old: Array, new: Array) -> Array:
    return formats.to_bf16(formats.from_bf16(old) + formats.from_bf16(new)).astype(np.uint16)


_INTEGER: dict[str, tuple[str, Callable[..., Any]]] = {
    "swap": ("u", lambda old, new: new),
    "cmpswap": ("u", lambda old, new, expected: np.where(old == expected, new, old)),
    "add": ("u", np.add),
    "sub": ("u", np.subtract),
    "smin": ("i", np.minimum),
    "umin": ("u", np.minimum),
    "smax": ("i", np.maximum),
    "umax": ("u", np.maximum),
    "and": ("u", np.bitwise_and),
    "or": ("u", np.bitwise_or),
    "xor": ("u", np.bitwise_xor),
    "inc": ("u", lambda old, most: np.where(old >= most, 0, old + 1)),
    "dec": ("u", lambda old, most: np.where((old == 0) | (old > most), most, old - 1)),
}
ATOMICS = {
    **{name: Atomic(f"{sign}4", update) for name, (sign, update) in _INTEGER.items()},
    **{f"{name}_x2": Atomic(f"{sign}8", update, 8) for name, (sign, update) in _INTEGER.items()},
    **{
        f"{name}_f{8 * size}": Atomic(f"f{size}", update, size)
        for name, update in (("add", np.add), ("min", np.fmin), ("max", np.fmax))
        for size in (4, 8)
    },
    "pk_add_f16": Atomic("f2", np.add),
    "pk_add_bf16": Atomic("u2", _add_bf16),
}


def operands_of(atomic: Atomic, words: Array) -> list[Array]:
    """From (register, wave, lane) to each operand's items."""
    width = Width(atomic.size)
    return [width.to_items(part) for part in np.split(words, 4 * len(words) // atomic.size)]


def apply(atomic: Atomic, items: Array, places: Array, operands: list[Array]) -> Array:
    """Updates `items` at `places`, one for each lane, and returns what each lane found."""
    found, pending = np.zeros(len(places), items.dtype), np.arange(len(places))
    while len(pending):  # lanes that share an address take turns
        firsts = np.unique(places[pending], return_index=True)[1]
        turn, pending = pending[firsts], np.delete(pending, firsts)
        found[turn] = old = items[places[turn]]
        new = atomic.update(old.view(atomic.dtype), *(each[turn].view(atomic.dtype) for each in operands))
        items[places[turn]] = new.view(items.dtype)
    return found


def _in_memory(waves: Waves, atomic: Atomic, addresses: Array, active: Array | None, words: Array) -> Array:
    """Returns the old values as (register, wave, lane)."""
    misaligned = addresses % atomic.size != 0
    for row, lane in np.argwhere(misaligned if active is None else misaligned & active)[:1].tolist():
        raise Violation("bounds", f"lane {lane}'s atomic is not aligned to {atomic.size} bytes", row=row)
    operands, found = operands_of(atomic, words), np.zeros(addresses.shape, f"V{atomic.size}")
    for region, offsets, lanes in global_access.locate(waves, addresses, active, atomic.size):
        lanes = np.ones(addresses.shape, bool) if lanes is None else lanes
        found[lanes] = apply(
            atomic, region.windows[atomic.size], offsets.ravel(), [x[lanes] for x in operands]
        )
    if waves.at.operation.writes:
        global_access.note_poll(waves, addresses, active, found)
    return Width(atomic.size).to_registers(found)


def _vector(atomic: Atomic, statement: Statement) -> Runnable:
    operands, returns = statement.operands, caches.returns_old_value(statement)
    traits = Trait.STORE | Trait.ATOMIC | vmem.traits_of(statement)
    if returns and not statement.mnemonic.startswith("buffer"):
        output = operands.pop(0)
    else:
        output = Operand(operands[0].registers[: returns * atomic.size // 4])
    data, addressing = vmem.data_and_addressing(statement, operands)

    def run(waves: Waves) -> None:
        addresses, active, _ = vmem.begin(waves, addressing, atomic.size, is_write=True)
        found = _in_memory(waves, atomic, addresses, active, waves.v[data.rows])
        if returns:
            waves.write(output.rows, found)

    def run_tainted(waves: Waves) -> None:
        addressing.require_clean(waves)
        located = addressing.locate(waves, atomic.size)._replace(dwords=None)
        vmem.require_clean_data(waves, data, Width(4 * len(data.registers)), located)
        taint.clear_active(waves, output.registers)
        run(waves)

    reads = addressing.registers + data.registers
    return Runnable(
        Unit.VMEM, run, run_tainted, reads=reads, writes=output.registers, traits=traits, data=data.registers
    )


def _scalar(atomic: Atomic, statement: Statement) -> Runnable:
    data = statement.operands[0].registers
    results = data[: caches.returns_old_value(statement) * atomic.size // 4]
    traits = Trait.STORE | Trait.ATOMIC | caches.take_policy(statement)
    address = smem.ScalarAddress(statement)

    def run(waves: Waves) -> None:
        column = address.begin(waves, atomic.size, is_write=True)
        found = _in_memory(waves, atomic, column, None, smem.words_in(waves, data))
        for register, words in zip(results, found[..., 0].tolist(), strict=False):
            waves.s[register] = words

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, address.registers, "an address")
        taint.require_clean(waves, data, "a stored result")
        run(waves)

    return Runnable(
        Unit.SMEM, run, run_tainted, reads=address.registers + data, writes=results, traits=traits
    )


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    f"{family}_atomic_{name}": functools.partial(_scalar if family == "s" else _vector, atomic)
    for family in ("buffer", "global", "flat", "s")
    for name, atomic in ATOMICS.items()
}
