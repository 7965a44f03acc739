"""`large_groups`: a step of u4 lies in one group, so its scale can wait until the step is summed.

    accumulator += scale * sum((code - zero) * b)

`code - zero` is exact in 16 bits, so no weight is multiplied or rounded. That spares much of the converting
for more work on the accumulators, which pays with few columns. It is exact in 8 bits too, so beside an 8-bit
B the 8-bit instruction multiplies.
"""

from dataclasses import dataclass

from subtile.base.rounding import round_up
from subtile.contract.formats import LARGE_GROUP, formats_of
from subtile.contract.solution import Solution
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats.converted import Converted, Held, converted
from subtile.geometry.formats.format import Formats, Scaled, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.target import ELEMENTS, matrix_ops
from subtile.target.narrowing import u4_in_bytes
from subtile.target.widening import centred_u4

TURNS = 2  # of each partial sum: one is scaled while the next is under way


@dataclass(frozen=True)
class LargeGroups(Converted):
    sums_integers: bool

    reads_accumulators = True

    def scales(self, tile: WaveTile) -> DirectRead | None:
        """Load the step's scale in every lane, even one whose own part lies past the end of K."""
        return super().scales(
            tile._replace(lanes=tile.lanes._replace(groups=1, runs=1, run=tile.lanes.step_k))
        )

    def scratch(self, tile: WaveTile) -> int:
        if tile.lanes.step_k > LARGE_GROUP or tile.result.item_row or tile.result.splits_k_over_lanes:
            raise Infeasible(
                "mfma", "with large groups, a lane's results must be whole sums of one row", "auto"
            )
        converting = round_up(super().scratch(tile), 2)
        return converting + 2 + TURNS * tile.other_tiles * tile.result.registers

    def vector_instructions(self, tile: WaveTile) -> int:
        each = len(self.conversion.factor) + tile.other_tiles * tile.result.registers * (
            1 + self.sums_integers
        )
        return super().vector_instructions(tile) + tile.tiles * tile.steps * each


def choose(solution: Solution, stored: Formats) -> Formats | None:
    problem, (a, b) = solution.problem, stored
    if not (problem.large_groups and (wide := problem.wide_type)):
        return None
    narrow = problem.b.replace("bf8", "fp8")
    if b.storage.bits == 8 and not formats_of(problem)[1] and matrix_ops(solution.target, narrow, problem.b):
        compute, conversion = narrow, u4_in_bytes(narrow, wide)
    else:
        compute, conversion, b = wide, centred_u4(wide), converted(solution, 1, b, Held)
    decoding = LargeGroups(conversion, 4, Scaled.of(solution, 0), compute == "i8")
    return a._replace(compute=ELEMENTS[compute], decoding=decoding), b
