"""The speed model against measured times, and its loop term against the cycle model.

    python -m benchmarks.speed_model errors TIMES.csv          # cross-validated by weight shape
    python -m benchmarks.speed_model decode TIMES.csv out/lib  # a built library against the decode winners
    python -m benchmarks.speed_model loops [EVERY]             # planned iterations against replayed ones

docs/speed-model.md describes the table of times. No figure depends on the machine. Each part exits with 1
if a figure is over a tenth above its baseline, which for the first two is that of AMD's published timings.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.kernel_quality import code_object, snapshot
from subtile import Library
from subtile.cli.common import print_table
from subtile.contract.speed_constants import OWN_TO_A_TARGET, Constants
from subtile.target import TARGETS, timing
from subtile.tune.calibration.fit import held_out_errors
from subtile.tune.calibration.samples import read_samples
from subtile.tune.profiling import profile_kernel, steady_k

# The median and the 90th percentile. The figures of `decode` are ratios, and the others are errors.
BASELINES = {"errors": (0.072, 0.253), "decode": (0.921, 1.087), "loops": (0.041, 0.347)}
ROOM = 1.1
DECODE_TOKENS = 64
SCALES = {"none": None, "mx": None, "vector": "vector", "block128": "block"}


def print_errors(groups):
    rows = [(name, len(x), *(f"{y:.1%}" for y in np.percentile(x, [50, 90]))) for name, x in groups.items()]
    print_table([("", "count", "median error", "90th percentile"), *rows])


def errors(table):
    """Every fit starts from the first guesses, so nothing of a held-out shape reaches it."""
    read = read_samples(Path(table))
    samples, skipped = read.samples, {reason: len(rows) for reason, rows in read.left_out.items()}
    targets = sorted({sample.target for sample in samples})
    found = held_out_errors(samples, dict.fromkeys(targets, Constants()))
    groups = defaultdict(list)
    for sample, error in zip(samples, found, strict=True):
        for name in ("all", sample.target, "decode" if sample.sizes.n <= DECODE_TOKENS else "prefill"):
            groups[name].append(error)
    print_errors(dict(sorted(groups.items())))
    constants = len(Constants._fields) + (len(targets) - 1) * len(OWN_TO_A_TARGET)
    print(f"{constants} constants; rows left out: {skipped}")
    return found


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


def loops(every="60"):
    """With the compute unit as full as it can be, and with the cycle model's own memory."""
    groups = defaultdict(list)
    for info in snapshot()[1][:: int(every)]:
        iteration, (m, n, _), target = (
            info.iteration,
            info.solution.tuning.tile,
            TARGETS[info.solution.target],
        )
        profile = profile_kernel(info, code_object(info.solution), steady_k(info, 2))
        passes, copies = 1 + info.solution.epilogue.gate, profile.workgroups
        replayed = passes * profile.main_loop.steady.cycles / profile.main_loop.passes / info.unroll
        in_flight = timing.L1_LINES * timing.LINE_BYTES * target.halves
        lines = copies * (m * iteration.fetched_a + n * iteration.fetched_b) / in_flight
        planned = max(
            copies * iteration.shared,
            iteration.alone,
            timing.MEMORY_LATENCY * max(lines, 1 / iteration.ahead),
        )
        for name in ("all", target.arch.name):
            groups[name].append(max(planned / replayed, replayed / planned) - 1)
    print_errors(groups)
    return groups["all"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (errors, decode, loops)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    figures = np.percentile(parts[sys.argv[1]](*sys.argv[2:]), [50, 90])
    baseline = np.array(BASELINES[sys.argv[1]])
    print(f"median and 90th percentile: {figures.round(3)}, against a baseline of {baseline}")
    sys.exit(int((figures > ROOM * baseline).any()))
