"""How the items of a load or store, one per lane, map onto vector registers."""

from dataclasses import dataclass

import numpy as np

from subtile.emulator.hardware import Array


@dataclass(frozen=True)
class Width:
    size: int
    """Bytes per lane."""
    signed: bool = False
    half: int | None = None
    """For the d16 forms, which half of the register. With ECC on, a load zeroes the other."""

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
