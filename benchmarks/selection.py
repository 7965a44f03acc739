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
from subtile.index import write_index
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


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, value, budget, unit in measure(Path(folder)):
            print(f"{name:26}{value:8.1f} {unit:3}{value / budget:6.0%} of a budget of {budget} {unit}")


if __name__ == "__main__":
    main()
