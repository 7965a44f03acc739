"""One problem that a kernel is checked on, and the blocks of D that are checked."""

from itertools import pairwise
from math import ceil
from typing import Literal, NamedTuple

from subtile.base.rounding import round_up
from subtile.contract.abi import HIPBLASLT, NATIVE
from subtile.contract.epilogue import Epilogue
from subtile.contract.kernel import KernelInfo
from subtile.contract.launch import launch_plan
from subtile.contract.schedules import Sharing
from subtile.contract.schedules.problems import RecordKind
from subtile.runtime.problem import output_tiles
from subtile.target import INTEGER_OUTPUTS

SPARSE_BYTES = 1 << 35  # the address range of one operand of a huge problem
_MOST_KINDS = 16

# dense: no padding. wide: rows padded and aligned to 16 bytes. word: to 4 bytes and not to 8.
# odd: an odd leading dimension. staggered: aligned rows, but an odd batch stride, or alone an odd start.
# skewed: all of those. far: leading dimension and batch stride at their limits.
Spacing = Literal["dense", "wide", "word", "odd", "staggered", "skewed", "far"]

# small: integers whose sums are exact. normal: a normal distribution, or any integer of the type.
# all-bits: exact sums that fill an accumulator. range-a, range-b: that operand and the epilogue's arrays
# span their types, and the other operand picks one product for each result.
ValueKind = Literal["small", "normal", "all-bits", "range-a", "range-b"]
_STRIP = 1 << 17  # elements. Strips start at multiples of 4 columns, and so on a byte of any B
_LEAST_COLUMNS = 128  # with fewer, the reference's multiply would wait for memory


class Case(NamedTuple):
    name: str
    m: int
    n: int
    k: int
    batch: int = 1
    alpha: float = 1
    beta: float = 0
    spacing_a: Spacing = "wide"
    spacing_b: Spacing = "wide"
    spacing_d: Spacing = "wide"
    c: Literal["apart", "same", "null"] = "apart"  # with beta = 0, a C that exists is all NaN
    in_place: str = ""  # an operation's matrix that is D itself
    broadcast: str = ""  # the operands that have one matrix for the whole batch
    epilogue: tuple[str, ...] | None = None  # the arrays that are given, and "activation". None is all
    variant: int = 0  # which of its kinds a kernel is asked for, where it reads them at run time
    values: ValueKind = "small"
    specials: int = 0  # one input in so many is NaN or infinite
    nan_first: bool = False  # every sum starts with a NaN, which each later instruction must keep
    last_row_alone: bool = False  # the other rows of A are 0
    exponent: int = 0  # of a power of two that scales what the epilogue adds, but for C
    seed: int = 0
    corners: bool = False  # only the first and last tiles are run, over sparse memory
    reach: float = 1  # the share of their limits that A's and B's far leading dimensions take
    one_launch: bool = False  # split-K as hipBLASLt launches it
    passing: Literal["", "halves", "offsets", "strided"] = ""  # of the arguments, by another host
    sharing: Sharing | None = None  # for Stream-K, in place of the host's choice
    members: tuple["Case", ...] = ()  # problems that one launch computes in place of this one
    records: RecordKind = RecordKind.NONE  # of the members
    order: str = "ascending"  # in which workgroups start
    resident: int | None = None  # the most that run at once
    preload: bool = True  # False is firmware that preloads no arguments
    offsets: tuple[int, ...] = ()  # where each expert's columns end
    indices: Literal["none", "shuffled", "wild"] = "none"  # that gather and scatter those

    @property
    def is_ranged(self) -> bool:
        return self.values in ("range-a", "range-b")

    def spaced(self, spacing: Spacing) -> "Case":
        """Give A, B and D the same spacing."""
        return self._replace(spacing_a=spacing, spacing_b=spacing, spacing_d=spacing)

    def has(self, name: str) -> bool:
        return self.epilogue is None or name in self.epilogue

    def __str__(self) -> str:
        size = f"{self.m}x{self.n}x{self.k}, batch {self.batch}"
        return f"{self.name} ({size}, alpha {self.alpha:g}, beta {self.beta:g})"


def fitted(info: KernelInfo, case: Case) -> Case:
    case = case._replace(m=round_up(case.m, info.limits.m_multiple))
    if info.solution.epilogue.gate:
        return case._replace(beta=0, c="null")
    if info.solution.problem.d in INTEGER_OUTPUTS:
        return case._replace(alpha=_whole(case.alpha), beta=_whole(case.beta))
    return case


def _whole(value: float) -> int:
    return ceil(abs(value)) * (-1 if value < 0 else 1)


def skips_tiles(info: KernelInfo, case: Case) -> bool:
    return case.corners and output_tiles(info, case.m, case.n, case.batch) > 1


def generated_epilogue(info: KernelInfo) -> Epilogue:
    """Give the epilogue that the kernel's code holds, which its ABI may have widened."""
    return (HIPBLASLT if info.serves_hipblaslt else NATIVE).generated(info.solution.epilogue)


def run_time_kinds(info: KernelInfo) -> int:
    """Count the turns that it takes to try every value of each `any`."""
    epilogue = generated_epilogue(info)
    settled = (epilogue.settled(info.solution.problem.d, turn) for turn in range(_MOST_KINDS))
    return max(len(set(values)) for values in zip(*settled, strict=True))


def k_for(info: KernelInfo, iterations: int, tail: int = 0) -> int:
    """Find the K that gives each split so many whole iterations, and leaves about `tail` over."""
    depth = info.solution.tuning.tile[2] * launch_plan(info).grid.parts
    return iterations * depth + round_up(tail, info.limits.k_multiple)


class Window(NamedTuple):
    batches: range
    rows: range
    columns: range

    @property
    def start(self) -> tuple[int, int, int]:
        return self.batches.start, self.columns.start, self.rows.start

    @property
    def shape(self) -> tuple[int, int, int]:
        """Give the shape in D's order in memory, like `start`."""
        return len(self.batches), len(self.columns), len(self.rows)

    def halves(self, count: int, m: int) -> list[range]:
        """List the window's rows in each half of a gated product."""
        return [range(self.rows.start + half * m, self.rows.stop + half * m) for half in range(count)]


def windows(case: Case, tile: tuple[int, int], *, whole: bool) -> list[Window]:
    """Choose the blocks. Unless it must be `whole`, a large D is cut into strips that fit a CPU's cache."""
    sizes, steps = (case.batch, case.m, case.n), (1, *tile)
    if case.offsets and not (case.corners and case.batch == 1):
        return [Window(range(expert, expert + 1), range(case.m), own) for expert, own in stretches(case)]
    if not case.corners:
        width = case.n if whole else max(_STRIP // (case.batch * case.m) // 4 * 4, _LEAST_COLUMNS)
        strips = (range(start, min(start + width, case.n)) for start in range(0, case.n, width))
        return [Window(range(case.batch), range(case.m), columns) for columns in strips]
    first = Window(*(range(min(size, step)) for size, step in zip(sizes, steps, strict=True)))
    last = Window(*(range((size - 1) // step * step, size) for size, step in zip(sizes, steps, strict=True)))
    return list(dict.fromkeys([first, last]))


def stretches(case: Case) -> list[tuple[int, range]]:
    """List the experts that have columns, with those. Wild indices give no result that could be checked."""
    columns = (range(*ends) for ends in pairwise((0, *case.offsets)))
    return [] if case.indices == "wild" else [(expert, own) for expert, own in enumerate(columns) if own]
