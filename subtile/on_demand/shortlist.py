"""The few kernels that serve every size of one type of problem.

They are tuned for a fixed spread of sizes, so what a call gets never depends on the calls before it.
"""

from contextlib import suppress
from functools import lru_cache
from itertools import product

from subtile.contract.epilogue import conflicts
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import ANY
from subtile.contract.operations.scales import SCALES
from subtile.contract.problem_type import ProblemType
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import DEFAULTS
from subtile.contract.speed_constants import Calibration
from subtile.contract.utilities import GEMM
from subtile.geometry import Infeasible, plan
from subtile.runtime.cost import CostModel
from subtile.runtime.invariance import is_invariant, typical_microseconds
from subtile.runtime.problem import needs
from subtile.tune.memory_keys import dies_for
from subtile.tune.search import CandidateSet, Size, SizeUsage, find_winners
from subtile.tune.sweeps import all_candidates

_MOST_KERNELS = 8
_TOKENS = (1, 16, 32, 64, 128, 512, 2048, 8192)
_WEIGHTS = (512, 512), (1536, 7168), (4096, 4096), (5120, 14336), (12288, 3072), (28672, 8192)  # outputs, K
_EXPERTS = 32
_ODD_ROWS = 511


class Tuner:
    def __init__(
        self, target: str, compute_units: int, calibration: Calibration | None, batch_invariant: bool
    ) -> None:
        self._target, self._units, self._calibration = target, compute_units, calibration
        self._batch_invariant = batch_invariant
        self._tuned = lru_cache(64)(self._tune)

    def shortlist(self, kind: ProblemType) -> list[KernelInfo]:
        """List the kernels for a type of problem, or raise `Infeasible`."""
        try:
            return self._fused(kind)
        except Infeasible:
            if kind.epilogue.scale not in SCALES:
                raise
            return self._fused(kind.with_keys(scale=ANY))  # the only kind that some schedules have

    def _fused(self, kind: ProblemType) -> list[KernelInfo]:
        """Share tunings between epilogues: in one built library, each then keeps the calls that it had."""
        if not any(conflicts(kind)):
            with suppress(Infeasible):
                plain = self._tuned(_without_options(kind))
                return [plan(info.solution.with_keys(**kind.epilogue._asdict())).info for info in plain]
        return self._tuned(kind)

    def _tune(self, kind: ProblemType) -> list[KernelInfo]:
        order = dies_for(self._target, self._units) if kind.kernel == GEMM else {}
        candidates = all_candidates(self._target, kind.spec_keys | order)
        loosest = min(candidates, key=lambda info: (info.limits.k_multiple, info.limits.m_multiple))
        step = loosest.limits.m_multiple
        candidates = [x for x in candidates if x.limits.k_multiple == loosest.limits.k_multiple]
        if self._batch_invariant:
            candidates = [x for x in candidates if x.limits.m_multiple == step]
            # Split-K's workspace would grow with the rows, and no other kernel may take over.
            candidates = [x for x in candidates if is_invariant(x.solution) and not x.workspace_per_tile]
            model = CostModel.of(candidates, self._units, self._calibration)
            return [candidates[typical_microseconds(model).argmin()]]
        if kind.kernel != GEMM:
            return candidates
        sizes = dict.fromkeys(_sizes(loosest), SizeUsage())
        if any(x.limits.m_multiple > step for x in candidates):  # so one of the winners takes every M
            sizes[step * _ODD_ROWS, *next(iter(sizes))[1:]] = SizeUsage()
        competing = CandidateSet(candidates, sizes, self._units)
        winners = find_winners([competing], None, 0, _MOST_KERNELS, self._calibration)
        return list(dict.fromkeys(winner.info for winner in winners))


def _sizes(info: KernelInfo) -> list[Size]:
    """Spread sizes over layers, whose N is the tokens. In `gemm`, M may be."""
    if schedule_of(info.solution).is_indexed:
        return [(m // 4, 4 * n, k // 2, _EXPERTS) for (m, k), n in product(_WEIGHTS, _TOKENS)]
    layers = [(m, n, k, 1) for (m, k), n in product(_WEIGHTS, _TOKENS)]
    sizes = layers + [(n, m, k, 1) for m, n, k, _ in layers[::2]]
    step = info.limits.m_multiple
    return [(m + -m % step, n, k, batch) for m, n, k, batch in sizes]


def _without_options(kind: ProblemType) -> ProblemType:
    """Drop each key of the epilogue that a call may leave unused."""
    plain = kind
    for key in reversed(kind.epilogue.keys_in_use):
        leaner = plain.with_keys(**{key: DEFAULTS[key]})
        if all(need.accepts(kind.key(need.key)) for need in needs(leaner)) and not any(conflicts(leaner)):
            plain = leaner
    return plain
