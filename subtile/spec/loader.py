"""One spec file to its solutions: validate, expand the sweeps, and drop what the hardware cannot run."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from subtile.contract.kernel import KernelInfo, Preference
from subtile.contract.solution import KEYS, Solution
from subtile.geometry import Infeasible, plan
from subtile.spec.document import Location, read_document
from subtile.spec.entries import SweepEntry
from subtile.spec.model import Fragments, Spec, SpecEntry
from subtile.spec.own_values import WHOLE
from subtile.spec.problems import Dropped, Mistake, SpecError
from subtile.spec.values import BadValue, as_shape, describe, nearest_word

MAX_COMBINATIONS = 1_000_000  # in one file, over all its targets
MAX_SWEEP = 250_000  # in one entry, for each target: more than a whole ROCm release has, so a slip
_REQUIRED = ("a", "d", "layout", "tile", "waves")
_NOT_SWEPT = ("fragments", "only_on", "prefer_for", "compute_units")
_MOST_REASONS = 3  # shown for an entry that yields nothing
_LEVELS = {
    "at the top of the file": tuple(Spec.model_fields),
    "in `defaults` or an entry of `solutions`": tuple(SpecEntry.model_fields),
    "under `fragments`": tuple(Fragments.model_fields),
}
_MOST_HINTS = 24  # halving the largest tile to one that fits takes about 15


@dataclass
class LoadedSpec:
    targets: tuple[str, ...]
    solutions: dict[Solution, KernelInfo] = field(default_factory=dict)
    prefer_for: dict[Solution, frozenset[Preference]] = field(default_factory=dict)
    dropped: list[Dropped] = field(default_factory=list)
    fragment_lines: dict[str, int] = field(default_factory=dict)  # where each fragment file is named


def load_spec(data: bytes, file: str, wanted: Collection[str] = ()) -> LoadedSpec:
    """Load a spec, or raise `SpecError` with all the file's problems, naming it as `file`.

    If some targets are `wanted` and the file has none of them, only its `targets` are read.
    """
    reader = SpecReader(data, file, wanted)
    loaded = LoadedSpec(reader.targets, fragment_lines=reader.fragment_lines)
    dropped: dict[Solution, Dropped] = {}
    for index, entry in reader.entries.items():
        sizes, yielded = frozenset(entry.prefer_for), False
        for solution in entry.solutions():
            try:
                loaded.solutions[solution] = loaded.solutions.get(solution) or plan(solution).info
            except Infeasible as why:
                reason = reader.reason(index, solution, why)
                dropped[solution] = Dropped(solution.name, solution.target, reason)
                continue
            yielded = True
            earlier = loaded.prefer_for.get(solution)
            loaded.prefer_for[solution] = earlier | sizes if earlier else sizes
        if not yielded:
            reader.check_yield(index)
    if reader.problems:
        raise SpecError(reader.problems)
    loaded.dropped = list(dropped.values())
    return loaded


def spec_problems(data: bytes, file: str, wanted: Collection[str] = ()) -> list[Mistake]:
    """Find what `load_spec` would raise, without expanding the sweeps."""
    try:
        reader = SpecReader(data, file, wanted)
    except SpecError as error:
        return error.problems
    for index in reader.entries:
        reader.check_yield(index)
    return reader.problems


class SpecReader:
    """A file's sound entries, by position, and the problems of the others. It expands no sweep.

    Raises `SpecError` for a file that cannot be read at all, or that is too large to expand.
    """

    def __init__(self, data: bytes, file: str, wanted: Collection[str] = ()) -> None:
        self._file = file
        self._root, self.problems = read_document(data, file)
        self.entries: dict[int, SweepEntry] = {}
        self.fragment_lines: dict[str, int] = {}
        self.path_lines: dict[tuple[str, str], int] = {}  # by `source` or `templates`, and its value
        document = self._root.value
        if not isinstance(document, dict):
            rule = f"expected a mapping with `targets` and `solutions`, not {describe(document)}"
            raise SpecError([self._problem((), rule)])
        document = self._as_spec(document)
        self.targets = self._targets(document)
        self._large_sweeps = document.get("large_sweeps") is True
        if wanted and self.targets and set(wanted).isdisjoint(self.targets):
            self.problems.clear()
            return
        entries = self._entries(document)
        for index, keys in entries.items() if self.targets else ():
            self._add(index, keys)
        self._check_size()

    def reason(self, index: int, solution: Solution, why: Infeasible) -> Mistake:
        line = self._line(index, why.key)
        return Mistake(self._file, line, why.key, why.rule, nearest_valid(solution, why))

    def blame(self, solution: Solution, key: str, rule: str) -> Mistake:
        """Place a mistake at a key of the first entry that gives this solution."""
        index = next(at for at, entry in self.entries.items() if solution in entry.solutions())
        return Mistake(self._file, self._line(index, key), key, rule)

    def check_yield(self, index: int) -> None:
        """Report an entry of which the hardware can run nothing."""
        refused: dict[str, tuple[Solution, Infeasible]] = {}
        for solution in self.entries[index].solutions():
            try:
                plan(solution)
            except Infeasible as why:
                if len(refused) < _MOST_REASONS:
                    refused.setdefault(str(why), (solution, why))
            else:
                return
        entry = f"; so the entry on line {self._root.line_of(('solutions', index))} yields no solution"
        reasons = [self.reason(index, *each) for each in refused.values()]
        self.problems += [reason._replace(rule=reason.rule + entry) for reason in reasons]

    def _as_spec(self, document: dict[str, Any]) -> dict[str, Any]:
        """Let a reader of files that resemble specs take its own keys out."""
        return document

    @staticmethod
    def _targets(document: dict[str, Any]) -> tuple[str, ...]:
        """Read the valid targets.

        The others are reported with everything else, and hide no entry's faults.
        """
        given, targets = document.get("targets"), set[str]()
        for target in given if isinstance(given, list) else [given]:
            with suppress(ValidationError):
                targets.update(Spec.model_validate({"targets": [target], "solutions": [{}]}).targets)
        return tuple(sorted(targets))

    def _entries(self, document: dict[str, Any]) -> dict[int, dict[str, Any]]:
        """Read each sound entry's keys, with the defaults, so that a bad entry hides no other's faults."""
        if document.get("defaults", {}) is None:
            document = document | {"defaults": {}}
        try:
            spec = Spec.model_validate(document)
            defaults, entries = spec.defaults, dict(enumerate(spec.solutions))
        except ValidationError as error:
            faults = error.errors(include_url=False)
            self.problems += map(self._explain, faults)
            broken = {fault["loc"][: 2 if fault["loc"][0] == "solutions" else 1] for fault in faults}
            if not broken <= {("targets",), *(location for location in broken if len(location) == 2)}:
                return {}  # the defaults or the list itself may be what is broken or misspelt
            defaults = SpecEntry.model_validate(document.get("defaults", {}))
            listed = enumerate(document["solutions"])
            entries = {at: SpecEntry.model_validate(x) for at, x in listed if ("solutions", at) not in broken}
        merged = {index: _given(defaults) | _given(entry) for index, entry in entries.items()}
        return {index: keys for index, keys in merged.items() if self._is_complete(index, keys)}

    def _is_complete(self, index: int, keys: dict[str, Any]) -> bool:
        missing = [key for key in _REQUIRED if key not in keys]
        rule = "required, in the entry or in `defaults`"
        self.problems += [self._problem(("solutions", index, key), rule) for key in missing]
        return not missing

    def _add(self, index: int, keys: dict[str, Any]) -> None:
        targets = tuple(sorted(set(keys.get("only_on", self.targets))))
        if strangers := [target for target in targets if target not in self.targets]:
            rule = f"{strangers[0]} is not among the file's `targets`"
            self.problems.append(Mistake(self._file, self._line(index, "only_on"), "only_on", rule))
            return
        units, fragments = keys.get("compute_units"), _fragments(keys)
        sizes = {(*size, units) if units else size for size in keys.get("prefer_for", ())}
        sweeps = {"target": targets, "fragments": (fragments,), **_sweeps(keys)}
        self.entries[index] = SweepEntry(sweeps, tuple(sorted(sizes)))
        for key in ("source", "templates"):
            self.path_lines |= {(key, path): self._line(index, key) for path in keys.get(key, ())}
        for _, function in fragments:
            self.fragment_lines[function.rpartition(":")[0]] = self._line(index, "fragments")

    def _check_size(self) -> None:
        total = 0
        for index, entry in self.entries.items():
            total += entry.combinations
            each = entry.combinations // len(entry.sweeps["target"])
            if each > MAX_SWEEP and not self._large_sweeps:
                rule = f"this sweep has {each:,} combinations, and one entry may have {MAX_SWEEP:,}"
                rule += ": if they are all meant, add `large_sweeps: true` to the file"
            elif total > MAX_COMBINATIONS:
                rule = (
                    f"this sweep brings the file to {total:,} combinations; the limit is {MAX_COMBINATIONS:,}"
                )
            else:
                continue
            raise SpecError([*self.problems, self._problem(("solutions", index), rule)])

    def _line(self, index: int, key: str) -> int:
        """Find the line where an entry's key got its value."""
        document = self._root.value
        inherited = key not in document["solutions"][index] and key in (document.get("defaults") or ())
        return self._root.line_of(("defaults", key) if inherited else ("solutions", index, key))

    def _explain(self, fault: ErrorDetails) -> Mistake:
        location, cause = fault["loc"], fault.get("ctx", {}).get("error")
        if isinstance(cause, BadValue):
            if cause.rule.startswith("expected MxN") and (shape := as_shape(self._value(location[:-1]))):
                return self._problem(location[:-1], "a list is a sweep; write a shape with `x`", shape)
            return self._problem(location, cause.rule, cause.nearest)
        if fault["type"] == "extra_forbidden":
            return self._unknown_key(location)
        found = describe(fault["input"])
        rules = {
            "missing": "required",
            "model_type": f"expected a mapping of keys to values, not {found}",
            "list_type": f"expected a list of entries, each starting with `- `, not {found}",
            "too_short": "expected at least one entry",
        }
        return self._problem(location, rules.get(fault["type"], fault["msg"]))

    def _unknown_key(self, location: Location) -> Mistake:
        key = str(location[-1])
        for place, keys in _LEVELS.items():
            if key in keys:
                return self._problem(location, f"misplaced key: it belongs {place}")
        model = Spec if len(location) == 1 else Fragments if location[-2] == "fragments" else SpecEntry
        nearest = nearest_word(key, model.model_fields)
        rule = "unknown key" if nearest else f"unknown key; the keys here are {', '.join(model.model_fields)}"
        return self._problem(location, rule, nearest)

    def _value(self, location: Location) -> Any:
        value = self._root.value
        for step in location:
            value = value[step]
        return value

    def _problem(self, location: Location, rule: str, nearest: str | None = None) -> Mistake:
        key = next((step for step in reversed(location) if isinstance(step, str)), "")
        key = key if key.isprintable() and len(key) <= 60 else describe(key)
        return Mistake(self._file, self._root.line_of(location), key, rule, nearest)


def _given(entry: SpecEntry) -> dict[str, Any]:
    given = entry.model_fields_set
    return {key: value for key, value in vars(entry).items() if key in given}


def _sweeps(keys: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    swept = (key for key in KEYS if key in keys and key not in _NOT_SWEPT)
    return {key: (keys[key],) if key in WHOLE else tuple(dict.fromkeys(keys[key])) for key in swept}


def _fragments(keys: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((point, function) for point, function in keys.get("fragments", ()) if function))


def nearest_valid(solution: Solution, why: Infeasible) -> str | None:
    """Follow the hints for a key until one works, as a hint that mends one rule may break the next."""
    key, hint = why.key, why.nearest
    for _ in range(_MOST_HINTS):
        if hint is None or key not in KEYS:
            break
        try:
            [value] = getattr(SpecEntry.model_validate({key: _as_yaml_gives(hint)}), key)
            plan(solution.with_keys(**{key: value}))
        except ValidationError:
            break
        except Infeasible as again:
            hint = again.nearest if again.key == key else None
        else:
            return hint
    return None


def _as_yaml_gives(text: str) -> Any:
    return int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
