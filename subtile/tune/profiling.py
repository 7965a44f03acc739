"""Launch one of our kernels on the cycle model."""

from collections.abc import Mapping
from itertools import product
from math import lcm
from typing import NamedTuple

import numpy as np

from subtile import cycles, emulator
from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.formats import scale_arrays
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import ANY
from subtile.contract.launch import launch_plan, most_tiles
from subtile.contract.operation import Parameter
from subtile.contract.operations import OPERATIONS
from subtile.contract.own_launch import own_limits
from subtile.contract.schedules import Sharing, StreamK, schedule_of
from subtile.contract.signature import operations
from subtile.contract.tiled import operand_layout
from subtile.contract.unit import Sizes
from subtile.emulator import Pointer, sparse_zeros
from subtile.runtime.bench import dense_problem, typical_numbers, with_even_routing
from subtile.runtime.call import Call, Launch, Memory, Resident, Scratch, Table, Tensor, Within, launches
from subtile.runtime.problem import Problem, broken_limit, output_tiles

LONGEST_K = 1 << 16  # for one workgroup
_STEADY_PASSES = 4
_ALIGNED_ROWS = 256  # elements: rows of this length start on a cache line in every type
_WIDEST_ELEMENT = 8
_MOST_BATCH = 1 << 20


class CallOptions(NamedTuple):
    alpha: float = 1
    beta: float = 0
    epilogue: str | None = None  # the parts that are on, as in "bias,activation=gelu". None is all


_WHOLE_EPILOGUE = CallOptions()


class Part(NamedTuple):
    """The workgroups of a problem that do alike, and a recording of one."""

    kernel: str
    title: str
    workgroups: int
    recording: cycles.Recording


def steady_k(info: KernelInfo, passes: int = _STEADY_PASSES) -> int:
    """Compute the shortest K that fills the pipeline, makes this many steady passes, and drains it."""
    fill_and_drain = 2 * info.pipeline_depth + 2 * info.unroll
    tiles = round_up(fill_and_drain, info.unroll) + passes * info.unroll
    k = tiles * info.solution.tuning.tile[2] * info.solution.tuning.split_k
    own = own_limits(info.solution)
    return round_up(max(k, own.min_k), lcm(own.k_multiple, own.ld_multiple))


def profile_kernel(
    info: KernelInfo, code_object: bytes, k: int | None = None, workgroups: int | None = None
) -> cycles.Profile:
    """Profile a kernel: by default at `steady_k`, with as many workgroups as fit a compute unit."""
    return record_kernel(info, code_object, steady_k(info) if k is None else k)[0].profile(workgroups)


def record_kernel(
    info: KernelInfo,
    code_object: bytes,
    k: int,
    m: int | None = None,
    n: int | None = None,
    options: CallOptions = _WHOLE_EPILOGUE,
) -> list[cycles.Recording]:
    """Record the first workgroup of the kernel, and then of its reducer if it has one."""
    return [
        recording for _, recording in record_problem(info, code_object, tile_problem(info, k, m, n), options)
    ]


def tile_problem(info: KernelInfo, k: int, m: int | None = None, n: int | None = None) -> Problem:
    """Make a problem whose first tile is whole, with aligned rows, unless `m` or `n` is no larger than it."""
    own = own_limits(info.solution)
    rows, columns = (
        size if size and size <= tile else round_up(tile, lcm(_ALIGNED_ROWS, multiple, own.ld_multiple))
        for size, tile, multiple in zip((m, n), info.solution.tuning.tile, own[:2], strict=False)
    )
    return dense_problem(info, rows, columns, k, 1)


def record_problem(
    info: KernelInfo, code_object: bytes, problem: Problem, options: CallOptions = _WHOLE_EPILOGUE
) -> list[tuple[int, cycles.Recording]]:
    """Count each launch's workgroups, and record the first of them."""
    _check(info, problem)
    return [(each.workgroups, _record(code_object, each)) for each in _launches(info, problem, options)]


def record_parts(info: KernelInfo, code_object: bytes, problem: Problem, options: CallOptions) -> list[Part]:
    """Record a whole tile, each kind of tile at an edge, and each later launch.

    A tile at an edge is run as the first of a problem that ends there, with the same strides.
    """
    _check(info, problem)
    first, *later = _launches(info, problem, options)
    parts, tile = [], info.solution.tuning.tile
    spans = [[(size // side, side), (1, size % side)] for size, side in zip(problem[1:3], tile, strict=False)]
    kinds = [(down * across, m, n) for (down, m), (across, n) in product(*spans) if down * across * m * n]
    if schedule_of(info.solution).is_indexed:  # each expert has its own edges
        return [
            Part(x.kernel, f"{x.kernel}, by its first", x.workgroups, _record(code_object, x))
            for x in (first, *later)
        ]
    for count, m, n in kinds:
        cut = problem._replace(m=m if m < tile[0] else problem.m, n=n if n < tile[1] else problem.n)
        title = "whole tiles" if (m, n) == tile[:2] else f"{m}x{n} at an edge"
        workgroups = first.workgroups * count // sum(each for each, *_ in kinds)
        parts.append(
            Part(first.kernel, title, workgroups, _record(code_object, _launches(info, cut, options)[0]))
        )
    return parts + [Part(x.kernel, x.kernel, x.workgroups, _record(code_object, x)) for x in later]


def _check(info: KernelInfo, problem: Problem) -> None:
    longest = LONGEST_K * info.solution.tuning.split_k
    if not 0 < problem.k <= longest:
        raise SubtileError(f"K must be from 1 to {longest}, not {problem.k}")
    if reason := broken_limit(info, problem) or (not problem.m * problem.n and "it has no result"):
        raise SubtileError(f"cannot model {info.solution.name}: {reason}")
    if (
        output_tiles(info, problem.m, problem.n, problem.batch) > most_tiles(info)
        or problem.batch > _MOST_BATCH
    ):
        raise SubtileError(f"cannot model {info.solution.name}: the batch is too large")


def _launches(info: KernelInfo, problem: Problem, options: CallOptions) -> list[Launch]:
    return launches(info, with_even_routing(info, _call(info, problem, options)))


def _record(code_object: bytes, launch: Launch) -> cycles.Recording:
    grid, block = launch.grid, (launch.threads, 1, 1)
    return cycles.record(code_object, launch.kernel, grid, block, list(map(_argument, launch.arguments)))


def _call(info: KernelInfo, problem: Problem, options: CallOptions) -> Call:
    """Timing depends on addresses and not on values, so every operand is untouched scratch memory."""
    (m, n, k, batch), solution = problem[1:5], info.solution
    rows_a, (parameters, numbers) = m * problem.kind.epilogue.halves, _epilogue(info, options.epilogue)

    def tensor(elements: int, ld: int = 0) -> Tensor:
        return Tensor(Scratch(_WIDEST_ELEMENT * elements * batch), ld, elements * (batch > 1))

    along_k = solution.problem.layout[0] == "T", solution.problem.layout[1] == "N"
    lines = [rows if is_along else k for rows, is_along in zip((rows_a, n), along_k, strict=True)]
    like_d = tensor(problem.ld_d * n, problem.ld_d)
    tensors = {
        name: tensor(count * ld, ld) for name, count, ld in zip("ab", lines, problem[5:7], strict=True)
    }
    tensors |= {"d": like_d} | ({"c": like_d} if options.beta else {})
    tensors |= {x.name: like_d if x.extent == "matrix" else tensor(max(rows_a, n)) for x in parameters}
    scales = zip(scale_arrays(solution), (rows_a, n), strict=True)
    layouts = {array.name: array.usual_layout(rows, k) for array, rows in scales if array}
    for name, rows in (("a", rows_a), ("b", n)):
        if tiling := info.tiling(name):
            layouts[name] = operand_layout(tiling, rows, k)
    tensors |= {name: tensor(layout.size, layout.padded_shape[1]) for name, layout in layouts.items()}
    kinds = {each.name: each.kind for step in launch_plan(info).steps for each in step.arguments}
    if batch > 1 and any(x.followers and set(x.parameters) & set(parameters) for x in operations(solution)):
        raise SubtileError(f"{solution.name} reduces one matrix at a time: leave out the batch")
    for name, value, usual in (("alpha", options.alpha, 1), ("beta", options.beta, 0)):
        if value != usual and (name not in kinds or (kinds[name] == "i32" and value % 1)):
            raise SubtileError(f"{solution.name} cannot take {name} {value:g}")
    alpha, beta = (int(x) if x % 1 == 0 else x for x in options[:2])
    tensors = {name: each for name, each in tensors.items() if name in kinds}
    unshared = _unshared(info, Sizes(m, n, k, batch))
    return Call(m, n, k, batch, alpha, beta, tensors, numbers=numbers, launch_values=unshared)


def _epilogue(info: KernelInfo, words: str | None) -> tuple[list[Parameter], dict[str, float]]:
    """Give the arrays and numbers that turn on the listed parts of a kernel's epilogue."""
    solution, numbers = info.solution, typical_numbers(info)
    parameters = [each for operation in operations(solution) for each in operation.parameters]
    if words is None:
        return parameters, numbers
    own, d = solution.epilogue, solution.problem.d
    known: dict[str, tuple[str, ...]] = {each.name: () for each in parameters}
    known |= {"activation": (own.activation,)} if own.activation != "none" else {}
    for kind in OPERATIONS:
        known |= {key: x for key, x in kind.run_time_choices(own, d).items() if getattr(own, key) == ANY}
    listed = dict(word.strip().lower().partition("=")[::2] for word in words.split(","))
    listed.pop("none", None)
    if any(name not in known or value not in ("", *known[name]) for name, value in listed.items()):
        offered = [f"{name}[={'|'.join(values)}]" if values else name for name, values in known.items()]
        raise SubtileError(f"the epilogue of {solution.name} takes {', '.join([*offered, 'none'])}")
    chosen = {name: value for name, value in listed.items() if value}
    epilogue = own.settled(d)._replace(**chosen, **{} if "activation" in listed else {"activation": "none"})
    return [x for x in parameters if x.required or x.name in listed], numbers | epilogue.codes()


def _unshared(info: KernelInfo, sizes: Sizes) -> Mapping[str, int]:
    """Compute the launch values that give a Stream-K workgroup one whole tile."""
    schedule, grid = schedule_of(info.solution), launch_plan(info).grid
    if not isinstance(schedule, StreamK):
        return {}
    return schedule.values_for(Sharing(grid.tiles(sizes), 0, 0), grid, sizes)


def _argument(value: bytes | Memory) -> bytes | Pointer | emulator.Table:
    if isinstance(value, Table):  # of places in one array
        places = [each for each in value.entries if isinstance(each, Within)]
        first = _argument(places[0].memory)
        assert isinstance(first, Pointer)
        return emulator.Table([Pointer(first.array, each.offset) for each in places])
    if isinstance(value, Scratch):
        return Pointer(sparse_zeros(value.size, np.uint8))
    if isinstance(value, Resident):
        return Pointer(value.array)
    assert isinstance(value, bytes)
    return value
