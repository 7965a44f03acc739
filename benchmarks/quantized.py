"""Quantized kernels against their bars: `python -m benchmarks.quantized AITER_FOLDER`.

Every figure is modelled, so it is the same on any machine. Exits with 1 if a bar is missed.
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
from subtile.runtime.needs import needs
from subtile.target import TARGETS
from subtile.tune.profiling import record_kernel

LAYER = 8192
TOKENS = (1, 16)
LEAST_GAIN = 3
FP8 = {"gfx942": "fp8_fnuz", "gfx950": "fp8"}
BF16 = ProblemType("bf16", "bf16", "bf16", "TN")
WEIGHTS = {
    "int4, G 128": BF16._replace(a="u4", large_groups=True),
    "int4, G 32": BF16._replace(a="u4"),
    "MXFP4": BF16._replace(a="mxfp4"),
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
    """The rows, and whether each has a format that meets the bar."""
    for tokens in TOKENS:
        for target in TARGETS:
            plain, gains = decode_gains(target, tokens)
            yield (
                (target, str(tokens), f"{plain:.1f}", *(f"{gain:.2f}" for gain in gains)),
                max(gains) >= LEAST_GAIN,
            )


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
        (f"{LAYER}x{LAYER}", "tokens", "bf16, µs", *WEIGHTS, f"{LEAST_GAIN} times"): list(decode_table()),
    }
    for heading, rows in tables.items():
        print_table([heading, *((*cells, "pass" if met else "FAIL") for cells, met in rows)])
    sys.exit(not all(met for rows in tables.values() for _, met in rows))


if __name__ == "__main__":
    main()
