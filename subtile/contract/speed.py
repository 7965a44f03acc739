"""The speed model: a kernel's time for a size. Selection, tuning and the export all rank by it.

The formula has no branch. Its values may be numbers, arrays with an item for each kernel, or symbols that
record it for another runtime. docs/speed-model.md explains each part.
"""

from typing import NamedTuple

from subtile.base.branchless import Value, ceil, floor, maximum, minimum, sqrt
from subtile.contract.epilogue import EPILOGUE_KEYS
from subtile.contract.kernel import IterationTime, KernelInfo
from subtile.contract.keys import ANY
from subtile.contract.operations.scales import BLOCK
from subtile.contract.schedules import Grid, TileSchedule
from subtile.contract.speed_constants import Constants
from subtile.contract.unit import Sizes
from subtile.target import ELEMENTS, TARGETS, Target

# By the cycle model, for a feature of the epilogue that a call leaves off: cycles, and more for each result.
_FEATURE, _FEATURE_BY_RESULT = 60, 0.01
_TIE_BREAK = 1e-7  # microseconds a cycle, so that the lighter of two loops wins one


class Terms(NamedTuple):
    """The speed model's view of a kernel. Cycles and bytes are those of `IterationTime`."""

    tile_m: Value
    tile_n: Value
    tile_k: Value
    parts: Value
    workspace_per_tile: Value
    occupancy: Value
    matrix: Value
    rescaling: Value
    shared: Value
    alone: Value
    fetched_a: Value
    fetched_b: Value
    stored_a: Value
    stored_b: Value
    ahead: Value
    result_bytes: Value  # of an element
    features: Value  # of the epilogue
    is_8_bits: Value  # 1 or 0: which of the constants gives its multiplier's duty
    is_4_bits: Value
    is_integer: Value


class Gpu(NamedTuple):
    compute_units: Value
    dies: Value  # each with an L2 of its own
    clock_ghz: Value
    gb_per_s: Value
    vector_caches: Value = 1  # of a compute unit


class Rates(NamedTuple):
    """What follows from a kernel's terms whatever the size, in microseconds."""

    shared: Value  # for a K iteration
    alone: Value
    power: Value
    latency: Value
    store: Value  # for an element of the result
    start: Value  # for a round, with its epilogue's features
    fixed: Value


def gpu_of(target: Target) -> Gpu:
    return Gpu(target.compute_units, target.xcds, target.clock_ghz, target.hbm_gb_per_s, target.halves)


def terms_of(info: KernelInfo) -> Terms:
    solution, iteration = info.solution, info.iteration or _plain_iteration(info)
    a, b = ELEMENTS[solution.problem.a], ELEMENTS[solution.problem.b]
    wider = max(a, b, key=lambda element: element.bits)
    features = (x for key, x in solution.epilogue.keys_in_use.items() if EPILOGUE_KEYS[key].values)
    return Terms(
        *solution.tuning.tile,
        parts=solution.tuning.split_k,
        workspace_per_tile=info.workspace_per_tile,
        occupancy=info.resources.occupancy,
        **iteration._asdict(),
        result_bytes=ELEMENTS[solution.problem.d].bits / 8,
        # A feature that is chosen at run time has more code than one that is fixed.
        features=sum(1.5 if value == ANY else 1 for value in features if value != BLOCK),
        is_8_bits=int(wider.bits == 8 and not wider.is_integer),
        is_4_bits=int(wider.bits < 8 and not wider.is_integer),
        is_integer=int(wider.is_integer),
    )


def _plain_iteration(info: KernelInfo) -> IterationTime:
    """Estimate a K iteration from multiplies and bytes alone, where an index holds no more."""
    solution, target = info.solution, TARGETS[info.solution.target]
    (m, n, k), (waves_m, waves_n), instruction = solution.tuning.tile, solution.tuning.waves, info.instruction
    a, b = (k * ELEMENTS[name].bits / 8 for name in (solution.problem.a, solution.problem.b))
    matrix = m * n * k / (instruction[0] * instruction[1] * instruction[2]) * info.instruction_cycles
    lds = (m * a * (waves_n + 1) + n * b * (waves_m + 1)) / (4 * target.lds_read_banks * target.halves)
    shared = max(matrix / target.simds, lds)
    alone = max(matrix / (waves_m * waves_n), shared)
    return IterationTime(matrix / target.simds, 0, shared, alone, a, b, a, b, max(info.pipeline_depth - 1, 1))


def microseconds(schedule: TileSchedule, terms: Terms, sizes: Sizes, gpu: Gpu, constants: Constants) -> Value:
    return at_rates(schedule, terms, rates_of(terms, gpu, constants), sizes, gpu, constants)


def rates_of(terms: Terms, gpu: Gpu, constants: Constants) -> Rates:
    cycle = 1e-3 / gpu.clock_ghz
    duty = (
        constants.duty * (1 - terms.is_8_bits - terms.is_4_bits - terms.is_integer)
        + constants.duty_8_bits * terms.is_8_bits
        + constants.duty_4_bits * terms.is_4_bits
        + constants.duty_integer * terms.is_integer
    )
    delay = terms.rescaling * constants.rescaling_delay
    feature = _FEATURE + terms.tile_m * terms.tile_n * _FEATURE_BY_RESULT
    return Rates(
        shared=(terms.shared + delay) * cycle,
        alone=(terms.alone + delay) * cycle,
        power=(terms.matrix / duty + terms.rescaling * constants.rescaling_power) * cycle,
        latency=constants.latency / terms.ahead,
        store=terms.result_bytes * (cycle / (constants.store_rate * gpu.vector_caches)),
        start=constants.start + terms.features * feature * cycle,
        fixed=(terms.matrix + terms.shared + terms.alone) * _TIE_BREAK,
    )


def at_rates(
    schedule: TileSchedule, terms: Terms, rates: Rates, sizes: Sizes, gpu: Gpu, constants: Constants
) -> Value:
    m, n, k, batch = (maximum(size, 1.0) for size in schedule.as_batch(sizes)[:4])
    cycle, byte = 1e-3 / gpu.clock_ghz, 1e-3 / gpu.gb_per_s
    fetch = cycle / (constants.fetch_rate * gpu.vector_caches)
    along_m, along_n, depth = ceil(m / terms.tile_m), ceil(n / terms.tile_n), k / terms.tile_k
    tiles, iterations = along_m * along_n * batch, ceil(depth)
    rows, columns = m / along_m, n / along_n  # of a mean tile: an edge tile loads and stores less
    tile = terms.tile_m, terms.tile_n, terms.tile_k
    grid = Grid(tile, terms.parts, terms.workspace_per_tile, occupancy=terms.occupancy)
    work = schedule.work(grid, Sizes(m, n, k, batch, gpu.compute_units))

    # The busiest compute unit takes its workgroups in rounds of as many as fit.
    queued = ceil(work.workgroups / gpu.compute_units)
    rounds = ceil(queued / terms.occupancy)
    fetched = rows * terms.fetched_a + columns * terms.fetched_b
    loop = work.iterations * maximum(queued * rates.shared, rounds * rates.alone)
    # A last round that leaves some units idle has their share of L2, and so moves its bytes sooner.
    mean_queue = maximum(work.workgroups / gpu.compute_units, 1.0)
    movers = mean_queue + (queued - mean_queue) * constants.last_round
    fetching = work.iterations * movers * fetched * fetch
    waits = work.iterations + iterations - floor(depth)  # a tail of K waits once more
    waiting = rounds * waits * rates.latency

    # These limits hold for the whole GPU. Workgroups that share an L2 cover a roughly square block of tiles.
    all_iterations = tiles * iterations
    limited = rates.power + fetched * (constants.fetch_power * cycle)
    full_rounds_and_last = work.iterations * ((queued - 1) * limited + rates.shared)
    power = maximum(all_iterations * limited / gpu.compute_units, full_rounds_and_last)
    inputs = depth * (m * terms.stored_a + n * terms.stored_b) * (batch * byte / constants.read_share)
    misses = all_iterations * fetched * (byte / (constants.cache_share * sqrt(gpu.compute_units / gpu.dies)))

    # The limits overlap imperfectly, and least where they are alike.
    computing, memory = maximum(loop, power), maximum(inputs, misses)
    overlapped = sqrt(computing * computing + fetching * fetching + waiting * waiting + memory * memory)

    results = terms.result_bytes * (m * n * batch * byte / constants.write_share)
    storing = maximum(movers * work.tiles * rows * columns * rates.store, results)
    launches = (1 + len(schedule.followers)) * constants.launch
    total = overlapped + rounds * work.tiles * rates.start + storing + rates.fixed + launches
    if not (schedule.followers or schedule.adds_parts):
        return total

    # Partial sums go through memory. One workgroup loads all those of a tile, unless memory adds them.
    sums = terms.workspace_per_tile / terms.parts
    moving = work.partial_bytes * (byte / constants.write_share + byte / constants.read_share)
    if schedule.adds_in_memory:
        used = rows * columns / (terms.tile_m * terms.tile_n)
        adding = (moving + sums * (cycle / constants.atomic_rate)) * used
    else:
        adding = maximum(moving, sums * (work.parts * fetch + cycle / constants.store_rate))
        adding += 0 if schedule.followers else 2 * constants.latency  # for the stores, and then the loads
    is_split = minimum(work.parts - 1, 1.0)
    return total + is_split * (adding + (0 if schedule.followers else constants.handover))
