"""The speed model and the cycle model against times that others measured on GPUs.

    python -m benchmarks.silicon TIMES.csv... [--binaries BINARIES.csv AITER_FOLDER] [--constants]

docs/speed-model.md describes the tables. Every figure is cross-validated by weight shape, and every fit
starts from the first guesses, so nothing of a held-out shape reaches it. No figure depends on the machine.
Exits with 1 if one is a twentieth worse than its baseline, which is that of AMD's published timings.
"""

import argparse
import csv
import sys
from collections import defaultdict
from functools import cache, partial
from math import ceil
from pathlib import Path

import numpy as np

from benchmarks import aiter_peers
from subtile.cli.common import print_table
from subtile.contract.speed_constants import Constants, constants_for
from subtile.contract.unit import Sizes
from subtile.target import TARGETS
from subtile.tune.calibration.fit import Samples, errors, fit, folds, timing_loss
from subtile.tune.calibration.samples import FOREIGN, Sample, Stated, read_samples, split_in, stand_in
from subtile.tune.replay import compared

BOTH = "gfx942 and gfx950"
MEDIAN_ERRORS = {
    BOTH: 0.070,
    "gfx942 tables": 0.088,
    "gfx950 tables": 0.067,
    "gfx1250 tables": 0.102,
    "binaries": 0.063,
}
RANKED_FIRST, ROOM = 0.627, 0.05
DEPTHS = {"bf16": 64, "mxfp4": 256}  # of AITER's tiles; the 8-bit ones have 128
ITERATIONS = 8, 20
# Of the fit to the races. Blurs and nearness are logarithms of a ratio of times.
RACE_WEIGHT, BLURS, NEAR, STEPS = 60, (0.04, 0.025, 0.012, 0.006), 0.15, 6


@cache
def replayed(path, target, element, scale):
    """Give our kernel's terms with the binary's tile, occupancy and times, and the binary's cycles."""
    (m, n), depth, image = aiter_peers.tile_of(path.name), DEPTHS.get(element, 128), path.read_bytes()
    ours = stand_in(Stated(target, element, element, "bf16", "TN", f"128x128x{depth}", scale))
    recordings = {x: aiter_peers.record_tile(image, element, (m, n), x * depth) for x in ITERATIONS}
    stored = ours.stored_a * depth / ours.tile_k, ours.stored_b * depth / ours.tile_k
    iteration, tile_time, _ = compared(recordings, (m, n), stored, TARGETS[target])
    shape = {"tile_m": m, "tile_n": n, "tile_k": depth, "occupancy": recordings[ITERATIONS[0]].occupancy}
    terms = ours._replace(**shape, **iteration._asdict(), **tile_time._asdict())
    return terms, [each.cycles(1) for each in recordings.values()]


def timed_binaries(table, folder):
    """Pair each sample with its time by the cycle model alone: a launch, and one unit's tiles in turn."""
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        target, scale = row["target"], "block" if row["scale"].startswith("block") else "none"
        terms, cycles = replayed(folder / row["binary"], target, row["a"], scale)
        m, n, k, parts, units = (int(row[x]) for x in ("m", "n", "k", "split_k", "cu_count"))
        tile = np.polyval(np.polyfit(ITERATIONS, cycles, 1), ceil(k / terms.tile_k / parts))
        queued = ceil(ceil(m / terms.tile_m) * ceil(n / terms.tile_n) * parts / units)
        alone = constants_for(target).launch + queued * tile / TARGETS[target].clock_ghz / 1e3
        measured = float(row["microseconds"])
        yield Sample(target, units, FOREIGN, split_in(parts, terms), Sizes(m, n, k, 1), measured), alone


def with_e8m0_scales(sample):
    """gfx1250's timed block scales are powers of two, which its multiplier applies as it does MX scales."""
    if (sample.target, sample.stated.scale) != ("gfx1250", "block"):
        return sample
    stated = sample.stated._replace(a="mxfp8", b="mxfp8", scale="none")
    return sample._replace(terms=split_in(sample.terms.parts, stand_in(stated)), stated=stated)


def rivals_of(samples):
    """For each unsplit winner, our kernels for the other tiles that won with its target, type and scales."""
    unsplit = {
        at: x.stated for at, x in enumerate(samples) if x.stated and x.stated.tile and x.terms.parts == 1
    }
    tiles = defaultdict(set)
    for stated in unsplit.values():
        tiles[stated.target, stated.a, stated.scale].add(stated.tile)

    @cache
    def others(stated):
        found = (stand_in(stated._replace(tile=x)) for x in tiles[stated.target, stated.a, stated.scale])
        return {split_in(1, terms) for terms in found if terms} - {split_in(1, stand_in(stated))}

    return {at: [samples[at]._replace(terms=x) for x in others(stated)] for at, stated in unsplit.items()}


def places(samples, rivals, held, calibration):
    """Count the rivals that the model puts before each winner. A tie counts against it."""
    held = [at for at in held if rivals.get(at)]
    entrants = [each for at in held for each in (samples[at], *rivals[at])]
    times = Samples(entrants).log_ratios(calibration)
    races = np.split(times, np.cumsum([1 + len(rivals[at]) for at in held])[:-1])
    return [(samples[at].target, (race[1:] <= race[0]).sum()) for at, race in zip(held, races, strict=False)]


def race_loss(races, blur, ratios, slopes):
    """Add to the timings' loss that of each winner's chance to come first, if times blur by that much.

    `races` numbers each sample's winner, and the winners come first. A race that is lost by far pulls little,
    since the winner's library may have lacked the rival.
    """
    count = races.max() + 1
    odds = np.exp(np.minimum((ratios[races] - ratios) / blur, 30))
    chances = odds / np.bincount(races, odds)[races]
    apart = slopes - np.array([np.bincount(races, chances * each) for each in slopes])[:, races]
    weights = RACE_WEIGHT * chances[:count] / (1 + chances[:count])
    gradient, curvature = timing_loss(ratios[:count], slopes[:, :count])
    return gradient + apart[:, :count] @ weights, curvature + apart * (
        weights[races] * chances
    ) @ apart.T / blur


def fit_to_tables(samples, start):
    """Fit the winners' times, and then also that no rival was faster.

    No replay is fitted, so the binaries test the cycle model's terms.
    """
    winners = [sample for sample in samples if sample.stated]
    rivals = [(at, each) for at, own in rivals_of(winners).items() for each in own]
    entrants = winners + [each for _, each in rivals]
    races, everyone = np.array([*range(len(winners)), *(at for at, _ in rivals)]), Samples(entrants)
    calibration = fit(winners, start)
    for blur in BLURS:
        ratios = everyone.log_ratios(calibration)
        near = np.flatnonzero(ratios < ratios[races] + NEAR)
        calibration = fit(
            [entrants[at] for at in near], calibration, partial(race_loss, races[near], blur), STEPS
        )
    return calibration


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--binaries", nargs=2, type=Path, help="their table, and a checkout of ROCm/aiter")
    parser.add_argument("--constants", action="store_true", help="only print those that fit all the times")
    arguments = parser.parse_args()
    files = list(map(read_samples, arguments.tables))
    samples = [with_e8m0_scales(sample) for each in files for sample in each.samples]
    binaries = list(timed_binaries(*arguments.binaries)) if arguments.binaries else []
    samples += [sample for sample, _ in binaries]
    start = dict.fromkeys(sorted({sample.target for sample in samples}), Constants())
    if arguments.constants:
        return print(*fit_to_tables(samples, start).items(), sep="\n")

    rivals, groups, ranks = rivals_of(samples), defaultdict(list), defaultdict(list)
    for sample, alone in binaries:
        ratio = sample.microseconds / alone
        groups["binaries, by the cycle model alone"].append(max(ratio, 1 / ratio) - 1)
    for held, seen in folds(samples):
        own, calibration = [samples[at] for at in held], fit_to_tables(seen, start)
        for sample, error in zip(own, errors(own, calibration), strict=True):
            groups[f"{sample.target} tables" if sample.stated else "binaries"].append(error)
            groups[BOTH].extend([error] if sample.stated and sample.target in BOTH else ())
        for target, place in places(samples, rivals, held, calibration):
            ranks[f"{target} tables"].append(place)
            ranks[BOTH].extend([place] if target in BOTH else ())
    rows = []
    for name, found in sorted(item for item in groups.items() if item[1]):
        shares = [f"{np.mean(np.less(ranks[name], top)):.1%}" if ranks[name] else "" for top in (1, 5)]
        spread = (f"{each:.1%}" for each in np.percentile(found, [50, 90]))
        rows.append((name, len(found), *spread, len(ranks[name]), *shares))
    print_table(
        [("", "times", "median error", "90th percentile", "races", "won", "in the first five"), *rows]
    )
    print("left out:", [{reason: len(rows) for reason, rows in each.left_out.items()} for each in files])
    worse = [x for x, most in MEDIAN_ERRORS.items() if groups[x] and np.median(groups[x]) > most * (1 + ROOM)]
    ranked = ranks[BOTH]
    worse += ["ranking"] if ranked and np.mean(np.equal(ranked, 0)) < RANKED_FIRST * (1 - ROOM) else []
    return f"worse than the baseline: {', '.join(worse)}" if worse else None


if __name__ == "__main__":
    sys.exit(main())
