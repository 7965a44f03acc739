"""Which candidates compete for which of a workload's calls."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from subtile.contract.kernel import KernelInfo
from subtile.contract.problem_type import STATED_KEYS, ProblemType
from subtile.contract.solution import DEFAULTS
from subtile.geometry import Infeasible
from subtile.runtime.needs import needs
from subtile.runtime.problem import CHOICES
from subtile.target import TARGETS
from subtile.tune.search import Contest, Demand, families, objection
from subtile.tune.sweeps import default_candidates
from subtile.tune.workload.calls import NATIVE_BF8, NATIVE_FP8, Call, Tally, Unserved, Workload
from subtile.tune.workload.quantization import in_type

DEFAULT_TARGETS = ("gfx942", "gfx950")
_NATIVE = {NATIVE_FP8: ("fp8", "fp8_fnuz"), NATIVE_BF8: ("bf8", "bf8_fnuz")}

Keys = tuple[tuple[str, Any], ...]


class Wishes(NamedTuple):
    """What the command line says, for calls that do not."""

    targets: tuple[str, ...] = ()
    compute_units: int | None = None
    element: str | None = None


class Matcher:
    """Without a `sweep`, each type of problem gets our default candidates."""

    def __init__(self, sweep: Sequence[KernelInfo] | None, wishes: Wishes) -> None:
        self._sweep = None if sweep is None else families(sweep)
        self._wishes = wishes
        self._contests: dict[tuple[KernelInfo, int | None], Contest] = {}
        self._families = cache(self._find_families)
        self._defaults = cache(lambda target, keys: default_candidates(target, dict(keys)))

    @property
    def contests(self) -> list[Contest]:
        return list(self._contests.values())

    def enter(self, workload: Workload) -> None:
        """What cannot be served is added to the workload's own list of that."""
        for call, tally in workload.calls.items():
            try:
                self._enter(call, tally)
            except Unserved as why:
                workload.refuse(str(why), tally.place, tally.rows)

    def _enter(self, call: Call, tally: Tally) -> None:
        """A call is served if any of its targets serves it."""
        reasons, is_served = [], False
        for target in self._targets(call):
            units = self._compute_units(call, target)
            size = (*call.size, call.batch) if call.batch > 1 else call.size
            found = self._families(target, call.keys)
            if isinstance(found, str):
                reasons.append(found)
                continue
            for family in found:
                demand = Demand(tally.calls, call.leading)
                # A bare size was typed in, so the search stops on it if it cannot run.
                if call.keys and all(objection(info, size, demand) for info in family):
                    reasons.append(f"no candidate can run it: {objection(family[0], size, demand)}")
                    continue
                contest = self._contests.setdefault((family[0], units), Contest(family, {}, units))
                contest.demands[size] = contest.demands.get(size, Demand()).joined(demand)
                is_served = True
        if not is_served:
            raise Unserved("; ".join(dict.fromkeys(reasons)))

    def _targets(self, call: Call) -> list[str]:
        swept = sorted({family[0].solution.target for family in self._sweep or ()})
        allowed = list(self._wishes.targets) or swept
        if call.target:
            named = [call.target]
        elif call.compute_units:
            named = [
                name
                for name, gpu in TARGETS.items()
                if call.compute_units in (gpu.compute_units, *gpu.other_compute_units)
                and name in (allowed or DEFAULT_TARGETS)
            ]
        else:
            return allowed or list(DEFAULT_TARGETS)
        if not named or named[0] not in (allowed or TARGETS):
            gpu = f"{call.target[:40]!a}" if call.target else f"one with {call.compute_units} compute units"
            raise Unserved(f"it is for another GPU, {gpu}")
        return named

    def _compute_units(self, call: Call, target: str) -> int | None:
        """None for a whole GPU, whose winners are preferred on any."""
        asked, own = self._wishes.compute_units, call.compute_units
        if asked and own and asked != own:
            raise Unserved(f"it is for another GPU, one with {own} compute units")
        return asked or (None if own == TARGETS[target].compute_units else own)

    def _find_families(self, target: str, stated: Keys) -> list[list[KernelInfo]] | str:
        """Or the reason why there is none."""
        keys = dict(stated)
        element = self._wishes.element or (None if stated or self._sweep is not None else "bf16")
        if element and "a" not in keys:
            keys = _implied_by(element) | keys if self._sweep is None else {"a": element} | keys
        keys = {key: _on(target, value) for key, value in keys.items()}
        for key, value in keys.items():
            if key in CHOICES and value not in CHOICES[key]:
                return f"we have no kernels with `{key}: {ascii(value)[1:-1][:40]}`"
        if self._sweep is not None:
            return (
                self._matching(target, keys) or f"the sweep has no {target} candidate with `{_spelt(keys)}`"
            )
        if missing := [key for key in STATED_KEYS if key not in keys | DEFAULTS]:
            return f"it does not give `{missing[0]}`: add --type, or a sweep"
        try:
            return [self._defaults(target, tuple(sorted(keys.items())))]
        except Infeasible as why:
            return why.rule

    def _matching(self, target: str, keys: dict[str, Any]) -> list[list[KernelInfo]]:
        """Families with exactly these keys, or failing that, those that the runtime would let serve."""
        own = [family for family in self._sweep or () if family[0].solution.target == target]
        exact = [each for each in own if all(each[0].solution.key(key) == keys[key] for key in keys)]
        return exact or list(_able_to_serve(own, keys))


def _able_to_serve(candidates: list[list[KernelInfo]], keys: dict[str, Any]) -> Iterator[list[KernelInfo]]:
    for family in candidates:
        solution = family[0].solution
        kind = solution.problem.with_keys(**keys)
        if all(need.accepts(solution.key(need.key)) for need in needs(kind)):
            yield family


def _implied_by(element: str) -> dict[str, Any]:
    d = {"f16": "f16", "f32": "f32", "xf32": "f32", "f64": "f64", "i8": "i32"}.get(element, "bf16")
    plain = ProblemType(element, in_type(element, d).b, d, "TN")
    return {key: plain.key(key) for key in STATED_KEYS}


def _on(target: str, value: Any) -> Any:
    flavours = _NATIVE.get(value, (value,))
    return next((each for each in flavours if each in TARGETS[target].elements), flavours[0])


def _spelt(keys: dict[str, Any]) -> str:
    ordered = (key for key in STATED_KEYS if key in keys and keys[key] != DEFAULTS.get(key))
    return ", ".join(f"{key}: {keys[key]}" for key in ordered)
