"""Whether a build's cost follows the edit: 100,000 kernels against 1,000, however the specs hold them.

    python benchmarks/build_edit_cost.py [FILES] [FOLDER]

The large project has FILES (default 1,000) groups of 100 small kernels, and the small one has 10. Each is
written three ways: a file for each group; one file with a sweep for each; and one file with a line for every
kernel, shuffled. Those with one file are built with `--target`, so that no fat library is rewritten.
The projects' templates leave each kernel's body empty: that is most of a cold build, and no part of the costs
measured here. Only the first way generates its kernels; the others take them from its cache.
FOLDER keeps the projects for another run. All times are CPU seconds, the least of several rounds in which the
two sizes take turns.
"""

import itertools
import json
import random
import sys
import tempfile
from pathlib import Path

from build_harness import build, cpu_of, write_spec

KINDS = {
    "tile": ["32x32x32", "32x16x32", "16x32x32"],
    "a": ["bf16", "f16"],
    "d": ["bf16", "f16", "f32"],
    "layout": ["TN", "NN", "NT", "TT"],
    "bias": ["none", "f32", "f16", "bf16"],
    "activation": ["none", "relu", "gelu", "silu"],
}
SPLITS = list(range(2, 102))
SMALL, ROUNDS = 10, 5
HEAD = "targets: [gfx950]\ndefaults: {waves: 1x1, bias: none, activation: none}\nsolutions:\n"


def groups(count):
    every = [dict(zip(KINDS, values, strict=True)) for values in itertools.product(*KINDS.values())]
    random.Random(0).shuffle(every)
    return [kind | {"waves": "1x1", "split_k": SPLITS} for kind in every[:count]]


def line(entry):
    """As short as it can be, since a spec file holds 8 MiB."""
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


def first_build(project, write, count, flags, cache):
    (project / "specs").mkdir(parents=True, exist_ok=True)
    (project / "templates").mkdir(exist_ok=True)
    for name in ("kernel", "reducer"):
        (project / f"templates/{name}.s.j2").write_text("s_endpgm\n")
    write(project, count, [])
    run = build(project, *flags, *(["--cache", str(cache)] if cache else []))
    if run.built == run.kernels:
        rate = f"{1000 * run.cpu / run.kernels:.1f} CPU ms a kernel"
        print(f"cold, {run.kernels:,} kernels: {rate}, largest process {run.peak_mb:.0f} MB", flush=True)


def one_round(project, write, count, flags, unseen_split):
    entry = groups(1)[0]
    write(project, count, [entry | {"split_k": unseen_split}])
    edit, no_op = build(project, *flags), build(project, *flags)
    assert (edit.built, no_op.built) == (1, 0)
    name = f"gemm_{entry['a']}_{entry['d']}_{entry['layout']}_{entry['tile']}_w1x1_sk2_bias{entry['bias']}"
    name = name.removesuffix("_biasnone") + f"_{entry['activation']}".removesuffix("_none")
    show = cpu_of("show", name, "-C", project, *flags)
    select = cpu_of(
        "select",
        "64x64x4096",
        "--a",
        entry["a"],
        "--d",
        entry["d"],
        "--layout",
        entry["layout"],
        "-C",
        project,
    )
    return {"no-op": no_op.cpu, "one solution edited": edit.cpu, "show": show, "select": select}


def main(files, folder):
    used = folder / "used.json"  # edits that an earlier run has left in the caches
    splits = itertools.count(json.loads(used.read_text()) if used.exists() else SPLITS[-1] + 1)
    for write in (many_files, one_file_of_sweeps, one_file_of_lines):
        flags = [] if write is many_files else ["--target", "gfx950"]
        projects = {
            count: folder / f"{'many' if write is many_files else 'one'}{count}" for count in (SMALL, files)
        }
        for count, project in projects.items():
            first_build(project, write, count, flags, flags and folder / f"many{count}/out/cache")
        rounds = []
        for split in itertools.islice(splits, ROUNDS):
            used.write_text(json.dumps(split + 1))
            rounds.append([one_round(path, write, count, flags, split) for count, path in projects.items()])
        print(f"{write.__name__.replace('_', ' '):<24}{100 * SMALL:>10,}{100 * files:>10,}   ratio")
        for what in rounds[0][0]:
            small, large = (min(each[side][what] for each in rounds) for side in (0, 1))
            print(f"  {what:<22}{small:>10.2f}{large:>10.2f}{large / small:>8.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(
            int(sys.argv[1]) if len(sys.argv) > 1 else 1000,
            Path(sys.argv[2] if len(sys.argv) > 2 else temporary),
        )
