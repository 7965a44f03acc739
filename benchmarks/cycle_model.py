"""Holds the cycle model against other people's kernels: `python -m benchmarks.cycle_model AITER_FOLDER`.

No kernel of ours takes part. Exits with 1 if a check fails.
"""

import argparse
import sys
from itertools import groupby
from pathlib import Path

from benchmarks import aiter_peers
from subtile.base.errors import SubtileError
from subtile.cli.common import print_table
from subtile.cycles.operations import IssueKind
from tests.cycles import loop_kernels, triton_peers

K = 2048
GOOD, POOR = 0.95, 0.85
_FENCES = (IssueKind.WAIT, IssueKind.BARRIER, IssueKind.BRANCH, IssueKind.END)


def clumped(steps):
    """Between waits, all other instructions first and then the MFMAs."""
    stretches = groupby(steps, lambda step: step.operation.kind in _FENCES)
    return [
        step
        for _, stretch in stretches
        for step in sorted(stretch, key=lambda step: step.operation.kind is IssueKind.MFMA)
    ]


def drained(steps):
    return [
        step._replace(operation=step.operation._replace(vmcnt=0))
        if step.operation.kind is IssueKind.WAIT
        else step
        for step in steps
    ]


def conflicted(steps):
    """Four lanes to a bank, which is what rows of 128 bytes give without padding."""
    return [
        step._replace(access=step.access._replace(bank_cycles=4 * step.access.bank_cycles))
        if step.operation.kind is IssueKind.LDS
        else step
        for step in steps
    ]


def utilisation(recording):
    return recording.profile().main_loop.steady.utilisation


def checks(folder):
    """Rows of a title, a modelled utilisation, what is expected of it, and whether it is met."""
    recordings = {peer.title: aiter_peers.record(peer, folder, K) for peer in aiter_peers.PEERS}
    for title, recording in recordings.items():
        value, is_judged = utilisation(recording), "bf16" in title
        yield title, value, f"over {GOOD:.0%}" if is_judged else "", value > GOOD if is_judged else None
    plain = recordings["AITER bf16"]
    for spoil in (clumped, drained, conflicted):
        value = utilisation(plain._replace(waves=[spoil(steps) for steps in plain.waves]))
        yield f"AITER bf16, {spoil.__name__}", value, f"under {POOR:.0%}", value < POOR
    for witness in triton_peers.UNTUNED:
        value = utilisation(triton_peers.record(witness, K))
        yield f"Triton {witness.inputs}, {witness.waves} waves", value, f"under {POOR:.0%}", value < POOR
    for (tile_m, tile_n), measured in loop_kernels.GLUON_MEASUREMENTS.items():
        value = utilisation(
            loop_kernels.record(loop_kernels.with_traffic_of(tile_m, tile_n), lds_bytes=1 << 17)
        )
        yield f"a loop with the traffic of {tile_m}x{tile_n}", value, f"{measured:.0%} measured", None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers", type=Path, help="a checkout of ROCm/aiter, or a folder with its code objects"
    )
    try:
        rows = list(checks(parser.parse_args().peers))
    except SubtileError as error:
        sys.exit(f"error: {error}")
    verdicts = {True: "pass", False: "FAIL", None: ""}
    cells = [(title, f"{value:.1%}", expected, verdicts[met]) for title, value, expected, met in rows]
    print_table([("main loop", "modelled utilisation", "expected", ""), *cells])
    sys.exit(any(met is False for *_, met in rows))


if __name__ == "__main__":
    main()
