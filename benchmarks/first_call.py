"""CPU time of a kernel on demand, against Triton's compiling of one unverified kernel with the same tile.

    pip install triton==3.9.0 && python benchmarks/first_call.py

Each figure is for `Library.open` and a `select` that gets the kernel, as a call does before it launches.
It is the median of several new processes, and leaves out `from subtile import Library`.

  cold      An empty cache: importing the generator and verifier, tuning, building and verifying.
  started   The same in a process that has made a kernel of another type. Triton's time, too, leaves out its
            start-up and first kernel.
  warm      The kernel is in the cache.

It exits with 1 if a share of Triton's time, as a geometric mean over the tiles, is worse than `BASELINES`.
"""

import re
import statistics
import subprocess
import sys
import tempfile

from build_harness import ENVIRONMENT, judge
from triton_time import started_triton, triton_seconds

TOKENS = (1, 512, 8192)  # against a weight of 4096 by 4096
ROUNDS = 3
BASELINES = {"cold": 1.66, "started": 0.93, "warm": 0.069}
PROGRAM = """
import resource, sys
from subtile import Library
cpu = lambda: sum(sum(resource.getrusage(x)[:2]) for x in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
for element in sys.argv[2:]:
    start = cpu()
    name = Library.open(target="gfx950").select(4096, int(sys.argv[1]), 4096, a=element).name
    print(name, cpu() - start)
"""


def our_seconds(cache, tokens, *elements):
    command = [sys.executable, "-c", PROGRAM, str(tokens), *elements]
    words = subprocess.check_output(command, env=ENVIRONMENT | {"SUBTILE_CACHE": cache}, text=True).split()
    return words[0], *map(float, words[1::2])


def one_round(tokens):
    with tempfile.TemporaryDirectory() as cache:
        name, cold, started = our_seconds(cache, tokens, "bf16", "f16")
        _, warm = our_seconds(cache, tokens, "bf16")
    sides = re.search(r"_(\d+)x(\d+)x(\d+)_", name).groups()
    tile = tuple(1 << (int(side) - 1).bit_length() for side in sides)  # Triton takes only powers of two
    return name, (triton_seconds(tile, "bf16", "TN"), cold, started, warm)


def main():
    one_round(1)  # compiles the emulator's core and Python's bytecode, once for a user
    print(f"{'CPU ms':<56}{'Triton':>9}" + "".join(f"{name:>9}" for name in BASELINES))
    shares = []
    for tokens in TOKENS:
        names, rounds = zip(*(one_round(tokens) for _ in range(ROUNDS)), strict=True)
        theirs, *ours = times = list(map(statistics.median, zip(*rounds, strict=True)))
        print(f"{names[0]:<56}" + "".join(f"{seconds * 1000:>9.0f}" for seconds in times), flush=True)
        shares.append([seconds / theirs for seconds in ours])
    means = map(statistics.geometric_mean, zip(*shares, strict=True))
    judge(dict(zip(BASELINES, means, strict=True)), BASELINES)


if __name__ == "__main__":
    with started_triton():
        main()
