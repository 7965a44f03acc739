"""What the loops keep in vector registers.

The main loop, the tail loop and the epilogue run one after another, so they share the low registers.
Above them lie the addresses that both loops use, and above those any accumulators that AGPRs cannot hold.
Where VGPRs have banks, those addresses and the decoders' registers come first, and so are in the lowest.
"""

from collections.abc import Callable
from typing import NamedTuple

from subtile.base.rounding import ceil_div, round_up
from subtile.geometry.global_read import GlobalRead
from subtile.geometry.operand import Operand
from subtile.geometry.pipeline import Pipeline
from subtile.geometry.register_map import ALWAYS, EPILOGUE, LOOPS, MAIN_LOOP, TAIL_LOOP, RegisterMap
from subtile.target import Arch

FIRST_FREE = 8  # v0 keeps the thread's id, and v1 to v7 are temporaries
DS_REACH = 65536  # bytes that one base register reaches
TAIL_RING = 4  # fragments of the longer operand that the tail loop reads ahead
LEAST_STAGING = 8

Pair = tuple[int, int]  # first registers for A and for B


class LoopRegisters(NamedTuple):
    fragments: Pair
    scales: Pair
    scratch: Pair
    permuting: int
    staging: Pair
    load_offsets: Pair
    write_bases: Pair
    end: int


class TailRegisters(NamedTuple):
    fragments: Pair
    streaming: int  # the axis of the operand whose fragments take turns in a few registers
    slots: Pair  # how many fragments of each operand have registers
    scales: Pair
    scratch: Pair
    permuting: int
    staging: int
    staging_count: int
    end: int


class SharedRegisters(NamedTuple):
    read_bases: Pair
    direct_offsets: Pair
    scale_offsets: Pair
    constants: Pair
    end: int


def windows(fill: GlobalRead, buffers: int) -> int:
    """Count the base registers that reach all of an operand's buffers."""
    return ceil_div(buffers * fill.image.size, DS_REACH)


def staging_registers(fill: GlobalRead) -> int:
    return fill.load_count * fill.chunk // 4


def fixed_registers() -> RegisterMap:
    """Place the registers of every kernel. The main loop's temporaries are decided with that loop."""
    registers = RegisterMap("v")
    registers.place("thread", 0, 1, ALWAYS)
    registers.place("address_temp", 1, 1, ALWAYS)
    registers.place("temp", 2, FIRST_FREE - 2, TAIL_LOOP | EPILOGUE)
    return registers


def loop_registers(
    registers: RegisterMap,
    operands: tuple[Operand, Operand],
    pipeline: Pipeline,
    tight: bool,
    phase: int = MAIN_LOOP,
) -> LoopRegisters:
    """Place a main loop's registers. If `tight`, A's fragments take over all temporaries but v1."""
    prefix = "" if phase == MAIN_LOOP else "unaligned_"

    def fragments(operand: Operand) -> int:
        if operand.direct:
            return pipeline.direct_buffers * operand.direct.registers
        steps = pipeline.register_buffers * operand.steps // pipeline.k_blocks
        return steps * operand.tiles * operand.lanes.registers

    def pair(name: str, counts: list[int]) -> Pair:
        return _pair(registers, prefix + name, counts, phase)

    def for_copy(name: str, wanted: bool, count: Callable[[GlobalRead], int]) -> Pair:
        return pair(name, [sum(map(count, x.fills)) if wanted else 0 for x in operands])

    if not tight or fragments(operands[0]) < FIRST_FREE:
        registers.place(f"{prefix}temp", 2, FIRST_FREE - 2, phase)
    counts = {
        "fragments": [fragments(operand) for operand in operands],
        "scales": [pipeline.direct_buffers * x.scales.registers if x.scales else 0 for x in operands],
        "decoding": [operand.scratch for operand in operands],
    }
    copy = pipeline.copy
    return LoopRegisters(
        *_inputs(registers, prefix, counts, phase, operands[0].arch),
        registers.take(f"{prefix}permuting", _permuting(operands), phase),
        for_copy("staging", pipeline.staged, lambda fill: pipeline.staging_buffers * staging_registers(fill)),
        for_copy("load_offsets", bool(copy and not copy.by_descriptor), lambda fill: fill.load_count),
        for_copy("write_bases", bool(copy and copy.lds_addresses), lambda x: windows(x, pipeline.buffers)),
        registers.end(phase),
    )


def tail_registers(registers: RegisterMap, operands: tuple[Operand, Operand], room: int) -> TailRegisters:
    """Place one operand's whole step, a ring for the other to stream through, and staging up to `room`."""
    a, b = operands
    streams = max((b, a), key=_gain_by_streaming)
    ring = min(streams.tiles, max(TAIL_RING * 4 // max(4, streams.lanes.registers), streams.unit))
    slots = [ring if operand is streams else operand.tiles for operand in operands]
    routes = [operand.lds for operand in operands if operand.lds and not operand.lds.by_descriptor]
    counts = {
        "fragments": [
            x.direct.registers if x.direct else n * x.lanes.registers
            for x, n in zip(operands, slots, strict=True)
        ],
        "scales": [operand.scales.registers if operand.scales else 0 for operand in operands],
        "decoding": [operand.scratch for operand in operands],
    }
    fragments, scales, scratch = _inputs(registers, "tail_", counts, TAIL_LOOP, a.arch)
    permuting = registers.take("tail_permuting", _permuting(operands), TAIL_LOOP)
    whole_tile = sum(round_up(staging_registers(route.fill), 2) for route in routes)
    spare = max(LEAST_STAGING, (room - registers.end(TAIL_LOOP)) // 2 * 2)
    patching = max(x.direct.chunk_elements if x.direct and not x.tiled else 0 for x in operands)
    staging_count = max(min(whole_tile, spare), patching)
    staging = registers.take("tail_staging", staging_count, TAIL_LOOP)
    streaming, end = (streams.axis, (slots[0], slots[1])), registers.end(TAIL_LOOP)
    return TailRegisters(fragments, *streaming, scales, scratch, permuting, staging, staging_count, end)


def shared_registers(
    registers: RegisterMap, operands: tuple[Operand, Operand], buffers: int
) -> SharedRegisters:
    bases = [len(x.lds.bases.registers) * windows(x.lds.fill, buffers) if x.lds else 0 for x in operands]
    return SharedRegisters(
        _pair(registers, "read_bases", bases, LOOPS),
        _pair(
            registers, "direct_offsets", [x.direct.row_offsets if x.direct else 0 for x in operands], LOOPS
        ),
        _pair(registers, "scale_offsets", [x.scales.row_offsets if x.scales else 0 for x in operands], LOOPS),
        _pair(registers, "constants", [operand.decoding.constants for operand in operands], LOOPS),
        registers.end(LOOPS),
    )


def _gain_by_streaming(operand: Operand) -> tuple[bool, int]:
    """Rank an operand for streaming. One that stays is converted again for each tile that passes."""
    return (operand.decoding.converts, operand.tiles * operand.lanes.registers) if operand.lds else (False, 0)


def _permuting(operands: tuple[Operand, Operand]) -> int:
    return max(operand.lds.read.temporaries if operand.lds else 0 for operand in operands)


def _inputs(
    registers: RegisterMap, prefix: str, counts: dict[str, list[int]], phase: int, arch: Arch
) -> tuple[Pair, Pair, Pair]:
    """Place the fragments, scales and decoders' registers. With banks, the last go lowest."""
    order = reversed(counts) if arch.has_banks else counts
    placed = {name: _pair(registers, prefix + name, counts[name], phase) for name in order}
    return placed["fragments"], placed["scales"], placed["decoding"]


def _pair(registers: RegisterMap, name: str, counts: list[int], phases: int) -> Pair:
    return registers.take(f"{name}_a", counts[0], phases), registers.take(f"{name}_b", counts[1], phases)
