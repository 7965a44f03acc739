"""CPU time per kernel from a cold cache, ours against Triton's, on the same gfx950 tiles.

    pip install triton==3.9.0 && python benchmarks/build_against_triton.py

Triton compiles 8 kernels a tile (bf16 and f16, four layouts) to code objects, after one untimed compile.
They handle whole tiles only, with no alpha or beta; ours handle any problem. Our time is that of a whole
`subtile build`, through to the index and fat library, three ways:

  the same 8      Also after one untimed kernel, of another tile. The like-for-like figure.
  a sweep of 96   Those 8 with 3 output types and 4 epilogues, timed the same way. Kernels of a sweep share
                  most of their code, and we generate and assemble what they share once; Triton does not.
  with start-up   That sweep, as a whole command: Python, imports and compiling the templates included.

The two take turns, and each figure is the median of its rounds. It exits with 1 if our share of Triton's
time, as a geometric mean over the tiles, is worse than `BASELINES`.
"""

import itertools
import statistics
import tempfile
from pathlib import Path

from build_harness import build, cpu_once_started, judge, write_spec
from triton_time import started_triton, triton_seconds

TYPES = {"bf16": "bf16", "f16": "fp16"}  # ours: Triton's
LAYOUTS = ["TN", "NN", "NT", "TT"]
BASE = {"a": list(TYPES), "d": "bf16", "layout": LAYOUTS, "waves": "2x2"}
WIDER = {"d": ["bf16", "f16", "f32"], "bias": ["none", "f32"], "activation": ["none", "gelu"]}
ROUNDS = 3
BASELINES = {"the same 8": 0.043, "a sweep of 96": 0.015, "with start-up": 0.024}


def our_seconds(entry, *, with_start_up=False):
    """Measure the CPU seconds for each kernel of a cold build."""
    with tempfile.TemporaryDirectory() as folder:
        first, project = Path(folder, "first"), Path(folder, "project")
        write_spec(first, "library", BASE | {"a": "bf16", "layout": "TN", "tile": "32x32x64"})
        write_spec(project, "library", entry)
        cpu = build(project, "-j", "1").cpu if with_start_up else cpu_once_started(first, project)
        return cpu / build(project).kernels


def one_round(side):
    kernels, entry = itertools.product(TYPES.values(), LAYOUTS), BASE | {"tile": f"{side}x{side}x64"}
    theirs = statistics.mean(triton_seconds((side, side, 64), *kernel) for kernel in kernels)
    sweep = entry | WIDER
    return theirs, our_seconds(entry), our_seconds(sweep), our_seconds(sweep, with_start_up=True)


def main(version):
    print(f"CPU ms a kernel, and how many times less than Triton {version}")
    print(f"{'tile':<12}{'Triton':>8}{'the same 8':>18}{'a sweep of 96':>18}{'with start-up':>18}")
    shares = []
    for side in (64, 128, 256):
        theirs, *ours = map(statistics.median, zip(*(one_round(side) for _ in range(ROUNDS)), strict=True))
        cells = "".join(f"{seconds * 1000:.1f} ({theirs / seconds:.0f}x)".rjust(18) for seconds in ours)
        print(f"{f'{side}x{side}x64':<12}{theirs * 1000:>8.0f}{cells}", flush=True)
        shares.append([seconds / theirs for seconds in ours])
    means = map(statistics.geometric_mean, zip(*shares, strict=True))
    judge(dict(zip(BASELINES, means, strict=True)), BASELINES)


if __name__ == "__main__":
    with started_triton() as found:
        main(found)
