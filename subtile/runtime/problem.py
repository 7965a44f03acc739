"""A problem as a kernel sees it, in numbers alone: what it needs of a solution's keys, and its limits."""

from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from subtile.base.branchless import Value, maximum, minimum
from subtile.base.errors import SubtileError
from subtile.base.expressions import evaluate
from subtile.base.rounding import round_up
from subtile.contract.epilogue import EPILOGUE_KEYS
from subtile.contract.kernel import (
    INDEXED_LEAD,
    OFFSET_LIMIT,
    SIZE_LIMIT,
    STRIDED_MX_K_LIMIT,
    WORK_ITEM_LIMIT,
    KernelInfo,
    largest_ld,
)
from subtile.contract.keys import ANY, spell
from subtile.contract.launch import launch_plan, most_tiles_on
from subtile.contract.own_kernel import FIXED_VALUES
from subtile.contract.own_launch import own_limits
from subtile.contract.problem_type import PROBLEM_KEYS, ProblemType
from subtile.contract.schedules import SCHEDULES, Grid, TileSchedule
from subtile.contract.unit import Sizes
from subtile.target import ELEMENTS

# The values that a call may give each key.
CHOICES = {
    name: tuple(value for value in key.values if value != ANY)
    for name, key in PROBLEM_KEYS.items()
    if key.values
}
_MOST_ROWS = 65535  # of a grid, along Y or Z
_OVERSIZED = f"a size of {{}} is too large: sizes must be under {SIZE_LIMIT}"


class InvalidArgument(SubtileError, ValueError):
    """The arguments describe no problem at all, whichever kernels the library has."""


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
    # Only a user's own kernel has limits on these.
    alpha: float = 1
    beta: float = 0
    lds_like_d: tuple[int, ...] = ()  # each matrix's, if not all are `ld_d`. 0 is one that the call lacks

    @classmethod
    def dense(cls, kind: ProblemType, m: int, n: int, k: int, batch: int = 1) -> "Problem":
        ld_a = k if kind.layout[0] == "T" else m * kind.epilogue.halves
        ld_b = k if kind.layout[1] == "N" else n
        return cls(kind, m, n, k, batch, ld_a, ld_b, m)


def named_type(a: str, b: str | None, d: str | None, layout: str, **keys: Any) -> ProblemType:
    """Make a problem type from a user's words, of which None is a default. An open `d` is left empty."""
    given = {"a": a, "b": b or a, "d": d, "layout": layout, **keys}
    given = {key: value for key, value in given.items() if value is not None or key in ("a", "layout")}
    for key, value in given.items():
        if key not in CHOICES:
            raise InvalidArgument(f"a problem has no key `{key}`")
        if value not in CHOICES[key]:
            raise InvalidArgument(
                f"{key} must be one of {', '.join(map(spell, CHOICES[key]))}, not {value!r}"
            )
    return ProblemType.of(**{"d": ""} | given)


def output_tiles(info: KernelInfo, m: int, n: int, batch: int) -> int:
    return launch_plan(info).grid.tiles(Sizes(m, n, 0, batch))


def oversized(problem: Problem) -> str | None:
    """Say why no kernel at all can run a problem of this size, if that is so."""
    if (size := max(problem.m, problem.n, problem.k, problem.batch)) >= SIZE_LIMIT:
        return _OVERSIZED.format(size)
    return None


class Limit(NamedTuple):
    is_broken: Value
    message: str  # with a `{}` for each of the numbers
    numbers: tuple[Value, ...]


def limits(info: KernelInfo, schedule: TileSchedule, grid: Grid, problem: Problem) -> Iterator[Limit]:
    """List what a kernel asks of a problem of its own type. The C runtime gets these by tracing them."""
    solution, stated = info.solution, info.limits
    size = maximum(problem.m, problem.n, problem.k, problem.batch)
    yield Limit(size >= SIZE_LIMIT, _OVERSIZED, (size,))
    for name, size, multiple in (("K", problem.k, stated.k_multiple), ("M", problem.m, stated.m_multiple)):
        yield Limit(size % multiple > 0, name + " = {} is not a multiple of {}", (size, multiple))
    inputs = zip(solution.problem[:2], solution.problem.layout, "TN", strict=True)
    if any(ELEMENTS[name].is_mx and letter != along_k for name, letter, along_k in inputs):
        message = f"K = {{}} is too large: an MX input with K strided has under {STRIDED_MX_K_LIMIT}"
        yield Limit(problem.k >= STRIDED_MX_K_LIMIT, message, (problem.k,))
    ld_a, ld_b = (
        round_up(problem.k, tiling.groups * tiling.run) if tiling else ld
        for tiling, ld in ((info.tiling_a, problem.ld_a), (info.tiling_b, problem.ld_b))
    )
    for operand, ld, largest in (
        ("A", ld_a, largest_ld(stated.span_a, solution.problem.a)),
        ("B", ld_b, largest_ld(stated.span_b, solution.problem.b)),
        ("C or D", problem.ld_d, largest_ld(stated.span_d, solution.problem.d)),
    ):
        message = "the leading dimension of " + operand + ", {}, is over the kernel's limit of {}"
        yield Limit(ld > largest, message, (ld, largest))
    if solution.own.source:
        yield from _own_limits(info, problem._replace(ld_a=ld_a, ld_b=ld_b))
    for is_broken, message in schedule.refusals(Sizes(problem.m, problem.n, problem.k, problem.batch)):
        yield Limit(is_broken, message, ())
    if schedule.is_indexed:  # one descriptor must reach any row, and the one after the last
        for name, rows, ld, element in (
            ("B", problem.rows_of_b, ld_b, solution.problem.b),
            ("D", problem.n, problem.ld_d, solution.problem.d),
        ):
            size = (rows + 1) * ld * ELEMENTS[element].bits // 8
            message = name + " has about {} bytes, and indices reach 2 GiB"
            yield Limit(size + INDEXED_LEAD >= OFFSET_LIMIT, message, (size,))
    at_once = problem.batch if schedule.is_indexed else 1  # any other batch may take several launches
    tiles = schedule.tiles(grid, Sizes(problem.m, problem.n, problem.k, at_once))
    most = most_tiles_on(info, grid)
    message = "{} tiles need a grid of 2^32 work-items or more; the kernel's limit is {}"
    yield Limit(tiles > most, message, (tiles, most))


def _own_limits(info: KernelInfo, problem: Problem) -> Iterator[Limit]:
    """List the further limits of a kernel from `source`."""
    solution, own, (m, n, k) = info.solution, own_limits(info.solution), problem[1:4]
    yield Limit(n % own.n_multiple > 0, f"N = {{}} is not a multiple of {own.n_multiple}", (n,))
    yield Limit(k < own.min_k, f"K = {{}} is under the kernel's least of {own.min_k}", (k,))
    for name in FIXED_VALUES:
        if (only := getattr(own, name)) is not None:
            yield Limit(getattr(problem, name) != only, f"the kernel needs {name} = {only}", ())
    rows_a, layout = m * solution.epilogue.halves, solution.problem.layout
    for name, lds, (lines, length) in (
        ("a", [problem.ld_a], (rows_a, k) if layout[0] == "T" or info.tiling_a else (k, rows_a)),
        ("b", [problem.ld_b], (n, k) if layout[1] == "N" or info.tiling_b else (k, n)),
        ("d", problem.lds_like_d or [problem.ld_d], (n, m)),
    ):
        title, is_tiled = "C or D" if name == "d" else name.upper(), name != "d" and info.tiling(name)
        for ld in lds:
            subject = f"the leading dimension of {title}, {{}}, is not"
            if not is_tiled:
                yield Limit(ld % own.ld_multiple > 0, f"{subject} a multiple of {own.ld_multiple}", (ld,))
            if name in own.dense and not is_tiled:
                yield Limit(ld > length, f"{subject} {{}}, and the kernel takes no other", (ld, length))
            if own.max_bytes:
                size = lines * ld * ELEMENTS[solution.key(name)].bits // 8
                message = f"{title} has {{}} bytes, and the kernel's limit is {own.max_bytes}"
                yield Limit(size > own.max_bytes, message, (size,))
    if solution.own.grid:
        x, y, z = (evaluate(side, problem._asdict()) for side in solution.own.grid)
        is_large = (x * y * z * info.resources.threads >= WORK_ITEM_LIMIT) | (maximum(y, z) > _MOST_ROWS)
        is_empty = (minimum(x, y, z) < 1) & (m * n * problem.batch > 0)
        yield Limit(is_large | is_empty, "no launch can have a grid of {}x{}x{}", (x, y, z))


def broken_limit(info: KernelInfo, problem: Problem) -> str | None:
    """Say why this kernel cannot run a problem of its own kind, or None if it can."""
    plan = launch_plan(info)
    for is_broken, message, numbers in limits(info, SCHEDULES[plan.schedule], plan.grid, problem):
        if is_broken:
            return message.format(*numbers)
    return None


class Need(NamedTuple):
    """One spec key's part in whether a solution serves a problem type."""

    key: str
    wanted: object
    accepts: Callable[[Any], bool]

    @property
    def description(self) -> str:
        return f"{self.key}: {spell(self.wanted)}"


def needs(kind: ProblemType) -> list[Need]:
    """List the needs in the order in which a refusal explains them. A key with no rule must match exactly."""
    of_a, of_b = "TN" if kind.tiled_a else kind.layout[0], "NT" if kind.tiled_b else kind.layout[1]
    looser: dict[str, Container[object] | None] = {
        "layout": [x + y for x in of_a for y in of_b],
        "large_groups": [False, kind.large_groups],
        "small_groups": [True, kind.small_groups],
        **{key: kind.epilogue.served_by(key) for key in EPILOGUE_KEYS},
    }
    exact = {key: [kind.key(key)] for key in PROBLEM_KEYS if key not in looser}
    rules = (*exact.items(), *looser.items())
    return [Need(key, kind.key(key), values.__contains__) for key, values in rules if values is not None]
