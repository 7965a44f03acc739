"""Each lane's private memory, to which compilers spill registers."""

import functools

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Origin, Violation
from subtile.emulator.hardware import VGPR, Array
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops.caches import take_policy
from subtile.emulator.ops.scalar import reader
from subtile.emulator.ops.transfer import Loaded, Width
from subtile.emulator.ops.vmem import LOADS, STORES
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

_DATA, _GARBAGE = 0, 1


class _Address:
    def __init__(self, statement: Statement, vector: Operand, scalar: Operand) -> None:
        take_policy(statement)
        self.registers = vector.registers + scalar.registers
        self._vector, self._immediate = vector, statement.number("offset")
        self._read_scalar = reader(scalar) if scalar.registers else None

    def locate(self, waves: Waves, size: int) -> tuple[Array, tuple[Array, ...]]:
        """The waves' private bytes as (data or garbage, wave, lane, byte), and an index of those accessed."""
        waves.in_flight.issue_vector(waves.at)
        limit = waves.environment.kernel.scratch_bytes
        offsets = np.full(waves.shape, self._immediate)
        if self._read_scalar:
            offsets += np.array(self._read_scalar(waves))[:, None]
        if self._vector.registers:
            offsets += waves.v[self._vector.registers[0] - VGPR]
        rows, lanes = np.nonzero(np.ones(offsets.shape) if waves.lanes is None else waves.lanes)
        offsets = offsets[rows, lanes]
        if (outside := (offsets < 0) | (offsets + size > limit)).any():
            cause = f"scratch offset {offsets[outside][0]} is outside the {limit} bytes that are declared"
            raise Violation("bounds", cause, row=int(rows[outside][0]))
        if waves.scratch is None:
            waves.scratch = np.zeros((2, *waves.shape, limit), np.uint8)
            waves.scratch[_GARBAGE] = 0xFF if "uninitialised" in waves.environment.checks else 0
        return waves.scratch, (rows[:, None], lanes[:, None], offsets[:, None] + np.arange(size))


def _load(width: Width, statement: Statement) -> Runnable:
    output, *rest = statement.operands
    address = _Address(statement, *rest)
    loaded = Loaded(output, width, statement.architecture)

    def run(waves: Waves) -> None:
        taint.require_clean(waves, address.registers, "an address", waves.lanes)
        scratch, index = address.locate(waves, width.size)
        items = np.zeros((2, *waves.shape), f"V{width.size}")
        for part in (_DATA, _GARBAGE):
            items[part][index[:2]] = scratch[part][index].view(items.dtype)
        loaded.write(waves, items[_DATA])
        origin = Origin("uninitialised scratch memory", waves.at)
        loaded.set_garbage(waves, items[_GARBAGE], origin)

    return Runnable(
        Unit.VMEM, run, run, reads=address.registers, writes=output.registers, merges=loaded.merges
    )


def _store(width: Width, statement: Statement) -> Runnable:
    vector, data, scalar = statement.operands
    address = _Address(statement, vector, scalar)

    def run(waves: Waves) -> None:
        taint.require_clean(waves, address.registers, "an address", waves.lanes)
        scratch, index = address.locate(waves, width.size)
        for part, words in (
            (_DATA, waves.v[data.rows]),
            (_GARBAGE, taint.stacked_bits(waves, data.registers)),
        ):
            scratch[part][index] = width.to_items(words)[index[:2]].view(np.uint8)

    reads = address.registers + data.registers
    return Runnable(Unit.VMEM, run, run, reads=reads, traits=Trait.STORE, data=data.registers)


BINDERS = {
    **{f"scratch_load_{name}": functools.partial(_load, width) for name, width in LOADS.items()},
    **{f"scratch_store_{name}": functools.partial(_store, width) for name, width in STORES.items()},
}
