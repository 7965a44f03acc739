"""The cycle model's prologue and epilogue of a planned kernel, without generating or running it.

The counts are rounded from a fit to replays of the real code, which `python -m benchmarks.speed_model ends`
compares them with.
"""

from math import hypot

from subtile.base import memo
from subtile.base.rounding import ceil_div
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import Solution
from subtile.geometry.operand import Operand
from subtile.geometry.output import Output
from subtile.geometry.pipeline import Pipeline
from subtile.target import ELEMENTS, TARGETS, timing
from subtile.target.timing import LINE_BYTES, PIPELINES, STORE_SEGMENT_BYTES

# Instructions of one wave.
_SETUP, _FINISH = 20, 35  # that no wait hides
_STRIDED = 50  # for the addresses of an operand whose K is not contiguous
_SHARING = 25  # at each end, for Stream-K's loop over its tiles
_SKIP = 24  # in each subtile, for each operation: its share of the branches and of the general way's masks
# And for each result.
_ROUNDING_TO_BF16 = 4.5  # without an instruction that does it
_ADDING = 3  # another wave's sum

# Cycles of waiting.
_BEFORE = 2 * timing.SCALAR_LATENCY + timing.L1_LATENCY + timing.LDS_LATENCY
_STAGING = 400  # for a first tile to pass through registers
_BY_LINE = 1.5  # of the tiles that fill the pipeline
_LOOKING_UP = 4 * timing.SCALAR_LATENCY  # an expert, or a batch's pointers
_AFTER, _FOR_VECTORS, _FOR_WAVES = 500, 320, 150


def prologue_cycles(solution: Solution, output: Output, a: Operand, b: Operand, loop: Pipeline | None) -> int:
    """Time the way to the first multiply. A gated tile takes it for each of its halves."""
    rates = PIPELINES[solution.target]
    lines = sum(x.rows * x.tile_k * x.bits for x in (a, b)) / (8 * LINE_BYTES) * (loop.depth if loop else 1)
    waiting = _BEFORE + _STAGING * bool(loop and loop.staged) + _BY_LINE * lines / rates.halves
    setup = _SETUP + _STRIDED * (2 - a.k_contiguous - b.k_contiguous) + output.accumulators / 2
    looks_up = schedule_of(solution).is_indexed or solution.problem.pointer_array
    once = _LOOKING_UP * looks_up + _SHARING * solution.tuning.stream_k * rates.slot
    return round(once + output.halves * (waiting + setup * rates.slot))


def epilogue_cycles(solution: Solution, output: Output, in_agprs: bool) -> int:
    """Time the way from the last multiply, for a call that uses no operation."""
    target, tuning, d = TARGETS[solution.target], solution.tuning, ELEMENTS[solution.problem.d]
    rates, operations = PIPELINES[target.name], len(solution.epilogue.keys_in_use)
    converting = _ROUNDING_TO_BF16 if d.name == "bf16" and not target.packed_converts else d.bits < 32
    each = in_agprs + converting + _ADDING * (tuning.waves_k - 1)
    skipping = operations * _SKIP * output.accumulators / output.subtile_registers
    waiting = _AFTER + _FOR_VECTORS * bool(operations) + _FOR_WAVES * (tuning.waves_k > 1)
    once = _FINISH + _SHARING * tuning.stream_k + skipping
    issuing = waiting + once * rates.slot + each * result_cycles(solution, output)
    segments = tuning.tile[0] * tuning.tile[1] * _segments(output, d.bits // 8, target.wave_size)
    return round(hypot(issuing, segments * timing.STORE_SEGMENT / rates.halves))


def result_cycles(solution: Solution, output: Output) -> int:
    """Time one instruction on each result."""
    target, (down, across) = TARGETS[solution.target], solution.tuning.waves
    return output.all_accumulators * PIPELINES[target.name].slot * ceil_div(down * across, target.simds)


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
