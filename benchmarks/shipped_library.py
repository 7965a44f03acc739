"""What the shipped library loses to tuning, and what it costs to build.

    python -m benchmarks.shipped_library losses [TYPES]
    python -m benchmarks.shipped_library build

`losses` draws calls from all the grids' types and targets, with a random part of each epilogue, at sizes that
`subtile cover` never saw. It compares the modelled times of selection's choice and of the best candidate that
`tune` has for that very call. It exits with 1 on a call that has no kernel, or a ratio above its baseline.

`build` is the README's build with a cold cache. It exits with 1 if that needs over a minute of two cores.
"""

import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from benchmarks import build_harness
from subtile.cli.common import print_table
from subtile.contract.epilogue import conflicts
from subtile.contract.solution import DEFAULTS
from subtile.geometry import Infeasible
from subtile.index import Entry, Index
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import Problem, broken_limit, needs
from subtile.runtime.selection import Ranked, Selector
from subtile.spec import load_spec
from subtile.tune.cover.choice import SEED
from subtile.tune.cover.grid import read_grid
from subtile.tune.sweeps import all_candidates
from tests.synthetic import encode_index

PROJECT = Path(__file__).parents[1]
BASELINE, ROOM = (1.23, 1.76), 1.05  # at the 90th percentile, and at worst
SIZES_FOR_EACH, CORE_SECONDS = 12, 2 * 60


@cache
def selectors():
    entries = defaultdict(dict)
    for path in sorted(PROJECT.glob("specs/*.yaml")):
        for solution, info in load_spec(path.read_bytes(), path.name).solutions.items():
            entries[solution.target][solution] = Entry(info, "", "", 0)
    return {x: Selector(Index(PROJECT, encode_index(x, own.values()))) for x, own in entries.items()}


def call_for(offered, draw):
    """Leave off, by chance, each operation that a call may."""
    kind = offered.settled(draw.randrange(30))
    for key in reversed(kind.epilogue.keys_in_use):
        leaner = kind.with_keys(**{key: DEFAULTS[key]})
        is_served = all(need.accepts(offered.key(need.key)) for need in needs(leaner))
        if is_served and not any(conflicts(leaner)) and draw.random() < 0.6 and key != "scale":
            kind = leaner
    return kind


def ratios(target, kind, sizes):
    candidates = all_candidates(target, kind.spec_keys)
    for size, times in zip(sizes, CostModel.of(candidates, used=kind.epilogue).table(sizes), strict=True):
        problem = Problem.dense(kind, *size)
        able = (times[at] for at in times.argsort() if not broken_limit(candidates[at], problem))
        if tuned := next(able, None):
            shipped = selectors()[target].choose(problem, None)
            yield shipped.microseconds / tuned if isinstance(shipped, Ranked) else np.inf


def losses(types=500):
    draw, groups, members = Random(0), defaultdict(list), []
    for path in sorted(PROJECT.glob("grids/*.yaml")):
        scope, entries = read_grid(path.read_bytes(), path.name)
        members += ((path.stem, scope, each) for entry in entries.values() for each in entry)
    draw.shuffle(members)
    for seed, (name, scope, (target, offered)) in enumerate(members, SEED + 1):
        try:
            found = list(ratios(target, call_for(offered, draw), scope.sizes(SIZES_FOR_EACH, seed)))
        except Infeasible:  # the target lacks the type
            continue
        groups[name].append(found)
        groups["all"].append(found)
        if len(groups["all"]) == int(types):
            break
    spreads = {
        name: np.percentile(np.concatenate(x), [50, 90, 100], method="higher") for name, x in groups.items()
    }
    rows = [(name, len(groups[name]), *spread.round(2)) for name, spread in sorted(spreads.items())]
    print_table([("grid", "types", "shipped / tuned: median", "90th percentile", "worst"), *rows])
    return (spreads["all"][1:] > ROOM * np.array(BASELINE)).any()


def build():
    with tempfile.TemporaryDirectory() as out:
        run = build_harness.build(PROJECT, "-j2", "--out", out)
    print(f"{run.kernels:,} kernels in {run.wall:.0f} s, and {run.cpu:.0f} CPU seconds")
    return run.cpu > CORE_SECONDS


if __name__ == "__main__":
    parts = {part.__name__: part for part in (losses, build)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    sys.exit(int(parts[sys.argv[1]](*sys.argv[2:])))
