"""Launch one of our kernels on the cycle model."""

import numpy as np

from subtile.emulator import Pointer, cycles, sparse_zeros
from subtile.errors import SubtileError
from subtile.kernel import KernelInfo
from subtile.runtime.bench import dense_problem, timing_call
from subtile.runtime.call import Memory, Resident, Scratch, launches
from subtile.runtime.problem import round_up

LONGEST_K = 1 << 16
_STEADY_PASSES = 4
_ALIGNED_ROWS = 256  # elements: rows of this length start on a cache line in every type


def steady_k(info: KernelInfo, passes: int = _STEADY_PASSES) -> int:
    """The shortest K that fills the pipeline, makes this many steady passes of the loop, and drains it."""
    fill_and_drain = 2 * info.pipeline_depth + 2 * info.unroll
    tiles = round_up(fill_and_drain, info.unroll) + passes * info.unroll
    return tiles * info.solution.tile[2] * info.solution.split_k


def record_kernel(
    info: KernelInfo, code_object: bytes, k: int, m: int | None = None, n: int | None = None
) -> list[cycles.Recording]:
    """The first workgroup of the kernel, then of its reducer if it has one, with alpha 1 and beta 0.

    The tile is whole, and its rows aligned, unless `m` or `n` is smaller than it.
    """
    multiple = info.limits.k_multiple
    if not 0 < k <= LONGEST_K or k % multiple:
        rule = f"a multiple of {multiple} " if multiple > 1 else ""
        raise SubtileError(f"K must be {rule}from {multiple} to {LONGEST_K}, not {k}")
    rows, columns = (
        size if size and size < tile else round_up(tile, _ALIGNED_ROWS)
        for size, tile in zip((m, n), info.solution.tile, strict=False)
    )
    call = timing_call(info, dense_problem(info, rows, columns, k, 1))
    return [
        cycles.record(
            code_object,
            launch.kernel,
            (launch.workgroups, 1, 1),
            (launch.threads, 1, 1),
            list(map(_argument, launch.arguments)),
        )
        for launch in launches(info, call)
    ]


def _argument(value: bytes | Memory) -> bytes | Pointer:
    if isinstance(value, Scratch):
        return Pointer(sparse_zeros(value.size, np.uint8))
    if isinstance(value, Resident):
        return Pointer(value.array)
    assert isinstance(value, bytes)
    return value


def profile_kernel(
    info: KernelInfo, code_object: bytes, k: int | None = None, workgroups: int | None = None
) -> cycles.Profile:
    """By default at a K just long enough for a steady loop, with as many workgroups as fit a compute unit."""
    return record_kernel(info, code_object, steady_k(info) if k is None else k)[0].profile(workgroups)
