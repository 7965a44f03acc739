"""The fewest tunings with which a grid's problems lose no more time than it accepts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subtile.contract.epilogue import Epilogue
from subtile.contract.kernel import KernelInfo
from subtile.contract.operations.scales import BLOCK
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.contract.tuning import Tuning
from subtile.geometry import Infeasible, plan
from subtile.runtime.cost import CostModel, Floats
from subtile.target import ELEMENTS, TARGETS
from subtile.target.gpus import TWINS
from subtile.tune.cover.grid import Member, Scope
from subtile.tune.sweeps import candidate_tunings

SEED, _SIZES = 0, 256
_MOST_KERNELS = 8
_SHORTLISTED = 2, 3, 4, 5, 20  # the sizes of the sets
_STARTS = 6  # of each search
# Harm is multiplied by these for a tuning that would need a line, or code too, of its own.
_NEW_LINE, _NEW_CODE = 1.05, 1.1
_UNSERVED = 1e3  # as a loss


class Choice(NamedTuple):
    solutions: list[Solution]
    losses: Floats  # the time over the best candidate's, less 1, for each member and size


class Chooser:
    """Chooses for one grid. Types share tunings where they can, so that they share code and lines."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._sizes = scope, scope.sizes(_SIZES, SEED)
        self._taken: set[Tuning] = set()

    def choose(self, members: Sequence[Member]) -> Iterator[Choice]:
        """Choose what each kind of main loop needs on each target. Twins get the same, as they share code.

        Members that no candidate serves are left out.
        """
        for alike in _grouped(list(filter(_modest, members)), _hardware_of).values():
            listed = (each for own in _grouped(alike, _loop_of).values() for each in self._shortlist(own))
            tunings = list(dict.fromkeys([*listed, *filter(None, map(_modest, alike))]))
            prices = np.array([_NEW_LINE if each in self._taken else _NEW_CODE for each in tunings])
            solutions, left = list[Solution](), []
            for own in _grouped(alike, lambda x: (_loop_of(x), TWINS[x.target])).values():
                losses = _Losses.of([[_planned(x, each) for each in tunings] for x in own], self._sizes)
                chosen = self._fewest(losses, prices)
                prices[chosen] = 1
                self._taken.update(tunings[at] for at in chosen)
                pairs = product(own, (tunings[at] for at in chosen))
                solutions += (Solution(*member, each) for member, each in pairs if _planned(member, each))
                left.append(losses.left(chosen))
            yield Choice(solutions, np.concatenate(left))

    def _shortlist(self, members: list[Member]) -> list[Tuning]:
        """Find the best sets for one type on two of the targets, since planning all for each takes long."""
        kind, tunings = _with_bf16(members[0].kind), candidate_tunings(*members[0])
        ends = dict.fromkeys((members[0].target, members[-1].target))
        rows = [[_planned(Member(target, kind), each) for each in tunings] for target in ends]
        if not all(map(any, rows)):
            return tunings
        losses, prices = _Losses.of(rows, self._sizes[::2]), np.ones(len(tunings))
        return [tunings[at] for count in _SHORTLISTED for at in losses.best(count, prices)]

    def _fewest(self, losses: "_Losses", prices: Floats) -> list[int]:
        accepted = np.array([self._scope.usual_loss, self._scope.worst_loss]) / 100
        for count in range(1, _MOST_KERNELS + 1):
            chosen = losses.best(count, prices)
            if (np.percentile(losses.left(chosen), [90, 100]) <= accepted).all():
                break
        return chosen


class _Losses(NamedTuple):
    harm: Floats  # the cubed logarithm of each tuning's time over the best, for each member and size
    is_plain: NDArray[np.bool_]  # of each tuning: for all members, it needs no workspace and takes most sizes

    @classmethod
    def of(cls, rows: Sequence[Sequence[KernelInfo | None]], sizes: Sequence[Sequence[int]]) -> "_Losses":
        """Each row has one member's kernel for each tuning, if it can have one."""
        times, is_plain = np.full((len(rows[0]), len(rows), len(sizes)), np.inf), np.ones(len(rows[0]), bool)
        for at, infos in enumerate(rows):
            times[[x is not None for x in infos], at] = CostModel.of(list(filter(None, infos))).table(sizes).T
            needs = [x and (x.workspace_per_tile, x.limits.k_multiple, x.limits.m_multiple) for x in infos]
            least = min(filter(None, needs))
            is_plain &= [each == least for each in needs]
        ratios = np.minimum(times / times.min(axis=0), _UNSERVED)
        return cls(np.log(ratios).reshape(len(times), -1) ** 3, is_plain)

    def left(self, chosen: list[int]) -> Floats:
        losses: Floats = np.expm1(np.cbrt(self.harm[chosen].min(axis=0)))
        return losses

    def best(self, count: int, prices: Floats) -> list[int]:
        """Search from each of a few plain tunings that excel somewhere.

        One stays plain, so that any size, `batch_invariant` and each release of hipBLASLt have a kernel.
        """
        merit = np.minimum(self.harm, np.percentile(self.harm, 20, axis=0)).sum(axis=1) * prices
        starts = [at for at in merit.argsort(kind="stable").tolist() if self.is_plain[at]][:_STARTS]
        found = (self._improved(first, count, prices) for first in starts or [0])
        return min(found, key=lambda chosen: self.harm[chosen].min(axis=0).sum() * prices[chosen].prod())

    def _improved(self, first: int, count: int, prices: Floats) -> list[int]:
        """Add the tuning that helps most until there are enough, and then choose each again, twice."""
        chosen = {0: first}
        for place in (list(range(count)) * 3)[1:]:
            chosen.pop(place, None)
            left = self.harm[list(chosen.values())].min(axis=0, initial=np.inf)
            harm = np.minimum(self.harm, left).sum(axis=1) * prices
            chosen[place] = int(np.where(self.is_plain | (place > 0), harm, np.inf).argmin())
        return sorted(set(chosen.values()))


def _grouped(members: list[Member], key: Callable[[Member], Hashable]) -> dict[Hashable, list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return groups


def _hardware_of(member: Member) -> Hashable:
    return TARGETS[member.target].elements, TARGETS[member.target].wave_size


def _loop_of(member: Member) -> Hashable:
    """Give what the members share that get the same tunings."""
    kind, epilogue = member.kind, member.kind.epilogue
    bare = kind._replace(a="", b="", d="", epilogue=Epilogue(gate=epilogue.gate))
    inputs = ((ELEMENTS[name].bits, ELEMENTS[name].is_mx) for name in (kind.a, kind.b))
    return _hardware_of(member), bare, *inputs, epilogue.scale == BLOCK


def _with_bf16(kind: ProblemType) -> ProblemType:
    """Let bf16 stand in for f16, so that both share their plans."""
    keys = {key: "bf16" for key in ("a", "b", "d", "aux") if kind.key(key) == "f16"}
    return kind.with_keys(**keys) if kind.compute == "none" else kind


def _modest(member: Member) -> Tuning | None:
    """Find a small tuning that the member can have, as any has that its target can run at all."""
    small = (x for x in candidate_tunings(*member) if x.tile[:2] in ((32, 32), (64, 64)) and x.waves_k == 1)
    return next((each for each in small if _planned(member, each)), None)


def _planned(member: Member, tuning: Tuning) -> KernelInfo | None:
    """Plan once for all the targets that differ only in size and speed."""
    info = _plan(Solution(TWINS[member.target], member.kind, tuning))
    return info and info._replace(solution=info.solution._replace(target=member.target))


@lru_cache(1 << 17)
def _plan(solution: Solution) -> KernelInfo | None:
    try:
        return plan(solution).info
    except Infeasible:
        return None
