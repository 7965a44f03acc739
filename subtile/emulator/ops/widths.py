"""How the items of a load or store, one for each lane, map onto vector registers."""

import struct
from typing import NamedTuple

from subtile.emulator.hardware import U32
from subtile.emulator.operation import Role, Slot, Trait
from subtile.emulator.records import Table, table_of, vector
from subtile.emulator.syntax import Operand
from subtile.emulator.targets import Architecture

Transfer = tuple[int, int, int, int, int, int]
"""That of core/record.h."""

# For a transposed load in a wave of 32, by the elements' bits: how many lanes fetch the rows of a block, and
# the lane that fetches each row of each block in turn.
_BLOCKS = {
    16: (8, list(range(32))),
    8: (8, [row & 19 | row >> 1 & 4 | row << 1 & 8 for row in range(32)]),
    6: (16, [row & 3 | row << 1 & 24 | row >> 2 & 4 for row in range(32)]),
    4: (16, [row & 7 | row << 1 & 16 | row >> 1 & 8 for row in range(32)]),
}


class Width(NamedTuple):
    size: int
    """Bytes per lane."""
    signed: bool = False
    half: int | None = None
    """For the d16 forms, which half of the register."""
    transposed_bits: int = 0

    @property
    def traits(self) -> int:
        return 0 if self.size > 2 else Trait.HIGH_HALF if self.half else Trait.LOW_HALF

    @property
    def groups(self) -> Table | None:
        """Pack the `Groups` of core/transfer.c, for a wave of 32."""
        if not self.transposed_bits:
            return None
        rows, lanes = _BLOCKS[self.transposed_bits]
        return table_of(struct.pack("<33I", rows, *(self.size * lane for lane in lanes)))

    def transfer(self, keeps_other_half: bool = False) -> Transfer:
        shift = 16 if self.half else 0
        loaded = U32 if self.half is None else 0xFFFF << shift
        return self.size, self.signed, shift, (U32 ^ loaded) * keeps_other_half, loaded, self.transposed_bits

    def loaded(
        self, operand: Operand, architecture: Architecture, pieces: int = 1
    ) -> tuple[Slot, Transfer, int]:
        """Give a load's destination, its transfer and its traits."""
        keeps = self.half is not None and architecture.keeps_other_half
        result = vector(operand, Role.WRITE | Role.MERGE * keeps, pieces * -(-self.size // 4))
        return result, self.transfer(keeps), self.traits if keeps else 0

    def stored(self, operand: Operand) -> Slot:
        return vector(operand, Role.READ | Role.DATA, -(-self.size // 4))
