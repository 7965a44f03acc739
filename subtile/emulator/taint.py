"""Tracks uninitialised bits through registers, bit by bit and lane by lane.

Such bits are called garbage, and a register that holds any is tainted. Computing with garbage is
harmless. It is a fault only when it reaches an address, a branch, EXEC or a stored result.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from subtile.emulator.faults import Origin, Violation
from subtile.emulator.hardware import EXEC, U32, VGPR, Array, register_name
from subtile.emulator.waves import Taint, Waves


def bits_of(waves: Waves, register: int) -> Array:
    shape = waves.shape if register >= VGPR else (waves.count,)
    if not waves.tainted >> register & 1:
        return np.zeros(shape, np.uint32)
    taint = waves.taints.get(register)
    return taint.bits if taint else np.full(shape, U32, np.uint32)


def stacked_bits(waves: Waves, registers: Sequence[int]) -> Array:
    return np.array([bits_of(waves, register) for register in registers])


def origin_of(waves: Waves, registers: Iterable[int]) -> Origin:
    """The origin of the first tainted register among `registers`."""
    for register in registers:
        if waves.tainted >> register & 1:
            taint = waves.taints.get(register)
            origin = taint.origin if taint else Origin(f"uninitialised {register_name(register)}")
            return origin if origin.instruction else origin._replace(instruction=waves.at)
    return Origin("an uninitialised register", waves.at)


def assign(waves: Waves, register: int, bits: Array, origin: Origin) -> None:
    """Replaces a register's taint in every lane."""
    if not np.count_nonzero(bits):
        waves.tainted &= ~(1 << register)
        return
    if EXEC <= register < waves.exec.stop:
        raise violation(waves, origin, "EXEC", bits)
    waves.tainted |= 1 << register
    waves.taints[register] = Taint(bits, origin)


def assign_active(waves: Waves, registers: Sequence[int], bits: Array, origin: Origin) -> None:
    """Replaces the taint of vector registers, given as (register, wave, lane), in the lanes that are on."""
    if waves.lanes is not None:
        bits = np.where(waves.lanes, bits, stacked_bits(waves, registers))
    for register, new in zip(registers, bits, strict=True):
        assign(waves, register, new, origin)


def clear_active(waves: Waves, registers: Sequence[int]) -> None:
    """Notes that the lanes that are on are about to be overwritten."""
    for register in registers:
        if waves.lanes is None or register < VGPR:
            waves.tainted &= ~(1 << register)
        elif waves.tainted >> register & 1:
            origin = Origin(f"a lane of {register_name(register)} that was never written")
            assign(waves, register, bits_of(waves, register) * ~waves.lanes, origin)


def require_clean(waves: Waves, registers: Iterable[int], use: str, lanes: Array | None = None) -> None:
    """Faults if a register holds garbage, in one of `lanes` if they are given."""
    for register in registers:
        if waves.tainted >> register & 1:
            bits = bits_of(waves, register)
            if lanes is not None:
                bits = bits * (lanes if register >= VGPR else lanes.any(axis=1))
            if bits.any():
                raise violation(waves, origin_of(waves, [register]), use, bits)


def violation(waves: Waves, origin: Origin, use: str, bits: Array) -> Violation:
    row, *lane = np.argwhere(bits)[0].tolist()
    cause = f"{origin.what} reaches {use}" + (f" in lane {lane[0]}" if lane else "")
    earlier = None if origin.instruction is waves.at else origin.instruction
    return Violation(origin.kind, cause, row=row, earlier=earlier)
