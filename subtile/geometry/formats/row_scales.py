"""Scales for an instruction that takes all of a row's from one lane, in either half of the wave.

They are stored as for any other target, so the loop gathers their bytes with `v_perm_b32`. A dword of
`scale_layout` has blocks b and b + 4 of two rows. Where they can, two steps therefore take *alternating*
blocks, in A and in B alike, and then two loaded dwords make the register for both steps:

    step 0: blocks 0 2 4 6, in lanes 0 to 15        step 1: blocks 1 3 5 7, in lanes 16 to 31
"""

from dataclasses import dataclass

from subtile.contract.solution import Solution
from subtile.contract.tiled import scale_layout
from subtile.contract.tuning import DIRECT
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats import mx
from subtile.geometry.formats.format import Formats, OperandFormat, Scaled, WaveTile
from subtile.target import matrix_ops

WORD = 4  # scales in a register
TURNS = 2  # of each gathered register: the multiplier may still be reading the one before
TEMPORARIES = 2


@dataclass(frozen=True)
class RowScales(Scaled):
    alternating: bool = False

    def scales(self, tile: WaveTile) -> DirectRead:
        """Load each block's scale by itself, with those that share its dword. A *step* of this is a word."""
        halves = 2 if self.alternating else 1
        lanes = tile.lanes._replace(groups=halves, run=self.scale_k, runs=WORD // halves)
        words = tile.steps * self.step_words(tile.lanes.step_k)
        tiles = 2 if self.array.order is scale_layout and tile.tiles % 2 == 0 else 1
        read = DirectRead.of_scales(self.array, lanes, tile.tiles, words)
        return read._replace(packing=(tiles, tiles if words % 2 == 0 else 1), gated=self.gated)

    def step_words(self, step_k: int) -> int:
        return step_k // (WORD * self.scale_k)

    def turns(self, steps: int) -> int:
        return min(TURNS, steps // 2 if self.alternating else steps)

    def scratch(self, tile: WaveTile) -> int:
        return TEMPORARIES + tile.tiles * self.turns(tile.steps) * self.step_words(tile.lanes.step_k)

    def vector_instructions(self, tile: WaveTile) -> int:
        read = self.scales(tile)
        gathered = tile.tiles * read.steps // (2 if self.alternating else 1)
        return gathered * (3 if read.packing[1] == 1 else 1 if self.alternating else 2)


def choose(solution: Solution, stored: Formats) -> Formats | None:
    atoms, tuning = matrix_ops(solution.target, *solution.problem[:2]), solution.tuning
    if not (atoms and atoms[0].scales_by_row and (formats := mx.choose(solution, stored))):
        return None
    through_lds = DIRECT not in (tuning.read_a, tuning.read_b) and not any(each.tiled for each in stored)
    has_pairs = tuning.tile[2] % (2 * atoms[0].k * tuning.waves_k) == 0
    alternating = through_lds and has_pairs and any(each.storage.is_mx for each in stored)

    def by_row(own: OperandFormat) -> OperandFormat:
        if isinstance(scaled := own.decoding, Scaled):
            own = own._replace(decoding=RowScales(scaled.array, scaled.gated, alternating=alternating))
        return own._replace(alternating=alternating)

    return by_row(formats[0]), by_row(formats[1])
