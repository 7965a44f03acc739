"""Whether a build's cost follows the edit, however the specs hold the kernels.

    python benchmarks/build_edit_cost.py

Each way of writing specs in `WAYS` has a large project, which is compared with one of 1,000 kernels. The
projects' templates leave each kernel's body empty: that is most of a cold build, and little of the costs
measured here. Times are CPU seconds, the least of several rounds in which the two sizes take turns. It exits
with 1 if the large one's time over the small one's is worse than `BASELINES`.
"""

import itertools
import random
import tempfile
from pathlib import Path

from build_harness import build, judge, write_spec

BASELINES = {
    "many files, no-op": 2.1,
    "many files, edit": 2.4,
    "one file of sweeps, no-op": 1.0,
    "one file of sweeps, edit": 4.3,
    "one file of lines, no-op": 1.0,
    "one file of lines, edit": 3.8,
}
KINDS = {
    "tile": ["32x32x32", "32x16x32", "16x32x32"],
    "a": ["bf16", "f16"],
    "d": ["bf16", "f16", "f32"],
    "layout": ["TN", "NN", "NT", "TT"],
    "bias": ["none", "f32", "f16", "bf16"],
    "activation": ["none", "relu", "gelu", "silu"],
}
SPLITS = list(range(2, 102))
SMALL, ROUNDS = 10, 3
HEAD = "targets: [gfx950]\ndefaults: {waves: 1x1, bias: none, activation: none}\nsolutions:\n"


def groups(count):
    every = [dict(zip(KINDS, values, strict=True)) for values in itertools.product(*KINDS.values())]
    random.Random(0).shuffle(every)
    return [kind | {"waves": "1x1", "split_k": SPLITS} for kind in every[:count]]


def line(entry):
    pairs = (f"{key}: {value}" for key, value in entry.items() if value not in ("none", "1x1"))
    return f"- {{{','.join(pairs)}}}\n"


def many_files(project, count, extra):
    for number, entry in enumerate(groups(count)):
        write_spec(project, f"library{number}", entry, *extra[: number == 0])


def one_file_of_sweeps(project, count, extra):
    (project / "specs/all.yaml").write_text(HEAD + "".join(map(line, groups(count) + extra)))


def one_file_of_lines(project, count, extra):
    lines = [line(entry | {"split_k": split}) for entry in groups(count) for split in SPLITS]
    random.Random(0).shuffle(lines)
    lines[len(lines) // 2 : len(lines) // 2] = map(line, extra)
    (project / "specs/all.yaml").write_text(HEAD + "".join(lines))


# way: the large project's groups of 100 kernels
WAYS = {many_files: 1000, one_file_of_sweeps: 100, one_file_of_lines: 100}


def first_build(project, write, count):
    (project / "specs").mkdir(parents=True, exist_ok=True)
    (project / "templates").mkdir(exist_ok=True)
    for name in ("kernel", "reducer"):
        (project / f"templates/{name}.s.j2").write_text("s_endpgm\n")
    write(project, count, [])
    run = build(project)
    if run.built == run.kernels:
        rate = f"{1000 * run.cpu / run.kernels:.1f} CPU ms a kernel"
        print(f"cold, {run.kernels:,} kernels: {rate}, largest process {run.peak_mb:.0f} MB", flush=True)


def one_round(project, write, count, unseen_split):
    write(project, count, [groups(1)[0] | {"split_k": unseen_split}])
    edit, no_op = build(project), build(project)
    assert (edit.built, no_op.built) == (1, 0)
    return {"no-op": no_op.cpu, "edit": edit.cpu}


def main(folder):
    ratios, splits = {}, itertools.count(SPLITS[-1] + 1)
    for write, large in WAYS.items():
        # The ways with one file share their projects, and so their kernels.
        projects = {folder / f"{large}-{count}": count for count in (SMALL, large)}
        for project, count in projects.items():
            first_build(project, write, count)
        rounds = [
            [one_round(project, write, count, split) for project, count in projects.items()]
            for split in itertools.islice(splits, ROUNDS)
        ]
        for what in rounds[0][0]:
            few, many = (min(each[side][what] for each in rounds) for side in (0, 1))
            name = f"{write.__name__.replace('_', ' ')}, {what}"
            print(f"{name}: {few:.2f} s for {100 * SMALL:,}, {many:.2f} s for {100 * large:,}", flush=True)
            ratios[name] = many / few
    judge(ratios, BASELINES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
