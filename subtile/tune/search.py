"""Which candidates get timed for which sizes, and which of them are kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from subtile.base.errors import SubtileError
from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Shape, spell
from subtile.runtime.bench import dense_problem
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import ProblemType, broken_limit

_FAMILY_KEYS = ("target", *ProblemType._fields, "fragments")

Work = Mapping[KernelInfo, Sequence[Shape]]
Timer = Callable[[Work], Iterable[Sequence[float]]]  # microseconds for each kernel and size, in order
Times = dict[Shape, dict[KernelInfo, float]]


class Winner(NamedTuple):
    size: Shape
    info: KernelInfo
    microseconds: float
    fastest: float  # of all that were timed; less only if the fastest kernel was not kept


def tune(
    candidates: Iterable[KernelInfo],
    sizes: Sequence[Shape],
    timer: Timer,
    shortlist: int,
    keep: int | None,
    compute_units: int | None = None,
) -> list[Winner]:
    """A winner for each size in each family: the kernels of one target that compute the same thing."""
    families: dict[tuple[object, ...], list[KernelInfo]] = defaultdict(list)
    for info in candidates:
        families[tuple(getattr(info.solution, key) for key in _FAMILY_KEYS)].append(info)
    # All shortlists come first, so that a size which nothing can run is refused before the slow part.
    shortlists = [_shortlists(family, sizes, shortlist, compute_units) for family in families.values()]
    return [winner for listed in shortlists for winner in _winners(listed, timer, keep)]


def _objection(info: KernelInfo, size: Shape) -> str | None:
    return broken_limit(info, dense_problem(info, *size, 1))


def _shortlists(
    family: list[KernelInfo], sizes: Sequence[Shape], length: int, compute_units: int | None
) -> dict[Shape, list[KernelInfo]]:
    """The runtime's analytical model is coarse, but ranks thousands of kernels without generating them."""
    model = CostModel.of(family, compute_units)
    shortlists = {}
    for size in sizes:
        ranked = [family[index] for index in np.argsort(model.microseconds(*size), kind="stable")]
        shortlists[size] = [info for info in ranked if not _objection(info, size)][:length]
        if not shortlists[size]:
            nearest = ranked[0].solution
            raise SubtileError(
                f"no candidate like {nearest.name} on {nearest.target} can run {spell(size)}: "
                f"{_objection(ranked[0], size)}"
            )
    return shortlists


def _winners(shortlists: dict[Shape, list[KernelInfo]], timer: Timer, keep: int | None) -> list[Winner]:
    times: Times = {size: {} for size in shortlists}
    _fill(times, shortlists, timer)
    kept = list(dict.fromkeys(min(timed, key=timed.__getitem__) for timed in times.values()))
    # One size's winner may beat another's shortlist, or be the next best once that size's own is dropped.
    _fill(times, {size: [info for info in kept if not _objection(info, size)] for size in times}, timer)
    while keep is not None and len(kept) > keep:
        smaller = min(([info for info in kept if info != out] for out in kept), key=lambda s: _cost(times, s))
        if _cost(times, smaller) == inf:
            raise SubtileError(f"these sizes need {len(kept)} of the winners, but --keep allows {keep}")
        kept = smaller
    winners = []
    for size, timed in times.items():
        best = min((info for info in kept if info in timed), key=timed.__getitem__)
        winners.append(Winner(size, best, timed[best], min(timed.values())))
    return winners


def _fill(times: Times, wanted: dict[Shape, list[KernelInfo]], timer: Timer) -> None:
    work: dict[KernelInfo, list[Shape]] = defaultdict(list)
    for size, kernels in wanted.items():
        for info in kernels:
            if info not in times[size]:
                work[info].append(size)
    for (info, sizes), results in zip(work.items(), timer(work), strict=True):
        for size, microseconds in zip(sizes, results, strict=True):
            times[size][info] = microseconds


def _cost(times: Times, kept: list[KernelInfo]) -> float:
    """Orders sets of kernels as the geometric mean of their times does, so every size counts equally."""
    return sum(log(min(timed.get(info, inf) for info in kept)) for timed in times.values())
