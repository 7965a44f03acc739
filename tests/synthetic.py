"""Index entries with no kernels behind them, for testing and timing the index and selection alone."""

import itertools
import random

from subtile.contract.abi import HIPBLASLT, abi_of
from subtile.contract.kernel import KernelInfo, Limits, Resources
from subtile.contract.solution import Solution
from subtile.index import Entry, digest


def entry(tile=(128, 128, 64), *, prefer_for=(), occupancy=2, k_multiple=1, file="kernels.co", **keys):
    keys = {"target": "gfx950", "a": "bf16", "d": "bf16", "layout": "TN", "waves": (2, 2)} | keys
    solution = Solution.of(tile=tile, **{"b": keys["a"]} | keys)
    m, n, k = tile
    threads = 64 * solution.tuning.waves[0] * solution.tuning.waves[1]
    info = KernelInfo(
        solution=solution,
        limits=Limits(k_multiple, span_a=m, span_b=n, span_d=n),
        resources=Resources(threads, 32 + (m + n) // 4, m * n // threads, 4 * (m + n) * k, occupancy),
        instruction=(16, 16, 32),
        instruction_cycles=16,
        pipeline_depth=2,
        unroll=2,
        tiling_b=None,
        workspace_per_tile=4 * m * n * solution.tuning.split_k if solution.tuning.split_k > 1 else 0,
        serves_hipblaslt=abi_of(solution) is HIPBLASLT,
    )
    return Entry(info, file, digest(file.encode()), 2000 + m * n // 7 + k, tuple(prefer_for), ("synthetic",))


def sweep(count, layouts=("TN",)):
    """`count` different solutions, in code objects of 32 kernels; one in ten is preferred for a size."""
    sides = range(16, 272, 16)
    space = list(
        itertools.product(
            sides, sides, (32, 64, 128), ((2, 2), (1, 4), (4, 1), (2, 4)), (1, 2, 4, 8), layouts
        )
    )
    draw = random.Random(0)
    return [
        entry(
            (m, n, k),
            waves=waves,
            split_k=split_k,
            layout=layout,
            occupancy=max(1, min(8, 40960 // ((m + n) * k))),
            prefer_for=[tuple(draw.randrange(1, 9000) for _ in "mnk")] if number % 10 == 0 else [],
            file=f"synthetic-{number // 32}.co",
        )
        for number, (m, n, k, waves, split_k, layout) in enumerate(draw.sample(space, count))
    ]
