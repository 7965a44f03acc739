"""What follows from the arguments, grid and limits that an entry states for its source kernel."""

from collections.abc import Iterator
from functools import lru_cache

from subtile.base.expressions import names_in
from subtile.base.rounding import round_up
from subtile.contract import signature
from subtile.contract.arguments import Argument, Source, argument
from subtile.contract.operation import Conflict
from subtile.contract.own_kernel import OwnKernel, OwnLimits
from subtile.contract.solution import Solution

GRID_NAMES = ("m", "n", "k", "batch")
MOST_BYTES = 1024  # of a kernel's arguments, which is what the C runtime packs


def own_limits(solution: Solution) -> OwnLimits:
    """Give the stated limits. A kernel also gets no alpha, beta, batch or padding that it is not told of."""
    return _limits(solution.own)


@lru_cache(maxsize=1024)
def _limits(own: OwnKernel) -> OwnLimits:
    limits = OwnLimits(**dict(own.limits))  # type: ignore[arg-type]
    if not own.arguments:
        return limits
    told = _names_passed(own)
    like_d = ["d", "c"] if "c" in told else ["d"]
    strides = {f"batch_stride_{name}" for name in ("a", "b", *like_d)}
    lds = {"a": {"ld_a"}, "b": {"ld_b"}, "d": {f"ld_{name}" for name in like_d}}
    return limits._replace(
        alpha=limits.alpha if "alpha" in told else 1,
        beta=limits.beta if {"beta", "c"} <= told else 0,
        batch=limits.batch if strides <= told else 1,
        dense="".join(name for name, needed in lds.items() if not needed <= told),
    )


def _names_passed(own: OwnKernel) -> set[str]:
    return {name for _, text in own.arguments for name in names_in(text)}


def own_arguments(solution: Solution, least_bytes: int = 0) -> tuple[Argument, ...]:
    """Lay out the entry's arguments, with zeros in each gap and up to `least_bytes`."""
    placed = {each.offset: each for each in _placed(solution)}
    end = max(least_bytes, *(each.offset + each.size for each in placed.values()))
    arguments, offset = [], 0
    while offset < end:
        arguments.append(placed.get(offset) or Argument("padding", offset, "u32", Source.CONSTANT))
        offset += arguments[-1].size
    return tuple(arguments)


def launch_conflicts(solution: Solution) -> Iterator[Conflict]:
    own, usual = solution.own, {each.name: each for each in signature.arguments(solution)}
    for text in own.grid:
        for name in sorted(names_in(text) - set(GRID_NAMES)):
            yield Conflict("grid", f"`{name}` is none of {', '.join(GRID_NAMES)}")
    known = [name for name, each in usual.items() if each.source is not Source.CONSTANT]
    for _, text in own.arguments:
        for name in sorted(names_in(text)):
            if name not in known:
                yield Conflict("arguments", f"`{name}` is none of this solution's: {', '.join(known)}")
            elif name != text and usual[name].kind != "u32":
                yield Conflict("arguments", f"`{name}` is no whole number, so it must stand alone")
    passed, end = _names_passed(own), 0
    for name, each in usual.items() if own.arguments else ():
        if each.kind == "pointer" and name not in {"c", *passed}:
            yield Conflict("arguments", f"the entry's keys need `{name}`, and it is not passed")
    for each in sorted(_placed(solution), key=lambda each: each.offset):
        if each.offset < end:
            yield Conflict("arguments", f"`{each.name}` at {each.offset} overlaps the argument before it")
        end = each.offset + each.size
    if end > MOST_BYTES:
        yield Conflict("arguments", f"they take {end} bytes, and the limit is {MOST_BYTES}")


def _placed(solution: Solution) -> Iterator[Argument]:
    usual, end = {each.name: each for each in signature.arguments(solution)}, 0
    for offset, text in solution.own.arguments:
        each = usual.get(text) or argument(text, "u32", Source.COMPUTED)
        each = each._replace(offset=round_up(end, each.size) if offset is None else offset)
        end = each.offset + each.size
        yield each
