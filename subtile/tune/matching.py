"""Which candidates compete for which of a workload's calls."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import ANY, spell
from subtile.contract.problem_type import STATED_KEYS
from subtile.contract.solution import DEFAULTS, Solution
from subtile.geometry import Infeasible
from subtile.runtime.problem import CHOICES, needs
from subtile.target import TARGETS
from subtile.tune.search import CandidateSet, SizeUsage, by_family, objection
from subtile.tune.sweeps import all_candidates
from subtile.tune.tables import Unserved
from subtile.tune.type_names import element_on, layer_inputs, usual_result
from subtile.tune.workload.calls import GemmCall, Keys, Tally, Workload

DEFAULT_TARGETS = ("gfx942", "gfx950")


class TuneOptions(NamedTuple):
    """The command line's settings, for calls that have none of their own."""

    targets: tuple[str, ...] = ()
    compute_units: int | None = None
    element: str | None = None


class Matcher:
    """Sorts calls into candidate sets. Without a `sweep`, each type of problem gets our defaults."""

    def __init__(self, sweep: Sequence[KernelInfo] | None, options: TuneOptions) -> None:
        self._sweep = None if sweep is None else by_family(sweep)
        self._options = options
        self._allowed = options.targets or sorted({info.solution.target for info in sweep or ()})
        self.targets = self._allowed or DEFAULT_TARGETS  # of a call that names none
        self._sets: dict[tuple[KernelInfo, int | None], CandidateSet] = {}
        self._families = cache(self._find_families)
        self._defaults = cache(lambda target, stated: all_candidates(target, dict(stated)))

    @property
    def candidate_sets(self) -> list[CandidateSet]:
        return list(self._sets.values())

    def enter(self, workload: Workload) -> None:
        """Enter each call, or add it to the workload's own list of what cannot be served."""
        for call, tally in workload.calls.items():
            try:
                self._enter(call, tally)
            except Unserved as why:
                workload.unserved.setdefault(str(why), Tally(tally.place)).include(tally)

    def _enter(self, call: GemmCall, tally: Tally) -> None:
        """Add a call's size to its candidate sets. It is served if any of its targets serves it."""
        reasons, is_served = [], False
        size, usage = (*call.size, call.batch), SizeUsage(tally.calls, call.leading or (0, 0, 0))
        for target in self._targets(call):
            units = self._compute_units(call, target)
            if isinstance(found := self._families(target, call.keys), str):
                reasons.append(found)
                continue
            for family in found:
                # A bare size was typed in, so the search stops on it if it cannot run.
                if call.keys and all(objection(info, size, usage) for info in family):
                    reasons.append(f"no candidate can run it: {objection(family[0], size, usage)}")
                    continue
                sizes = self._sets.setdefault((family[0], units), CandidateSet(family, {}, units)).sizes
                sizes[size] = sizes.get(size, SizeUsage()).joined(usage)
                is_served = True
        if not is_served:
            raise Unserved("; ".join(dict.fromkeys(reasons)))

    def _targets(self, call: GemmCall) -> Sequence[str]:
        if call.target:
            if call.target not in (self._allowed or TARGETS):
                raise Unserved(f"it is for another GPU, {call.target[:40]!a}")
            return [call.target]
        units, gpus = call.compute_units, (TARGETS[name] for name in self.targets)
        named = [gpu.name for gpu in gpus if units in (None, gpu.compute_units, *gpu.other_compute_units)]
        if not named:
            raise Unserved(f"it is for another GPU, one with {units} compute units")
        return named

    def _compute_units(self, call: GemmCall, target: str) -> int | None:
        """Give None for a whole GPU, whose winners are preferred on any."""
        asked, own = self._options.compute_units, call.compute_units
        if asked and own and asked != own:
            raise Unserved(f"it is for another GPU, one with {own} compute units")
        return asked or (None if own == TARGETS[target].compute_units else own)

    def _find_families(self, target: str, stated: Keys) -> list[list[KernelInfo]] | str:
        """Find the families that serve such calls, or the reason why there is none."""
        keys: dict[str, Any] = dict(stated)
        element = self._options.element or (None if stated or self._sweep is not None else "bf16")
        if element and "a" not in keys:
            d = "i32" if element == "i8" else usual_result(element)
            implied = {"a": element, "b": layer_inputs(element, d)["b"], "d": d, "layout": "TN"}
            keys = (implied if self._sweep is None else {"a": element}) | keys
        keys = {key: element_on(target, value) for key, value in keys.items()}
        for key, value in keys.items():
            if value not in (*CHOICES[key], ANY):
                return f"we have no kernels with `{key}: {ascii(value)[1:-1][:40]}`"
        keys_set = {key: keys[key] for key in STATED_KEYS if key in keys and keys[key] != DEFAULTS.get(key)}
        if self._sweep is not None:
            own = [family for family in self._sweep if family[0].solution.target == target]
            exact = [each for each in own if all(each[0].solution.key(key) == keys[key] for key in keys)]
            spelt = ", ".join(f"{key}: {spell(value)}" for key, value in keys_set.items())
            able = exact or [family for family in own if _serves(family[0].solution, keys)]
            return able or f"the sweep has no {target} candidate with `{spelt}`"
        if missing := [key for key in STATED_KEYS if key not in keys | DEFAULTS]:
            return f"it does not give `{missing[0]}`: add --type, or a sweep"
        try:
            return [self._defaults(target, tuple(keys_set.items()))]
        except Infeasible as why:
            return why.rule


def _serves(solution: Solution, keys: dict[str, Any]) -> bool:
    return all(need.accepts(solution.key(need.key)) for need in needs(solution.problem.with_keys(**keys)))
