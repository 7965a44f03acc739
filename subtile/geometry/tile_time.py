"""The cycle model's prologue and epilogue of a planned kernel, without generating or running it.

`python -m benchmarks.speed_model tiles` compares the result with the cycle model's replay of the real code.
"""

from math import hypot

from subtile.base import memo
from subtile.base.rounding import ceil_div
from subtile.contract.kernel import TileTime
from subtile.contract.solution import Solution
from subtile.geometry.operand import Operand
from subtile.geometry.output import Output
from subtile.target import ELEMENTS, TARGETS, timing
from subtile.target.timing import PIPELINES, STORE_SEGMENT_BYTES

# Instructions of one wave.
_SETUP, _SETUP_BY_LOAD, _FINISH = 180, 8, 35
_SHARING = 90  # at each end, for Stream-K's loop over its tiles
_SKIP = 6  # in each subtile, for an operation that the call leaves off
# And for each result.
_ROUNDING_TO_BF16 = 4.5  # without an instruction that does it
_GENERAL = 2.5  # since only a kernel with no operation has a shorter way
_ADDING = 2.5  # another wave's sum

# Cycles of waiting.
_BEFORE, _BY_LOAD = 2 * timing.SCALAR_LATENCY + timing.L1_LATENCY + timing.LDS_LATENCY, 6
_AFTER, _BY_OPERATION, _FOR_WAVES = 230, 60, 250


def tile_time(solution: Solution, output: Output, a: Operand, b: Operand, in_agprs: bool) -> TileTime:
    target, tuning, d = TARGETS[solution.target], solution.tuning, ELEMENTS[solution.problem.d]
    slot, owners = PIPELINES[target.name].slot, tuning.waves[0] * tuning.waves[1]
    loads, sharing = sum(x.load_count for each in (a, b) for x in each.fills), _SHARING * tuning.stream_k
    setup = _SETUP + _SETUP_BY_LOAD * loads + output.all_accumulators / 2 + sharing
    prologue = _BEFORE + _BY_LOAD * loads * owners * tuning.waves_k + setup * slot

    operations = len(solution.epilogue.keys_in_use)
    converting = _ROUNDING_TO_BF16 if d.name == "bf16" and not target.packed_converts else d.bits < 32
    each = in_agprs + converting + _GENERAL * bool(operations) + _ADDING * (tuning.waves_k - 1)
    per_result = output.all_accumulators * slot * ceil_div(owners, target.simds)
    skipping = operations * _SKIP * output.accumulators / output.subtile_registers
    waiting = _AFTER + _BY_OPERATION * operations + _FOR_WAVES * (tuning.waves_k > 1)
    issuing = waiting + (_FINISH + sharing + skipping) * slot + each * per_result
    segments = tuning.tile[0] * tuning.tile[1] * _segments(output, d.bits // 8, target.wave_size)
    storing = segments * timing.STORE_SEGMENT / PIPELINES[target.name].halves
    return TileTime(prologue, round(hypot(issuing, storing)), per_result)


@memo.per_piece
def _segments(output: Output, result_bytes: int, lanes: int) -> float:
    """Count the L2's segments that are written for each result, whole or in part."""
    first_column = [
        lane for lane in range(lanes) if output.lane_position(lane)[1] == output.lane_position(0)[1]
    ]
    segments, results = 0, 0
    for run in output.runs:
        rows = {run.row + output.lane_position(lane, run.lane_swapped)[0] for lane in first_column}
        segments += len({row * result_bytes // STORE_SEGMENT_BYTES for row in rows})
        results += len(rows) * run.width
    return segments / results
