"""How the build scales: time, memory and disk, a no-op, one edit, and two jobs against one.

    python benchmarks/build_scale.py [FILES]

Each of FILES spec files (default 100) is one problem type on the same sweep of 100 tiles and wave groups.
The small project is a random tenth of the files. Wall times need a quiet machine.
"""

import itertools
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from build_harness import build, write_spec

SIDES = (32, 64, 96, 128, 192)
SWEEP = {"tile": [f"{m}x{n}x{k}" for m in SIDES for n in SIDES for k in (32, 64)], "waves": ["2x2", "1x2"]}
EPILOGUES = (
    {},
    {"bias": "f32"},
    {"activation": "relu"},
    {"bias": "f32", "activation": "gelu"},
    {"activation": "silu"},
)
ROUNDS = 5


def entries(count):
    kinds = itertools.product(("bf16", "f16"), ("bf16", "f16", "f32"), ("TN", "NN", "NT", "TT"), EPILOGUES)
    every = [{"a": a, "d": d, "layout": layout, **epilogue, **SWEEP} for a, d, layout, epilogue in kinds]
    random.Random(0).shuffle(every)
    return every[:count]


def cold_build(project, files, jobs):
    shutil.rmtree(project, ignore_errors=True)
    for number, entry in enumerate(entries(files)):
        write_spec(project, f"library{number}", entry)
    run = build(project, "-j", str(jobs))
    print(
        f"cold, {run.built:,} kernels, -j {jobs}: {run.wall:.1f} s, {run.cpu:.1f} CPU s "
        f"({run.built / run.cpu:.0f} kernels a CPU second), largest process {run.peak_mb:.0f} MB",
        flush=True,
    )
    return run


def one_job_and_two(project, files, rounds):
    """By turns, since a shared machine's speed drifts."""
    pairs = [[cold_build(project, files, jobs) for jobs in (1, 2)] for _ in range(rounds)]
    ratio = statistics.median(serial.wall / parallel.wall for serial, parallel in pairs)
    print(f"-j 2 against -j 1: {ratio:.2f}x (median of {rounds})")
    return sorted(parallel for _, parallel in pairs)[rounds // 2]


def kilobytes(folder):
    """As `du` counts them."""
    return sum(path.stat().st_blocks for path in folder.rglob("*")) * 512 / 1000


def report_rounds(title, runs, built):
    assert all(run.built == built for run in runs)
    wall, cpu = (statistics.median(values) for values in list(zip(*runs, strict=True))[:2])
    print(f"{title}: {wall:.2f} s, {cpu:.2f} CPU s (medians of {len(runs)})")


def edit(project, number):
    [entry] = entries(1)
    write_spec(project, "library0", entry, entry | {"tile": f"160x{SIDES[number]}x64", "waves": "2x2"})
    return build(project)


def main(files):
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        small = one_job_and_two(project, files // 10, ROUNDS)
        large = one_job_and_two(project, files, 1)
        print(
            f"{large.kernels:,} kernels against {small.kernels:,}: {large.wall / small.wall:.1f}x the time, "
            f"{large.cpu / small.cpu:.1f}x the CPU, {large.peak_mb / small.peak_mb:.2f}x the memory"
        )
        parts = ", ".join(
            f"{part} {kilobytes(project / 'out' / part) / large.kernels:.1f}"
            for part in ("lib", "fat", "cache")
        )
        print(f"disk: {kilobytes(project / 'out') / large.kernels:.1f} KB a kernel ({parts})")
        report_rounds("no-op", [build(project) for _ in range(ROUNDS)], built=0)
        report_rounds("one solution edited", [edit(project, number) for number in range(ROUNDS)], built=1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
