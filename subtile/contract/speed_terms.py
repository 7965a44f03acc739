"""What the speed model knows of a kernel, and of the operations that a call uses."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

from subtile.base.branchless import Value
from subtile.contract.epilogue import OPTIONS, Epilogue
from subtile.contract.kernel import IterationTime, KernelInfo, TileTime
from subtile.contract.keys import ANY
from subtile.contract.tile_order import order_of
from subtile.target import ELEMENTS, TARGETS, Target
from subtile.target.timing import PIPELINES

# By the cycle model: the instructions for each result that a call adds if it uses a key, and for some values.
_USING = {"bias": 1, "activation": 2, "gradient": 20, "aux": 5, "residual": 12, "amax": 12}
_CHOOSING = {("activation", name): 7 for name in ("gelu", "gelu_erf", "silu", "sigmoid")}
_DEFAULTS = Epilogue()._asdict()


class Terms(NamedTuple):
    """The speed model's view of a kernel. Cycles and bytes are those of `IterationTime` and `TileTime`."""

    tile_m: Value
    tile_n: Value
    tile_k: Value
    parts: Value
    workspace_per_tile: Value
    occupancy: Value
    waves: Value
    dies: Value  # of its `TileOrder`
    band: Value
    matrix: Value
    rescaling: Value
    shared: Value
    alone: Value
    fetched_a: Value
    fetched_b: Value
    stored_a: Value
    stored_b: Value
    ahead: Value
    prologue: Value
    epilogue: Value
    per_result: Value
    chains: Value
    fused: Value  # instructions for each result, in the operations that the call uses
    result_bytes: Value  # of an element
    is_8_bits: Value  # 1 or 0: which of the constants gives its multiplier's duty
    is_4_bits: Value
    is_integer: Value


def terms_of(info: KernelInfo, used: Epilogue | None = None) -> Terms:
    """Unless the call's epilogue is given, it uses what the kernel fixes, and nothing optional."""
    solution, iteration = info.solution, info.iteration or _plain_iteration(info)
    a, b = ELEMENTS[solution.problem.a], ELEMENTS[solution.problem.b]
    wider = max(a, b, key=lambda element: element.bits)
    return Terms(
        *solution.tuning.tile,
        solution.tuning.split_k,
        info.workspace_per_tile,
        info.resources.occupancy,
        info.resources.threads / TARGETS[solution.target].wave_size,
        *order_of(solution),
        *iteration,
        *info.tile_time or _plain_tile(info),
        fused=fused_by(_fixed(solution.epilogue) if used is None else used),
        result_bytes=ELEMENTS[solution.problem.d].bits / 8,
        is_8_bits=int(wider.bits == 8 and not wider.is_integer),
        is_4_bits=int(wider.bits < 8 and not wider.is_integer),
        is_integer=int(wider.is_integer),
    )


@cache
def fused_by(used: Epilogue) -> int:
    count: int = fused_instructions(lambda key, value: getattr(used, key) == value)
    return count


def fused_instructions(has: Callable[[str, object], Value]) -> Value:
    """Count the instructions for each result, given whether the call has each value of a key."""
    unused = sum(count * has(key, _DEFAULTS[key]) for key, count in _USING.items())
    return sum(_USING.values()) - unused + sum(count * has(*pair) for pair, count in _CHOOSING.items())


@cache
def _fixed(offered: Epilogue) -> Epilogue:
    keys = offered.keys_in_use.items()
    return Epilogue(**{key: value for key, value in keys if value != ANY and key not in OPTIONS.values()})


def cycles_per_result(target: Target, results: int) -> float:
    """Time one instruction on each of a tile's results, if all SIMDs have their share."""
    return results / (target.simds * target.wave_size) * PIPELINES[target.name].slot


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


def _plain_tile(info: KernelInfo) -> TileTime:
    """Estimate a tile's ends from its results alone, likewise."""
    per_result = cycles_per_result(TARGETS[info.solution.target], prod(info.solution.tuning.tile[:2]))
    return TileTime(
        1500 + per_result, 400 + (4 + len(info.solution.epilogue.keys_in_use)) * per_result, per_result
    )
