"""Which of some interchangeable kernels each size gets, by the rules of our own runtime."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from subtile.contract.preferences import sizes_preferred_on
from subtile.contract.solution import Shape
from subtile.index import Entry
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS

GRID_SIDES = tuple(16 << step for step in range(10))  # of M and N; larger sizes use the last
GRID_DEPTHS = (64, 1024)  # a K that the prologue and epilogue dominate, and one that the loop does


def grid_winners(family: Sequence[Entry]) -> dict[Shape, Entry]:
    model = CostModel.of([entry.info for entry in family])
    grid = itertools.product(GRID_SIDES, GRID_SIDES, GRID_DEPTHS)
    return {size: family[model.fastest(*size)[0]] for size in grid}


def preferred_sizes(family: Sequence[Entry]) -> dict[Shape, Entry]:
    """Each size that a `prefer_for` names. The model decides between kernels that name the same one."""
    claims = defaultdict(list)
    for member, entry in enumerate(family):
        for size in sizes_preferred_on(TARGETS[entry.info.solution.target].compute_units, entry.prefer_for):
            claims[size].append(member)
    model = CostModel.of([entry.info for entry in family])
    return {
        size: family[members[model.microseconds(*size)[members].argmin()] if members[1:] else members[0]]
        for size, members in sorted(claims.items())
    }
