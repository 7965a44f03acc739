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
import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import triton
from build_harness import build, cpu_once_started, judge, write_spec
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tests.witnesses.triton_sources import whole_tiles

TYPES = {"bf16": "bf16", "f16": "fp16"}  # ours: Triton's
LAYOUTS = ["TN", "NN", "NT", "TT"]
BASE = {"a": list(TYPES), "d": "bf16", "layout": LAYOUTS, "waves": "2x2"}
WIDER = {"d": ["bf16", "f16", "f32"], "bias": ["none", "f32"], "activation": ["none", "gelu"]}
ROUNDS = 3
BASELINES = {"the same 8": 0.043, "a sweep of 96": 0.015, "with start-up": 0.024}


def triton_seconds(tile, element, layout):
    constants = dict(zip(("TILE_M", "TILE_N", "TILE_K"), tile, strict=True), PRECISION="ieee")
    constants |= {"A_ALONG_K": layout[0] == "T", "B_ALONG_K": layout[1] == "N"}
    kinds = [f"*{element}", f"*{element}", "*bf16", "i32", "i32", "i32", "i32"]
    signature = dict(zip(whole_tiles.arg_names, kinds, strict=False)) | dict.fromkeys(constants, "constexpr")
    hints = {
        (index,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * kind.startswith("*")
        for index, kind in enumerate(kinds)
    }
    start = sum(os.times()[:4])
    source = ASTSource(whole_tiles, signature, constants, hints)
    triton.compile(source, GPUTarget("hip", "gfx950", 64), {"num_warps": 4, "matrix_instr_nonkdim": 16})
    return sum(os.times()[:4]) - start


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


def main():
    triton_seconds((32, 32, 64), "bf16", "TN")
    print(f"CPU ms a kernel, and how many times less than Triton {triton.__version__}")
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
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, TRITON_ALWAYS_COMPILE="1", TRITON_DEFAULT_FP_FUSION="1")
        main()
