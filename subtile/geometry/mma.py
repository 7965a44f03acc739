"""Which instruction multiplies a solution's tiles, and which lane holds which element for it.

A *step* is the unit of K that a wave reads at once. It is one instruction's K, or that of up to four narrow
instructions, so that a lane reads 16 bytes. The narrow ones then see K in another order, which is harmless
because both inputs do. Without matrix instructions a wave is 8x8 lanes that each multiply one pair.
"""

from functools import cache
from typing import NamedTuple

from subtile.base.rounding import round_up
from subtile.contract.solution import Solution, spell
from subtile.geometry.arithmetic import Index, power_of_two_factor
from subtile.geometry.infeasible import Infeasible
from subtile.target import ELEMENTS, TARGETS, MatrixOp, matrix_ops

LANE_BYTES = 16  # the widest access that a lane can make
VALU_SIDE = 8
VALU_SHAPE = (VALU_SIDE, VALU_SIDE, 1)


class Lanes(NamedTuple):
    """One input's step: each lane holds `runs` runs of `run` elements along K, of one row."""

    rows: int
    lanes_per_row: int  # consecutive lanes that hold the same row
    groups: int  # lane groups that hold different K
    run: int
    runs: int
    register_bits: int  # per element; the vector ALU widens everything to 32

    def row(self, lane: Index) -> Index:
        return lane // self.lanes_per_row % self.rows

    def k(self, lane: Index, run_index: int = 0) -> Index:
        """Where one of the lane's runs starts within the step."""
        return (run_index * self.groups + lane // self.rows % self.groups) * self.run

    @property
    def step_k(self) -> int:
        return self.runs * self.groups * self.run

    @property
    def registers(self) -> int:
        return self.runs * self.run * self.register_bits // 32


class Mma(NamedTuple):
    op: MatrixOp | None  # None on the vector ALU
    shape: tuple[int, int, int]
    depth: int  # instructions in a step
    swapped: bool  # B is the instruction's first input, so the result is transposed
    a: Lanes
    b: Lanes

    @property
    def cycles(self) -> int:
        return 4 * (self.op.passes if self.op else 1)

    @property
    def result_registers(self) -> int:
        if self.op is None:
            return 1
        return 16 if self.op.side == 32 else 4

    @property
    def splits_k_over_lanes(self) -> bool:
        """The 16 blocks lie along K, so their results are summed across lanes at the end."""
        return self.shape[:2] == (4, 4)

    def result_lane(self, lane: Index) -> tuple[Index, Index]:
        """The row and column of a lane's first result."""
        if self.op is None:
            return self.a.row(lane), self.b.row(lane)
        side, (m, n, _) = self.op.side, self.shape
        group = 4 * (lane // side)
        if side > 4:
            return self._oriented(group, lane % side)
        row, column = self._oriented(0, lane % side)
        return row + group % m, column + group % n

    def result_register(self, index: int) -> tuple[int, int]:
        """How far the result in a register lies from the lane's first."""
        return self._oriented(8 * (index // 4) + index % 4, 0)

    def _oriented(self, first: Index, second: Index) -> tuple[Index, Index]:
        return (second, first) if self.swapped else (first, second)


def choose_mma(solution: Solution) -> Mma:
    if solution.mfma == "none":
        return _vector_alu(solution)
    ops = matrix_ops(solution.target, solution.a, solution.b)
    if not ops:
        rule = f"{solution.target} has no instruction that multiplies {solution.a} by {solution.b}"
        raise Infeasible("b", rule, solution.a)
    if solution.mfma is not None:
        named = tuple(op for op in ops if op.shape == solution.mfma)
        if not named:
            shapes = [spell(op.shape) for op in ops]
            nearest = min(ops, key=lambda op: _distance(op.shape, solution.mfma))
            rule = f"{solution.target} multiplies these types as {', '.join(shapes)}"
            raise Infeasible("mfma", rule, spell(nearest.shape))
        ops = named
    # A 4x4 instruction runs at a fraction of the rate, so only a tile that asks for one gets it unasked.
    skinny = solution.mfma is not None or min(solution.tile[:2]) < 16
    for op in ops:
        if (skinny or op.side > 4) and _divides(op.shape, solution):
            bits = ELEMENTS[solution.a].bits, ELEMENTS[solution.b].bits
            wave_size = TARGETS[solution.target].wave_size
            return _matrix_unit(op, bits, solution.tile[2], solution.source_swap, wave_size)
    raise _misfit(ops[0].shape, solution)


@cache
def _matrix_unit(op: MatrixOp, bits: tuple[int, int], tile_k: int, swapped: bool, wave_size: int) -> Mma:
    groups = wave_size // max(op.m, op.n)
    elements = op.k // groups
    depth = power_of_two_factor(tile_k // op.k, max(1, 8 * LANE_BYTES // (elements * max(bits))))

    def lanes(rows: int, bits: int) -> Lanes:
        # An 8-bit input of f8f6f4 is two runs, half of K apart. With scales or a narrower partner it shows.
        runs = 2 if op.names_formats and bits == 8 else 1
        return Lanes(rows, 1, groups, depth * elements // runs, runs, bits)

    return Mma(op, op.shape, depth, swapped, lanes(op.m, bits[0]), lanes(op.n, bits[1]))


def _vector_alu(solution: Solution) -> Mma:
    first, second = ELEMENTS[solution.a], ELEMENTS[solution.b]
    if first.block_scaled or second.block_scaled or "xf32" in (solution.a, solution.b):
        raise Infeasible("mfma", "MX types and xf32 exist only in matrix instructions")
    if not matrix_ops(solution.target, solution.a, solution.b):
        raise Infeasible("b", f"{solution.a} cannot be multiplied by {solution.b}", solution.a)
    for key in ("tiled_b", "source_swap"):
        if getattr(solution, key):
            raise Infeasible(key, "it applies to matrix instructions, not to `mfma: none`", "false")
    whole_dwords = (VALU_SIDE, VALU_SIDE, 32 // first.bits)
    if not _divides(whole_dwords, solution):
        raise _misfit(whole_dwords, solution)
    run = power_of_two_factor(solution.tile[2], 4)
    a, b = (Lanes(VALU_SIDE, lanes_per_row, 1, run, 1, 32) for lanes_per_row in (1, VALU_SIDE))
    return Mma(None, VALU_SHAPE, run, False, a, b)


def _granule(shape: tuple[int, int, int], solution: Solution) -> tuple[int, int, int]:
    return shape[0] * solution.waves[0], shape[1] * solution.waves[1], shape[2]


def _divides(shape: tuple[int, int, int], solution: Solution) -> bool:
    return all(size % unit == 0 for size, unit in zip(solution.tile, _granule(shape, solution), strict=True))


def _misfit(shape: tuple[int, int, int], solution: Solution) -> Infeasible:
    granule = _granule(shape, solution)
    nearest = tuple(
        round_up(max(1, size - unit // 2), unit) for size, unit in zip(solution.tile, granule, strict=True)
    )
    rule = (
        f"the tile must be a multiple of {spell(granule)}, "
        f"the instruction shape {spell(shape)} times the waves {spell(solution.waves)}"
    )
    return Infeasible("tile", rule, spell(nearest))


def _distance(shape: tuple[int, int, int], wanted: object) -> int:
    assert isinstance(wanted, tuple)
    return sum(abs(have - want) for have, want in zip(shape, wanted, strict=True))
