"""The problems that a kernel is checked on. Each tests several things at once, to keep launches few."""

from collections.abc import Collection, Iterator
from itertools import count
from math import ceil, inf

import numpy as np

from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.kernel import SIZE_LIMIT, KernelInfo, largest_ld
from subtile.contract.keys import Shape
from subtile.contract.launch import launch_plan, most_tiles
from subtile.runtime.call import workspace_bytes
from subtile.runtime.problem import Problem, broken_limit, output_tiles
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, TARGETS
from subtile.verify.case import SPARSE_BYTES, Case, fitted, k_for
from subtile.verify.hosts import with_hosts
from subtile.verify.numeric_cases import numeric_cases
from subtile.verify.own_cases import is_own_design, within_limits
from subtile.verify.parameters import has_reduction
from subtile.verify.schedule_cases import FOR_SCHEDULE

_LONG_K_PRODUCTS = 1 << 29  # of its one tile, which the kernel computes whole however little of it exists
_GRID_RESULTS = 3 << 17  # a hundred tiles of 64x64, which all have to be computed and compared
_MOST_ELEMENTS = 1 << 26  # in each matrix of a problem whose size the user chose


def cases(info: KernelInfo, sizes: Collection[Shape] = (), seed: int = 0) -> list[Case]:
    families = _iteration_counts, _tails, _unaligned, _no_product, numeric_cases, _long_k, _many_tiles, _far
    found = [case for family in families for case in family(info)]
    found += _wrapped(info)
    found += (sized(info, size) for size in sorted(set(sizes)))
    found = with_hosts(info, found)
    if adapt := FOR_SCHEDULE.get(launch_plan(info).schedule):
        found = adapt(info, found)
    if is_own_design(info):
        found = [within_limits(info, case) for case in found]
    turns = count(seed), count(seed)  # the cases with a whole epilogue take each of its kinds in turn
    return [fitted(info, x._replace(variant=next(turns[x.epilogue is None]), seed=seed)) for x in found]


def sized(info: KernelInfo, size: Shape) -> Case:
    """Make the problem of a user's size. A size that cannot be run as given is refused."""
    (m, n, k), solution = size, info.solution
    text = f"{m}x{n}x{k}"
    if not (m and n):
        raise SubtileError(f"a problem of {text} has no result to check")
    if max(m * n, m * k, n * k) > _MOST_ELEMENTS:
        raise SubtileError(f"{text} is too large to verify: a matrix may have {_MOST_ELEMENTS:,} elements")
    if reason := broken_limit(info, Problem.dense(solution.problem, m, n, k)):
        raise SubtileError(
            f"{solution.name} for {solution.target} cannot run {text}: {reason}. "
            "Choose another size, or name the kernels to verify"
        )
    dense = Case(f"size-{text}", m, n, k).spaced("dense")
    return dense._replace(alpha=_shrinking_alpha(k), beta=-1)


def _shrinking_alpha(k: int) -> float:
    """Find a power of two that keeps sums of K small products within the range of any D."""
    return 2.0 ** -(k.bit_length() // 2)


def _random_alpha(info: KernelInfo, k: int) -> float:
    """Choose an alpha that brings random sums near 1, where activations bend, or makes an i32 wrap."""
    if info.solution.problem.d == "i32":
        return 100_003
    if info.solution.problem.d == "i8":
        return 1
    return float(np.float32(k**-0.5 / (4096 if ELEMENTS[info.solution.problem.a].is_integer else 1)))


def _iteration_counts(info: KernelInfo) -> Iterator[Case]:
    """Take every way into and out of the loop, until its back edge has been taken."""
    m, n, _ = info.solution.tuning.tile
    whole, ragged = Case("", m, n, 0), Case("", min(7, m), n + 1, 0, spacing_d="odd")
    variants = [
        whole._replace(c="null", in_place="residual").spaced("dense"),
        Case("", m + 1, n, 0, alpha=2, beta=-1, epilogue=()),
        ragged._replace(alpha=-0.5, beta=-0.0, epilogue=("bias", "scale_b", "aux", "scale_d")),
        whole._replace(beta=2, c="same", epilogue=("activation", "scale_a", "residual", "amax")),
        Case("", m // 2 + 1, n // 2 + 1, 0, beta=1).spaced("word"),
    ]
    for iterations in range(1, max(info.pipeline_depth + info.unroll + 1, len(variants)) + 1):
        variant = variants[(iterations - 1) % len(variants)]
        yield variant._replace(name=f"iterations-{iterations}", k=k_for(info, iterations))


def _tails(info: KernelInfo) -> Iterator[Case]:
    """Run a tail of K alone, and after each position in the unrolled loop."""
    m, n, k = info.solution.tuning.tile
    step = info.limits.k_multiple
    # The columns of tiles fill whole bands of the tile order, which those of `grid` do not.
    columns = round_up(8, info.solution.tuning.tile_band)
    yield Case("many-tiles", m + 1, 1, step, batch=columns, beta=0.5, broadcast="c")
    yield Case(
        "batches", m + min(8, m // 2), n + 3, k_for(info, 1, k // 2 + 1), 2, 3, 1, broadcast="b"
    )._replace(preload=False)
    for position in range(info.unroll):
        iterations = info.pipeline_depth + position
        tail = max(step, k - step) if position % 2 == 0 else 3
        name = f"tail-after-{iterations}"
        if position:
            yield Case(name, min(9, m), n, k_for(info, iterations, tail), epilogue=())
        else:
            depth = k_for(info, iterations, tail)
            alpha = _random_alpha(info, depth)
            yield Case(name, m - 1, n - 1, depth, alpha=alpha, beta=0.75, values="normal")
    # With one row, the boundary in the middle of an operand falls between the start of K and its tail.
    yield Case("one-row", 1, 1, k_for(info, 2, 1))
    if info.solution.problem.layout != "TN":  # and with one line across K, between two tiles
        yield Case("one-line", 2 * m + 1, 2 * n + 1, step)


def _unaligned(info: KernelInfo) -> Iterator[Case]:
    """Try each cause of misalignment alone, since any one must turn off an operand's aligned loads."""
    m, n, k = info.solution.tuning.tile
    odd = Case("odd-strides", m + 1, n, k_for(info, 2, 5), beta=-2, c="same")
    yield odd.spaced("skewed")
    small = Case("", min(m - 1, 17), min(max(n - 2, 1), 18), round_up(k, info.limits.k_multiple), epilogue=())
    # Lines this short send even a loop through registers to the tail one.
    if info.solution.problem.layout != "TN":
        small = small._replace(k=2 * small.k)
    yield small._replace(name="odd-a", spacing_a="odd", spacing_d="staggered", beta=1)
    target = TARGETS[info.solution.target]
    # Such a kernel may have an unaligned loop.
    if target.copies[0].alignment > 1 and 2 * info.resources.lds_bytes > target.lds_bytes:
        yield small._replace(name="odd-iterations", k=k_for(info, info.unroll + 3), spacing_a="odd")
    if not info.tiling_a:
        yield small._replace(name="staggered-a", spacing_a="staggered", batch=2)
    if not info.tiling_b:
        yield small._replace(name="odd-b", spacing_b="odd")
        yield small._replace(name="staggered-b", spacing_b="staggered", batch=2, broadcast="a")


def _wrapped(info: KernelInfo) -> Iterator[Case]:
    """Wrap a staggered K round in each copy of each loop. That takes a second row of tiles and a long K."""
    tuning = info.solution.tuning
    if not tuning.is_staggered:
        return
    (m, n, _), stride = tuning.tile, tuning.stagger_tiles(ELEMENTS[info.solution.problem.a].bits)
    case = Case("", m + 1, n, 0, alpha=_shrinking_alpha(k_for(info, 2 * stride)), epilogue=())
    for more in range(max(info.pipeline_depth + 2 - stride, 0) + info.unroll):
        case = case._replace(k=k_for(info, 2 * stride + more, 1))
        yield case._replace(name=f"wrapped-{more}")
        if TARGETS[info.solution.target].copies[0].alignment > 1:  # where misaligned lines take another loop
            yield case._replace(name=f"wrapped-odd-{more}", spacing_a="odd")
    yield case._replace(name="wrapped-rows", m=4 * m, k=k_for(info, 4 * stride))


def _no_product(info: KernelInfo) -> Iterator[Case]:
    """Leave A and B null, where no factor may reach the result."""
    m, n, _ = info.solution.tuning.tile
    alpha = 3 if info.solution.problem.d in INTEGER_OUTPUTS else inf
    yield Case("k-zero", min(m, 24), min(n, 9), 0, alpha=alpha, beta=2)
    yield Case("alpha-zero", min(m, 8), min(n, 24), k_for(info, 2, 1), alpha=0, beta=-1)
    yield Case("alpha-minus-zero", 2, 2, k_for(info, 1), alpha=-0.0, beta=1, epilogue=())


def _long_k(info: KernelInfo) -> Iterator[Case]:
    """Run the loop until 8-bit counters and 16-bit offsets would wrap, as far as the tile's cost allows."""
    problem, (m, n, depth) = info.solution.problem, info.solution.tuning.tile
    is_strided = [letter != along_k for letter, along_k in zip(problem.layout, "TN", strict=True)]
    bits = [
        ELEMENTS[problem.key(name)].bits * (16 if x else 1) for name, x in zip("ab", is_strided, strict=True)
    ]
    iteration_bytes = depth * (min(bits) if any(is_strided) else max(bits)) / 8
    wanted = max((1 << 16) / iteration_bytes, 256)
    least = max((1 << 12) / iteration_bytes, 4096 / k_for(info, 1))
    affordable = _LONG_K_PRODUCTS / (m * n * k_for(info, 1))
    k = k_for(info, ceil(max(least, min(wanted, affordable))) + info.unroll + 1, 6)
    # Short lines across K would leave the main loop out. Most sums saturate an i8, which so needs many.
    rows, columns = (16 if x or problem.d == "i8" else 3 for x in is_strided)
    case = Case("long-k", rows, columns, k, alpha=_shrinking_alpha(k), beta=1)
    yield case._replace(m=min(m, rows), n=min(n, columns))
    if TARGETS[info.solution.target].copies[0].alignment > 1:  # where misaligned lines take another loop
        yield case._replace(
            name="long-odd", m=1, n=1, k=k_for(info, ceil(least) + info.unroll + 1), spacing_a="odd"
        )


def _many_tiles(info: KernelInfo) -> Iterator[Case]:
    """Run a hundred tiles down, across and as a grid, or fewer where each costs much."""
    m, n, depth = info.solution.tuning.tile
    tiles = min(max(400 // launch_plan(info).grid.parts, 30), 100)
    k = round_up(min(depth, 64), info.limits.k_multiple)
    line = 260 if has_reduction(info.solution) else tiles  # which may count them, and no far problem checks
    yield Case("tall", line * m + 2, 3, k, beta=1)
    yield Case("wide", 6, line * n + 2, k, beta=1)
    down = min(max(_GRID_RESULTS // (10 * m * n), 2), tiles // 10 - 1)
    yield Case("grid", down * m + 1, 10 * n + 1, k, c="null", epilogue=())


def _far(info: KernelInfo) -> Iterator[Case]:
    """Take offsets and grids as near the kernel's limits as a sparse address range allows."""
    solution, limits = info.solution, info.limits
    m, n, depth = solution.tuning.tile
    far = Case(
        "far-strides", 4 * m - 1, 4 * n - 1, k_for(info, info.pipeline_depth + 1, depth - 1), 3, beta=1
    )
    far = far._replace(spacing_a="far", spacing_b="far", spacing_d="far", corners=True)
    yield far
    yield far._replace(name="far-tail", m=m, n=n, k=k_for(info, 0, depth // 2), batch=1)
    if solution.problem.layout != "TN":  # steps along K that carry in each copy of the unrolled loop
        k = k_for(info, info.pipeline_depth + 3 * info.unroll)
        yield far._replace(name="far-steps", m=min(m, 16), n=min(n, 16), k=k, batch=1, reach=0.8)
    if has_reduction(solution):  # which is left out unless every tile runs
        yield far._replace(name="far-one-tile", m=m - 1, n=n - 1, batch=1)

    k = round_up(depth, limits.k_multiple)
    tallest = [largest_ld(limits.span_d, solution.problem.d), _most_rows(info, m, k)]
    if solution.problem.layout[0] == "N" and not info.tiling_a:
        tallest.append(largest_ld(limits.span_a, solution.problem.a))
    widest = [_most_rows(info, n, k)]
    if solution.problem.layout[1] == "T" and not info.tiling_b:
        widest.append(largest_ld(limits.span_b, solution.problem.b))
    margin = 128 + limits.m_multiple - 1  # room for padding, with a last tile that is not whole
    for name, rows, columns, depth in (
        ("far-m", min(tallest) // solution.epilogue.halves - margin - 1, min(5, n + 1), k),
        ("far-m-batched", min(tallest) // 38, 5, k),  # a large divisor of the tile's number, and quotient
        ("far-n", min(5, m + 1), min(widest) - margin - 1, k),
        ("far-batch", 3, 2, limits.k_multiple),  # so small that every batch has memory of its own
    ):
        case = Case(name, rows, columns, depth, beta=1, corners=True)
        batch = most_tiles(info) // output_tiles(info, case.m, case.n, 1)
        if workspace := workspace_bytes(info, case.m, case.n, 1):
            batch = min(batch, SPARSE_BYTES // workspace)
        if batch > 1 << 16:  # a count that is cut short then takes the shortcuts for 1
            batch -= (batch - 1) % (1 << 16)
        yield case._replace(batch=max(1, batch))


def _most_rows(info: KernelInfo, tile: int, k: int) -> int:
    """Find the largest M or N, with the other small, that fits the grid and the address range."""
    solution = info.solution
    row_bytes = k * max(ELEMENTS[solution.problem.a].bits, ELEMENTS[solution.problem.b].bits) // 8 + 64
    tiles = min(most_tiles(info) // 2, SPARSE_BYTES // (2 * info.workspace_per_tile or 1))
    return min(SIZE_LIMIT - 1, tiles * tile, SPARSE_BYTES // row_bytes)
