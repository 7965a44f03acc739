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
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import Solution
from subtile.contract.tuning import Tuning
from subtile.contract.unit import Sizes
from subtile.geometry import Infeasible, plan
from subtile.runtime.cost import CostModel, Floats
from subtile.target import ELEMENTS, TARGETS
from subtile.target.gpus import TWINS
from subtile.tune.cover.grid import Member, Scope
from subtile.tune.sweeps import candidate_tunings

SEED, _SIZES = 0, 256
_MOST_KERNELS = 8
_SHORTLIST = 24
# Harm is multiplied by these for a tuning that would need code, or a line, of its own.
_NOVELTY, _OUTSIDE_THE_POOL = 1.3, 1.6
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
        """Choose a pool for each kind of GPU, and from that what each kind of main loop needs.

        Members that no candidate serves are left out.
        """
        for alike in _grouped(list(filter(_modest, members)), _hardware_of).values():
            loops = _grouped(alike, _loop_of)
            listed = (each for own in loops.values() for each in self._shortlist(own))
            tunings = list(dict.fromkeys([*listed, *filter(None, map(_modest, alike))]))
            rows = ([[_planned(x, each) for each in tunings] for x in own] for own in loops.values())
            tables = [_Losses.of(each, self._sizes) for each in rows]
            prices = np.array([1 if each in self._taken else _NOVELTY for each in tunings])
            pool = self._fewest(_Losses.joined(tables), prices)
            prices, solutions, left = np.full(len(tunings), _OUTSIDE_THE_POOL), list[Solution](), []
            prices[pool] = 1
            for own, losses in zip(loops.values(), tables, strict=True):
                chosen = self._fewest(losses, prices)
                prices[chosen] = 1
                self._taken.update(tunings[at] for at in chosen)
                pairs = product(own, (tunings[at] for at in chosen))
                solutions += (Solution(*member, each) for member, each in pairs if _planned(member, each))
                left.append(losses.left(chosen))
            yield Choice(solutions, np.concatenate(left))

    def _shortlist(self, members: list[Member]) -> list[Tuning]:
        """Find the candidates that add most for a stand-in, since planning all for each type takes long."""
        first, stand_in = members[0], _stand_in(members[0])
        if not (infos := [x for each in candidate_tunings(*first) if (x := _planned(stand_in, each))]):
            return candidate_tunings(*first)
        ends = dict.fromkeys((first.target, members[-1].target))
        schedule = schedule_of(infos[0].solution._replace(problem=first.kind))
        sizes = [schedule.as_batch(Sizes(*each))[:4] for each in self._sizes[::2]]
        harm = _Losses.of([[_on(target, x) for x in infos] for target in ends], sizes).harm
        kept, left, prices = list[Tuning](), np.full(harm.shape[1], np.inf), np.ones(len(infos))
        while len(kept) < _SHORTLIST and np.isfinite(prices).any():
            for at in ((np.minimum(harm, left).sum(axis=1) + 1) * prices).argsort(kind="stable").tolist():
                is_new, prices[at] = prices[at] == 1, np.inf
                if is_new and _planned(first, tuning := infos[at].solution.tuning):
                    kept.append(tuning)
                    left = np.minimum(left, harm[at])
                    break
        return kept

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

    @classmethod
    def joined(cls, parts: list["_Losses"]) -> "_Losses":
        return cls(np.hstack([x.harm for x in parts]), np.any([x.is_plain for x in parts], axis=0))

    def left(self, chosen: list[int]) -> Floats:
        losses: Floats = np.expm1(np.cbrt(self.harm[chosen].min(axis=0)))
        return losses

    def best(self, count: int, prices: Floats) -> list[int]:
        """Add the tuning that helps most until there are enough, and then choose each again, twice.

        The first is plain, so that any size, `batch_invariant` and each release of hipBLASLt have a kernel.
        """
        chosen: dict[int, int] = {}
        for place in list(range(count)) * 3:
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


def _stand_in(member: Member) -> Member:
    """Give the plainest type with a main loop like the member's. NT stands for all the strided layouts."""
    kind = member.kind
    a, b, d = ("bf16" if name == "f16" and kind.compute == "none" else name for name in kind[:3])
    layout, scale = "TN" if kind.layout == "TN" else "NT", BLOCK if kind.epilogue.scale == BLOCK else "none"
    keys = {"grouped": "none", "pointer_array": False, "epilogue": Epilogue(scale=scale)}
    return member._replace(kind=kind.with_keys(a=a, b=b, d=d, layout=layout, **keys))


def _modest(member: Member) -> Tuning | None:
    """Find a small tuning that the member can have, as any has that its target can run at all."""
    small = (x for x in candidate_tunings(*member) if x.tile[:2] in ((32, 32), (64, 64)) and x.waves_k == 1)
    return next((each for each in small if _planned(member, each)), None)


def _planned(member: Member, tuning: Tuning) -> KernelInfo | None:
    """Plan once for all the targets that differ only in size and speed."""
    info = _plan(Solution(TWINS[member.target], member.kind, tuning))
    return info and _on(member.target, info)


def _on(target: str, info: KernelInfo) -> KernelInfo:
    return info._replace(solution=info.solution._replace(target=target))


@lru_cache(1 << 17)
def _plan(solution: Solution) -> KernelInfo | None:
    try:
        return plan(solution).info
    except Infeasible:
        return None
