"""Which solution a problem gets: the fastest measured, else one that prefers its size, else the model's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from subtile.base.errors import SubtileError, Unsupported
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import KEYS, changes_result
from subtile.contract.speed_constants import Calibration
from subtile.index import Entry, Index
from subtile.runtime.cost import CostModel
from subtile.runtime.family import Family, Refusal, count_misfits
from subtile.runtime.invariance import (
    VARIES,
    TooLarge,
    is_invariant,
    typical_microseconds,
    widest_scales_first,
)
from subtile.runtime.problem import Need, Problem, broken_limit, needs, oversized
from subtile.runtime.timings import Timing
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS, TARGETS

REMEMBERED = 1 << 14  # choices kept, so that a server with ever new sizes does not grow without end
OVER_A_LIMIT = len(KEYS) + 1  # as `needs_met`: a nearer miss than any other
_ANY_SIDE = 256  # an M and N that every kernel takes
_ONLY_BY_NAME = "it has an epilogue fragment, so it runs only by name"


class Basis(IntEnum):
    MEASURED = 0
    PREFERRED = 1
    MODELLED = 2


class Ranked(NamedTuple):
    basis: Basis
    microseconds: float  # modelled, unless the basis is a measurement
    entry: Entry
    problem: Problem


class Selector:
    has_every_layout = False

    def __init__(
        self,
        index: Index,
        timings: Iterable[Timing] = (),
        compute_units: int | None = None,
        calibration: Calibration | None = None,
        batch_invariant: bool = False,
    ) -> None:
        self.index, self._timings, self.calibration = index, list(timings), calibration
        self.batch_invariant = batch_invariant
        self.compute_units = compute_units or TARGETS[index.target].compute_units
        self._measured: dict[tuple[int, ...], dict[str, float]] = defaultdict(dict)
        for target, name, m, n, k, batch, microseconds, units in self._timings:
            if target != index.target or units not in (None, self.compute_units):
                continue
            if all(table.row_of(name) is None for table in index.tables):
                raise SubtileError(
                    f"the timings name {name}, which is not in the library; rerun `subtile bench`"
                )
            self._measured[m, n, k, batch][name] = microseconds
        self.choose = lru_cache(REMEMBERED)(self._choose)
        self.output_types = lru_cache(REMEMBERED)(self._output_types)
        self.named = lru_cache(REMEMBERED)(self._named)
        self._family = lru_cache(REMEMBERED)(self._find_family)

    @property
    def has_timings(self) -> bool:
        return bool(self._measured)

    def for_index(self, index: Index, compute_units: int | None = None) -> "Selector":
        """Make a selector for a later build, with the timings of the solutions that it still has."""
        kept = [timing for timing in self._timings if index.find(timing.solution)]
        return Selector(
            index, kept, compute_units or self.compute_units, self.calibration, self.batch_invariant
        )

    def estimate(self, name: str, m: int, n: int, k: int, batch: int) -> float:
        model = CostModel.of([self.named(name).info], self.compute_units, self.calibration)
        return float(model.microseconds(m, n, k, batch)[0])

    def _output_types(self, a: str, b: str) -> list[str]:
        """List the types to try for D if the caller names none: the inputs' 16-bit type, then the widest."""
        first = "i32" if ELEMENTS[a].is_integer else a if a in ("bf16", "f16", "f64") else "f32"
        types = (table.type for table in self.index.tables)
        present = {known["d"] for known in types if {known["a"], known["b"]} == {a, b}}
        return [d for d in dict.fromkeys([first, *OUTPUT_ELEMENTS]) if d in present] or [first]

    def choose_output(self, problem: Problem) -> tuple[Problem, Ranked | Refusal]:
        """`choose`, for a problem whose type of D may be open; also gives the problem as it was settled."""
        kind = problem.kind
        refused: dict[Problem, Refusal] = {}
        for d in [kind.d] if kind.d else self.output_types(kind.a, kind.b):
            settled = problem._replace(kind=kind._replace(d=d))
            outcome = self.choose(settled, None)
            if isinstance(outcome, Ranked):
                return settled, outcome
            refused[settled] = outcome
        return max(refused.items(), key=lambda item: item[1].needs_met)

    def explain(self, problem: Problem) -> tuple[list[Ranked], dict[str, str]]:
        """List the solutions that can run a problem, best first, and every other one's reason."""
        family = self._family(problem.kind, None)
        usable = not (family.refusal or oversized(problem))
        ranking: dict[str, Ranked] = {}
        for choice in self._ranked(family, problem) if usable else ():
            if not broken_limit(choice.entry.info, problem):
                ranking.setdefault(choice.entry.name, choice)
        others = {entry.name: _objection(entry, problem) for entry in self.index if entry.name not in ranking}
        return list(ranking.values()), others

    def summarize(self, problem: Problem, most: int) -> tuple[list[Ranked], int, Counter[str]]:
        """`explain` for only the `most` best of the problem's kind, however large the library is.

        Gives their ranking, how many more there are of that kind, and how many each reason rules out.
        """
        family, misfits = self._family(problem.kind, None), count_misfits(self.index, problem.kind)
        reasons = Counter({_needed(need): count for need, count in misfits.items()})
        reasons[_ONLY_BY_NAME] = len(self.index) - reasons.total() - family.size
        seen: dict[str, Ranked] = {}
        if reason := oversized(problem):
            return [], 0, +(reasons + Counter({reason: family.size}))
        for choice in () if family.refusal else self._ranked(family, problem):
            seen.setdefault(choice.entry.name, choice)
            if len(seen) == most:
                break
        limits = {name: broken_limit(choice.entry.info, problem) for name, choice in seen.items()}
        reasons.update(filter(None, limits.values()))
        return [seen[name] for name in seen if not limits[name]], family.size - len(seen), +reasons

    def _named(self, name: str) -> Entry:
        if entry := self.index.find(name):
            return entry
        # Likeness is slow to score, so score only names that start the same way.
        similar = [other for other in self.index.names() if other[:12] == name[:12]][:500]
        hint = "".join(f"; the nearest is {near}" for near in get_close_matches(name, similar, 1))
        raise Unsupported(f"the {self.index.target} library has no solution named {name!r}{hint}")

    def _find_family(self, kind: ProblemType, name: str | None) -> Family:
        return Family(self.index, kind, name, self.compute_units, self.calibration)

    def _choose(self, problem: Problem, name: str | None = None) -> Ranked | Refusal:
        if reason := oversized(problem):
            return self._family(problem.kind, name).refusal or Refusal(OVER_A_LIMIT, reason)
        if self.batch_invariant:
            return self._choose_for_any_rows(problem, name)
        family = self._family(problem.kind, name)
        if family.refusal:
            return family.refusal
        nearest = None
        for choice in self._ranked(family, problem):
            if not (reason := broken_limit(choice.entry.info, problem)):
                return choice
            nearest = nearest or f"{choice.entry.name} cannot run the problem: {reason}"
        others = "; the other solutions of its kind break a limit too" if len(family.members) > 1 else ""
        return Refusal(OVER_A_LIMIT, f"{nearest}{others}")

    def _choose_for_any_rows(self, problem: Problem, name: str | None) -> Ranked | Refusal:
        """Choose by the type and K alone."""
        small = Problem.dense(problem.kind, _ANY_SIDE, _ANY_SIDE, problem.k)
        for kind in widest_scales_first(problem.kind):
            family = self._family(kind, name)
            if refusal := family.refusal:
                continue
            times, refusal = typical_microseconds(family.model), Refusal(OVER_A_LIMIT, VARIES)
            for member in np.argsort(times, kind="stable").tolist():
                if not is_invariant((entry := family.entry(member)).info.solution):
                    continue
                if not (reason := broken_limit(entry.info, problem)):
                    return Ranked(Basis.MODELLED, times.item(member), entry, problem)
                refusal = Refusal(OVER_A_LIMIT, f"{entry.name} cannot run the problem: {reason}")
                if not broken_limit(entry.info, small):
                    raise TooLarge(f"{refusal.message}; with batch_invariant, no other kernel may")
        assert refusal
        return refusal

    def _ranked(self, family: Family, problem: Problem) -> Iterator[Ranked]:
        """Every member at least once, best first, with no more work than the caller consumes."""
        size = problem.m, problem.n, problem.k
        measured = self._measured.get((*size, problem.batch), {})
        for name in sorted(measured, key=measured.__getitem__):
            if name in family.members:
                yield Ranked(Basis.MEASURED, measured[name], family.entry(family.members[name]), problem)

        if preferred := family.preferred.get(size):
            times = family.model.microseconds(*size, problem.batch)
            for member in sorted(preferred, key=times.item):
                yield Ranked(Basis.PREFERRED, times.item(member), family.entry(member), problem)

        member, time = family.model.fastest(*size, problem.batch)
        yield Ranked(Basis.MODELLED, time, family.entry(member), problem)
        times = family.model.microseconds(*size, problem.batch)
        for member in np.argsort(times, kind="stable").tolist():
            yield Ranked(Basis.MODELLED, times.item(member), family.entry(member), problem)


def best(outcomes: Iterable[Ranked | Refusal]) -> Ranked | Refusal:
    """Pick the best choice, or failing any, the nearest miss. The first wins a tie."""

    def merit(outcome: Ranked | Refusal) -> tuple[float, ...]:
        if isinstance(outcome, Refusal):
            return 1, -outcome.needs_met
        return 0, outcome.basis, outcome.microseconds

    return min(outcomes, key=merit)


def _needed(need: Need) -> str:
    return f"the problem needs `{need.description}`"


def _objection(entry: Entry, problem: Problem) -> str:
    solution = entry.info.solution
    for need in needs(problem.kind):
        if not need.accepts(solution.key(need.key)):
            return _needed(need)
    if changes_result(solution.fragments):
        return _ONLY_BY_NAME
    return str(broken_limit(entry.info, problem))
