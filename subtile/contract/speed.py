"""The speed model: a kernel's time for a size. Selection, tuning and the export all rank by it.

The formula has no branch. Its values may be numbers, arrays with an item for each kernel, or symbols that
record it for another runtime. docs/speed-model.md explains each part. Times are in microseconds.
"""

from typing import NamedTuple

from subtile.base.branchless import Value, ceil, floor, maximum, minimum, sqrt, where
from subtile.contract.schedules import Grid, TileSchedule, WorkEstimate
from subtile.contract.schedules.split_k import SplitK
from subtile.contract.speed_constants import Constants
from subtile.contract.speed_terms import Terms
from subtile.contract.tile_order import TileOrder
from subtile.contract.unit import Sizes
from subtile.target import TARGETS, Target
from subtile.target.timing import SIMDS

_TIE_BREAK = 1e-7  # microseconds a cycle, so that the lighter of two kernels wins one
_NEARLY_1 = 1 - 1e-12  # so that rounding never lifts a whole number


class Gpu(NamedTuple):
    compute_units: Value
    all_units: Value  # of the largest product, whose power and memory a smaller one is taken to have
    dies: Value  # each with an L2 of its own
    cycle: Value  # microseconds
    byte: Value  # microseconds, at the memory's peak bandwidth
    vector_caches: Value  # of a compute unit


def gpu_of(target: Target) -> Gpu:
    cycle, byte = 1e-3 / target.clock_ghz, 1e-3 / target.hbm_gb_per_s
    return Gpu(
        target.compute_units, TARGETS[target.name].compute_units, target.xcds, cycle, byte, target.halves
    )


class _Load(NamedTuple):
    """What the busiest compute unit does. A time grows with each of these but the last."""

    mean: Value  # workgroups for each compute unit
    queued: Value  # for this one
    rounds: Value  # in which it takes them, as many at once as fit
    resident: Value  # workgroups that start at once, on the whole GPU
    tiles: Value  # of one workgroup
    iterations: Value
    chained: Value  # of its tiles: the whole ones that follow another


class SpeedModel:
    """The formula, for one problem of plain GEMMs on one GPU."""

    def __init__(self, terms: Terms, sizes: Sizes, gpu: Gpu, constants: Constants) -> None:
        self._terms, self._gpu, self._constants = terms, gpu, constants
        m, n, k, batch = (maximum(size, 1.0) for size in sizes[:4])
        self._sizes = Sizes(m, n, k, batch, gpu.compute_units)
        self._down, self._across = ceil(m / terms.tile_m), ceil(n / terms.tile_n)
        self._tiles, self._depth = self._down * self._across * batch, k / terms.tile_k
        self._iterations = ceil(self._depth)
        self._results = m * n * batch
        self._fetch = gpu.cycle / (constants.fetch_rate * gpu.vector_caches)
        self._read, self._write = gpu.byte / constants.read_share, gpu.byte / constants.write_share

    def time(self, schedule: TileSchedule) -> Value:
        terms = self._terms
        grid = Grid(terms[:3], terms.parts, terms.workspace_per_tile, occupancy=terms.occupancy)
        work = schedule.work(grid, self._sizes)
        mean = maximum(work.workgroups / self._gpu.compute_units, 1.0)
        resident = minimum(work.workgroups, self._gpu.compute_units * terms.occupancy)
        pieces = 2 * minimum(work.parts - 1, 1.0)  # of the tiles that it shares
        chained = maximum(work.tiles - 1 - pieces, 0.0) if schedule.MOST_PARTS > 1 else 0
        queued = ceil(mean)
        load = _Load(
            mean, queued, ceil(queued / terms.occupancy), resident, work.tiles, work.iterations, chained
        )
        time = self._time(load, self._misses(resident), 1 + len(schedule.followers))
        return time + self._adding(schedule, work) if schedule.followers or schedule.adds_parts else time

    def lower_bound(self, most_parts: Value, launches: Value) -> Value:
        """Give the time if no load missed L2 twice, and Stream-K shared its work evenly and for free.

        The arguments are those of the kernel's schedule, so that one evaluation covers all schedules.
        """
        terms, least, units = self._terms, 1 / most_parts, self._gpu.compute_units
        mean = maximum(self._tiles * (terms.parts / units), least)
        queued = maximum(ceil(mean * (floor(least) * _NEARLY_1)), mean)
        rounds, resident = maximum(queued / terms.occupancy, least), minimum(self._tiles, units)
        iterations, chained = self._iterations / terms.parts, maximum(rounds - 1, 0.0)
        load = _Load(mean, queued, rounds, resident, 1, iterations, chained)
        split = WorkEstimate(0, 0, 0, terms.parts, self._tiles * terms.workspace_per_tile)
        return self._time(load, 0, launches) + self._adding(SplitK(), split)

    def _time(self, load: _Load, misses: Value, launches: Value) -> Value:
        terms, constants, cycle = self._terms, self._constants, self._gpu.cycle
        turns, passes = load.rounds * load.tiles, load.rounds * load.iterations
        # Only a lone workgroup waits for its rescaling: others multiply meanwhile.
        alone = (terms.alone + terms.rescaling * constants.rescaling_delay) * cycle
        loop = maximum(load.iterations * load.queued * (terms.shared * cycle), passes * alone)
        # The first prologue and the last epilogue come on top. The others draw little power.
        ends = (terms.prologue + terms.epilogue) * cycle + constants.start
        loop += (turns - 1) * ends - load.chained * (terms.chains * terms.prologue * cycle)
        waiting = passes * (constants.latency * (1 + 1 / terms.ahead) / 2)

        # Fewer units share L2 and power in the last round. The full rate takes a wave on each SIMD.
        moving = load.mean + (load.queued - load.mean) * constants.last_round
        fetched = terms.tile_m * terms.fetched_a + terms.tile_n * terms.fetched_b * constants.fetch_of_b
        fetch, store = fetched * self._fetch, self._store
        fetching = maximum(load.iterations * moving, passes * (SIMDS / terms.waves)) * fetch
        fetching += maximum(moving * load.tiles - 1, 0.0) * store  # all stores but the last go among loads

        # The limits overlap imperfectly, and least where they are alike.
        computing = maximum(loop, self._power_limit(fetched) * (moving / load.mean))
        memory = maximum(self._reading, misses)
        overlapped = sqrt(computing * computing + fetching * fetching + waiting * waiting + memory * memory)
        stalls = passes * (minimum(alone, fetch) * constants.stall)
        has_tail = self._iterations - floor(self._depth)  # of K, which no pipeline hides
        of_a_tile = has_tail * (constants.latency + fetch + alone) + terms.fused * terms.per_result * cycle
        tie = (terms.matrix + terms.shared + terms.alone) * _TIE_BREAK
        fixed = ends + launches * constants.launch + tie
        return overlapped + stalls + turns * of_a_tile + store + load.resident * constants.dispatch + fixed

    def _power_limit(self, fetched: Value) -> Value:
        terms, constants = self._terms, self._constants
        energy = terms.matrix / self._duty + terms.rescaling * constants.rescaling_power
        energy += fetched * constants.fetch_power
        return self._tiles * self._iterations * (energy * self._gpu.cycle / self._gpu.all_units)

    @property
    def _reading(self) -> Value:
        """Time one pass of the whole GPU over A and B."""
        terms, (m, n, _, batch, _) = self._terms, self._sizes
        read = batch * self._read
        return self._depth * (m * read * terms.stored_a + n * read * terms.stored_b)

    @property
    def _store(self) -> Value:
        """Time one tile's stores, while the other compute units store theirs."""
        gpu = self._gpu
        own = gpu.cycle / (self._constants.store_rate * gpu.vector_caches)
        byte = maximum(own, minimum(self._tiles, gpu.compute_units) * self._write)
        return self._results / self._tiles * self._terms.result_bytes * byte

    @property
    def _duty(self) -> Value:
        terms, constants = self._terms, self._constants
        return (
            constants.duty * (1 - terms.is_8_bits - terms.is_4_bits - terms.is_integer)
            + constants.duty_8_bits * terms.is_8_bits
            + constants.duty_4_bits * terms.is_4_bits
            + constants.duty_integer * terms.is_integer
        )

    def _misses(self, resident: Value) -> Value:
        """Time what L2 lacks. The tiles that a die has at once fetch each of their panels of A and B once."""
        terms, gpu = self._terms, self._gpu
        stretch = maximum(minimum(resident / (terms.dies * terms.parts), self._down * self._across), 1.0)
        down, across = TileOrder(terms.dies, terms.band).panels(stretch, self._down, self._across)
        a, b = self._sizes.m / self._down * terms.stored_a, self._sizes.n / self._across * terms.stored_b
        # Where the order is for another number of dies, several of them share each stretch.
        readers = where(terms.dies % gpu.dies > 0, gpu.dies, 1.0)
        missed = minimum((down * a + across * b) * readers / stretch, a + b)
        return self._tiles * self._iterations * missed * (gpu.byte / self._constants.cache_share)

    def _adding(self, schedule: TileSchedule, work: WorkEstimate) -> Value:
        """Time the partial sums. One workgroup loads all those of a tile, unless memory adds them."""
        terms, constants, cycle = self._terms, self._constants, self._gpu.cycle
        sums, moving = terms.workspace_per_tile / terms.parts, work.partial_bytes * (self._write + self._read)
        if schedule.adds_in_memory:
            used = self._results / (self._tiles * terms.tile_m * terms.tile_n)
            adding = (moving + sums * (cycle / constants.atomic_rate)) * used
        else:
            adding = maximum(moving, sums * (work.parts * self._fetch + cycle / constants.store_rate))
            adding += 0 if schedule.followers else 2 * constants.latency  # for the stores, and then the loads
        return minimum(work.parts - 1, 1.0) * (adding + (0 if schedule.followers else constants.handover))


def microseconds(schedule: TileSchedule, terms: Terms, sizes: Sizes, gpu: Gpu, constants: Constants) -> Value:
    return SpeedModel(terms, schedule.as_batch(sizes), gpu, constants).time(schedule)
