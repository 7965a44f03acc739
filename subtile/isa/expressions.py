"""Whole-number expressions, read as LLVM's assembler reads them.

Its precedence is not Python's or C's: `1 << 2 + 1` is 5, and `1 + 2 | 1` is 4. A true comparison is -1.
"""

import operator
import re
from collections.abc import Callable, Mapping

from subtile.isa.registers import IsaError

_TOKEN = re.compile(r"[\w.$]+|<<|>>|<=|>=|==|!=|&&|\|\||\S")
_REGISTER = re.compile(r"(v|s|a|acc)\d*")
_MOST_TOKENS = 200
_BITS = 64


def _quotient(dividend: int, divisor: int) -> int:
    magnitude = abs(dividend) // abs(divisor)
    return magnitude if (dividend < 0) == (divisor < 0) else -magnitude


def _comparison(holds: Callable[[int, int], bool]) -> Callable[[int, int], int]:
    return lambda left, right: -holds(left, right)


_UNARY: dict[str, Callable[[int], int]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}
# From the loosest binding to the tightest.
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {
        "==": _comparison(operator.eq),
        "!=": _comparison(operator.ne),
        "<": _comparison(operator.lt),
        "<=": _comparison(operator.le),
        ">": _comparison(operator.gt),
        ">=": _comparison(operator.ge),
    },
    {"+": operator.add, "-": operator.sub},
    {"|": operator.or_, "&": operator.and_, "^": operator.xor},
    {
        "*": operator.mul,
        "/": _quotient,
        "%": lambda left, right: left - right * _quotient(left, right),
        "<<": lambda value, bits: value << bits % _BITS,
        ">>": lambda value, bits: value % (1 << _BITS) >> bits % _BITS,
    },
)
_BINARY = {sign: (level, apply) for level, row in enumerate(_LEVELS) for sign, apply in row.items()}


def evaluate(text: str, symbols: Mapping[str, int]) -> int:
    tokens = _TOKEN.findall(text)[::-1]
    if len(tokens) > _MOST_TOKENS:
        raise IsaError(f"an expression may have at most {_MOST_TOKENS} parts")
    try:
        value = _expression(tokens, symbols)
        if not tokens:
            return value
    except ZeroDivisionError:
        raise IsaError(f"`{text.strip()}` divides by zero") from None
    except (IndexError, ValueError):
        pass
    raise IsaError(f"`{text.strip()}` is neither a register nor a whole number")


def _expression(tokens: list[str], symbols: Mapping[str, int], loosest: int = 0) -> int:
    """Take its tokens from the end of the list."""
    value = _term(tokens, symbols)
    while tokens and tokens[-1] in _BINARY and _BINARY[tokens[-1]][0] >= loosest:
        level, apply = _BINARY[tokens.pop()]
        value = _wrapped(apply(value, _expression(tokens, symbols, level + 1)))
    return value


def _term(tokens: list[str], symbols: Mapping[str, int]) -> int:
    token = tokens.pop()
    if token in _UNARY:
        return _wrapped(_UNARY[token](_term(tokens, symbols)))
    if token == "(":
        value = _expression(tokens, symbols)
        if tokens.pop() != ")":
            raise ValueError
        return value
    if token in symbols:
        return symbols[token]
    if token.isidentifier() and not _REGISTER.fullmatch(token):
        raise IsaError(f"`{token}` is no register, and no `.set` defines it")
    value = int(token, 8 if token.isdigit() and token.startswith("0") else 0)
    if value >> _BITS:
        raise IsaError(f"{token} does not fit {_BITS} bits")
    return _wrapped(value)


def _wrapped(value: int) -> int:
    half = 1 << (_BITS - 1)
    return (value + half) % (2 * half) - half
