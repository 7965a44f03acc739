"""CPU time per kernel from a cold cache, ours against Triton's, on the same gfx950 tiles.

    pip install triton && python benchmarks/build_against_triton.py

Triton compiles 8 kernels a tile (bf16 and f16, four layouts) to code objects, after one untimed compile.
They handle whole tiles only, with no alpha or beta; ours handle any problem. Our time is that of a whole
`subtile build`, through to the index and fat library, three ways:

  the same 8   Less our start-up, which is the time to build one other small kernel.
  a sweep      Those 8 with 3 output types and 4 epilogues, start-up included. Kernels of a sweep share
               most of their code, and we generate and assemble what they share once; Triton cannot.
  marginal     The sweep less start-up: what one more kernel of a large build costs.
"""

import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import triton
from build_harness import build, write_spec
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tests.witnesses.triton_sources import whole_tiles

TYPES = {"bf16": "bf16", "f16": "fp16"}  # ours: Triton's
LAYOUTS = ["TN", "NN", "NT", "TT"]
WIDER = {"d": ["bf16", "f16", "f32"], "bias": ["none", "f32"], "activation": ["none", "gelu"]}
ROUNDS = 3


def triton_seconds(side, element, layout):
    constants = {"TILE_M": side, "TILE_N": side, "TILE_K": 64, "PRECISION": "ieee"}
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


def our_seconds(entry):
    """The median CPU time of cold builds, and the number of kernels."""
    runs = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            write_spec(Path(folder), "library", entry)
            runs.append(build(Path(folder), "-j", "1"))
    return statistics.median(run.cpu for run in runs), runs[0].built


def main():
    triton_seconds(32, "bf16", "TN")
    start_up, _ = our_seconds({"a": "bf16", "d": "bf16", "layout": "TN", "tile": "32x32x64", "waves": "2x2"})
    print(f"Triton {triton.__version__}; our start-up is {start_up:.2f} CPU s. CPU ms a kernel:")
    print(f"{'tile':<12}{'Triton':>8}{'the same 8':>18}{'a sweep':>18}{'marginal':>18}")
    for side in (64, 128, 256):
        kernels = itertools.product(TYPES.values(), LAYOUTS)
        theirs = statistics.mean(triton_seconds(side, element, layout) for element, layout in kernels)
        entry = {
            "a": list(TYPES),
            "d": "bf16",
            "layout": LAYOUTS,
            "tile": f"{side}x{side}x64",
            "waves": "2x2",
        }
        (few_cpu, few), (many_cpu, many) = our_seconds(entry), our_seconds(entry | WIDER)
        ours = (few_cpu - start_up) / few, many_cpu / many, (many_cpu - start_up) / many
        cells = "".join(f"{seconds * 1000:.1f} ({theirs / seconds:.0f}x)".rjust(18) for seconds in ours)
        print(f"{entry['tile']:<12}{theirs * 1000:>8.0f}{cells}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        main()
