"""The types of problem that a solution serves, as words for C to match: `bias=f32`."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from subtile.base.branchless import Value, where
from subtile.c_runtime.formula import Formula
from subtile.contract.epilogue import DERIVATIVE_CODES, EpilogueKeys, operations_for
from subtile.contract.solution import ANY, INTEGER_ACTIVATIONS, Solution
from subtile.runtime.needs import Need, needs, spelt
from subtile.runtime.problem import CHOICES, ProblemType
from subtile.target import INTEGER_OUTPUTS

TYPE_KEYS = ("a", "b", "d")  # those that a whole table shares and a problem must match
_DEFAULTS = ProblemType._field_defaults
# With `scale=any` the call says of each scale whether it is a vector.
_CHOICES = CHOICES | {"bias_axis": ("m", "n"), "scale": (*CHOICES["scale"], ANY)}
_ONLY_WITH = {"bias_axis": "bias"}  # a key that says nothing while another has its default


class Demand(NamedTuple):
    words: tuple[str, ...]  # of which a problem must have one
    message: str


def word(key: str, value: object) -> str:
    return f"{key}={spelt(value)}"


def problem_keys() -> list[str]:
    """Each with its default, which is empty if it is required."""
    return [word(key, _DEFAULTS.get(key, "")) for key in ProblemType._fields]


@lru_cache(maxsize=256)
def own_type(solution: Solution) -> ProblemType:
    """One that uses all that the solution has."""
    settled = solution._replace(**EpilogueKeys.of(solution).settled()._asdict())
    return ProblemType._make(getattr(settled, key) for key in ProblemType._fields)


def demands(solution: Solution) -> tuple[Demand, ...]:
    """The solution serves a type of problem that meets them all."""
    found = [
        Demand((), f"it has `{need.key}`, which selection does not know")
        for need in needs(own_type(solution))
        if need.key not in ProblemType._fields and not need.accepts(getattr(solution, need.key))
    ]
    return *found, *(_demand(key, tuple(values)) for key, values in _served(solution).items())


@cache
def _demand(key: str, values: tuple[object, ...]) -> Demand:
    words = [word(key, value) for value in values]
    if other := _ONLY_WITH.get(key):
        words.append(word(other, _DEFAULTS[other]))
    return Demand(tuple(words), f"`{key}` must be {' or '.join(map(spelt, values))}")


def implied_arguments(formula: Formula, solution: Solution) -> dict[str, Value]:
    """Those by which the type of problem tells a kernel what to compute."""
    own = own_type(solution)
    usual = own.epilogue.choices()
    implied: dict[str, Value] = dict(usual)
    for key, value, name, code in _other_codes(solution):
        implied[name] = where(formula.has_word(word(key, value)), code, implied[name])
    if solution.scale == ANY:
        is_vector, is_open = (formula.has_word(word("scale", value)) for value in ("vector", ANY))
        for scale in ("scale_a", "scale_b"):
            step = f"step_{scale}"
            implied[step] = where(is_open, formula.number(step), is_vector & formula.points(scale))
    return implied


def switches(formula: Formula, solution: Solution) -> Iterator[tuple[str, str, Value]]:
    """Each array that only some types of problem have, the key that says so, and whether that key is off."""
    keys = own_type(solution).epilogue

    def arrays(keys: EpilogueKeys) -> set[str]:
        return {x.name for operation in operations_for(keys, solution.d, False) for x in operation.parameters}

    for key, values in _served(solution).items():
        if key in keys._fields and _DEFAULTS[key] in values and getattr(keys, key) != _DEFAULTS[key]:
            for name in sorted(arrays(keys) - arrays(keys._replace(**{key: _DEFAULTS[key]}))):
                yield name, key, _is_off(formula, key)


def _is_off(formula: Formula, key: str) -> Value:
    return formula.has_word(word(key, _DEFAULTS[key]))


def _other_codes(solution: Solution) -> Iterator[tuple[str, object, str, int]]:
    own = own_type(solution).epilogue
    usual = own.choices()
    for key, values in _served(solution).items():
        for value in values if key in own._fields and len(values) > 1 else ():
            codes = own._replace(**{key: value}).choices()
            yield from ((key, value, name, code) for name, code in codes.items() if code != usual[name])


@lru_cache(maxsize=256)
def _served(solution: Solution) -> dict[str, list[Any]]:
    """For each key, the values that selection accepts the solution for."""
    own = own_type(solution)
    untyped = own._replace(a="", b="", d="")  # so that solutions of all types share the work

    def accepts(key: str, value: object) -> bool:
        need = _need(untyped, key, value)
        return need is None or need.accepts(getattr(solution, key))

    return {
        key: [value for value in _candidates(own, key) if accepts(key, value)]
        for key in ProblemType._fields
        if key not in TYPE_KEYS
    }


@cache
def _need(kind: ProblemType, key: str, value: Any) -> Need | None:
    return next((need for need in needs(kind._replace(**{key: value})) if need.key == key), None)


def _candidates(own: ProblemType, key: str) -> list[Any]:
    value = getattr(own, key)
    usual = (False, True) if isinstance(value, bool) else _CHOICES.get(key) or (_DEFAULTS[key], value)
    values = list(dict.fromkeys(usual))
    if (key == "aux" and own.gradient) or (key == "bias" and own.bias_gradient != "none"):
        return [value for value in values if value != "none"]  # the array is needed, and so is its type
    if key == "activation" and own.gradient:
        return [value for value in values if value in DERIVATIVE_CODES and value != "none"]
    if key == "activation" and own.d in INTEGER_OUTPUTS:
        return [value for value in values if value in ("none", *INTEGER_ACTIVATIONS)]
    if key == "scale" and own.scale == "vector":  # only the host could repeat one value to make a vector
        return [value for value in values if value != "scalar"]
    return values
