"""With `waves_k`, how the waves that share a tile's K add their sums through LDS.

The first waves along K own the result. The others write their sums to LDS, and each owner adds those of its
partners in their order along K, so the bits never depend on timing. LDS holds 16 bytes of each lane side by
side, which no bank rule minds:

    [piece of the sums][thread, without the owners][16 bytes]

Sums that do not fit at once go in rounds.
"""

from math import prod
from typing import NamedTuple

from subtile.contract.solution import Solution
from subtile.geometry.arithmetic import Index, power_of_two_factor
from subtile.geometry.budget import DS_REACH
from subtile.target import TARGETS

LEAST_LDS = 16384  # bytes that it may take, however few the loops need


class WaveSums(NamedTuple):
    owners: int  # threads
    partners: int  # of each owner
    registers: int  # of sums, in each lane
    piece: int  # registers that one access moves
    round_registers: int

    @property
    def lds_bytes(self) -> int:
        return 4 * self.round_registers * self.owners * self.partners

    def rounds(self) -> list[range]:
        """List the first register of each piece, in each round."""
        firsts = range(0, self.registers, self.round_registers)
        return [
            range(first, min(first + self.round_registers, self.registers), self.piece) for first in firsts
        ]

    def lane_address(self, slot: Index) -> Index:
        """Find a slot in LDS. A writer's is its thread's number less the owners; an owner's is its own."""
        return 4 * self.piece * slot

    def offset(self, register: int, partner: int = 0) -> int:
        return 4 * self.owners * (register % self.round_registers * self.partners + partner * self.piece)


def plan_wave_sums(solution: Solution, registers: int, loop_bytes: int) -> WaveSums | None:
    tuning = solution.tuning
    if tuning.waves_k == 1:
        return None
    owners, partners = prod(tuning.waves) * TARGETS[solution.target].wave_size, tuning.waves_k - 1
    piece = power_of_two_factor(registers, 4)
    fitting = min(max(loop_bytes, LEAST_LDS), DS_REACH) // (4 * piece * owners * partners)
    return WaveSums(owners, partners, registers, piece, min(registers, fitting * piece))
