"""Which candidates get timed for which sizes, and which of them are kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from math import inf, log
from typing import NamedTuple

import numpy as np

from subtile.base.errors import SubtileError
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import Shape, spell
from subtile.contract.problem_type import STATED_KEYS
from subtile.contract.speed_constants import Calibration
from subtile.runtime.bench import dense_problem
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import broken_limit

FAMILY_KEYS = ("target", *STATED_KEYS, "fragments")

Size = tuple[int, ...]  # M, N and K, and then the batch unless that is 1
Work = Mapping[KernelInfo, Sequence[Size]]
Timer = Callable[[Work], Iterable[Sequence[float]]]  # microseconds for each kernel and size, in order
Times = dict[Size, dict[KernelInfo, float]]


class Demand(NamedTuple):
    """What is known of a size's use."""

    calls: int = 0  # if they were counted
    leading: tuple[int, ...] | None = None  # of A, B, and C or D, if they are not dense

    def joined(self, other: "Demand") -> "Demand":
        both = self.leading and other.leading and tuple(map(max, self.leading, other.leading))
        return Demand(self.calls + other.calls, both or self.leading or other.leading)


class Contest(NamedTuple):
    """Kernels of one target that compute the same thing, and the sizes that they compete for."""

    candidates: list[KernelInfo]
    demands: dict[Size, Demand]
    compute_units: int | None = None
    held: frozenset[KernelInfo] = frozenset()  # candidates that stay in the spec whether they win or not


class Winner(NamedTuple):
    size: Size
    info: KernelInfo
    microseconds: float
    fastest: float  # of all that were timed; less only if the fastest kernel was not kept
    compute_units: int | None = None


def tune(
    candidates: Iterable[KernelInfo],
    sizes: Sequence[Shape],
    timer: Timer,
    shortlist: int,
    keep: int | None,
    compute_units: int | None = None,
) -> list[Winner]:
    """A winner for each size in each family."""
    contests = [Contest(each, dict.fromkeys(sizes, Demand()), compute_units) for each in families(candidates)]
    return decide(contests, timer, shortlist, keep)


def holding(contest: Contest, held: Sequence[KernelInfo]) -> Contest:
    """With those of `held` that compute what its candidates do."""
    own = families([contest.candidates[0], *held])[0][1:]
    return contest._replace(candidates=list(dict.fromkeys([*own, *contest.candidates])), held=frozenset(own))


def families(candidates: Iterable[KernelInfo]) -> list[list[KernelInfo]]:
    """The kernels of one target that compute the same thing."""
    found: dict[tuple[object, ...], list[KernelInfo]] = defaultdict(list)
    for info in candidates:
        found[tuple(info.solution.key(key) for key in FAMILY_KEYS)].append(info)
    return list(found.values())


def decide(
    contests: Sequence[Contest],
    timer: Timer | None,
    shortlist: int,
    keep: int | None,
    calibration: Calibration | None = None,
) -> list[Winner]:
    """Without a `timer`, the speed model's times decide."""
    models = [CostModel.of(contest.candidates, contest.compute_units, calibration) for contest in contests]
    # All shortlists come first, so that a size which nothing can run is refused before the slow part.
    shortlists = [_shortlists(*pair, shortlist) for pair in zip(contests, models, strict=True)]
    return [
        winner
        for contest, model, listed in zip(contests, models, shortlists, strict=True)
        for winner in _winners(contest, listed, timer or _modelled(contest.candidates, model), keep)
    ]


def _modelled(candidates: Sequence[KernelInfo], model: CostModel) -> Timer:
    members = {info: member for member, info in enumerate(candidates)}
    times = cache(lambda size: model.microseconds(*with_batch(size)))
    return lambda work: ([times(size).item(members[info]) for size in sizes] for info, sizes in work.items())


def with_batch(size: Size) -> tuple[int, int, int, int]:
    m, n, k, batch = (*size, 1)[:4]
    return m, n, k, batch


def spell_size(size: Size) -> str:
    return spell(size[:3]) + "".join(f" (batch {batch})" for batch in size[3:])


def objection(info: KernelInfo, size: Size, demand: Demand) -> str | None:
    problem = dense_problem(info, *with_batch(size))
    if demand.leading:
        a, b, d = map(max, demand.leading, (problem.ld_a, problem.ld_b, problem.ld_d))
        problem = problem._replace(ld_a=a, ld_b=b, ld_d=d)
    return broken_limit(info, problem)


def _shortlists(contest: Contest, model: CostModel, length: int) -> dict[Size, list[KernelInfo]]:
    family = contest.candidates
    shortlists = {}
    for size, demand in contest.demands.items():
        ranked = [family[index] for index in np.argsort(model.microseconds(*with_batch(size)), kind="stable")]
        shortlists[size] = list(
            islice((info for info in ranked if not objection(info, size, demand)), length)
        )
        if not shortlists[size]:
            nearest = ranked[0].solution
            raise SubtileError(
                f"no candidate like {nearest.name} on {nearest.target} can run {spell_size(size)}: "
                f"{objection(ranked[0], size, demand)}"
            )
    return shortlists


def _winners(
    contest: Contest, shortlists: dict[Size, list[KernelInfo]], timer: Timer, keep: int | None
) -> list[Winner]:
    demands = contest.demands
    times: Times = {size: {} for size in shortlists}
    _fill(times, shortlists, timer)
    kept = list(dict.fromkeys(min(timed, key=timed.__getitem__) for timed in times.values()))
    kept += (info for info in contest.candidates if info in contest.held and info not in kept)
    # One size's winner may beat another's shortlist, or be the next best once that size's own is dropped.
    able = {size: [info for info in kept if not objection(info, size, demands[size])] for size in times}
    _fill(times, able, timer)
    cost = partial(_cost, times, demands)
    while keep is not None and len(new := [info for info in kept if info not in contest.held]) > keep:
        smaller = min(([info for info in kept if info != out] for out in new), key=cost)
        if cost(smaller) == inf:
            raise SubtileError(f"these sizes need {len(new)} of the winners, but --keep allows {keep}")
        kept = smaller
    winners = []
    for size, timed in times.items():
        best = min((info for info in kept if info in timed), key=timed.__getitem__)
        winners.append(Winner(size, best, timed[best], min(timed.values()), contest.compute_units))
    return winners


def _fill(times: Times, wanted: dict[Size, list[KernelInfo]], timer: Timer) -> None:
    work: dict[KernelInfo, list[Size]] = defaultdict(list)
    for size, kernels in wanted.items():
        for info in kernels:
            if info not in times[size]:
                work[info].append(size)
    for (info, sizes), results in zip(work.items(), timer(work), strict=True):
        for size, microseconds in zip(sizes, results, strict=True):
            times[size][info] = microseconds


def _cost(times: Times, demands: dict[Size, Demand], kept: list[KernelInfo]) -> float:
    """The time of all calls, if they were counted. Otherwise every size counts equally."""
    best = {size: min(timed.get(info, inf) for info in kept) for size, timed in times.items()}
    if all(demand.calls for demand in demands.values()):
        return sum(demands[size].calls * time for size, time in best.items())
    return sum(map(log, best.values()))
