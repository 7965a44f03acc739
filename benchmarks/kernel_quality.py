"""Our kernels against their bars and AITER's: `python -m benchmarks.kernel_quality AITER_FOLDER`.

Every cycle is modelled, so the figures are the same on any machine. Exits with 1 if a row misses its bar,
which is AITER's figure or our recorded one with a few percent to spare.
"""

import argparse
import statistics
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from benchmarks import aiter_peers
from subtile.base.errors import SubtileError
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.cli.common import print_table
from subtile.codegen.generator import Generator
from subtile.contract.keys import spell
from subtile.contract.problem_type import LAYOUTS
from subtile.contract.solution import Solution
from subtile.contract.utilities import GEMM
from subtile.geometry import plan
from subtile.target import timing
from subtile.toolchain import build_code_object, listing
from subtile.toolchain.elf import Elf
from subtile.tune.profiling import profile_kernel, steady_k

PROJECT = Path(__file__).parent.parent
DEPTHS = {"bf16": 64, "fp8": 128, "mxfp4": 256}
LENGTHS = (1024, 8192)


class Measure(NamedTuple):
    title: str
    ours: str
    peer: str
    bar: str
    met: bool


@cache
def snapshot():
    with Session(Options(project=PROJECT), read_only=True) as session:
        return session.manifest.snapshot, [kernel.info for kernel in session.manifest.kernels.values()]


@cache
def generator():
    return Generator(*snapshot()[0])


@cache
def code_object(solution):
    return build_code_object(listing(generator().render(solution), solution.target), solution.target)


@cache
def profile(solution, k=None):
    return profile_kernel(plan(solution).info, code_object(solution), k)


def large(element, layout="TN", tiled_b=False):
    """AITER's tile. Like AITER, we give each wave its own columns of a pre-tiled B."""
    waves = (1, 4) if tiled_b else (2, 2)
    tile = (256, 256, DEPTHS[element])
    return Solution.of("gfx950", element, element, "bf16", layout, tile, waves, tiled_b=tiled_b)


def loop_shapes(peers):
    for element, most in (("bf16", 0.52), ("mxfp4", 0.62)):
        ours = profile(large(element)).main_loop.counts
        theirs = [result.main_loop.counts for (peer, k), result in peers.items() if peer.element == element]
        ratio, best = ours.others_per_mfma, min(counts.others_per_mfma for counts in theirs)
        yield Measure(
            f"{element} TN: other per MFMA", f"{ratio:.3f}", f"{best:.3f}", f"<= {most}", ratio <= most
        )
        run, best = ours.longest_run, min(counts.longest_run for counts in theirs)
        yield Measure(f"{element} TN: longest run", str(run), str(best), "<= 2", run <= 2)


def whole_workgroups(peers):
    for (peer, k), theirs in peers.items():
        ours = profile(large(peer.element, tiled_b=peer.preshuffled), k).whole.cycles
        title = f"{peer.element} TN{', tiled B' * peer.preshuffled}: cycles at K = {k}"
        share = f"{ours:,} ({ours / theirs.whole.cycles:.1%})"
        yield Measure(title, share, f"{theirs.whole.cycles:,}", "fewer", ours < theirs.whole.cycles)


def utilisations():
    for element, layout in [*(("bf16", layout) for layout in LAYOUTS), ("fp8", "TN")]:
        share = profile(large(element, layout)).main_loop.steady.utilisation
        yield Measure(f"{element} {layout}: loop utilisation", f"{share:.1%}", "", ">= 99%", share >= 0.99)


def cache_bound(solution):
    """The utilisation that the vector cache allows: it holds so many lines, each for a miss's latency."""
    iteration, (rows_a, rows_b, _) = plan(solution).info.iteration, solution.tuning.tile
    lines = (rows_a * iteration.fetched_a + rows_b * iteration.fetched_b) / timing.LINE_BYTES
    return iteration.matrix / (lines * timing.MEMORY_LATENCY / timing.L1_LINES)


def memory_bound_loops():
    for element, tile, waves, tiled_b, bar in (
        ("bf16", (128, 128, 64), (2, 2), False, 0.69),
        ("mxfp6", (192, 192, 256), (2, 2), False, 0.44),
        ("mxfp6", (256, 256, 256), (1, 4), True, 0.62),
    ):
        solution = Solution.of("gfx950", element, element, "bf16", "TN", tile, waves, tiled_b=tiled_b)
        share, bound = profile(solution).main_loop.steady.utilisation, cache_bound(solution)
        title = f"{element} {spell(tile)}{', tiled B' * tiled_b}: loop utilisation"
        yield Measure(title, f"{share:.1%}", "", f">= {bar:.0%}; the bound is {bound:.1%}", share >= bar)


def odd_leading_dimensions():
    for target, tile, most in (
        ("gfx950", (256, 256, 64), 1.29),
        ("gfx942", (256, 224, 64), 1.10),
        ("gfx1201", (128, 128, 32), 1.13),
    ):
        solution = Solution.of(target, "bf16", "bf16", "bf16", "TN", tile, (2, 2))
        odd, even = (profile(solution, k).whole.cycles for k in (2047, 2048))
        title = f"{target} bf16 {spell(tile)}: K = 2047 over 2048"
        yield Measure(title, f"{odd:,} / {even:,} = {odd / even:.2f}", "", f"<= {most}", odd <= most * even)


def gfx942_loops():
    for tile, most in (((128, 128, 64), 0.83), ((256, 224, 64), 0.41)):
        solution = Solution.of("gfx942", "bf16", "bf16", "bf16", "TN", tile, (2, 2))
        ratio = profile(solution).main_loop.counts.others_per_mfma
        title = f"gfx942 bf16 TN {spell(tile)}: other per MFMA"
        yield Measure(title, f"{ratio:.3f}", "", f"<= {most:.2f}", ratio <= most)


def gfx1250_loops():
    """AITER's figures are counted in its gfx1250 code objects. Its FP4 instruction does two of ours."""
    for element, depth, pair, peer, most in (
        ("bf16", 64, 1, "", 1.0),
        ("mxfp8", 256, 1, "1.64", 1.63),
        ("mxfp4", 512, 2, "1.91", 1.90),
    ):
        solution = Solution.of("gfx1250", element, element, "bf16", "TN", (256, 256, depth), (2, 2))
        ratio = profile(solution).main_loop.counts.others_per_mfma * pair
        title = f"gfx1250 {element} TN: other per {'two ' * (pair - 1)}WMMA"
        yield Measure(title, f"{ratio:.3f}", peer, f"<= {most:.2f}", ratio <= most)


def must_conflict(solution):
    """A tensor load only pads, and no padding parts the lines of a narrow transposed read."""
    operands = (each for each in (plan(solution).a, plan(solution).b) if each.lds and each.lds.by_descriptor)
    return any(
        each.element.bits <= 8 and solution.problem.layout[each.axis] != "TN"[each.axis] for each in operands
    )


def shipped_kernels():
    infos, sizes, conflicted = [x for x in snapshot()[1] if x.solution.problem.kernel == GEMM], [], []
    for info in tqdm(infos, unit=" kernels", leave=False, disable=None):
        solution = info.solution
        sizes.append(Elf(code_object(solution)).symbols[solution.name].size)
        loop = profile_kernel(info, code_object(solution), steady_k(info, passes=1), workgroups=1).main_loop
        if loop is None or (loop.conflict_cycles and not must_conflict(solution)):
            conflicted.append(solution)
            found = (
                f"{loop.conflict_cycles} cycles of bank conflicts a pass" if loop else "no main loop found"
            )
            tqdm.write(f"{solution.target} {solution.name}: {found}", sys.stderr)
    title = f"{len(infos)} shipped kernels"
    yield Measure(f"{title}: loops with LDS bank conflicts", str(len(conflicted)), "", "none", not conflicted)
    median, largest = statistics.median(sizes), max(sizes)
    yield Measure(f"{title}: median code bytes", f"{median:,.0f}", "", "< 9,500", median < 9500)
    yield Measure(f"{title}: most code bytes", f"{largest:,}", "", "< 42,000", largest < 42_000)


def measures(folder, with_shipped):
    peers = {
        (peer, k): aiter_peers.record(peer, folder, k).profile()
        for peer in aiter_peers.PEERS
        for k in LENGTHS
    }
    yield from loop_shapes(peers)
    yield from whole_workgroups(peers)
    yield from utilisations()
    yield from memory_bound_loops()
    yield from odd_leading_dimensions()
    yield from gfx942_loops()
    yield from gfx1250_loops()
    if with_shipped:
        yield from shipped_kernels()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers", type=Path, help="a checkout of ROCm/aiter, or a folder with its code objects"
    )
    parser.add_argument("--quick", action="store_true", help="leave out the rows about all of specs/")
    arguments = parser.parse_args()
    try:
        rows = list(measures(arguments.peers, not arguments.quick))
    except SubtileError as error:
        sys.exit(f"error: {error}")
    heading = ("256x256 on gfx950, unless named", "subtile", "AITER", "bar", "")
    print_table([heading, *((*row[:-1], "pass" if row.met else "FAIL") for row in rows)])
    sys.exit(not all(row.met for row in rows))


if __name__ == "__main__":
    main()
