"""Scalar loads."""

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import Array
from subtile.emulator.observer import Access
from subtile.emulator.operation import Unit
from subtile.emulator.ops.scalar import reader
from subtile.emulator.ops.vmem import ignore_cache_policy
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


def _load(statement: Statement) -> Runnable:
    destination, base, offset = statement.operands
    results, size = destination.registers, 4 * len(destination.registers)
    immediate = statement.number("offset")
    ignore_cache_policy(statement)
    read_base, read_offset = reader(base, "u64"), reader(offset, "u32" if offset.registers else "i32")
    reads = base.registers + offset.registers

    def run(waves: Waves) -> None:
        waves.in_flight.issue_scalar(waves.at)
        pairs = zip(read_base(waves), read_offset(waves), strict=True)
        addresses = [(start + step + immediate & ~3) % (1 << 63) for start, step in pairs]
        same_for_all = addresses.count(addresses[0]) == len(addresses)
        undeclared = _undeclared_bits(waves, addresses[:1] if same_for_all else addresses, size)
        column = np.array(addresses)[:, None]
        if waves.accesses is not None:
            waves.accesses.append(Access("scalar", False, size, column, None))
        words = waves.environment.memory.load(column, None, size, may_overread=True).view(np.uint32)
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

    return Runnable(Unit.SMEM, run, run_tainted, reads=reads, writes=results)


BINDERS = {f"s_load_dword{suffix}": _load for suffix in ("", "x2", "x3", "x4", "x8", "x16")}
