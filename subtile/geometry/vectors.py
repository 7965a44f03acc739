"""Where the epilogue's vectors wait for it: scales, biases and the like.

A workgroup fetches its tile's part of each vector with one item in each thread, so a register or two hold it
while the loops run. It then goes through LDS, widened to 32 bits, to all the lanes that need each item.
"""

from math import prod
from typing import NamedTuple

from subtile.base.rounding import ceil_div, round_up
from subtile.contract.keys import ANY
from subtile.contract.operation import Parameter
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.geometry.arithmetic import LANE_BYTES
from subtile.geometry.budget import DS_REACH
from subtile.geometry.infeasible import Infeasible
from subtile.target import TARGETS

SCATTER = Parameter("scatter", "n", "i32")


class StagedVector(NamedTuple):
    parameter: Parameter
    half: int  # of a gated product
    length: int  # in LDS. A single value does not go there
    lds_offset: int
    registers: range  # among those that all vectors are fetched into

    @property
    def has_rows(self) -> bool:
        return self.parameter.extent in ("m", ANY)

    @property
    def has_columns(self) -> bool:
        return self.parameter.extent in ("n", ANY) and not self.half


class StagedVectors(NamedTuple):
    members: tuple[StagedVector, ...] = ()
    lds_bytes: int = 0
    registers: int = 0


def plan_vectors(solution: Solution) -> StagedVectors:
    (m, n, _), halves = solution.tuning.tile, solution.epilogue.halves
    threads = prod(solution.tuning.wave_group) * TARGETS[solution.target].wave_size
    lengths = {"one": 0, "m": m, "n": n, ANY: max(m, n)}
    wanted = [(SCATTER, 0)] * schedule_of(solution).is_indexed + [
        (each, half)
        for operation in operations(solution)
        for each in operation.parameters
        if each.extent in lengths and not each.written
        for half in range(halves if operation.on_each_half and each.held else 1)
    ]
    members, lds_bytes, registers = [], 0, 0
    for parameter, half in wanted:
        length = lengths[parameter.extent]
        own = range(registers, registers + max(ceil_div(length, threads), 1))
        members.append(StagedVector(parameter, half, length, lds_bytes, own))
        lds_bytes, registers = lds_bytes + round_up(4 * length, LANE_BYTES), own.stop
    if lds_bytes > DS_REACH:
        raise Infeasible(
            "tile", f"the epilogue's vectors need {lds_bytes} bytes of LDS, and may have {DS_REACH}"
        )
    return StagedVectors(tuple(members), lds_bytes, registers)
