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
_SETUP, _SETUP_BY_LOAD = 200, 10
_FINISH = 80
_SHARING = 75  # at each end, for Stream-K's loop over its tiles
_ROUNDING_TO_BF16 = 4.5  # for each result, without an instruction that does it
_GENERAL = 3.5  # for each result, since only a kernel with no operation has a shorter way
_SKIP, _SKIP_BY_SUBTILE = 8, 6  # for an operation that the call leaves off

_AWAITED = 2 * timing.SCALAR_LATENCY + timing.L1_LATENCY + 2 * timing.LDS_LATENCY


def tile_time(solution: Solution, output: Output, a: Operand, b: Operand, in_agprs: bool) -> TileTime:
    target, tuning, d = TARGETS[solution.target], solution.tuning, ELEMENTS[solution.problem.d]
    slot, owners = PIPELINES[target.name].slot, tuning.waves[0] * tuning.waves[1]
    loads = sum(fill.load_count for each in (a, b) for fill in each.fills)
    setup = _SETUP + _SETUP_BY_LOAD * loads + output.all_accumulators + _SHARING * tuning.stream_k

    operations = len(solution.epilogue.keys_in_use)
    converting = _ROUNDING_TO_BF16 if d.name == "bf16" and not target.packed_converts else d.bits < 32
    each = in_agprs + converting + _GENERAL * bool(operations) + 1.5 * (tuning.waves_k - 1)
    per_result = output.all_accumulators * slot * ceil_div(owners, target.simds)
    skipping = operations * (_SKIP + _SKIP_BY_SUBTILE * output.accumulators / output.subtile_registers)
    finish = (_FINISH + _SHARING * tuning.stream_k + skipping) * slot + each * per_result
    summing = (tuning.waves_k > 1) * 2 * (timing.LDS_LATENCY + timing.BARRIER)
    segments = tuning.tile[0] * tuning.tile[1] * _segments(output, d.bits // 8, target.wave_size)
    storing = segments * timing.STORE_SEGMENT / target.halves
    return TileTime(
        prologue=_AWAITED + setup * slot,
        epilogue=round(hypot(finish, storing) + summing),
        per_result=per_result,
    )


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
