"""Arithmetic as data. The C runtime's `formula.c` evaluates it, and `compile` makes Python of it.

    formula = Formula()
    formula.outputs["tiles"] = ceil_div(formula.number("m"), 128)

records a negation, a division, a floor and another negation. Equal operations are recorded once.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, cast

from subtile.base.branchless import Value


class Operator(IntEnum):
    CONSTANT = 0
    TERM = 1  # a number of the kernel's
    HAS_WORD = 2  # whether the type of problem has this `key=value`
    NUMBER = 3  # the call's argument of this name, or 0
    IS_LISTED = 4  # whether the call has it
    POINTS = 5  # whether it is a pointer that is not null
    ADD = 6
    SUBTRACT = 7
    MULTIPLY = 8
    DIVIDE = 9
    FLOOR = 10
    CEIL = 11
    SQRT = 12
    MINIMUM = 13
    MAXIMUM = 14
    LESS = 15
    EQUAL = 16
    WHERE = 17


_PYTHON = {
    Operator.ADD: "{} + {}",
    Operator.SUBTRACT: "{} - {}",
    Operator.MULTIPLY: "{} * {}",
    Operator.DIVIDE: "{} / {}",
    Operator.FLOOR: "float(floor({}))",
    Operator.CEIL: "float(ceil({}))",
    Operator.SQRT: "sqrt({})",
    Operator.MINIMUM: "{0} if {0} < {1} else {1}",
    Operator.MAXIMUM: "{0} if {0} > {1} else {1}",
    Operator.LESS: "1.0 if {} < {} else 0.0",
    Operator.EQUAL: "1.0 if {} == {} else 0.0",
    Operator.WHERE: "{1} if {0} else {2}",
}
_NUMPY = _PYTHON | {
    **{each: f"np.{each.name.lower()}({{}})" for each in (Operator.FLOOR, Operator.CEIL, Operator.SQRT)},
    Operator.MINIMUM: "np.minimum({}, {})",
    Operator.MAXIMUM: "np.maximum({}, {})",
    Operator.LESS: "({} < {}) * 1.0",
    Operator.EQUAL: "({} == {}) * 1.0",
    Operator.WHERE: "np.where({}, {}, {})",
}
_NEUTRAL = {Operator.ADD: 0, Operator.MULTIPLY: 1}
Binder = Callable[..., Callable[..., Any]]
Node = tuple[Operator, tuple[int, ...], Any]  # with its operands, which are earlier nodes, or else a detail


class Check(NamedTuple):
    is_broken: Value
    message: str  # with a `{}` for each of the numbers
    numbers: tuple[Value, ...] = ()
    is_a_mistake: bool = True  # or else the call is sound, but beyond this kernel


class Formula:
    def __init__(self) -> None:
        self.places: dict[Node, int] = {}
        self.checks: list[Check] = []
        self.outputs: dict[str, Value] = {}

    def term(self, key: Hashable) -> Value:
        return self._record((Operator.TERM, (), key))

    def has_word(self, word: str) -> Value:
        return self._record((Operator.HAS_WORD, (), word))

    def number(self, name: str) -> Value:
        return self._record((Operator.NUMBER, (), name))

    def is_listed(self, name: str) -> Value:
        return self._record((Operator.IS_LISTED, (), name))

    def points(self, name: str) -> Value:
        return self._record((Operator.POINTS, (), name))

    def refuse(self, is_broken: Value, message: str, *numbers: Value, is_a_mistake: bool = True) -> None:
        self.checks.append(Check(is_broken, message, numbers, is_a_mistake))

    def place_of(self, value: Value) -> int:
        if isinstance(value, Traced):
            return value.place
        return self.places.setdefault((Operator.CONSTANT, (), float(value)), len(self.places))

    def apply(self, operation: Operator, *operands: Value) -> "Traced":
        return self._record((operation, tuple(map(self.place_of, operands)), None))

    def compile(
        self, terms: Sequence[Value], numbers: Sequence[Value], result: Value, arrays: Any = None
    ) -> Binder:
        """Make straight-line Python, in which what follows from the terms alone is computed once.

        Given the terms, it returns a function of the numbers. With NumPy as `arrays`, terms are arrays.
        """
        of_terms, of_numbers = ([self.place_of(each) for each in given] for given in (terms, numbers))
        names = {place: f"x{place}" for place in (*of_terms, *of_numbers)}
        wide, varying = set(of_terms if arrays else ()), set(of_numbers)
        once, always = list[str](), list[str]()
        uses = Counter(place for _, operands, _ in self.places for place in operands)
        for (operation, operands, detail), place in self.places.items():
            if operation is Operator.CONSTANT:
                names[place] = f"({detail!r})"
            elif operands:
                wide.update([place] if wide.intersection(operands) else ())
                varying.update([place] if varying.intersection(operands) else ())
                spelling = (_NUMPY if place in wide else _PYTHON)[operation]
                names[place] = f"({spelling.format(*map(names.get, operands))})"
                # An array without a name is freed at once, so the next one finds its memory in the cache.
                if uses[place] > 1 or place not in wide or place not in varying:
                    (always if place in varying else once).append(f"x{place} = {names[place]}")
                    names[place] = f"x{place}"
        outer, inner = (", ".join(map(names.__getitem__, given)) for given in (of_terms, of_numbers))
        function = "\n  ".join([f"def function({inner}):", *always, f"return {names[self.place_of(result)]}"])
        scope = {"floor": math.floor, "ceil": math.ceil, "sqrt": math.sqrt, "np": arrays}
        exec("\n ".join([f"def bind({outer}):", *once, function, "return function"]), scope)
        return cast(Binder, scope["bind"])

    def _record(self, node: Node) -> "Traced":
        return Traced(self, self.places.setdefault(node, len(self.places)))


def _operator(operation: Operator, *, reflected: bool = False) -> Any:
    def method(self: "Traced", other: Value) -> "Traced":
        if type(other) is int and other == _NEUTRAL.get(operation):
            return self
        formula = self.formula
        place, places = formula.place_of(other), formula.places
        node = operation, (place, self.place) if reflected else (self.place, place), None
        return Traced(formula, places.setdefault(node, len(places)))

    return method


def _function(operation: Operator) -> Any:
    def function(*operands: Value) -> "Traced":
        formula = next(each.formula for each in operands if isinstance(each, Traced))
        return formula.apply(operation, *operands)

    return function


_NAMES = "floor", "ceil", "sqrt", "minimum", "maximum", "where"
_FUNCTIONS = SimpleNamespace(**{name: _function(Operator[name.upper()]) for name in _NAMES})


class Traced:
    """A double that C will compute. A truth is 1 or 0."""

    __slots__ = ("formula", "place")

    def __init__(self, formula: Formula, place: int) -> None:
        self.formula, self.place = formula, place

    __add__, __radd__ = _operator(Operator.ADD), _operator(Operator.ADD, reflected=True)
    __sub__, __rsub__ = _operator(Operator.SUBTRACT), _operator(Operator.SUBTRACT, reflected=True)
    __mul__, __rmul__ = _operator(Operator.MULTIPLY), _operator(Operator.MULTIPLY, reflected=True)
    __truediv__, __rtruediv__ = _operator(Operator.DIVIDE), _operator(Operator.DIVIDE, reflected=True)
    __lt__, __gt__ = _operator(Operator.LESS), _operator(Operator.LESS, reflected=True)
    __and__ = __rand__ = _operator(Operator.MINIMUM)
    __or__ = __ror__ = _operator(Operator.MAXIMUM)
    __eq__ = _operator(Operator.EQUAL)

    def __invert__(self) -> Value:
        return 1 - self

    def __neg__(self) -> Value:
        return 0 - self

    def __ne__(self, other: Value) -> Value:
        return ~(self == other)

    def __le__(self, other: Value) -> Value:
        return ~(self > other)

    def __ge__(self, other: Value) -> Value:
        return ~(self < other)

    def __floordiv__(self, other: Value) -> Value:
        return _FUNCTIONS.floor(self / other)

    def __rfloordiv__(self, other: Value) -> Value:
        return _FUNCTIONS.floor(other / self)

    def __mod__(self, other: Value) -> Value:
        return self - self // other * other

    def __rmod__(self, other: Value) -> Value:
        return other - other // self * self

    def __array_namespace__(self) -> Any:
        return _FUNCTIONS

    def __bool__(self) -> NoReturn:
        raise TypeError("a rule that C repeats cannot branch on this number; use subtile.base.branchless")
