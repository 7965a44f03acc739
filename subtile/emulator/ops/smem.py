"""Scalar loads and stores."""

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array
from subtile.emulator.observer import Access
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops import caches, global_access
from subtile.emulator.ops.scalar import reader
from subtile.emulator.ops.transfer import Width
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves


def _undeclared_bits(waves: Waves, addresses: list[int], size: int) -> tuple[Array, int] | None:
    """For a load of partly undeclared arguments: the garbage as (dword, wave), and its first offset."""
    arguments = waves.environment.arguments
    bits = np.zeros((waves.count, size), np.uint8)
    first = None
    for row, address in enumerate(addresses):
        offset = address - arguments.address
        if not 0 <= offset < 1 << 20:
            continue
        undeclared = arguments.undeclared[offset : offset + size]
        if undeclared.all():
            cause = f"the {size} bytes at offset {offset} are not an argument that the metadata declares"
            raise Violation("argument", cause, row=row)
        if undeclared.any():
            bits[row] = undeclared
            first = offset + int(undeclared.argmax())
    return None if first is None else (bits.view(np.uint32).T, first)


class ScalarAddress:
    def __init__(self, statement: Statement) -> None:
        _, base, offset = statement.operands
        self._immediate = statement.number("offset")
        self._base, self._offset = reader(base, "u64"), reader(offset, "u32" if offset.registers else "i32")
        self.registers = base.registers + offset.registers

    def begin(self, waves: Waves, size: int, is_write: bool) -> Array:
        """Issues the instruction, and returns each wave's address as a column."""
        waves.in_flight.issue_scalar(waves.at)
        pairs = zip(self._base(waves), self._offset(waves), strict=True)
        column = np.array([(start + step + self._immediate & ~3) % (1 << 63) for start, step in pairs])[
            :, None
        ]
        if waves.accesses is not None:
            waves.accesses.append(Access("scalar", is_write, size, column, None))
        return column


def words_in(waves: Waves, registers: tuple[int, ...]) -> Array:
    """Scalar registers as (register, wave, 1)."""
    return np.array([waves.s[register] for register in registers], np.uint32)[..., None]


def _store(statement: Statement) -> Runnable:
    data, traits = statement.operands[0].registers, Trait.STORE | caches.take_policy(statement)
    address, width = ScalarAddress(statement), Width(4 * len(data))

    def run(waves: Waves) -> None:
        column = address.begin(waves, width.size, is_write=True)
        global_access.write(waves, column, None, width.to_items(words_in(waves, data)))

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, address.registers, "an address")
        taint.require_clean(waves, data, "a stored result")
        run(waves)

    return Runnable(Unit.SMEM, run, run_tainted, reads=address.registers + data, traits=traits)


def _load(statement: Statement) -> Runnable:
    results, traits = statement.operands[0].registers, caches.take_policy(statement)
    address, size = ScalarAddress(statement), 4 * len(results)
    reads = address.registers

    def run(waves: Waves) -> None:
        column = address.begin(waves, size, is_write=False)
        addresses = column[:, 0].tolist()
        same_for_all = addresses.count(addresses[0]) == len(addresses)
        undeclared = _undeclared_bits(waves, addresses[:1] if same_for_all else addresses, size)
        words = global_access.read(waves, column, None, size, may_overread=True).view(np.uint32)
        waves.s[results[0] : results[-1] + 1] = words.T.tolist()
        if undeclared:
            for register, bits in zip(results, undeclared[0], strict=True):
                bits = np.full_like(bits, bits[0]) if same_for_all else bits
                taint.assign(
                    waves, register, bits, waves.environment.arguments.origin(undeclared[1], waves.at)
                )

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, reads, "an address")
        taint.clear_active(waves, results)
        run(waves)

    return Runnable(Unit.SMEM, run, run_tainted, reads=reads, writes=results, traits=traits)


BINDERS = {
    **{f"s_load_dword{suffix}": _load for suffix in ("", "x2", "x3", "x4", "x8", "x16")},
    **{f"s_store_dword{suffix}": _store for suffix in ("", "x2", "x4")},
}
