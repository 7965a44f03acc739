"""A problem as a kernel sees it, in numbers alone, and the limits that it must meet."""

from collections.abc import Iterator
from typing import NamedTuple

from subtile.base.branchless import Value, maximum
from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.epilogue import EpilogueKeys
from subtile.contract.kernel import INDEXED_LEAD, OFFSET_LIMIT, SIZE_LIMIT, WORK_ITEM_LIMIT, KernelInfo
from subtile.contract.launch import launch_plan
from subtile.contract.schedules import SCHEDULES, Grid, Sizes, TileSchedule
from subtile.contract.solution import ACTIVATIONS, BIAS_TYPES, BLOCK, LAYOUTS, SCALES
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS

CHOICES = {
    "a": tuple(ELEMENTS),
    "b": tuple(ELEMENTS),
    "d": OUTPUT_ELEMENTS,
    "layout": LAYOUTS,
    "bias": ("none", *BIAS_TYPES),
    "activation": ("none", *ACTIVATIONS),
    "scale": ("none", *SCALES, BLOCK),
}
_OVERSIZED = f"a size of {{}} is too large: sizes must be under {SIZE_LIMIT}"


class InvalidArgument(SubtileError, ValueError):
    """The arguments describe no problem at all, whichever kernels the library has."""


class ProblemType(NamedTuple):
    """All of a problem that does not depend on its size, spelt as in a spec."""

    a: str
    b: str
    d: str
    layout: str
    bias: str = "none"
    activation: str = "none"
    scale: str = "none"
    tiled_b: bool = False
    bias_axis: str = "m"
    scale_cd: bool = False
    alpha_vector: bool = False
    aux: str = "none"
    gradient: bool = False
    bias_gradient: str = "none"
    amax: bool = False
    gate: bool = False
    residual: bool = False
    tiled_a: bool = False
    column_scale: bool = False
    grouped: str = "none"
    plain_scales: bool = False
    large_groups: bool = False  # of u4, which more kernels serve

    @classmethod
    def of(cls, a: str, b: str, d: str, layout: str, tiled_b: bool, epilogue: EpilogueKeys) -> "ProblemType":
        return cls(a, b, d, layout, tiled_b=tiled_b, **{key: getattr(epilogue, key) for key in _EPILOGUE})

    @property
    def epilogue(self) -> EpilogueKeys:
        return EpilogueKeys(**{key: getattr(self, key) for key in _EPILOGUE})


_EPILOGUE = [key for key in EpilogueKeys._fields if key != "own_arguments"]  # an operation runs only by name


class Problem(NamedTuple):
    kind: ProblemType
    m: int
    n: int
    k: int
    batch: int
    ld_a: int
    ld_b: int
    ld_d: int  # the larger of C's and D's
    rows_of_b: int = 0  # that indices may name, where a kernel gathers them

    @classmethod
    def dense(cls, kind: ProblemType, m: int, n: int, k: int, batch: int = 1) -> "Problem":
        ld_a = k if kind.layout[0] == "T" else m * kind.epilogue.halves
        ld_b = k if kind.layout[1] == "N" else n
        return cls(kind, m, n, k, batch, ld_a, ld_b, m)


def named_type(
    a: str,
    b: str | None,
    d: str | None,
    layout: str,
    bias: str | None,
    activation: str | None,
    scale: str | None,
    tiled_b: bool,
    tiled_a: bool = False,
) -> ProblemType:
    """A kind from a user's words. Its `d` is empty if they left it open."""
    kind = ProblemType(
        a,
        b or a,
        d or "",
        layout,
        bias or "none",
        activation or "none",
        scale or "none",
        tiled_b,
        tiled_a=tiled_a,
    )
    for key, choices in CHOICES.items():
        if (value := getattr(kind, key)) not in choices and (key, value) != ("d", ""):
            raise InvalidArgument(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    return kind


def output_tiles(info: KernelInfo, m: int, n: int, batch: int) -> int:
    return launch_plan(info).grid.tiles(Sizes(m, n, 0, batch))


def largest_ld(span: int, element: str) -> int:
    return (OFFSET_LIMIT * 8 - 1) // (span * ELEMENTS[element].bits)


def most_tiles(info: KernelInfo) -> int:
    return most_tiles_on(info, launch_plan(info).grid)


def most_tiles_on(info: KernelInfo, grid: Grid) -> int:
    return (WORK_ITEM_LIMIT - 1) // (info.resources.threads * grid.parts)


def oversized(problem: Problem) -> str | None:
    """Why no kernel at all can run a problem of this size, if that is so."""
    if (size := max(problem.m, problem.n, problem.k, problem.batch)) >= SIZE_LIMIT:
        return _OVERSIZED.format(size)
    return None


class Limit(NamedTuple):
    is_broken: Value
    message: str  # with a `{}` for each of the numbers
    numbers: tuple[Value, ...]


def limits(info: KernelInfo, schedule: TileSchedule, grid: Grid, problem: Problem) -> Iterator[Limit]:
    """All that a kernel asks of a problem of its own kind. The C runtime gets these by tracing them."""
    solution, stated = info.solution, info.limits
    size = maximum(problem.m, problem.n, problem.k, problem.batch)
    yield Limit(size >= SIZE_LIMIT, _OVERSIZED, (size,))
    for name, size, multiple in (("K", problem.k, stated.k_multiple), ("M", problem.m, stated.m_multiple)):
        yield Limit(size % multiple > 0, name + " = {} is not a multiple of {}", (size, multiple))
    ld_a, ld_b = (
        round_up(problem.k, tiling.groups * tiling.run) if tiling else ld
        for tiling, ld in ((info.tiling_a, problem.ld_a), (info.tiling_b, problem.ld_b))
    )
    for operand, ld, largest in (
        ("A", ld_a, largest_ld(stated.span_a, solution.a)),
        ("B", ld_b, largest_ld(stated.span_b, solution.b)),
        ("C or D", problem.ld_d, largest_ld(stated.span_d, solution.d)),
    ):
        message = "the leading dimension of " + operand + ", {}, is over the kernel's limit of {}"
        yield Limit(ld > largest, message, (ld, largest))
    if schedule.is_indexed:  # one descriptor must reach any row, and the one after the last
        for name, rows, ld, element in (
            ("B", problem.rows_of_b, ld_b, solution.b),
            ("D", problem.n, problem.ld_d, solution.d),
        ):
            size = (rows + 1) * ld * ELEMENTS[element].bits // 8
            yield Limit(
                size + INDEXED_LEAD >= OFFSET_LIMIT,
                name + " has about {} bytes, and indices reach 2 GiB",
                (size,),
            )
    at_once = problem.batch if schedule.is_indexed else 1  # any other batch may take several launches
    tiles = schedule.tiles(grid, Sizes(problem.m, problem.n, 0, at_once))
    most = most_tiles_on(info, grid)
    message = "{} tiles need a grid of 2^32 work-items or more; the kernel's limit is {}"
    yield Limit(tiles > most, message, (tiles, most))


def broken_limit(info: KernelInfo, problem: Problem) -> str | None:
    """Why this kernel cannot run a problem of its own kind, or None if it can."""
    plan = launch_plan(info)
    for is_broken, message, numbers in limits(info, SCHEDULES[plan.schedule], plan.grid, problem):
        if is_broken:
            return message.format(*numbers)
    return None
