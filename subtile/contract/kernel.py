"""What the rest of the system needs to know of a kernel, without its geometry or its code.

`subtile.geometry` states these once. The index stores them; runtime, verifier and export read them.
"""

from collections.abc import Iterable
from typing import NamedTuple

from subtile.contract.keys import Shape
from subtile.contract.solution import Solution
from subtile.target import ELEMENTS

OFFSET_LIMIT = 1 << 31  # bytes that one buffer descriptor reaches; higher offsets switch a lane off
INDEXED_LEAD = 1 << 12  # bytes of that reach which lie before a matrix whose rows are gathered
SIZE_LIMIT = (1 << 31) - (1 << 16)  # M, N and K stay below this, so rounding up to tiles cannot overflow
STRIDED_MX_K_LIMIT = 1 << 23  # keeps the scales of any tile within one descriptor, where no `ld` bounds K
WORK_ITEM_LIMIT = 1 << 32  # a launch has fewer work-items than this
MOST_COMPUTE_UNITS = 4096

# A size that a spec's `prefer_for` names: M, N, K, and then the compute units if the spec gives them.
Preference = Shape | tuple[int, int, int, int]


class Limits(NamedTuple):
    """A kernel is correct when K is a multiple of `k_multiple`, M one of `m_multiple`, the constants above
    hold, and each operand has `span * leading dimension * bytes per element < OFFSET_LIMIT`.
    """

    k_multiple: int
    span_a: int
    span_b: int
    span_d: int  # of every matrix shaped like D
    m_multiple: int = 1


class Resources(NamedTuple):
    threads: int
    vgprs: int
    agprs: int
    lds_bytes: int
    occupancy: int  # workgroups that fit one compute unit


class Tiling(NamedTuple):
    """The order of a pre-tiled A or B, with zeros in all padding. In elements, slowest axis first:

        [M or N / rows] [K / (groups * run)] [groups] [rows] [run]

    Its leading dimension is K rounded up to a multiple of `groups * run`, whatever the argument says.
    """

    rows: int
    groups: int
    run: int


class IterationTime(NamedTuple):
    """What one workgroup asks of its compute unit for one tile of K, by the cycle model's rules."""

    matrix: float  # cycles of multiplying, as a mean over the SIMDs
    rescaling: float  # cycles in which the vector ALU works on the sums, likewise
    shared: float  # cycles that it takes from other workgroups, on the busiest resource but memory
    alone: float  # cycles if it has the compute unit to itself, waiting only for loads that it cannot overlap
    fetched_a: float  # bytes of cache lines, for each of the tile's rows of A
    fetched_b: float
    stored_a: float  # bytes of such a row itself, with its scales
    stored_b: float
    ahead: float  # tiles of K whose loads are in flight


class TileTime(NamedTuple):
    """What one workgroup takes for an output tile besides its K iterations, by the cycle model's rules."""

    prologue: float  # cycles until its first multiply, if its loads hit the cache
    epilogue: float  # cycles after its last, for a call that uses no operation
    per_result: float  # cycles that one more instruction on each result adds
    chains: int = 0  # 1 if a workgroup's next whole tile needs no prologue


class KernelInfo(NamedTuple):
    solution: Solution
    limits: Limits
    resources: Resources
    instruction: Shape  # the MFMA's shape, or the block that a wave's vector ALU covers
    instruction_cycles: int
    pipeline_depth: int  # tiles of K that pass before the loop is in its steady state
    unroll: int  # tiles of K in one pass of the loop
    tiling_b: Tiling | None
    workspace_per_tile: int  # bytes of partial sums for one output tile; 0 if its schedule stores none
    serves_hipblaslt: bool = False  # its ABI is hipBLASLt's. Format 1 began without that, so it may be absent
    iteration: IterationTime | None = None  # None in older releases' libraries
    tiling_a: Tiling | None = None
    argument_bytes: int = 0  # that a kernel with its own arguments declares
    tile_time: TileTime | None = None  # None in older releases' libraries

    def tiling(self, operand: str) -> Tiling | None:
        """Give the tiling of operand "a" or "b"."""
        return self.tiling_a if operand == "a" else self.tiling_b


def largest_ld(span: int, element: str) -> int:
    return (OFFSET_LIMIT * 8 - 1) // (span * ELEMENTS[element].bits)


def sizes_preferred_on(compute_units: int, preferences: Iterable[Preference]) -> list[Shape]:
    return sorted({size[:3] for size in preferences if size[3:] in ((), (compute_units,))})
