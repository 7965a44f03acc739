"""The speed model's terms against the cycle model, and a library against measured winners.

    python -m benchmarks.speed_model loops [KERNELS]           # planned iterations against replayed ones
    python -m benchmarks.speed_model ends [KERNELS]            # prologues and epilogues, likewise
    python -m benchmarks.speed_model decode TIMES.csv out/lib  # a built library against the decode winners

The first two take a seeded sample of the shipped kernels. No figure depends on the machine. Each part exits
with 1 if a figure is over a fifth above its baseline.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.kernel_quality import code_object, snapshot
from subtile import Library
from subtile.cli.common import print_table
from subtile.contract.speed_terms import terms_of
from subtile.target import TARGETS, timing
from subtile.tune.profiling import profile_kernel, steady_k
from subtile.tune.replay import replayed

# The median and the 90th percentile. The figures of `decode` are ratios, and the others are errors.
BASELINES = {"loops": (0.064, 0.65), "ends": (0.102, 0.291), "decode": (0.928, 1.102)}
ROOM = 1.2
DECODE_TOKENS = 64
SCALES = {"none": None, "mx": None, "vector": "vector", "block128": "block"}


def print_errors(groups):
    rows = [(name, len(x), *(f"{y:.1%}" for y in np.percentile(x, [50, 90]))) for name, x in groups.items()]
    print_table([("", "count", "median error", "90th percentile"), *rows])


def sample(count):
    """A split's first kernel has no epilogue, so it is left out."""
    gemms = [x for x in snapshot()[1] if x.iteration and x.solution.tuning.split_k == 1]
    return Random(0).sample(gemms, int(count))


def decode(table, folder, target="gfx950"):
    library, ratios = Library.open(folder, target), defaultdict(list)
    with Path(table).open(newline="") as file:
        rows = [x for x in csv.DictReader(file) if x["target"] == target and int(x["n"]) <= DECODE_TOKENS]
    for row in rows:
        size, batch = [int(row[side]) for side in "mnk"], int(row["batch"])
        keys = {key: row[key] for key in ("a", "b", "d", "layout")}
        chosen = library.select(*size, **keys, scale=SCALES[row["scale"]], batch=batch)
        estimate = library.estimate(*size, solution=chosen, batch=batch)
        ratios[row["a"], row["scale"]].append(estimate / float(row["microseconds"]))
    lines = [(*kind, len(x), *np.percentile(x, [50, 90]).round(2)) for kind, x in sorted(ratios.items())]
    print_table([("type", "scale", "rows", "estimate / measured: median", "90th percentile"), *lines])
    return np.concatenate(list(ratios.values()))


def loops(count=200):
    """With the compute unit as full as it can be, and with the cycle model's own memory."""
    groups = defaultdict(list)
    for info in sample(count):
        iteration, (m, n, _), target = (
            info.iteration,
            info.solution.tuning.tile,
            TARGETS[info.solution.target],
        )
        profile = profile_kernel(info, code_object(info.solution), steady_k(info, 2))
        passes, copies = 1 + info.solution.epilogue.gate, profile.workgroups
        measured = passes * profile.main_loop.steady.cycles / profile.main_loop.passes / info.unroll
        in_flight = timing.L1_LINES * timing.LINE_BYTES * target.halves
        lines = copies * (m * iteration.fetched_a + n * iteration.fetched_b) / in_flight
        planned = max(
            copies * iteration.shared,
            iteration.alone,
            timing.MEMORY_LATENCY * max(lines, 1 / iteration.ahead),
        )
        for name in ("all", target.arch.name):
            groups[name].append(max(planned / measured, measured / planned) - 1)
    print_errors(groups)
    return groups["all"]


def ends(count=40):
    """Of one workgroup whose loads hit the cache, in a call that uses no operation that it can leave off."""
    groups = defaultdict(list)
    for info in sample(count):
        planned = terms_of(info)
        found = terms_of(replayed(info, code_object(info.solution))[0])
        cycles = planned.prologue + planned.epilogue + planned.fused * planned.per_result
        ratio = cycles / (found.prologue + found.epilogue)
        for name in ("all", TARGETS[info.solution.target].arch.name):
            groups[name].append(max(ratio, 1 / ratio) - 1)
    print_errors(groups)
    return groups["all"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (loops, ends, decode)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    figures = np.percentile(parts[sys.argv[1]](*sys.argv[2:]), [50, 90])
    baseline = np.array(BASELINES[sys.argv[1]])
    print(f"median and 90th percentile: {figures.round(3)}, against a baseline of {baseline}")
    sys.exit(int((figures > ROOM * baseline).any()))
