"""The ways in which a kernel's main loop can overlap loading with multiplying, best first."""

from collections.abc import Iterator
from itertools import product
from math import gcd, lcm
from typing import NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.solution import Solution
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.target import TARGETS
from subtile.target.copy import CopyAtom
from subtile.target.timing import LINE_BYTES

MAX_LDS_BUFFERS = 4
MEMORY_CYCLES = 1024  # multiplying that should lie between a load and its use
LDS_CYCLES = 128
MOST_DIRECT_BUFFERS = 4
BYTES_IN_FLIGHT = 32768  # of one workgroup: as many as keep a compute unit's vector cache full


class Pipeline(NamedTuple):
    """A *K iteration* multiplies one tile of K, in *k-blocks* of one or more steps."""

    copy: CopyAtom | None  # None if both operands skip LDS
    buffers: int  # tiles in LDS
    k_blocks: int
    register_buffers: int  # k-blocks whose fragments have registers at once
    direct_buffers: int  # tiles whose direct reads have registers at once
    direct_batch: int = 1  # tiles whose direct reads of a row follow one another, as they share a cache line
    staging_buffers: int = 1  # tiles that are on their way to LDS through registers
    pairs_loads: bool = False  # a line's loads for two tiles follow one another, and share a cache line

    @property
    def unroll(self) -> int:
        """Iterations after which every buffer and register is back in its first role."""
        registers = self.register_buffers // gcd(self.register_buffers, self.k_blocks)
        return lcm(self.buffers, registers, self.direct_buffers, self.staging_buffers)

    @property
    def depth(self) -> int:
        return self.buffers + self.staging_buffers * self.staged if self.copy else self.direct_buffers

    @property
    def staged(self) -> bool:
        return self.copy is not None and self.copy.staged

    @property
    def alignment(self) -> int:
        return self.copy.alignment if self.copy else 1

    @property
    def has_spare_buffer(self) -> bool:
        """Say whether the barrier that publishes a tile can also free the one before it."""
        return self.copy is not None and self.buffers > self.copy.least_buffers


def iteration_multiplies(mma: Mma, a: Operand, b: Operand) -> int:
    return a.tiles * b.tiles * a.steps * mma.depth


def buffer_bytes(a: Operand, b: Operand) -> int:
    return sum(fill.image.size for fill in a.fills + b.fills)


def pipelines(solution: Solution, mma: Mma, a: Operand, b: Operand) -> Iterator[Pipeline]:
    """List the pipelines that fit LDS. Registers are the budget's concern."""
    target = TARGETS[solution.target]
    routes = [operand.lds for operand in (a, b) if operand.lds]
    if not routes:
        yield from _without_lds(solution, a, b)
        return
    copies = (each for each in target.copies if each.by_descriptor == routes[0].by_descriptor)
    copy = next(each for each in copies if all(x.fill.loaded >= each.least_chunk for x in routes))
    iteration_cycles = iteration_multiplies(mma, a, b) * mma.cycles
    k_blocks = a.steps // lcm(*(route.local_subtiles.shape[1] for route in routes))
    short_k_blocks = k_blocks % 4 == 0 and iteration_cycles < LDS_CYCLES * k_blocks
    has_direct = any(operand.direct or operand.scales for operand in (a, b))
    in_pairs = _pairs_scales(solution, a, b)
    # A workgroup with waves along K is meant to keep a compute unit's memory busy alone.
    # RDNA has few compute units, so there several workgroups share that work.
    alone = solution.tuning.waves_k > 1 and target.halves == 1
    deepens = alone and copy.staged and _tile_bytes(a) + _tile_bytes(b) < 2 * BYTES_IN_FLIGHT
    for staging_buffers, buffers, register_buffers in product(
        (2, 1) if deepens else (1,),
        _buffer_counts(solution, copy, buffer_bytes(a, b), iteration_cycles),
        (4, 2, 1) if short_k_blocks else (2, 1),
    ):
        if in_pairs and MOST_DIRECT_BUFFERS % buffers == 0:
            yield Pipeline(copy, buffers, k_blocks, register_buffers, MOST_DIRECT_BUFFERS, 2, staging_buffers)
        direct_buffers = max(1 + staging_buffers, buffers) if has_direct else 1
        yield Pipeline(
            copy, buffers, k_blocks, register_buffers, direct_buffers, staging_buffers=staging_buffers
        )


def _pairs_scales(solution: Solution, a: Operand, b: Operand) -> bool:
    """Say whether to load B's scales for two tiles at once.

    Row-major scales use a few bytes of each row's cache line, which an iteration's loads then evict.
    RDNA's two caches have the room, and a staggered K may wrap round within a pair.
    """
    if b.scales is None or b.scales.group_rows > 1 or a.direct or b.direct or solution.tuning.is_staggered:
        return False
    are_many = 4 * b.rows * LINE_BYTES >= _tile_bytes(a) + _tile_bytes(b)
    return are_many and TARGETS[solution.target].halves == 1


def _tile_bytes(operand: Operand) -> int:
    return operand.rows * operand.tile_k * operand.bits // 8


def _without_lds(solution: Solution, a: Operand, b: Operand) -> Iterator[Pipeline]:
    if solution.tuning.lds_buffers is not None:
        raise Infeasible("lds_buffers", "neither operand passes through LDS", "auto")
    tile_bytes = max(_tile_bytes(a), _tile_bytes(b))  # the other may be mostly rows that do not exist
    ahead = max(ceil_div(BYTES_IN_FLIGHT, tile_bytes), 2 if tile_bytes < 2 * BYTES_IN_FLIGHT else 1)
    for direct_buffers in range(min(1 + ahead, MOST_DIRECT_BUFFERS), 1, -1):
        yield Pipeline(None, 1, a.steps, a.steps, direct_buffers)


def _buffer_counts(solution: Solution, copy: CopyAtom, size: int, iteration_cycles: int) -> range:
    capacity = TARGETS[solution.target].lds_bytes
    fitting = min(capacity // size, MAX_LDS_BUFFERS)
    if (pinned := solution.tuning.lds_buffers) is not None:
        if not 1 <= pinned <= max(1, fitting):
            rule = f"there is room for 1 to {max(1, fitting)} buffers of {size} bytes"
            if fitting == MAX_LDS_BUFFERS:
                rule = f"a loop has 1 to {MAX_LDS_BUFFERS} buffers, however much LDS there is"
            raise Infeasible("lds_buffers", rule, str(max(1, fitting)))
        return range(pinned, min(pinned, fitting) + 1)
    # Beyond the least that overlaps anything, buffers are worth having while two workgroups still fit.
    least, wanted = copy.least_buffers, 2 if copy.staged else 2 + MEMORY_CYCLES // (iteration_cycles + 1)
    if copy.by_descriptor:  # a spare buffer saves a barrier, and such targets have LDS to spare
        least, wanted = least + 1, wanted + 1
    return range(min(fitting, max(least, min(wanted, capacity // (2 * size)))), 0, -1)
