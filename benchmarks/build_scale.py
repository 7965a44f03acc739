"""How the build scales from 1,000 real kernels to 10,000: time, memory and disk, a no-op and one edit.

    python benchmarks/build_scale.py

Each spec file is one problem type on the same sweep of 100 tiles and wave groups. The small project is a
random tenth of the files. It exits with 1 if the large one's cost over the small one's is worse than
`BASELINES`. Wall times need a quiet machine, and are not judged.
"""

import itertools
import random
import tempfile
from pathlib import Path

from build_harness import build, judge, write_spec

BASELINES = {"cold build": 5.0, "largest process": 1.2, "no-op": 1.0, "one solution edited": 1.3}
SIDES = (32, 64, 96, 128, 192)
SWEEP = {"tile": [f"{m}x{n}x{k}" for m in SIDES for n in SIDES for k in (32, 64)], "waves": ["2x2", "1x2"]}
EPILOGUES = (
    {},
    {"bias": "f32"},
    {"activation": "relu"},
    {"bias": "f32", "activation": "gelu"},
    {"activation": "silu"},
)


def entries(count):
    kinds = itertools.product(("bf16", "f16"), ("bf16", "f16", "f32"), ("TN", "NN", "NT", "TT"), EPILOGUES)
    every = [{"a": a, "d": d, "layout": layout, **epilogue, **SWEEP} for a, d, layout, epilogue in kinds]
    random.Random(0).shuffle(every)
    return every[:count]


def cold_build(project, files):
    for number, entry in enumerate(entries(files)):
        write_spec(project, f"library{number}", entry)
    run = build(project, "-j", "2")
    disk = sum(path.stat().st_blocks for path in (project / "out").rglob("*")) * 512 / 1000 / run.kernels
    print(
        f"cold, {run.built:,} kernels, -j 2: {run.wall:.1f} s, {run.cpu:.1f} CPU s, "
        f"largest process {run.peak_mb:.0f} MB, disk {disk:.1f} KB a kernel",
        flush=True,
    )
    return run


def edit_and_no_op(project, side):
    [entry] = entries(1)
    write_spec(project, "library0", entry, entry | {"tile": f"160x{side}x64", "waves": "2x2"})
    edit, no_op = build(project), build(project)
    assert (edit.built, no_op.built) == (1, 0)
    return {"no-op": no_op.cpu, "one solution edited": edit.cpu}


def main(folder):
    projects = {folder / "small": 10, folder / "large": 100}
    small, large = itertools.starmap(cold_build, projects.items())
    ratios = {"cold build": large.cpu / small.cpu, "largest process": large.peak_mb / small.peak_mb}
    rounds = [[edit_and_no_op(project, side) for project in projects] for side in SIDES]
    for what in rounds[0][0]:
        few, many = (min(each[size][what] for each in rounds) for size in (0, 1))
        print(f"{what}: {few:.2f} and {many:.2f} CPU s")
        ratios[what] = many / few
    judge(ratios, BASELINES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
