"""Which of some interchangeable kernels each size gets, by the rules of our own runtime."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from subtile.contract.kernel import sizes_preferred_on
from subtile.contract.keys import Shape
from subtile.index import Entry
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS

GRID_SIDES = tuple(16 << step for step in range(10))  # of M and N; larger sizes use the last
GRID_DEPTHS = (64, 1024)  # a K that the prologue and epilogue dominate, and one that the loop does


def other_compute_units(entries: Sequence[Entry]) -> list[int]:
    """List the other counts of compute units that products have, or that sizes were tuned for."""
    target = TARGETS[entries[0].info.solution.target]
    tuned = {units for entry in entries for size in entry.prefer_for for units in size[3:]}
    return sorted({*target.other_compute_units, *tuned} - {target.compute_units})


def grid_winners(family: Sequence[Entry], compute_units: int) -> dict[Shape, Entry]:
    grid = itertools.product(GRID_SIDES, GRID_SIDES, GRID_DEPTHS)
    if len(family) == 1:
        return dict.fromkeys(grid, family[0])
    model = CostModel.of([entry.info for entry in family], compute_units)
    return {size: family[model.fastest(*size)[0]] for size in grid}


def preferred_sizes(family: Sequence[Entry], compute_units: int) -> dict[Shape, Entry]:
    """Map each `prefer_for` size to its kernel. The model decides between several."""
    claims = defaultdict(list)
    for member, entry in enumerate(family):
        for size in sizes_preferred_on(compute_units, entry.prefer_for):
            claims[size].append(member)
    if not claims:
        return {}
    model = CostModel.of([entry.info for entry in family], compute_units)
    return {
        size: family[members[model.microseconds(*size)[members].argmin()] if members[1:] else members[0]]
        for size, members in sorted(claims.items())
    }
