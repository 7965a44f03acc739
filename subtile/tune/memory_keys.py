"""A second round of tuning, for the keys that steer the memory system. Each is tried alone on a winner."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

from subtile.contract.kernel import KernelInfo
from subtile.contract.speed_constants import Calibration
from subtile.contract.utilities import GEMM
from subtile.geometry import Infeasible, plan
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS
from subtile.tune.search import CandidateSet, Winner

_MODELLED: tuple[dict[str, Any], ...] = tuple({"tile_band": band} for band in (1, 4, 16, 32))
_ONLY_TIMED: tuple[dict[str, Any], ...] = (
    *({"stagger": places} for places in (8, 32)),
    *({f"cache_{matrix}": "nt"} for matrix in "abd"),
)
_FOR_ROWS_OF_TILES = ("tile_band", "stagger")  # which change nothing if there is one
_LEAST_GAIN = 0.02  # by the model, for a further kernel


def dies_for(target: str, compute_units: int | None) -> dict[str, int]:
    """Give the key that fits the order of tiles to a GPU with fewer dies."""
    dies = TARGETS[target].with_compute_units(compute_units).xcds
    return {} if dies == TARGETS[target].xcds else {"dies": dies}


def second_round(
    first: CandidateSet, winners: Sequence[Winner], is_timed: bool, calibration: Calibration | None
) -> CandidateSet:
    """Narrow a set to its winners, with the variants of them that are worth trying."""
    units, entered = first.compute_units, set(first.candidates)
    own = dict.fromkeys(x.info for x in winners if x.compute_units == units and x.info in entered)
    candidates = [info for info in first.candidates if info in first.held]
    for winner in own:
        sizes = [x.size for x in winners if x.compute_units == units and x.info == winner]
        changes = _MODELLED + _ONLY_TIMED * is_timed
        if max(size[0] for size in sizes) <= winner.solution.tuning.tile[0]:  # only noise could choose them
            changes = tuple(keys for keys in changes if keys.keys().isdisjoint(_FOR_ROWS_OF_TILES))
        plain, *others = _variants(winner, units, changes)
        times = CostModel.of([plain, *others], units, calibration).table(sizes)
        gains = 1 - (times[:, 1:] / times[:, :1]).min(axis=0)
        candidates += [plain, *(others if is_timed else compress(others, gains > _LEAST_GAIN))]
    return first._replace(candidates=list(dict.fromkeys(candidates)))


def _variants(info: KernelInfo, units: int | None, changes: Sequence[dict[str, Any]]) -> Iterator[KernelInfo]:
    if info.solution.problem.kernel != GEMM:
        yield info
        return
    fitted = info.solution.with_keys(**dies_for(info.solution.target, units))
    yield plan(fitted).info
    for keys in changes:
        with suppress(Infeasible):
            yield plan(fitted.with_keys(**keys)).info
