"""Decode GEMMs of Llama-70B against the cycle model's memory bound: `python -m benchmarks.decode`.

Each problem takes the fastest kernel of specs/decode.yaml, and is timed on the busiest compute unit. The
bound is what the model's vector cache needs for that unit's bytes if every load is of whole lines and none
waits for a wave, after one load of the arguments and before one store.

Every figure is modelled, so it is the same on any machine. Exits with 1 if one is 2% over `BASELINE`.
"""

import argparse
import sys
from functools import cache
from itertools import product
from typing import NamedTuple

from benchmarks.kernel_quality import PROJECT, code_object
from subtile.base.rounding import ceil_div
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.cli.common import print_table
from subtile.contract.keys import spell
from subtile.cycles.accesses import MemoryAccess
from subtile.cycles.units import VectorMemory
from subtile.target import TARGETS, timing
from subtile.tune.profiling import record_kernel

WEIGHTS = {"qkv": (10240, 8192), "out": (8192, 8192), "gate, up": (57344, 8192), "down": (8192, 28672)}
TOKENS = (1, 16, 32, 64)
ELEMENT_BYTES = 2
# Cycles over the bound, for the worst of the weights at each number of tokens.
BASELINE = {
    "gfx950": (1.17, 1.09, 1.09, 1.08),
    "gfx942": (1.19, 1.10, 1.10, 1.10),
    "gfx90a": (1.13, 1.10, 1.22, 1.77),
    "gfx1201": (1.27, 1.03, 1.06, 1.25),
    "gfx1100": (1.47, 1.20, 1.91, 2.33),
}


class Timed(NamedTuple):
    cycles: int
    memory: int  # the bound
    matrix: int  # the matrix units' cycles, which are the tighter bound for some
    tile: str


@cache
def decode_kernels():
    with Session(Options(project=PROJECT), read_only=True) as session:
        kernels = [each for each in session.manifest.kernels.values() if "decode" in each.libraries]
        return [each.info for each in kernels if each.info.solution.epilogue.bias == "none"]


def candidates(target, tokens, tiled):
    """List the kernels with the narrowest tile that holds the tokens."""
    found = [
        x for x in decode_kernels() if (x.solution.target, x.solution.problem.tiled_a) == (target, tiled)
    ]
    width = min((x.solution.tuning.tile[1] for x in found if x.solution.tuning.tile[1] >= tokens), default=0)
    return [x for x in found if x.solution.tuning.tile[1] == width]


@cache
def memory_bound(target, size):
    cache_of_half, lines = VectorMemory(), target.wave_size * 16 // timing.LINE_BYTES
    for first in range(0, size // timing.LINE_BYTES // target.halves, lines):
        done = cache_of_half.serve(0, 0, MemoryAccess(timing.WIDE_ACCESS, tuple(range(first, first + lines))))
    return timing.SCALAR_LATENCY + done + timing.MEMORY_LATENCY


@cache
def recording(info, tokens, k):
    return record_kernel(info, code_object(info.solution), k, n=tokens)[0]


@cache
def side_by_side(info, tokens, k, workgroups):
    return recording(info, tokens, k).cycles(workgroups) if workgroups else 0


def busiest_unit(info, m, tokens, k):
    """Count its workgroups, and their memory bound."""
    target, rows = TARGETS[info.solution.target], info.solution.tuning.tile[0]
    workgroups = ceil_div(ceil_div(m, rows), target.compute_units)
    return workgroups, memory_bound(target, workgroups * (rows + tokens) * k * ELEMENT_BYTES)


def fastest(infos, *problem):
    """Kernels whose bound is no better than another's time need not run."""
    best = None
    for info in sorted(infos, key=lambda info: busiest_unit(info, *problem)[1]):
        if best is None or busiest_unit(info, *problem)[1] < best.cycles:
            best = min(filter(None, (best, timed(info, *problem))))
    return best


def timed(info, m, tokens, k):
    """Workgroups that do not fit the compute unit at once run in rounds, which do not overlap."""
    solution, (workgroups, bound) = info.solution, busiest_unit(info, m, tokens, k)
    rounds = ceil_div(workgroups, recording(info, tokens, k).occupancy)
    fewer, larger_rounds = divmod(workgroups, rounds)
    cycles = sum(side_by_side(info, tokens, k, fewer + (at < larger_rounds)) for at in range(rounds))
    matrix = round(workgroups * k / solution.tuning.tile[2] * info.iteration.matrix)
    return Timed(cycles, bound, matrix, spell(solution.tuning.tile))


def rows(name):
    """Time pre-tiled weights, where the target has kernels for them."""
    target, tiled = TARGETS[name], bool(candidates(name, 1, tiled=True))
    for (layer, (m, k)), tokens in product(WEIGHTS.items(), TOKENS):
        best = fastest(candidates(name, tokens, tiled), m, tokens, k)
        dram = m * k * ELEMENT_BYTES * target.clock_ghz / target.hbm_gb_per_s
        ratio = best.cycles / best.memory
        figures = (
            f"{best.cycles:,}",
            f"{ratio:.3f}",
            f"{best.cycles / best.matrix:.2f}",
            f"{best.cycles / dram:.2f}",
        )
        holds = ratio <= 1.02 * BASELINE[name][TOKENS.index(tokens)]
        yield name, layer, str(tokens), best.tile, *figures, "pass" if holds else "FAIL"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(BASELINE))
    targets = parser.parse_args().targets
    if unknown := set(targets) - set(BASELINE):
        parser.error(f"there is no baseline for {', '.join(sorted(unknown))}")
    table = [row for name in targets for row in rows(name)]
    ratios = "/ memory bound", "/ matrix", "/ DRAM at peak"
    print_table([("target", "layer", "tokens", "tile", "cycles", *ratios, ""), *table])
    sys.exit(any(row[-1] == "FAIL" for row in table))


if __name__ == "__main__":
    main()
