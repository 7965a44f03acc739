"""The speed model of `contract.speed`, for many kernels at once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import SCHEDULES, schedule_of
from subtile.contract.speed import Rates, Terms, at_rates, gpu_of, rates_of, terms_of
from subtile.contract.speed_constants import Calibration, Constants, constants_for
from subtile.contract.unit import Sizes
from subtile.target import TARGETS, Target

Floats = NDArray[np.float64]
Numbers = NDArray[np.intp]

SCHEDULE_NUMBERS = {name: number for number, name in enumerate(SCHEDULES)}
# Each of these terms raises any time.
_COSTS = ("features", "alone", "shared", "matrix", "rescaling", "fetched_a", "fetched_b")


class CostModel:
    """Times for many kernels of one target."""

    @classmethod
    def of(
        cls,
        kernels: Sequence[KernelInfo],
        compute_units: int | None = None,
        calibration: Calibration | None = None,
    ) -> "CostModel":
        target = TARGETS[kernels[0].solution.target].with_compute_units(compute_units)
        schedules = np.array([SCHEDULE_NUMBERS[schedule_of(info.solution).name] for info in kernels])
        terms = np.array(list(map(terms_of, kernels)), np.float64).T
        return cls(target, schedules, terms, constants_for(target.name, calibration))

    def __init__(self, target: Target, schedules: Numbers, terms: Floats, constants: Constants) -> None:
        """`terms` has a row for each field of `Terms`, and a column for each kernel."""
        self._target, self._schedules, self._terms, self._constants = target, schedules, terms, constants
        self._gpu = gpu_of(target)

    def microseconds(self, m: float, n: float, k: float, batch: float = 1) -> Floats:
        sizes, times = Sizes._make(map(float, (m, n, k, batch, 0))), np.empty(len(self._schedules))
        for name, members, terms, rates in self._by_schedule:
            times[members] = at_rates(SCHEDULES[name], terms, rates, sizes, self._gpu, self._constants)
        return times

    def fastest(self, m: float, n: float, k: float, batch: float = 1) -> tuple[int, float]:
        """The number of the first kernel with the lowest time, and that time."""
        members, model = self._contenders
        times = model.microseconds(m, n, k, batch)
        winner = times.argmin()
        return int(members[winner]), float(times[winner])

    @cached_property
    def _by_schedule(self) -> list[tuple[str, Numbers, Terms, Rates]]:
        groups = []
        for name, number in SCHEDULE_NUMBERS.items():
            if (members := np.flatnonzero(self._schedules == number)).size:
                terms = Terms(*self._terms.take(members, axis=1))
                groups.append((name, members, terms, rates_of(terms, self._gpu, self._constants)))
        return groups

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
