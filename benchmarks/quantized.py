"""Quantized kernels against AITER's and against bf16: `python -m benchmarks.quantized AITER_FOLDER`.

Every figure is modelled, so it is the same on any machine. Exits with 1 if AITER's kernel is quicker, if
a block-scaled loop misses its bar, or if another figure is 2% worse than its baseline.
"""

import argparse
import sys
from functools import cache
from pathlib import Path

from benchmarks import aiter_peers
from benchmarks.kernel_quality import LENGTHS, Measure, code_object, profile
from subtile.base.errors import SubtileError
from subtile.cli.common import print_table
from subtile.contract.keys import spell
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.contract.speed_constants import constants_for
from subtile.geometry import plan
from subtile.on_demand.shortlist import Tuner
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS
from subtile.tune.profiling import record_kernel
from subtile.tune.sweeps import all_candidates

LAYER = 8192
TOKENS = (1, 16)
LEAST_BUSY = {6144: 0.75, 8192: 0.55}  # by tokens. Only the first fills the GPU evenly with the best tile
FP8 = {"gfx942": "fp8_fnuz", "gfx950": "fp8"}
BF16 = ProblemType("bf16", "bf16", "bf16", "TN")
WEIGHTS = {
    "int4, G 128": BF16._replace(a="u4", large_groups=True),
    "int4, G 32": BF16._replace(a="u4"),
    "MXFP4": BF16._replace(a="mxfp4"),
    "NVFP4": BF16._replace(a="nvfp4"),
}
KINDS = WEIGHTS | {"bf16": BF16, "block fp8": BF16.with_keys(a="fp8", b="fp8", scale="block")}
# Mixtral's gate and up, with two of eight experts for each token.
EXPERTS_BASELINE = {
    ("gfx950", "bf16"): 1.00,
    ("gfx950", "block fp8"): 1.00,
    ("gfx950", "MXFP4"): 1.00,
    ("gfx942", "int4, G 128"): 1.00,
    ("gfx1201", "bf16"): 1.00,
}
# Each format's gain, for each number of tokens.
BASELINE = {
    "gfx90a": ((2.84, 2.5, 2.67, 2.52), (2.56, 2.38, 2.57, 2.42)),
    "gfx942": ((2.78, 2.61, 2.7, 2.58), (2.55, 2.55, 2.63, 2.52)),
    "gfx950": ((2.25, 2.25, 2.58, 2.24), (2.24, 2.24, 2.52, 2.23)),
    "gfx1100": ((3.52, 3.31, 3.41, 3.22), (2.55, 2.26, 2.41, 2.29)),
    "gfx1201": ((3.45, 3.33, 3.4, 3.25), (3.42, 3.3, 3.37, 3.22)),
}


def block_scaled(folder):
    """On a full compute unit, which holds one of AITER's workgroups and two of ours."""
    for target, fp8 in FP8.items():
        ours = Solution.of(target, fp8, fp8, "bf16", "TN", (128, 128, 128), (1, 4), scale="block")
        for k in LENGTHS:
            mine, theirs = profile(ours, k), aiter_peers.record_block_scaled(target, folder, k).profile()
            each, peer = (x.whole.cycles // x.workgroups for x in (mine, theirs))
            title = f"{target}: cycles a tile at K = {k}"
            alone = record_kernel(plan(ours).info, code_object(ours), k)[0].cycles(1)
            figures = f"{each:,} ({each / peer:.1%}); alone {alone:,}"
            yield Measure(title, figures, f"{peer:,}", "no more", each <= peer)
        if target == "gfx942":
            ratio, peer = (x.main_loop.counts.others_per_mfma for x in (mine, theirs))
            yield Measure(f"{target}: other per MFMA", f"{ratio:.3f}", f"{peer:.3f}", "fewer", ratio < peer)


def block_scaled_loops():
    """Take a long K: with a short one, several rows' scales share a cache line."""
    for n, least in LEAST_BUSY.items():
        chosen, _ = fastest(candidates("gfx950", KINDS["block fp8"]), LAYER, n, LAYER)
        busy = profile(chosen.solution, LAYER).main_loop.steady.utilisation
        title = f"gfx950: busy share at {n:,} tokens, {spell(chosen.solution.tuning.tile)}"
        yield Measure(title, f"{busy:.1%}", "", f"{least:.0%}", busy >= least)


def on_demand(target, kind):
    return Tuner(target, TARGETS[target].compute_units, None, batch_invariant=False).shortlist(kind)


@cache
def candidates(target, kind):
    """List the kernels that `tune` tries."""
    return all_candidates(target, kind.spec_keys)


def fastest(infos, *size):
    """Give the fastest kernel, and its microseconds without the launch."""
    times = CostModel.of(infos).microseconds(*size)
    return infos[times.argmin()], times.min() - constants_for(infos[0].solution.target).launch


def decode_gains(target, tokens):
    kinds = BF16, *WEIGHTS.values()
    plain, *others = (fastest(candidates(target, kind), LAYER, tokens, LAYER)[1] for kind in kinds)
    return plain, [plain / time for time in others]


def decode_table():
    for target, baselines in BASELINE.items():
        for tokens, recorded in zip(TOKENS, baselines, strict=True):
            plain, gains = decode_gains(target, tokens)
            holds = all(gain >= 0.98 * least for gain, least in zip(gains, recorded, strict=True))
            yield (target, str(tokens), f"{plain:.1f}", *(f"{gain:.2f}" for gain in gains)), holds


def experts_table():
    """Compare the kernel made on demand with the best for the same products as one dense batch."""
    for (target, name), recorded in EXPERTS_BASELINE.items():
        kind = KINDS[name].with_keys(gate=True, activation="silu")
        chosen, time = fastest(on_demand(target, kind._replace(grouped="experts")), 14336, 2 * 8192, 4096, 8)
        ratio = time / fastest(candidates(target, kind), 14336, 2 * 8192 // 8, 4096, 8)[1]
        yield (
            (f"{target} {name}", spell(chosen.solution.tuning.tile), f"{ratio:.2f}"),
            ratio <= 1.02 * recorded,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers", type=Path, help="a checkout of ROCm/aiter, or a folder with its code objects"
    )
    try:
        blocks = [
            (row[:-1], row.met) for row in (*block_scaled(parser.parse_args().peers), *block_scaled_loops())
        ]
    except SubtileError as error:
        sys.exit(f"error: {error}")
    tables = {
        ("block-scaled fp8, 128x128", "subtile", "AITER", "bar", ""): blocks,
        ("experts, 8,192 tokens", "tile", "over a dense batch", ""): list(experts_table()),
        (f"{LAYER}x{LAYER}", "tokens", "bf16, µs", *WEIGHTS, ""): list(decode_table()),
    }
    for heading, rows in tables.items():
        print_table([heading, *((*cells, "pass" if met else "FAIL") for cells, met in rows)])
    sys.exit(not all(met for rows in tables.values() for _, met in rows))


if __name__ == "__main__":
    main()
