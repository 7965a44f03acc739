"""The speed model of `contract.speed`, for many kernels at once."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from subtile.base.formula import Binder, Formula
from subtile.contract.epilogue import Epilogue
from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import SCHEDULES, TileSchedule, schedule_of
from subtile.contract.speed import Gpu, SpeedModel, gpu_of, microseconds
from subtile.contract.speed_constants import Calibration, Constants, constants_for
from subtile.contract.speed_terms import Terms, terms_of
from subtile.contract.unit import Sizes
from subtile.target import TARGETS, Target

Floats = NDArray[np.float64]
Numbers = NDArray[np.intp]

SCHEDULE_NUMBERS = {name: number for number, name in enumerate(SCHEDULES)}
_SCHEDULES = list(SCHEDULES.values())
_MOST_PARTS = np.array([each.MOST_PARTS for each in _SCHEDULES], np.float64)
_LAUNCHES = np.array([1 + len(each.followers) for each in _SCHEDULES], np.float64)
# Each of these terms raises any time.
_COSTS = (
    "epilogue",
    "prologue",
    "per_result",
    "alone",
    "shared",
    "matrix",
    "rescaling",
    "fetched_a",
    "fetched_b",
)
_SLACK = 1 + 1e-9  # for a bound's rounding


class CostModel:
    """Times for many kernels of one target."""

    @classmethod
    def of(
        cls,
        kernels: Sequence[KernelInfo],
        compute_units: int | None = None,
        calibration: Calibration | None = None,
        used: Epilogue | None = None,
    ) -> "CostModel":
        target = TARGETS[kernels[0].solution.target].with_compute_units(compute_units)
        schedules = np.array([SCHEDULE_NUMBERS[schedule_of(info.solution).name] for info in kernels])
        terms = np.array([terms_of(info, used) for info in kernels], np.float64).T
        return cls(target, schedules, terms, constants_for(target.name, calibration))

    def __init__(self, target: Target, schedules: Numbers, terms: Floats, constants: Constants) -> None:
        """`terms` has a row for each field of `Terms`, and a column for each kernel."""
        self._target, self._schedules, self._terms, self._constants = target, schedules, terms, constants
        self._gpu = gpu_of(target)
        self._timers: dict[int, Callable[..., float]] = {}

    def microseconds(self, m: float, n: float, k: float, batch: float = 1) -> Floats:
        sizes, times = Sizes._make(map(float, (m, n, k, batch, 0))), np.empty(len(self._schedules))
        for schedule, members, terms in self._by_schedule:
            times[members] = microseconds(schedule, terms, sizes, self._gpu, self._constants)
        return times

    def table(self, sizes: Sequence[Sequence[float]]) -> Floats:
        """Give a row of times for each M, N, K and batch."""
        columns, times = (
            np.array(sizes, np.float64).T[..., None],
            np.empty((len(sizes), len(self._schedules))),
        )
        for schedule, members, terms in self._by_schedule:
            times[:, members] = microseconds(schedule, terms, Sizes(*columns), self._gpu, self._constants)
        return times

    def fastest(self, m: float, n: float, k: float, batch: float = 1) -> tuple[int, float]:
        """Give the number of the first kernel with the lowest time, and that time.

        The kernels, which must serve one type of problem, are timed in order of their lower bounds.
        """
        members, model = self._contenders
        size = float(m), float(n), float(k), float(batch)
        bounds = model.lower_bounds(*size)
        first = int(bounds.argmin())
        best = model._timer(first)(*size), first
        rivals = (bounds <= best[0] * _SLACK).nonzero()[0]
        for member in rivals[bounds[rivals].argsort()].tolist():
            if bounds.item(member) > best[0] * _SLACK:
                break
            if member != first:
                best = min(best, (model._timer(member)(*size), member))
        return members.item(best[1]), best[0]

    @cached_property
    def lower_bounds(self) -> Callable[..., Floats]:
        """A function of M, N, K and the batch, which bounds each kernel's time."""
        rows = *self._terms, _MOST_PARTS[self._schedules], _LAUNCHES[self._schedules]
        bind = _compiled(_SCHEDULES[self._schedules[0]], self._gpu, self._constants, is_bound=True)
        return bind(*map(np.ascontiguousarray, rows))

    def _timer(self, member: int) -> Callable[..., float]:
        """Give one kernel's time as a function of floats, which costs as much as a few steps of NumPy."""
        if member not in self._timers:
            bind = _compiled(_SCHEDULES[self._schedules[member]], self._gpu, self._constants, is_bound=False)
            self._timers[member] = bind(*self._terms[:, member].tolist())
        return self._timers[member]

    @cached_property
    def _by_schedule(self) -> list[tuple[TileSchedule, Numbers, Terms]]:
        groups = ((each, np.flatnonzero(self._schedules == number)) for number, each in enumerate(_SCHEDULES))
        return [(each, own, Terms(*self._terms.take(own, axis=1))) for each, own in groups if own.size]

    @cached_property
    def _contenders(self) -> tuple[Numbers, "CostModel"]:
        """The kernels that can win at some size, and a model of them alone.

        Of kernels that differ only in costs, one that is no cheaper than another in any need not be tried.
        """
        varying = {
            name: row for name, row in zip(Terms._fields, self._terms, strict=True) if (row != row[0]).any()
        }
        cuts = np.array([self._schedules, *(row for name, row in varying.items() if name not in _COSTS)])
        costs = self._terms[[Terms._fields.index(name) for name in _COSTS]]
        order = np.lexsort([*(varying[name] for name in _COSTS if name in varying), *cuts])
        cuts, costs = cuts[:, order], costs[:, order]
        leads = np.append(True, (cuts[:, 1:] != cuts[:, :-1]).any(axis=0))
        leader = np.flatnonzero(leads)[leads.cumsum() - 1]
        members = np.sort(order[leads | (costs < costs[:, leader]).any(axis=0)])
        rest = self._schedules[members], self._terms[:, members], self._constants
        return members, CostModel(self._target, *rest)


@lru_cache(64)
def _compiled(schedule: TileSchedule, gpu: Gpu, constants: Constants, *, is_bound: bool) -> Binder:
    """Compile one kernel's time, or the bounds of an array of them.

    A time's operations are those that the C runtime evaluates, and they give the same bits.
    """
    formula = Formula()
    terms = Terms(*map(formula.term, Terms._fields))
    sizes = Sizes(*map(formula.number, Sizes._fields[:4]))
    model = SpeedModel(terms, schedule.as_batch(sizes), gpu, constants)
    if not is_bound:
        return formula.compile(terms, sizes[:4], model.time(schedule))
    of_schedule = formula.term("most parts"), formula.term("launches")
    return formula.compile([*terms, *of_schedule], sizes[:4], model.lower_bound(*of_schedule), arrays=np)
