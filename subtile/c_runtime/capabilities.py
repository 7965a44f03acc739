"""The problem types that a solution serves, as words for C to match: `bias=f32`."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from subtile.base.branchless import Value, where
from subtile.base.formula import Formula
from subtile.contract.epilogue import EPILOGUE_KEYS, Epilogue, conflicts, operations_for
from subtile.contract.keys import ANY, spell
from subtile.contract.problem_type import PROBLEM_KEYS, ProblemType
from subtile.contract.solution import DEFAULTS
from subtile.runtime.problem import needs

TYPE_KEYS = ("a", "b", "d")  # those that a whole table shares and a problem must match
_VALUES = {name: key.values for name, key in PROBLEM_KEYS.items() if isinstance(key.values, Sequence)}
_ONLY_WITH = {"bias_axis": "bias"}  # a key that says nothing while another has its default


class Demand(NamedTuple):
    words: tuple[str, ...]  # of which a problem must have one
    message: str


def word(key: str, value: object) -> str:
    return f"{key}={spell(value)}"


def problem_keys() -> list[str]:
    """List each key with its default, which is empty if it is required."""
    return [word(key, DEFAULTS.get(key, "")) for key in _VALUES]


@cache
def demands(offered: ProblemType) -> tuple[Demand, ...]:
    """List what a call's type must meet, to be served by a solution whose type is `offered`."""
    return tuple(_demand(key, tuple(values)) for key, values in _served(offered).items())


def implied_arguments(formula: Formula, offered: ProblemType) -> dict[str, Value]:
    """Trace the arguments by which a call's type tells a kernel what to compute."""
    implied: dict[str, Value] = dict(offered.settled().epilogue.codes())
    for key, value, name, code in _other_codes(offered):
        implied[name] = where(formula.has_word(word(key, value)), code, implied[name])
    if offered.epilogue.scale == ANY:  # with `scale=any` the call says of each scale whether it is a vector
        is_vector, is_open = (formula.has_word(word("scale", value)) for value in ("vector", ANY))
        for scale in ("scale_a", "scale_b"):
            step = f"step_{scale}"
            implied[step] = where(is_open, formula.number(step), is_vector & formula.points(scale))
    return implied


def switches(formula: Formula, offered: ProblemType) -> Iterator[tuple[str, str, Value]]:
    """Find each array or number that a key turns on, with that key and whether the call leaves it off."""
    epilogue = offered.settled().epilogue

    def inputs(keys: Epilogue) -> set[str]:
        declared = operations_for(keys, offered.d)
        numbers = {x.name for operation in declared for x in operation.arguments if x.test_values}
        return numbers | {x.name for operation in declared for x in operation.parameters}

    for key, values in _served(offered).items():
        if key in epilogue.keys_in_use and DEFAULTS[key] in values:
            for name in sorted(inputs(epilogue) - inputs(epilogue._replace(**{key: DEFAULTS[key]}))):
                yield name, key, formula.has_word(word(key, DEFAULTS[key]))


@cache
def _demand(key: str, values: tuple[object, ...]) -> Demand:
    words = [word(key, value) for value in values]
    if other := _ONLY_WITH.get(key):
        words.append(word(other, DEFAULTS[other]))
    return Demand(tuple(words), f"`{key}` must be {' or '.join(map(spell, values))}")


def _other_codes(offered: ProblemType) -> Iterator[tuple[str, object, str, int]]:
    epilogue = offered.settled().epilogue
    usual = epilogue.codes()
    for key, values in _served(offered).items():
        for value in values if key in EPILOGUE_KEYS and len(values) > 1 else ():
            codes = epilogue._replace(**{key: value}).codes()
            yield from ((key, value, name, code) for name, code in codes.items() if code != usual[name])


@cache
def _served(offered: ProblemType) -> dict[str, list[Any]]:
    """List, for each key, the values that a call may give it."""
    # Solutions of all input types share the work, as a solution's own keys never conflict with those.
    shared = offered._replace(a="f32", b="f32")
    if shared != offered:
        return _served(shared)
    own = offered.settled()

    def is_served(key: str, value: object) -> bool:
        asked = own.with_keys(**{key: value})
        if asked.settled() != asked or any(conflict.key == key for conflict in conflicts(asked)):
            return False
        if (key, value, offered.key(key)) == ("scale", "scalar", "vector"):
            return False  # only the host could repeat one value to make a vector
        return all(need.accepts(offered.key(key)) for need in needs(asked) if need.key == key)

    keys = (key for key in _VALUES if key not in TYPE_KEYS)
    return {key: [value for value in _VALUES[key] if is_served(key, value)] for key in keys}
