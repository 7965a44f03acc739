"""Index entries with no kernels behind them, for testing and timing the index and selection alone."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from subtile.base.user_files import write_output
from subtile.contract.abi import HIPBLASLT, abi_of
from subtile.contract.kernel import KernelInfo, Limits, Resources
from subtile.contract.solution import Solution
from subtile.index import Entry, digest
from subtile.index.format import INDEX_FILE
from subtile.index.writer import encode_table, join_tables, table_key
from subtile.runtime.timings import Timing, timings_text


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


def write_timings(path: Path, timings: Iterable[Timing]) -> None:
    write_output(path, timings_text(timings).encode())


def write_index(folder: Path, target: str, entries: Iterable[Entry]) -> Path:
    """Replace the index in a target's folder; a reader sees either the old file or the new."""
    path = folder / INDEX_FILE
    partial = path.with_suffix(".partial")
    partial.write_bytes(encode_index(target, entries))
    return partial.replace(path)


def encode_index(target: str, entries: Iterable[Entry]) -> bytes:
    groups: dict[tuple[str, ...], dict[str, Entry]] = defaultdict(dict)
    digests: dict[str, str] = {}
    for entry in entries:
        solution, name = entry.info.solution, entry.name
        group = groups[table_key(solution)]
        if solution.target != target:
            raise ValueError(f"{name} is for {solution.target}, not {target}")
        if name in group:
            raise ValueError(f"{name} is given twice")
        if digests.setdefault(entry.code_object, entry.digest) != entry.digest:
            raise ValueError(f"{entry.code_object} is given with two digests")
        group[name] = entry
    return join_tables(target, digests, (encode_table(groups[key].values()) for key in sorted(groups)))
