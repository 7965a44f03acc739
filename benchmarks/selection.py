"""The CPU time of selection, over that of commit f68ab5a in the same run.

    python benchmarks/selection.py

It uses the shipped kernels of that commit, and 10,000 synthetic solutions of one problem type, which is the
worst case. The two checkouts take turns, and each figure is the median of the rounds' ratios. Exits 1 if a
ratio is a third above its baseline, or the index has grown by as much.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE, REVISION = Path(__file__).resolve().parents[1], "f68ab5a"
SOLUTIONS, ROUNDS, CALLS, ROOM = 10_000, 9, 200, 4 / 3
BASELINES = {
    "shipped, a new size": 0.25,
    "shipped, a new size of a layer": 0.27,
    "10,000, a new size": 0.77,
    "10,000, a new size of a layer": 0.78,
    "10,000, a repeated size": 1.0,
    "10,000, open and first selection": 1.0,
    "10,000, a new size in C": 1.46,
    "10,000, bytes of index for each": 1.0,
}


def serve(folder, shipped):
    """Measure what each line of the input names, with the subtile of the current folder."""
    sys.path.insert(0, str(Path.cwd()))
    from subtile import Library
    from subtile.index import INDEX_FILE
    from tests.c_runtime.binding import Runtime, call_of, install, write_library
    from tests.synthetic import sweep

    write_library(folder, sweep(SOLUTIONS), 2000)
    libraries, draw = {"shipped": Library.open(shipped), "10,000": Library.open(folder)}, random.Random(0)
    sizes = {
        "a new size of a layer": lambda: (
            *(draw.randrange(4096, 28672, 128), int(2 ** draw.uniform(0, 13))),
            draw.randrange(4096, 16384, 128),
        ),
        "a repeated size": lambda: (4096, 4096, 4096),
    }
    runtime = Runtime(install(folder))
    with runtime.opened(folder) as opened:
        gemm = runtime.gemm(opened, "a=bf16 b=bf16 d=bf16 layout=TN")
        for line in sys.stdin:
            name, what = line.strip().split(", ")
            size = sizes.get(what, lambda: [draw.randrange(1, 20_000) for _ in "mnk"])
            calls = [
                size() for _ in range(1 if "open" in what else CALLS * 50 if "repeat" in what else CALLS)
            ]
            start = time.process_time()
            library = Library.open(folder) if "open" in what else libraries[name]
            for m, n, k in calls:
                runtime.select(gemm, call_of(m, n, k)) if "in C" in what else library.select(
                    m, n, k, a="bf16"
                )
            figure = (time.process_time() - start) / len(calls) * 1e6
            print((folder / INDEX_FILE).stat().st_size / SOLUTIONS if "bytes" in what else figure, flush=True)


def ask(server, name):
    print(name, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def main(top):
    from build_against_revision import check_out

    check_out(REVISION, theirs := top / "revision")

    def start(checkout, *words, **keys):
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        return subprocess.Popen([sys.executable, *words], cwd=checkout, env=environment, text=True, **keys)

    if start(theirs, "-m", "subtile", "build", "--target", "gfx950", stdout=subprocess.DEVNULL).wait():
        sys.exit(f"{REVISION} did not build")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    servers = [
        start(checkout, "-P", __file__, top / f"index{number}", theirs / "out/lib", **pipes)
        for number, checkout in enumerate((theirs, HERE))
    ]
    print(f"{'microseconds':36}{REVISION:>10}{'here':>10}{'ratio':>8}{'baseline':>10}")
    worse = []
    for name, baseline in BASELINES.items():
        rounds = [[ask(server, name) for server in servers] for _ in range(ROUNDS)]
        before, now = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(ours / theirs for theirs, ours in rounds)
        print(f"{name:36}{before:10.1f}{now:10.1f}{ratio:8.2f}{baseline:10.2f}", flush=True)
        worse += [name] if ratio > baseline * ROOM else []
    for server in servers:
        server.communicate()
    sys.exit(f"worse than the baseline: {'; '.join(worse)}" if worse else 0)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        serve(*map(Path, sys.argv[1:]))
    else:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name))
