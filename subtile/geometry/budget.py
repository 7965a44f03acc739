"""Where everything lives in the vector registers, in closed form.

The main loop, the guarded loop and the epilogue run one after another, so they share the low registers.
Above them lie the addresses that both loops use, and above those any accumulators that AGPRs cannot hold.
"""

from typing import NamedTuple

from subtile.base.rounding import ceil_div, round_up
from subtile.contract.solution import Solution
from subtile.geometry.global_read import GlobalRead
from subtile.geometry.operand import LdsRoute, Operand
from subtile.geometry.output import Output
from subtile.geometry.pipeline import Fill, Pipeline

FIRST_FREE = 8  # v0 keeps the thread's id, and v1 to v7 are temporaries
DS_REACH = 65536  # bytes that one base register reaches
GUARDED_RING = 4  # fragments of the longer operand that the guarded loop reads ahead
LEAST_STAGING = 8
EPILOGUE_ADDRESSES = 8

Pair = tuple[int, int]  # first registers for A and for B


class _Cursor:
    def __init__(self, first: int) -> None:
        self.next = first

    def take(self, count: int) -> int:
        first = self.next
        self.next += round_up(count, 2)
        return first

    def pair(self, counts: list[int]) -> Pair:
        return self.take(counts[0]), self.take(counts[1])


class LoopRegisters(NamedTuple):
    fragments: Pair
    scales: Pair
    permuting: int
    staging: Pair
    load_offsets: Pair
    write_bases: Pair
    end: int


class GuardedRegisters(NamedTuple):
    fragments: Pair
    streaming: int  # the axis of the operand whose fragments take turns in a few registers
    slots: Pair  # how many fragments of each operand have registers
    scales: Pair
    permuting: int
    staging: int
    end: int


class SharedRegisters(NamedTuple):
    read_bases: Pair
    direct_offsets: Pair
    scale_offsets: Pair
    unit_scale: int
    end: int


class EpilogueRegisters(NamedTuple):
    values: int
    incoming: int  # C, or partial sums
    bias: int
    row_scales: int
    addresses: int
    end: int


def windows(fill: GlobalRead, buffers: int) -> int:
    """Base registers needed to reach all of an operand's buffers."""
    return ceil_div(buffers * fill.image.size, DS_REACH)


def staging_registers(route: LdsRoute) -> int:
    return route.fill.load_count * route.fill.chunk // 4


def loop_registers(operands: tuple[Operand, Operand], pipeline: Pipeline, tight: bool) -> LoopRegisters:
    """If `tight`, A's fragments take over the temporaries, of which our own loop needs only v1."""

    def fragments(operand: Operand) -> int:
        if operand.tiled:
            return pipeline.direct_sets * operand.tiled.registers
        return pipeline.sets * operand.steps // pipeline.stages * operand.tiles * operand.lanes.registers

    first = 2 if tight and fragments(operands[0]) >= FIRST_FREE else FIRST_FREE
    cursor, routes = _Cursor(first), [operand.lds for operand in operands]
    staged = pipeline.fill is Fill.THROUGH_REGISTERS
    return LoopRegisters(
        cursor.pair([fragments(operand) for operand in operands]),
        cursor.pair([pipeline.direct_sets * x.scales.registers if x.scales else 0 for x in operands]),
        cursor.take(max(route.read.temporaries for route in routes if route)),
        cursor.pair([staging_registers(route) if route and staged else 0 for route in routes]),
        cursor.pair([route.fill.load_count if route else 0 for route in routes]),
        cursor.pair([windows(route.fill, pipeline.buffers) if route and staged else 0 for route in routes]),
        cursor.next,
    )


def guarded_registers(operands: tuple[Operand, Operand], room: int) -> GuardedRegisters:
    """One operand's step stays in registers while the other streams past. Staging gets up to `room`."""
    a, b = operands
    streams = a if b.tiled or a.tiles * a.lanes.registers > b.tiles * b.lanes.registers else b
    assert streams.lds
    ring = min(streams.tiles, max(GUARDED_RING * 4 // max(4, streams.lanes.registers), streams.lds.read.unit))
    slots = [ring if operand is streams else operand.tiles for operand in operands]
    cursor, routes = _Cursor(FIRST_FREE), [operand.lds for operand in operands if operand.lds]
    fragments = cursor.pair(
        [
            x.tiled.registers if x.tiled else n * x.lanes.registers
            for x, n in zip(operands, slots, strict=True)
        ]
    )
    scales = cursor.pair([operand.scales.registers if operand.scales else 0 for operand in operands])
    permuting = cursor.take(max(route.read.temporaries for route in routes))
    whole_tile = sum(round_up(staging_registers(route), 2) for route in routes)
    staging = cursor.take(min(whole_tile, max(LEAST_STAGING, (room - cursor.next) // 2 * 2)))
    return GuardedRegisters(
        fragments, streams.axis, (slots[0], slots[1]), scales, permuting, staging, cursor.next
    )


def shared_registers(operands: tuple[Operand, Operand], buffers: int, first: int) -> SharedRegisters:
    cursor = _Cursor(first)
    return SharedRegisters(
        cursor.pair(
            [len(x.lds.bases.registers) * windows(x.lds.fill, buffers) if x.lds else 0 for x in operands]
        ),
        cursor.pair([operand.tiled.row_offsets if operand.tiled else 0 for operand in operands]),
        cursor.pair([operand.scales.row_offsets if operand.scales else 0 for operand in operands]),
        cursor.take(sum(operand.scales is not None for operand in operands) % 2),
        cursor.next,
    )


def epilogue_registers(solution: Solution, output: Output) -> EpilogueRegisters:
    cursor = _Cursor(FIRST_FREE)
    addresses = cursor.take(EPILOGUE_ADDRESSES)
    return EpilogueRegisters(
        cursor.take(output.values),
        cursor.take(output.values),
        cursor.take(output.values if solution.bias != "none" else 0),
        cursor.take(output.values if solution.scale == "vector" else 0),
        addresses,
        cursor.next,
    )
