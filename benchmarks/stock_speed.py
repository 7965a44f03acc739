"""Our best shipped kernel against the one that hipBLASLt chooses: `python -m benchmarks.stock_speed`.

Both go through the same cycle model, with the arguments and grid that their own host gives them. So the
figures are modelled, and the same on any machine. Exits with 1 if ours is slower on more sizes, or if the
geometric mean of a target's ratios is over 2% above its baseline.

With `--rocblas`, rocBLAS makes both choices on gfx1201, from our export and from Debian's kernels, which are
compiled from HIP there. No spec prefers those sizes.
"""

import argparse
import math
import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.code_size import kernel_bytes
from benchmarks.kernel_quality import code_object
from subtile import cycles
from subtile.base.rounding import ceil_div
from subtile.cli.common import print_table
from subtile.contract.keys import spell
from subtile.contract.problem_type import ProblemType
from subtile.emulated_hip.settings import ARENA_BYTES
from subtile.emulator import sparse_zeros
from subtile.geometry import plan
from subtile.release.tensile import ROCBLAS_7_2, export
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import Problem, needs
from subtile.target import ELEMENTS, TARGETS
from subtile.toolchain.elf import Elf
from subtile.tune.profiling import CallOptions, record_problem
from tests.assurance.subjects import shipped_solutions
from tests.release.choices import chosen_launches
from tests.release.debian import ROCBLAS, installation
from tests.release.real_rocblas.shipped import shipped_for_rocblas

# The mean of our cycles over hipBLASLt 7.2.4's, and on how many sizes ours is slower.
BASELINES = {"gfx90a": (0.849, 2), "gfx1100": (0.665, 1), "gfx1201": (0.647, 1)}
ROOM = 1.02
# Squares, a transformer's layers from one token to a prompt, and the layouts of its backward pass.
PROBLEMS = (
    ("f16", "TN", (512, 512, 512)),
    ("f16", "TN", (1024, 1024, 1024)),
    ("f16", "TN", (2048, 2048, 2048)),
    ("f16", "TN", (4096, 4096, 4096)),
    ("bf16", "TN", (4096, 1, 4096)),
    ("bf16", "TN", (14336, 16, 4096)),
    ("bf16", "TN", (4096, 128, 4096)),
    ("bf16", "TN", (14336, 2048, 4096)),
    ("f16", "NN", (3072, 4096, 768)),
    ("f16", "NT", (2048, 2048, 2048)),
)
ROCBLAS_TARGET, ROCBLAS_BASELINE = "gfx1201", (0.333, 1)
UNTUNED = (  # K is short, since the stock kernels take minutes to model
    ("f16", "TN", (3584, 500, 320)),
    ("f16", "TN", (5632, 24, 384)),
    ("f16", "NT", (768, 3072, 150)),
    ("bf16", "NN", (200, 300, 400)),
    ("bf16", "TT", (1280, 77, 128)),
    ("f32", "NN", (1500, 1500, 200)),
    ("f32", "TN", (2304, 40, 192)),
)
NEAR = 1.06  # a kernel is tried if the runtime's estimate for it is within this factor of its lowest
_TILE = r"_(?:MT)?(\d+x\d+x\d+)_"  # in a kernel's name


class Entry(NamedTuple):
    cycles: int
    tile: str
    code_bytes: int


def grid_cycles(target, launches):
    """The busiest compute unit takes its workgroups in rounds of as many as fit."""
    total = 8000 * (len(launches) - 1)  # cycles for each further launch
    for workgroups, recording in launches:
        rounds, rest = divmod(ceil_div(workgroups, TARGETS[target].compute_units), recording.occupancy)
        total += rounds and rounds * recording.cycles(recording.occupancy)
        total += rest and recording.cycles(rest)
    return total


def chosen_entries(installed, target, kernels, problems):
    requests = [(np.dtype(ELEMENTS[element].numpy), layout, *size) for element, layout, size in problems]
    chosen, address = chosen_launches(installed, target, kernels, requests)
    memory = {address - ARENA_BYTES: sparse_zeros(2 * ARENA_BYTES, np.uint8)}
    options = {"placed": memory, "hidden_arguments": True, "unchecked": ("uncertain", "uninitialised")}
    for launches in chosen:
        recorded = []
        for each in launches:
            started = each.code_object(), each.kernel, each.grid, each.block, [each.arguments]
            recorded.append((math.prod(each.grid), cycles.record(*started, **options)))
        gemm, tile = next((x, found[1]) for x in launches if (found := re.search(_TILE, x.kernel)))
        yield Entry(grid_cycles(target, recorded), tile, kernel_bytes(gemm.code_object())[gemm.kernel])


def our_entry(info, problem):
    solution, image = info.solution, code_object(info.solution)
    launches = record_problem(info, image, problem, CallOptions(epilogue="none"))
    tile = spell(solution.tuning.tile) + f", split {solution.tuning.split_k}" * (solution.tuning.split_k > 1)
    return Entry(grid_cycles(solution.target, launches), tile, Elf(image).symbols[solution.name].size)


@cache
def shipped_for(target, kind):
    """List the kernels that serve the call, and whose first workgroup stands for all."""
    own = (x for x in shipped_solutions() if x.target == target and not x.tuning.stream_k)
    return [plan(x).info for x in own if all(need.accepts(x.key(need.key)) for need in needs(kind))]


def our_best(target, element, layout, size):
    kind = ProblemType(element, element, element, layout)
    infos = shipped_for(target, kind)
    times = CostModel.of(infos, used=kind.epilogue).microseconds(*size)
    near = (info for info, time in zip(infos, times, strict=True) if time <= NEAR * times.min())
    return min(our_entry(info, Problem.dense(kind, *size)) for info in near)


def has_regressed(target, problems, our_entries, stock_entries, baseline, most_slower):
    ratios = []
    rows = [(target, "our tile", "cycles", "stock tile", "cycles", "ratio", "our bytes", "stock bytes")]
    for (element, layout, size), ours, stock in zip(problems, our_entries, stock_entries, strict=True):
        ratios.append(ours.cycles / stock.cycles)
        times = ours.tile, f"{ours.cycles:,}", stock.tile, f"{stock.cycles:,}"
        sizes = (f"{each.code_bytes:,}" for each in (ours, stock))
        rows.append((f"{element} {layout} {spell(size)}", *times, f"{ratios[-1]:.3f}", *sizes))
    print_table(rows)
    mean, slower = geometric_mean(ratios), sum(ratio > 1 for ratio in ratios)
    print(f"geometric mean {mean:.3f}, against a baseline of {baseline}; slower on {slower} sizes")
    return slower > most_slower or mean > ROOM * baseline


def against_hipblaslt(target):
    hipblaslt = installation()
    stock = chosen_entries(hipblaslt, target, hipblaslt.stock_kernels, PROBLEMS)
    ours = (our_best(target, *each) for each in PROBLEMS)
    return has_regressed(target, PROBLEMS, ours, stock, *BASELINES[target])


def against_rocblas(target, scratch):
    rocblas = installation(ROCBLAS)
    with shipped_for_rocblas(target, scratch / "out") as libraries:
        tuned = {size[:3] for library in libraries for entry in library for size in entry.prefer_for}
        assert tuned.isdisjoint(size for *_, size in UNTUNED)
        export(libraries, ROCBLAS_7_2, scratch / "ours")
    entries = (chosen_entries(rocblas, target, x, UNTUNED) for x in (scratch / "ours", rocblas.stock_kernels))
    return has_regressed(target, UNTUNED, *entries, *ROCBLAS_BASELINE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--target", action="append", choices=BASELINES, help="(default: all three)")
    either.add_argument("--rocblas", action="store_true")
    given = parser.parse_args()
    if given.rocblas:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(against_rocblas(ROCBLAS_TARGET, Path(scratch)))
    sys.exit(max(map(against_hipblaslt, given.target or BASELINES)))


if __name__ == "__main__":
    main()
