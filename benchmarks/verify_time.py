"""CPU time to verify a shipped kernel, on the emulator with every check on.

    python benchmarks/verify_time.py [--every N] [LIBRARY]

The library is out/lib unless given, so run `subtile build` first. `--every 10` takes each tenth kernel.
"""

import argparse
import statistics
import time
from pathlib import Path

from subtile.index import read_index
from subtile.index.reader import targets_in
from subtile.verify import verify_kernel

BUDGET_SECONDS = 2


def measure(index, entry):
    code_object = index.load_code_object(entry.code_object)
    start = time.process_time()
    verdict = verify_kernel(entry.info, code_object)
    if not verdict.passed:
        raise SystemExit(f"{entry.name} failed: {verdict.message}")
    return time.process_time() - start, verdict


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("library", nargs="?", type=Path, default=Path("out/lib"))
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    indexes = [read_index(arguments.library / target) for target in targets_in(arguments.library)]
    kernels = [(index, entry) for index in indexes for entry in index if not entry.info.solution.fragments]
    if not kernels:
        raise SystemExit(f"{arguments.library} has no kernels; run `subtile build`")

    seconds, verdicts = zip(*(measure(*kernel) for kernel in kernels[:: arguments.every]), strict=True)
    mean, slowest = statistics.mean(seconds), verdicts[seconds.index(max(seconds))]
    print(f"{len(verdicts)} kernels, {statistics.mean(v.problems for v in verdicts):.0f} problems each")
    print(f"mean {mean:.2f} CPU s, {mean / BUDGET_SECONDS:.0%} of a budget of {BUDGET_SECONDS} s")
    print(f"median {statistics.median(seconds):.2f} s; slowest {max(seconds):.2f} s, {slowest.kernel}")
    rate = sum(verdict.instructions for verdict in verdicts) / sum(seconds)
    print(f"{rate:,.0f} wave-instructions per CPU second, with set-up and references included")


if __name__ == "__main__":
    main()
