"""Quantized kernels against AITER's and against bf16: `python -m benchmarks.quantized AITER_FOLDER`.

Every figure is modelled, so it is the same on any machine. Exits with 1 if AITER's kernel is quicker, or if
a gain over bf16 is 2% under `BASELINE`.
"""

import argparse
import sys
from pathlib import Path

from benchmarks import aiter_peers
from benchmarks.kernel_quality import LENGTHS, Measure, code_object, profile, snapshot
from subtile.base.errors import SubtileError
from subtile.cli.common import print_table
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.contract.speed_constants import constants_for
from subtile.geometry import plan
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import needs
from subtile.tune.profiling import record_kernel

LAYER = 8192
TOKENS = (1, 16)
FP8 = {"gfx942": "fp8_fnuz", "gfx950": "fp8"}
BF16 = ProblemType("bf16", "bf16", "bf16", "TN")
WEIGHTS = {
    "int4, G 128": BF16._replace(a="u4", large_groups=True),
    "int4, G 32": BF16._replace(a="u4"),
    "MXFP4": BF16._replace(a="mxfp4"),
}
# Each format's gain, for each number of tokens.
BASELINE = {
    "gfx90a": ((2.85, 1.87, 1.90), (2.79, 1.81, 1.84)),
    "gfx942": ((3.41, 3.12, 3.27), (3.07, 2.86, 2.97)),
    "gfx950": ((2.82, 2.15, 3.55), (2.47, 2.03, 2.74)),
    "gfx1100": ((2.62, 1.79, 1.89), (2.59, 1.79, 1.89)),
    "gfx1101": ((2.47, 1.70, 1.81), (2.44, 1.70, 1.81)),
    "gfx1102": ((2.96, 2.21, 2.32), (2.92, 2.19, 2.30)),
    "gfx1150": ((3.22, 2.57, 2.68), (3.18, 2.55, 2.65)),
    "gfx1151": ((3.28, 2.71, 2.81), (3.23, 2.69, 2.79)),
    "gfx1200": ((3.52, 3.14, 3.21), (3.45, 3.10, 3.16)),
    "gfx1201": ((3.50, 2.97, 3.03), (3.43, 2.93, 2.99)),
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


def decode_time(target, kinds, tokens):
    """Microseconds of the fastest shipped kernel for any of these kinds, without its launch."""
    serving = [
        info
        for kind in kinds
        for info in snapshot()[1]
        if info.solution.target == target
        and all(need.accepts(info.solution.key(need.key)) for need in needs(kind))
    ]
    return CostModel.of(serving).fastest(LAYER, tokens, LAYER)[1] - constants_for(target).launch


def decode_gains(target, tokens):
    plain = decode_time(target, [BF16, BF16._replace(tiled_a=True)], tokens)
    return plain, [plain / decode_time(target, [kind], tokens) for kind in WEIGHTS.values()]


def decode_table():
    for target, baselines in BASELINE.items():
        for tokens, recorded in zip(TOKENS, baselines, strict=True):
            plain, gains = decode_gains(target, tokens)
            holds = all(gain >= 0.98 * least for gain, least in zip(gains, recorded, strict=True))
            yield (target, str(tokens), f"{plain:.1f}", *(f"{gain:.2f}" for gain in gains)), holds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers", type=Path, help="a checkout of ROCm/aiter, or a folder with its code objects"
    )
    try:
        blocks = [(row[:-1], row.met) for row in block_scaled(parser.parse_args().peers)]
    except SubtileError as error:
        sys.exit(f"error: {error}")
    tables = {
        ("block-scaled fp8, 128x128", "subtile", "AITER", "bar", ""): blocks,
        (f"{LAYER}x{LAYER}", "tokens", "bf16, µs", *WEIGHTS, ""): list(decode_table()),
    }
    for heading, rows in tables.items():
        print_table([heading, *((*cells, "pass" if met else "FAIL") for cells, met in rows)])
    sys.exit(not all(met for rows in tables.values() for _, met in rows))


if __name__ == "__main__":
    main()
