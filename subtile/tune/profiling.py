"""Launch one of our kernels on the cycle model."""

from collections.abc import Mapping
from math import lcm

import numpy as np

from subtile import cycles
from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.formats import scale_arrays
from subtile.contract.kernel import KernelInfo
from subtile.contract.launch import launch_plan
from subtile.contract.own_launch import own_limits
from subtile.contract.schedules import Sharing, StreamK, schedule_of
from subtile.contract.signature import arguments
from subtile.contract.tiled import operand_layout
from subtile.contract.unit import Sizes
from subtile.emulator import Pointer, sparse_zeros
from subtile.runtime.bench import dense_problem, typical_numbers, with_even_routing
from subtile.runtime.call import Call, Launch, Memory, Resident, Scratch, Tensor, launches
from subtile.runtime.problem import Problem, broken_limit

LONGEST_K = 1 << 16  # for one workgroup
_STEADY_PASSES = 4
_ALIGNED_ROWS = 256  # elements: rows of this length start on a cache line in every type
_WIDEST_ELEMENT = 8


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
    info: KernelInfo, code_object: bytes, k: int, m: int | None = None, n: int | None = None
) -> list[cycles.Recording]:
    """Record the first workgroup of the kernel, then of its reducer if it has one, with alpha 1 and beta 0.

    The tile is whole, and its rows aligned, unless `m` or `n` is no larger than it.
    """
    longest = LONGEST_K * info.solution.tuning.split_k
    if not 0 < k <= longest:
        raise SubtileError(f"K must be from 1 to {longest}, not {k}")
    own = own_limits(info.solution)
    rows, columns = (
        size if size and size <= tile else round_up(tile, lcm(_ALIGNED_ROWS, multiple, own.ld_multiple))
        for size, tile, multiple in zip((m, n), info.solution.tuning.tile, own[:2], strict=False)
    )
    problem = dense_problem(info, rows, columns, k, 1)
    return [recording for _, recording in record_problem(info, code_object, problem)]


def record_problem(
    info: KernelInfo, code_object: bytes, problem: Problem
) -> list[tuple[int, cycles.Recording]]:
    """Count each launch's workgroups, and record the first of them."""
    if reason := broken_limit(info, problem):
        raise SubtileError(f"cannot model {info.solution.name}: {reason}")
    call = with_even_routing(info, _call(info, problem))
    return [(each.workgroups, _record(code_object, each)) for each in launches(info, call)]


def _record(code_object: bytes, launch: Launch) -> cycles.Recording:
    grid, block = launch.grid, (launch.threads, 1, 1)
    return cycles.record(code_object, launch.kernel, grid, block, list(map(_argument, launch.arguments)))


def _call(info: KernelInfo, problem: Problem) -> Call:
    """Timing depends on addresses and not on values, so every operand is untouched scratch memory."""
    m, n, k = problem.m, problem.n, problem.k
    rows_a = m * problem.kind.epilogue.halves

    def tensor(elements: int, ld: int = 0) -> Tensor:
        return Tensor(Scratch(_WIDEST_ELEMENT * elements), ld)

    tensors = {"a": tensor(rows_a * k, problem.ld_a), "b": tensor(n * k, problem.ld_b), "d": tensor(m * n, m)}
    tensors |= {"scale_a": tensor(rows_a), "scale_b": tensor(n), "bias": tensor(max(rows_a, n))}
    scales = zip(scale_arrays(info.solution), (rows_a, n), strict=True)
    layouts = {array.name: array.usual_layout(rows, k) for array, rows in scales if array}
    for name, rows in (("a", rows_a), ("b", n)):
        if tiling := info.tiling(name):
            layouts[name] = operand_layout(tiling, rows, k)
    tensors |= {name: tensor(layout.size, layout.padded_shape[1]) for name, layout in layouts.items()}
    tensors = {each.name: tensors[each.name] for each in arguments(info.solution) if each.name in tensors}
    return Call(
        m, n, k, 1, 1, 0, tensors, numbers=typical_numbers(info), launch_values=_unshared(info, m, n, k)
    )


def _unshared(info: KernelInfo, m: int, n: int, k: int) -> Mapping[str, int]:
    """Compute the launch values that give a Stream-K workgroup one whole tile."""
    schedule, grid, sizes = schedule_of(info.solution), launch_plan(info).grid, Sizes(m, n, k)
    if not isinstance(schedule, StreamK):
        return {}
    return schedule.values_for(Sharing(grid.tiles(sizes), 0, 0), grid, sizes)


def _argument(value: bytes | Memory) -> bytes | Pointer:
    if isinstance(value, Scratch):
        return Pointer(sparse_zeros(value.size, np.uint8))
    if isinstance(value, Resident):
        return Pointer(value.array)
    assert isinstance(value, bytes)
    return value
