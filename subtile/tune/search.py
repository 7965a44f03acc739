"""Which candidates get timed for which sizes, and which of them are kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subtile.base.branchless import maximum
from subtile.base.errors import SubtileError
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import spell
from subtile.contract.launch import launch_plan
from subtile.contract.problem_type import STATED_KEYS
from subtile.contract.schedules import SCHEDULES
from subtile.contract.solution import Solution
from subtile.contract.speed_constants import Calibration
from subtile.runtime.bench import dense_problem
from subtile.runtime.cost import CostModel, Floats
from subtile.runtime.problem import Problem, broken_limit, limits

Size = tuple[int, int, int, int]  # M, N, K and the batch
Work = Mapping[KernelInfo, Sequence[Size]]
Timer = Callable[[Work], Iterable[Sequence[float]]]  # microseconds for each kernel and size, in order


class SizeUsage(NamedTuple):
    """The calls of one size."""

    calls: int = 0  # if they were counted
    leading: tuple[int, ...] = (0, 0, 0)  # the largest leading dimensions of A, B, and C or D

    def joined(self, other: "SizeUsage") -> "SizeUsage":
        return SizeUsage(self.calls + other.calls, tuple(map(max, self.leading, other.leading)))


class CandidateSet(NamedTuple):
    """Kernels of one target that compute the same thing, and the sizes that they compete for."""

    candidates: list[KernelInfo]
    sizes: dict[Size, SizeUsage]
    compute_units: int | None = None
    held: frozenset[KernelInfo] = frozenset()  # candidates that stay in the spec whether they win or not

    @property
    def families(self) -> set[object]:
        return {family_of(info.solution) for info in self.candidates}

    def holding(self, held: Iterable[KernelInfo]) -> "CandidateSet":
        """Add those of `held` that compute what the candidates do."""
        families = self.families
        own = [info for info in held if family_of(info.solution) in families]
        return self._replace(candidates=list(dict.fromkeys([*own, *self.candidates])), held=frozenset(own))


class Winner(NamedTuple):
    size: Size
    info: KernelInfo
    microseconds: float
    fastest: float  # of all that were timed; less only if the fastest kernel was not kept
    compute_units: int | None = None


def family_of(solution: Solution) -> object:
    """Give what all the solutions share that can take this one's place."""
    return solution.target, *map(solution.problem.key, STATED_KEYS), solution.fragments


def by_family(candidates: Iterable[KernelInfo]) -> list[list[KernelInfo]]:
    found: dict[object, list[KernelInfo]] = defaultdict(list)
    for info in candidates:
        found[family_of(info.solution)].append(info)
    return list(found.values())


def spell_size(size: Size) -> str:
    return spell(size[:3]) + f" (batch {size[3]})" * (size[3] > 1)


def objection(info: KernelInfo, size: Size, usage: SizeUsage) -> str | None:
    return broken_limit(info, _problem(info, size, usage.leading))


def find_winners(
    sets: Sequence[CandidateSet],
    timer: Timer | None,
    shortlist: int,
    keep: int | None,
    calibration: Calibration | None = None,
) -> list[Winner]:
    """Find the fastest candidate for each size. Without a `timer`, the speed model's times decide."""
    # All are modelled first, so that a size which nothing can run is refused before the slow part.
    modelled = [_modelled(each, calibration) for each in sets]
    winners = []
    for each, estimates in zip(sets, modelled, strict=True):
        times = _measured(each, estimates, timer, shortlist) if timer else estimates
        kept = _pruned(each, times, keep)
        for size, row in zip(each.sizes, times, strict=True):
            best = kept[row[kept].argmin()]
            winners.append(Winner(size, each.candidates[best], row[best], row.min(), each.compute_units))
    return winners


def _problem(info: KernelInfo, size: Iterable[Any], leading: Iterable[Any]) -> Problem:
    """Make the kernel's problem. The numbers may be arrays, with an element for each size."""
    problem = dense_problem(info, *size)
    a, b, d = map(maximum, leading, (problem.ld_a, problem.ld_b, problem.ld_d))
    return problem._replace(ld_a=a, ld_b=b, ld_d=d)


def _modelled(each: CandidateSet, calibration: Calibration | None) -> Floats:
    """Estimate a time for each size and candidate: infinite, if the size breaks the candidate's limits."""
    model = CostModel.of(each.candidates, each.compute_units, calibration)
    times = model.table(list(each.sizes))
    sizes = np.array(list(each.sizes), float).T
    leading = np.array([usage.leading for usage in each.sizes.values()], float).T
    for column, info in zip(times.T, each.candidates, strict=True):
        plan = launch_plan(info)
        for limit in limits(info, SCHEDULES[plan.schedule], plan.grid, _problem(info, sizes, leading)):
            column[limit.is_broken] = np.inf
    for (size, usage), least in zip(each.sizes.items(), times.min(axis=1), strict=True):
        if least == np.inf:
            first = each.candidates[0]
            raise SubtileError(
                f"no candidate like {first.solution.name} on {first.solution.target} can run "
                f"{spell_size(size)}: {objection(first, size, usage)}"
            )
    return times


def _measured(each: CandidateSet, estimates: Floats, timer: Timer, shortlist: int) -> Floats:
    times, sizes = np.full_like(estimates, np.inf), list(each.sizes)

    def measure(wanted: NDArray[np.bool_]) -> None:
        new = wanted & np.isfinite(estimates) & np.isinf(times)
        rows = {column: np.flatnonzero(new[:, column]) for column in np.flatnonzero(new.any(axis=0))}
        work = {each.candidates[column]: [sizes[row] for row in own] for column, own in rows.items()}
        for (column, own), results in zip(rows.items(), timer(work), strict=True):
            times[own, column] = results

    measure(estimates.argsort(kind="stable").argsort() < shortlist)
    # One size's winner may beat another's shortlist, or be the next best once that size's own is dropped.
    measure(np.isin(np.arange(len(each.candidates)), _pruned(each, times, None)))
    return times


def _pruned(each: CandidateSet, times: Floats, keep: int | None) -> NDArray[np.intp]:
    """Number the held candidates and the winners, dropping the least missed until `keep` are new."""
    held = [number for number, info in enumerate(each.candidates) if info in each.held]
    kept = np.union1d(times.argmin(axis=1), np.array(held, np.intp))
    new = [place for place, number in enumerate(kept) if number not in held]
    if keep is None or len(new) <= keep:
        return kept
    # The cost is the time of all calls, if they were counted. Otherwise every size counts equally.
    calls = np.array([[usage.calls] for usage in each.sizes.values()], float)
    costs = times[:, kept] * calls if calls.all() else np.log(np.maximum(times[:, kept], 1e-9))
    leaders, dropped = costs.argpartition(1)[:, :2], []
    while len(new) > keep:
        best, second = np.take_along_axis(costs, leaders, axis=1).T
        losses = np.bincount(leaders[:, 0], second - best, len(kept))
        out = min(new, key=losses.item)
        if losses[out] == np.inf:
            raise SubtileError(f"these sizes need {len(new)} of the winners, but --keep allows {keep}")
        new.remove(out)
        dropped.append(out)
        costs[:, out] = np.inf
        changed = (leaders == out).any(axis=1)
        leaders[changed] = costs[changed].argpartition(1)[:, :2]
    return np.delete(kept, dropped)
