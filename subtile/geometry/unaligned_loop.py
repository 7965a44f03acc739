"""The unaligned loop: the main loop again, through registers, for lines that loads to LDS cannot take.

Misaligned lines cost memory more. A row of 128 bytes lies in two cache lines, and the next tile of K fetches
the second again. So where registers allow, a row's loads for two tiles are paired, and fetch three lines for
four. A and B take turns at that, which keeps the traffic even.
"""

from collections.abc import Iterator
from typing import NamedTuple

from subtile.geometry import budget
from subtile.geometry.global_read import CACHE_LINE
from subtile.geometry.operand import Operand
from subtile.geometry.pipeline import MEMORY_CYCLES, Pipeline, buffer_bytes
from subtile.geometry.register_map import UNALIGNED_LOOP, RegisterMap
from subtile.target import Target
from subtile.target.copy import THROUGH_REGISTERS


class UnalignedLoop(NamedTuple):
    pipeline: Pipeline
    registers: budget.LoopRegisters


def needs_unaligned_loop(
    target: Target, main: Pipeline, operands: tuple[Operand, Operand], iteration_cycles: int
) -> bool:
    """Choose it only for compute-bound tiles at occupancy 1. For the others, the tail loop will do."""
    is_alone = 2 * main.buffers * buffer_bytes(*operands) > target.lds_bytes
    any_length = not any(operand.decoding.scale_k for operand in operands)  # whole blocks are aligned
    return main.alignment > 1 and iteration_cycles >= MEMORY_CYCLES and is_alone and any_length


def plan_unaligned_loop(
    registers: RegisterMap, main: Pipeline, operands: tuple[Operand, Operand], room: int
) -> UnalignedLoop | None:
    """Find the best pipeline that fits below register `room`, and add its registers to the map."""
    for pipeline in _pipelines(main, operands):
        if budget.loop_registers(registers.copy(), operands, pipeline, False, UNALIGNED_LOOP).end <= room:
            placed = budget.loop_registers(registers, operands, pipeline, False, UNALIGNED_LOOP)
            return UnalignedLoop(pipeline, placed)
    return None


def _pipelines(main: Pipeline, operands: tuple[Operand, Operand]) -> Iterator[Pipeline]:
    staged = [main._replace(copy=THROUGH_REGISTERS, register_buffers=n) for n in (main.register_buffers, 1)]
    short_rows = all(x.lds and x.k_contiguous and x.tile_k * x.bits <= 8 * CACHE_LINE for x in operands)
    if short_rows and main.direct_buffers == 1 and main.unroll % 2 == 0:
        yield from (each._replace(staging_buffers=2, pairs_loads=True) for each in staged)
    yield from staged
