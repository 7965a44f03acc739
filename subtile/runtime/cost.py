"""The analytical model that ranks kernels for a size. It has not been fitted to a GPU.

The busiest compute unit sets the time. Each trip over a tile of K takes as long as its slowest resource
(matrix units, LDS reads, fetches from L2) needs for all of that unit's workgroups, or as long as one
workgroup's own latency when too few are resident to hide it. Memory bandwidth is a floor under the whole.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from math import sqrt
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from subtile.contract.epilogue import EpilogueKeys
from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import ANY
from subtile.runtime.problem import ProblemType
from subtile.target import ELEMENTS, TARGETS, Target

Floats = NDArray[np.float32]

MEMORY_LATENCY = 800  # cycles, like all the times here
LAUNCH = 8000
WORKGROUP_START = 2000
TRIP_OVERHEAD = 40  # a barrier and the loop's own instructions
EPILOGUE_FEATURE = 50  # so that a kernel without unneeded features wins a tie
FETCH_BYTES_PER_CYCLE = 64  # from L2, for one compute unit
STORE_BYTES_PER_CYCLE = 32
PARTIAL_SUM_BYTES = 4
UNHIDDEN = 0.15  # the share of other work that does not overlap with the slowest resource
_SWITCHES = {key: off for key, off in EpilogueKeys._field_defaults.items() if key != "own_arguments"}


def _extent(off: object, value: object) -> float:
    """Of an epilogue feature. One that is chosen at run time has more code than one that is fixed."""
    return 0 if value == off else 1.5 if value == ANY else 1


class ColumnReader(Protocol):
    def __call__(self, name: str, function: Callable[[Any], Any] = ...) -> Floats:
        """An index column, mapped through `function`, with a row for each kernel."""


class CostModel:
    """Times for many kernels of one kind at once."""

    @classmethod
    def of(cls, kernels: Sequence[KernelInfo], compute_units: int | None = None) -> "CostModel":
        def column(name: str, function: Callable[[Any], Any] = lambda value: value) -> Floats:
            return np.array([function(attrgetter(name)(info)) for info in kernels], np.float32)

        first = kernels[0].solution
        target = TARGETS[first.target].with_compute_units(compute_units)
        return cls(target, ProblemType(first.a, first.b, first.d, first.layout), column)

    def __init__(self, target: Target, kind: ProblemType, column: ColumnReader) -> None:
        self._target = target
        self._bytes = a, b, d = [ELEMENTS[name].bits / 8 for name in (kind.a, kind.b, kind.d)]
        self._bandwidth = target.hbm_gb_per_s / target.clock_ghz
        self._tile_m, self._tile_n, tile_k = m, n, k = column("solution.tile").T.copy()
        waves_m, waves_n = column("solution.waves").T
        self._split = column("solution.split_k")
        self._k_per_trip = tile_k * self._split
        self._occupancy = column("resources.occupancy")

        matrix = m * n * k / column("instruction").prod(axis=1) * column("instruction_cycles")
        lds = (m * a * waves_n + n * b * waves_m) * k / (4 * target.lds_read_banks * target.halves)
        fetched = (m * a + n * b) * k
        demands = np.array([matrix / target.simds, lds, fetched / (FETCH_BYTES_PER_CYCLE * target.halves)])
        self._shared_trip = (1 - UNHIDDEN) * demands.max(axis=0) + UNHIDDEN * demands.sum(axis=0)
        latency = MEMORY_LATENCY / np.maximum(column("pipeline_depth"), 1)
        alone = np.maximum.reduce([matrix / (waves_m * waves_n), self._shared_trip, latency])
        self._lone_trip = alone + TRIP_OVERHEAD
        # The workgroups that share an L2 cover a roughly square block of tiles, and so share their inputs.
        self._memory_trip = fetched / (sqrt(target.compute_units / target.xcds) * self._bandwidth)

        is_split = (self._split > 1).astype(np.float32)
        self._store = m * n * (d + is_split * (PARTIAL_SUM_BYTES - d)) / STORE_BYTES_PER_CYCLE
        self._reduce = is_split * m * n * (2 * PARTIAL_SUM_BYTES / self._bandwidth)
        features = sum(column(f"solution.{key}", partial(_extent, off)) for key, off in _SWITCHES.items())
        self._fixed = LAUNCH * (1 + is_split) + EPILOGUE_FEATURE * features

    def fastest(self, m: float, n: float, k: float, batch: float = 1) -> tuple[int, float]:
        """The number of a kernel with the lowest time, and that time."""
        members, model = self._contenders
        times = model.microseconds(m, n, k, batch)
        winner = times.argmin()
        return int(members[winner]), float(times[winner])

    @cached_property
    def _contenders(self) -> tuple[NDArray[np.intp], "CostModel"]:
        """The kernels that can win at some size, and a model of them alone.

        Kernels that cut a problem up alike differ only in costs that can never lower a time, so one that
        is no cheaper than another in any of those need not be tried.
        """
        cuts = np.array([self._tile_m, self._tile_n, self._k_per_trip, self._split, self._occupancy])
        costs = np.array([self._fixed, self._lone_trip, self._shared_trip])
        order = np.lexsort([*costs, *cuts])
        cuts, costs = cuts[:, order], costs[:, order]
        leads = np.append(True, (cuts[:, 1:] != cuts[:, :-1]).any(axis=0))
        leader = np.flatnonzero(leads)[leads.cumsum() - 1]
        members = np.sort(order[leads | (costs < costs[:, leader]).any(axis=0)])
        model = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(model, name, value[members])
        return members, model

    def microseconds(self, m: float, n: float, k: float, batch: float = 1) -> Floats:
        a, b, d = self._bytes
        compulsory = batch * (m * k * a + k * n * b + m * n * d) / self._bandwidth
        with np.errstate(over="ignore"):
            workgroups = np.ceil(m / self._tile_m) * np.ceil(n / self._tile_n) * (self._split * batch)
            trips = np.ceil(k / self._k_per_trip)
            per_unit = np.ceil(workgroups / self._target.compute_units)
            rounds = np.ceil(per_unit / self._occupancy)
            loop = trips * np.maximum(per_unit * self._shared_trip, rounds * self._lone_trip)
            busy = loop + rounds * WORKGROUP_START + per_unit * self._store
            memory = np.maximum(trips * self._memory_trip * workgroups, compulsory)
            cycles = np.maximum(busy, memory + busy * UNHIDDEN) + workgroups * self._reduce + self._fixed
        times: Floats = cycles * (1e-3 / self._target.clock_ghz)
        return times
