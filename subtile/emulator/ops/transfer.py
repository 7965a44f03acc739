"""How the items of a load or store, one per lane, map onto vector registers."""

from dataclasses import dataclass

import numpy as np

from subtile.emulator import taint
from subtile.emulator.faults import Origin
from subtile.emulator.hardware import Array, register_name
from subtile.emulator.operation import Trait
from subtile.emulator.syntax import Operand
from subtile.emulator.targets import Architecture
from subtile.emulator.waves import Waves


@dataclass(frozen=True)
class Width:
    size: int
    """Bytes per lane."""
    signed: bool = False
    half: int | None = None
    """For the d16 forms, which half of the register."""

    @property
    def traits(self) -> int:
        return 0 if self.size > 2 else Trait.HIGH_HALF if self.half else Trait.LOW_HALF

    def to_registers(self, items: Array) -> Array:
        """From (wave, lane) items to (register, wave, lane) dwords."""
        if self.size >= 4:
            return items.view(np.uint32).reshape(*items.shape, -1).transpose(2, 0, 1)
        words = items.view(f"{'i' if self.signed else 'u'}{self.size}").astype(np.uint32)[None]
        return words if self.half is None else (words & 0xFFFF) << 16 * self.half

    def to_items(self, registers: Array) -> Array:
        """The inverse, as a copy."""
        if self.size >= 4:
            return registers.transpose(1, 2, 0).copy().view(f"V{self.size}")[..., 0]
        words = registers[0] >> 16 if self.half else registers[0]
        items: Array = words.astype(f"u{self.size}").view(f"V{self.size}")
        return items


class Loaded:
    """The registers that a load writes."""

    def __init__(self, operand: Operand, width: Width, architecture: Architecture) -> None:
        self.registers, self._rows, self._width = operand.registers, operand.rows, width
        keeps = width.half is not None and architecture.keeps_other_half
        self._kept = np.uint32((0xFFFF if width.half else 0xFFFF0000) * keeps)
        self.merges = self.registers if keeps else ()
        self.traits = width.traits if keeps else 0

    def write(self, waves: Waves, items: Array) -> None:
        words = self._width.to_registers(items)
        waves.write(self._rows, words | waves.v[self._rows] & self._kept if self.merges else words)

    def clear_garbage(self, waves: Waves) -> None:
        if not self.merges:
            taint.clear_active(waves, self.registers)
        elif waves.tainted >> self.registers[0] & 1:
            origin = Origin(f"a half of {register_name(self.registers[0])} that was never written")
            taint.assign_active(waves, self.registers, self._kept_garbage(waves), origin)

    def set_garbage(self, waves: Waves, items: Array, origin: Origin) -> None:
        bits = self._width.to_registers(items)
        taint.assign_active(
            waves, self.registers, bits | self._kept_garbage(waves) if self.merges else bits, origin
        )

    def _kept_garbage(self, waves: Waves) -> Array:
        return taint.stacked_bits(waves, self.registers) & self._kept
