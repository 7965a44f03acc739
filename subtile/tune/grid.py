"""The cycle model of one compute unit, extended to a whole grid."""

from functools import cache
from math import sqrt

from subtile import cycles
from subtile.base.rounding import ceil_div
from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Shape
from subtile.runtime.call import workspace_bytes
from subtile.runtime.cost import LAUNCH
from subtile.runtime.problem import output_tiles
from subtile.target import ELEMENTS, TARGETS
from subtile.tune.profiling import record_kernel, steady_k

_EXTRA_PASSES = 3  # between the two values of K from which a longer one is extrapolated
_EXPOSED = 0.1  # assumed: this much of the shorter of computing and memory traffic is not hidden


class GridModel:
    """The busiest compute unit sets the time, unless memory bandwidth does.

    It takes its workgroups in rounds of as many as fit. A round's cycles are linear in K once the loop is
    steady, so two short runs, with the same tail as the real K, give them for any length.
    """

    def __init__(self, info: KernelInfo, code_object: bytes, compute_units: int | None = None) -> None:
        self._info, self._code_object = info, code_object
        self._gpu = TARGETS[info.solution.target].with_compute_units(compute_units)
        self._record = cache(self._record_uncached)
        self._round = cache(self._round_uncached)

    def microseconds(self, size: Shape, batch: int = 1) -> float:
        m, n, k = size
        solution = self._info.solution
        tile = min(m, solution.tile[0]), min(n, solution.tile[1])
        tiles = output_tiles(self._info, m, n, batch)
        busy = self._launch(0, tiles * solution.split_k, (*tile, k))
        if self._info.reducer:
            busy += self._launch(1, tiles, (*tile, k))
        memory = batch * self._traffic(size, tiles // batch) / (self._gpu.hbm_gb_per_s / self._gpu.clock_ghz)
        launches = LAUNCH * (2 if self._info.reducer else 1)
        return (launches + max(busy, memory) + _EXPOSED * min(busy, memory)) / self._gpu.clock_ghz / 1000

    def _traffic(self, size: Shape, tiles: int) -> float:
        """The bytes that miss L2. Workgroups that share one are taken to cover a square block of tiles."""
        m, n, k = size
        solution = self._info.solution
        a, b, d = (ELEMENTS[name].bits / 8 for name in (solution.a, solution.b, solution.d))
        fetched = tiles * k * (min(m, solution.tile[0]) * a + min(n, solution.tile[1]) * b)
        inputs = max(k * (m * a + n * b), fetched / sqrt(self._gpu.compute_units / self._gpu.xcds))
        return inputs + m * n * d + 2 * workspace_bytes(self._info, m, n, 1)

    def _launch(self, launch: int, workgroups: int, size: Shape) -> float:
        """The cycles of the kernel (launch 0) or its reducer (launch 1)."""
        m, n, k = size
        solution = self._info.solution
        k_per_pass = solution.tile[2] * self._info.unroll * solution.split_k
        short = steady_k(self._info, passes=1) + k % k_per_pass
        longer = short + _EXTRA_PASSES * k_per_pass
        if k <= longer:
            return self._rounds(launch, workgroups, size)
        first, second = (self._rounds(launch, workgroups, (m, n, length)) for length in (short, longer))
        return second + (second - first) * (k - longer) / (longer - short)

    def _rounds(self, launch: int, workgroups: int, size: Shape) -> int:
        occupancy = self._record(size)[launch].occupancy
        full_rounds, rest = divmod(ceil_div(workgroups, self._gpu.compute_units), occupancy)
        rounds = ((full_rounds, occupancy), (1, rest))
        return sum(count * self._round(launch, copies, size) for count, copies in rounds if count and copies)

    def _round_uncached(self, launch: int, copies: int, size: Shape) -> int:
        return self._record(size)[launch].cycles(copies)

    def _record_uncached(self, size: Shape) -> list[cycles.Recording]:
        m, n, k = size
        return record_kernel(self._info, self._code_object, k, m, n)
