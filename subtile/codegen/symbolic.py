"""Symbolic integers, so that geometry's mappings can be called with a lane's id and turned into code.

A value is a sum of atoms with coefficients, plus a constant. Each knows its largest value, which lets most
divisions and remainders cancel:

    lane = symbol(v(0), 64)
    (lane * 16 + 1024) // 128   # is lane // 8 + 8

Division and remainder assume that nothing is negative.
"""

from math import gcd
from typing import Any, NamedTuple

from subtile.isa import Register

UNBOUNDED = (1 << 32) - 1


class Atom(NamedTuple):
    kind: str  # "register", "div", "mod", "mul" or "xor"
    left: Any
    right: Any
    most: int
    per_lane: bool


class Sum:
    __slots__ = ("_hash", "constant", "most", "per_lane", "terms")

    def __init__(self, terms: tuple[tuple[Atom, int], ...], constant: int) -> None:
        self.terms, self.constant = terms, constant
        self.most, self.per_lane = constant, False
        for atom, factor in terms:
            self.most += atom.most * factor if factor > 0 else 0
            self.per_lane |= atom.per_lane
        self._hash = hash((terms, constant))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and self.constant == other.constant and self.terms == other.terms

    def __add__(self, other: "Value") -> "Value":
        if isinstance(other, int):
            return Sum(self.terms, self.constant + other) if other else self
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        return total([term for term in factors.items() if term[1]], self.constant + other.constant)

    def __mul__(self, other: "Value") -> "Value":
        if isinstance(other, Sum):
            return _atom("mul", self, other, min(self.most * other.most, UNBOUNDED))
        if other in (0, 1):
            return self if other else 0
        return Sum(tuple((atom, factor * other) for atom, factor in self.terms), self.constant * other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Value") -> "Value":
        return self + other * -1

    def __rsub__(self, other: int) -> "Value":
        return self * -1 + other

    def __xor__(self, other: "Value") -> "Value":
        if other == 0:
            return self
        most = other if isinstance(other, int) else other.most
        return _atom("xor", self, other, (1 << max(self.most, most).bit_length()) - 1)

    __rxor__ = __xor__

    def __floordiv__(self, divisor: int) -> "Value":
        if divisor == 1 or self.most < divisor:
            return self if divisor == 1 else 0
        whole, rest = self._split(divisor)
        if whole != 0:
            return whole + rest // divisor
        if parts := self._digits(divisor):
            return parts[1] // (divisor // parts[0])
        match self._lone():
            case Atom("div", Sum() as inner, int(first)):
                return inner // (first * divisor)
            case Atom("mod", Sum() as inner, int(modulus)) if modulus % divisor == 0:
                return inner // divisor % (modulus // divisor)
        return _atom("div", self, divisor, self.most // divisor)

    def __mod__(self, modulus: int) -> "Value":
        if modulus == 1 or self.most < modulus:
            return 0 if modulus == 1 else self
        whole, rest = self._split(modulus)
        if whole != 0:
            return rest % modulus
        if parts := self._digits(modulus):
            radix, high, low = parts
            return high % (modulus // radix) * radix + low
        match self._lone():
            case Atom("mod", Sum() as inner, first) if first % modulus == 0:
                return inner % modulus
        return _atom("mod", self, modulus, modulus - 1)

    def _split(self, radix: int) -> tuple["Value", "Value"]:
        """Find (whole, rest) such that self is whole * radix + rest."""
        whole = [(atom, factor // radix) for atom, factor in self.terms if factor % radix == 0]
        rest = [term for term in self.terms if term[1] % radix]
        return total(whole, self.constant // radix), total(rest, self.constant % radix)

    def _digits(self, multiple: int) -> tuple[int, "Value", "Value"] | None:
        """Find (radix, high, low) where the radix divides `multiple` and the low part cannot carry."""
        for radix in sorted({gcd(factor, multiple) for _, factor in self.terms} - {1}, reverse=True):
            high, low = self._split(radix)
            if (low if isinstance(low, int) else low.most) < radix:
                return radix, high, low
        return None

    def _lone(self) -> Atom | None:
        return (
            self.terms[0][0] if len(self.terms) == 1 and self.terms[0][1] == 1 and not self.constant else None
        )


Value = Sum | int


def symbol(register: Any, bound: int = UNBOUNDED + 1) -> Any:
    """Make a value of what a register holds, which is less than `bound`."""
    per_lane = register.file == "v"
    return Sum(((Atom("register", register, None, bound - 1, per_lane), 1),), 0) if bound > 1 else 0


def total(terms: list[tuple[Atom, int]], constant: int) -> Value:
    return Sum(tuple(terms), constant) if terms else constant


def constant_part(value: Value) -> int:
    return value if isinstance(value, int) else value.constant


def _atom(kind: str, left: Sum, right: Value | Register, most: int) -> Sum:
    per_lane = left.per_lane or (isinstance(right, Sum) and right.per_lane)
    return Sum(((Atom(kind, left, right, most, per_lane), 1),), 0)
