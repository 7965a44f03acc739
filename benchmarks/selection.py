"""The index and selection at 10,000 solutions, all of one problem type, which is the worst case.

    python benchmarks/selection.py

Times are CPU times, each the median of several rounds. The entries are synthetic: no kernel is built.
Importing NumPy and the runtime is not counted.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from subtile import Library
from subtile.index import INDEX_FILE, write_index
from tests.c_runtime.binding import Runtime, call_of, install, write_library
from tests.synthetic import sweep

SOLUTIONS = 10_000
ROUNDS = 9
CALLS = 2000


def cpu_seconds(action):
    rounds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        action()
        rounds.append(time.process_time() - start)
    return statistics.median(rounds)


def measure(folder):
    entries = sweep(SOLUTIONS)
    writing = cpu_seconds(lambda: write_index(folder, "gfx950", entries))
    size = write_index(folder, "gfx950", entries).stat().st_size
    entries.clear()

    first = cpu_seconds(lambda: Library.open(folder).select(4096, 4096, 4096, a="bf16"))
    library, draw = Library.open(folder), random.Random(0)

    def select(sizes):
        for m, n, k in sizes:
            library.select(m, n, k, a="bf16")

    new_sizes = [[[draw.randrange(1, 20_000) for _ in "mnk"] for _ in range(CALLS)] for _ in range(ROUNDS)]
    new = cpu_seconds(lambda: select(new_sizes.pop())) / CALLS
    repeated = cpu_seconds(lambda: select([(4096, 4096, 4096)] * CALLS)) / CALLS
    return [
        ("write the index", writing * 1e3, 500, "ms"),
        ("index size per solution", size / SOLUTIONS, 100, "B"),
        ("open and first selection", first * 1e3, 30, "ms"),
        ("a new size", new * 1e6, 200, "us"),
        ("a repeated size", repeated * 1e6, 5, "us"),
    ]


def measure_c(folder):
    runtime, draw = Runtime(install(folder)), random.Random(0)
    size = (write_library(folder, sweep(SOLUTIONS), 2000) / INDEX_FILE).stat().st_size
    words = "a=bf16 b=bf16 d=bf16 layout=TN"

    def open_and_select():
        with runtime.opened(folder) as library:
            runtime.select(runtime.gemm(library, words), call_of(4096, 4096, 4096))

    first = cpu_seconds(open_and_select)
    calls = [
        [call_of(*(draw.randrange(1, 20_000) for _ in "mnk")) for _ in range(100)] for _ in range(ROUNDS)
    ]
    with runtime.opened(folder) as library:
        gemm = runtime.gemm(library, words)
        new = cpu_seconds(lambda: [runtime.select(gemm, call) for call in calls.pop()]) / 100
    print(f"with C's tables: {size / SOLUTIONS:.1f} B per solution")
    print(f"in C: open and first selection {first * 1e3:.1f} ms, a new size {new * 1e6:.0f} us")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, value, budget, unit in measure(Path(folder)):
            print(f"{name:26}{value:8.1f} {unit:3}{value / budget:6.0%} of a budget of {budget} {unit}")
        measure_c(Path(folder))


if __name__ == "__main__":
    main()
