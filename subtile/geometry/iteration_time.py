"""The cycle model's steady state for one iteration of a planned loop, without generating or running it.

Its instructions are counted from the plan, and charged to the units that the cycle model charges, at
its rates. `benchmarks/speed_model.py` compares the result with the cycle model's replay of the real code.
"""

from math import gcd, hypot
from typing import NamedTuple

from subtile.base import memo
from subtile.base.rounding import ceil_div
from subtile.contract.formats import USUAL_GROUP
from subtile.contract.kernel import IterationTime
from subtile.geometry.formats import WaveTile
from subtile.geometry.local_read import Route
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.geometry.pipeline import Pipeline, iteration_multiplies
from subtile.geometry.tensor_read import TensorRead
from subtile.target import Target, timing
from subtile.target.timing import LINE_BYTES, PIPELINES

_CONTROL_INSTRUCTIONS = 10  # of an iteration: advancing addresses, counting, waiting
_LEAST_AHEAD = 0.6  # with one buffer, loads wait for its last read
_BARRIER_CYCLES = timing.LDS_LATENCY + timing.BARRIER  # a barrier, and the first read after it


class _Traffic(NamedTuple):
    """The work of one wave in one K iteration."""

    loads: int = 0
    load_bytes: int = 0  # for one lane, as all bytes here
    reads: int = 0  # of LDS
    read_bytes: int = 0
    fills: int = 0  # the loads that are for LDS
    fill_bytes: int = 0
    tensor_bytes: int = 0  # which pass neither the vector cache nor the lanes
    vector: int = 0  # instructions
    rescaling: int = 0  # those of them that work on accumulators

    def plus(self, other: "_Traffic") -> "_Traffic":
        return _Traffic(*map(sum, zip(self, other, strict=True)))


@memo.per_piece
def iteration_time(
    target: Target, mma: Mma, a: Operand, b: Operand, pipeline: Pipeline | None, waves: int, passes: int
) -> IterationTime:
    """Model one K iteration. A workgroup goes over K `passes` times, each with other rows of A."""
    rates, traffic = PIPELINES[target.name], _traffic(mma, a, b).plus(_traffic(mma, b, a))
    to_lds = pipeline is not None and not pipeline.staged
    writes = 0 if to_lds else traffic.fills
    multiplies = iteration_multiplies(mma, a, b)
    matrix = multiplies * mma.cycles
    others = traffic.loads + traffic.reads + writes + traffic.vector + _CONTROL_INSTRUCTIONS
    if rates.matrix_is_vector_alu or not mma.atom.on_matrix_unit:
        simd = matrix + traffic.vector * rates.slot
    else:
        simd = max(matrix, multiplies * min(rates.mfma_delay, mma.cycles) + traffic.vector * rates.slot)
    issue = (
        multiplies * max(rates.slot, min(rates.mfma_delay, mma.cycles - timing.PASS)) + others * rates.slot
    )

    port = traffic.read_bytes * target.wave_size / rates.lds_port_bytes
    port += (writes + traffic.fill_bytes / 4 * (not to_lds)) * target.wave_size / timing.LDS_SEND_LANES
    banks = target.wave_size * (
        traffic.read_bytes / (4 * target.lds_read_banks) + traffic.fill_bytes / timing.LDS_WRITE_BYTES
    )
    cache = max(traffic.loads * timing.NARROW_ACCESS, traffic.load_bytes * timing.WIDE_ACCESS / 16)
    mover = traffic.tensor_bytes * target.wave_size / timing.TENSOR_BYTES
    units = max(port / 2, banks / rates.halves, cache / rates.halves, mover) * waves
    shared = max(simd * waves / target.simds, units)

    busy = max(simd * ceil_div(waves, target.simds), issue, port * ceil_div(waves, 2), units)
    if pipeline is None:
        alone, ahead = busy + port + 2 * _BARRIER_CYCLES, _LEAST_AHEAD
    else:
        barriers = 0 if not traffic.fills else 1 if pipeline.buffers > 1 else 2
        alone = hypot(busy, 2 * barriers * _BARRIER_CYCLES)
        ahead = _ahead(pipeline, bool(traffic.fills))
    fetched_a, fetched_b = _fetched(a, b, pipeline.direct_batch if pipeline else 1)
    in_flight = timing.L1_LINES * LINE_BYTES * rates.halves  # bytes, at most
    if not traffic.tensor_bytes:
        ahead = min(ahead, max(in_flight / (_stored(a) * a.rows + _stored(b) * b.rows), 1))
    if ahead < 1:  # nothing is multiplied while a tile arrives
        alone += (fetched_a * a.rows + fetched_b * b.rows) / in_flight * timing.MEMORY_LATENCY
    return IterationTime(
        matrix=passes * matrix * waves / target.simds,
        rescaling=passes * traffic.rescaling * rates.slot * waves / target.simds,
        shared=passes * shared,
        alone=passes * round(alone, 1),
        fetched_a=passes * fetched_a,
        fetched_b=passes * fetched_b,
        stored_a=passes * _stored(a),
        stored_b=_stored(b),
        ahead=ahead / passes,
    )


def _ahead(pipeline: Pipeline, uses_lds: bool) -> float:
    if not uses_lds:
        return max(pipeline.direct_buffers - 1, _LEAST_AHEAD)
    return pipeline.staging_buffers if pipeline.staged else max(pipeline.buffers - 1, _LEAST_AHEAD)


def _traffic(mma: Mma, operand: Operand, other: Operand) -> _Traffic:
    lanes = (mma.a, mma.b)[operand.axis]
    tile = WaveTile(operand.axis, lanes, operand.tiles, operand.steps, mma.result, mma.depth, other.tiles)
    decoding = operand.decoding.vector_instructions(tile)
    total = _Traffic(vector=decoding, rescaling=decoding * operand.decoding.waits_for_multiplies)
    for direct in filter(None, (operand.direct, operand.scales)):
        fetches = direct.fetches()
        if direct.fill:
            total = total.plus(_Traffic(reads=len(fetches), read_bytes=4 * len(fetches)))
            continue
        # Each row of a plain matrix is a line to look up.
        least = 0 if direct.is_padded else timing.LINE_LOOKUP * direct.lanes.rows
        total = total.plus(_Traffic(len(fetches), sum(max(fetch.width, least) for fetch in fetches)))
    if operand.lds:
        read = operand.lds.read
        units, reads = operand.tiles // read.unit * operand.steps, read.reads(0, 0)
        read_bytes = sum(max(4, each.width) for each in reads)
        permutes = operand.tiles * operand.steps * operand.lanes.registers * (read.route is Route.PERMUTED)
        total = total.plus(_Traffic(reads=units * len(reads), read_bytes=units * read_bytes, vector=permutes))
    for fill in operand.fills:
        loads, size = fill.load_count, fill.load_count * fill.loaded
        if isinstance(fill, TensorRead):
            total = total.plus(_Traffic(fills=loads, tensor_bytes=size))
        else:
            total = total.plus(_Traffic(loads, size, fills=loads, fill_bytes=size))
    return total


def _stored(operand: Operand) -> float:
    scales = operand.scales
    if scales is None:
        return operand.tile_k * operand.bits / 8
    sharing = (USUAL_GROUP if scales.k_shift else scales.k_per_item) * scales.rows_per_item
    return operand.tile_k * (operand.bits + scales.bits / sharing) / 8


def _fetched(a: Operand, b: Operand, scale_batch: int) -> tuple[float, float]:
    """Count bytes fetched: the next iteration fetches a partly used cache line again, unless it is cached."""
    first, second = (_stored(operand) * _waste(operand) for operand in (a, b))
    if first * a.rows + second * b.rows <= timing.L1_LINES * LINE_BYTES / 2:
        first, second = (_stored(each) * (1 if each.k_contiguous else _waste(each)) for each in (a, b))
    elif b.scales and b.scales.group_rows == 1:  # each row's scales have a line, which each wave fetches anew
        second += LINE_BYTES / scale_batch * (1 if b.scales.fill else b.waves[0])
    return first, second


def _waste(operand: Operand) -> float:
    if not operand.lds:
        return 1
    line = (operand.tile_k if operand.k_contiguous else operand.rows) * operand.bits // 8
    return (line + LINE_BYTES - gcd(line, LINE_BYTES)) / line
