"""`large_groups`: a step of u4 lies in one group, so its scale can wait until the step is summed.

    accumulator += scale * sum((code - zero) * b)

`code - zero` is exact in 16 bits, so no weight is multiplied or rounded. That spares much of the converting
for more work on the accumulators, which pays with few columns.
"""

from dataclasses import dataclass

from subtile.base.rounding import round_up
from subtile.contract.formats import LARGE_GROUP
from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.converted import Converted
from subtile.geometry.formats.format import Formats, Scaled, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target.widening import centred_u4

TURNS = 2  # of each partial sum: one is scaled while the next is under way


@dataclass(frozen=True)
class LargeGroups(Converted):
    wide: str

    reads_accumulators = True

    def scales(self, tile: WaveTile) -> DirectRead | None:
        """Load the step's scale in every lane, even one whose own part lies past the end of K."""
        return super().scales(tile._replace(lanes=tile.lanes._replace(groups=1, run=tile.lanes.step_k)))

    def scratch(self, tile: WaveTile) -> int:
        rows, columns = tile.result.shape
        if tile.lanes.step_k > LARGE_GROUP or rows != columns or tile.lanes.rows < 16:
            raise Infeasible("mfma", "large groups are for the 16x16 and 32x32 instructions", "auto")
        converting = round_up(super().scratch(tile), 2)
        return converting + 2 + TURNS * tile.other_tiles * tile.result.registers

    def vector_instructions(self, tile: WaveTile) -> int:
        each = tile.other_tiles * (1 + (self.wide == "bf16") + tile.result.registers)
        return super().vector_instructions(tile) + tile.tiles * tile.steps * each


def choose(solution: Solution, stored: Formats) -> Formats | None:
    if not solution.problem.large_groups:
        return None
    decoding = LargeGroups(centred_u4(solution.problem.b), 4, Scaled.of(solution, 0), solution.problem.b)
    return stored[0]._replace(compute=stored[1].compute, decoding=decoding), stored[1]
