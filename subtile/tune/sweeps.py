"""The candidates for a type of problem when the user gives none."""

from contextlib import suppress
from itertools import product
from typing import Any

from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Solution
from subtile.geometry import Infeasible, plan
from subtile.target import ELEMENTS, TARGETS

# Sides of the tile; its depths, in bytes of the wider input; waves; splits of K. Each is transposed too.
_GROUPS = (
    (
        ((256, 256), (256, 224), (256, 192), (256, 128), (192, 192), (160, 160)),
        (64, 128),
        ((2, 2), (4, 2)),
        (1,),
    ),
    (((128, 128), (128, 96), (128, 64), (96, 96), (64, 64)), (128, 256), ((2, 2),), (1, 2, 4)),
    (((128, 32), (64, 32), (32, 32)), (256, 512), ((2, 2),), (1, 4, 8)),
    (((128, 16), (64, 16)), (256, 512), ((4, 1),), (1, 2, 4, 8, 16)),
    (((32, 16),), (512, 1024), ((2, 1),), (1, 4)),
    (((16, 16),), (512, 1024), ((1, 1),), (1, 4)),
)
# RDNA's waves have no AGPRs, so the largest tiles that they can pipeline are shallow.
_WITHOUT_AGPRS = (((128, 128), (128, 96), (128, 64), (96, 96), (96, 64), (64, 64)), (32, 64), ((2, 2),), (1,))


def default_candidates(target: str, keys: dict[str, Any]) -> list[KernelInfo]:
    """Those that the target can run. Raises `Infeasible` if there are none."""
    bits = max(ELEMENTS[keys[operand]].bits for operand in "ab")
    element_bits = 1 << (bits - 1).bit_length()  # six bits take the depths of eight
    solutions: dict[Solution, None] = {}
    for group in _GROUPS if TARGETS[target].arch.agprs else (*_GROUPS, _WITHOUT_AGPRS):
        for sides, depth, waves, split in product(*group):
            for order in (1, -1):
                tile = (*sides[::order], depth * 8 // element_bits)
                solutions[Solution(target, tile=tile, waves=waves[::order], split_k=split, **keys)] = None
    candidates = []
    for solution in solutions:
        with suppress(Infeasible):
            candidates.append(plan(solution).info)
    return candidates or [plan(next(s for s in solutions if s.tile[:2] == (64, 64))).info]
