"""A user's arithmetic on whole numbers, such as `ceil(m / 256) * batch`. It is parsed, and never executed.

Evaluating it has no branch, so the names may stand for traced values.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from subtile.base.branchless import Value, ceil, maximum, minimum

_LONGEST = 200
_OPERATORS: dict[type, Callable[[Any, Any], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS = {"min": minimum, "max": maximum}
GRAMMAR = "names and whole numbers with +, -, *, min(x, y) and max(x, y), and x // 8, x % 8 and ceil(x / 8)"


def normalised(text: str) -> str:
    """Spell an expression in the one way that gives equal ones one name. Raises `ValueError`."""
    if len(text) > _LONGEST:
        raise ValueError(text)
    try:
        tree = _parsed(text.strip())
    except SyntaxError as error:
        raise ValueError(text) from error
    _evaluate(tree, dict.fromkeys(names_in(text.strip()), 1))
    return ast.unparse(tree)


@cache
def names_in(text: str) -> frozenset[str]:
    names = {node.id for node in ast.walk(_parsed(text)) if isinstance(node, ast.Name)}
    return frozenset(names - {"ceil", *_FUNCTIONS})


def evaluate(text: str, values: Mapping[str, Value]) -> Value:
    return _evaluate(_parsed(text), values)


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _evaluate(node: ast.expr, values: Mapping[str, Value]) -> Value:
    match node:
        case ast.Constant(int(number)) if type(number) is int and number < 1 << 32:
            return number
        case ast.Name(name) if name in values:
            return values[name]
        case ast.BinOp(x, ast.FloorDiv() | ast.Mod() as sign, y):
            return _OPERATORS[type(sign)](_evaluate(x, values), _divisor(y))
        case ast.BinOp(x, sign, y) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(x, values), _evaluate(y, values))
        case ast.Call(ast.Name("ceil"), [ast.BinOp(x, ast.Div(), y)], []):
            return ceil(_evaluate(x, values) / _divisor(y))
        case ast.Call(ast.Name(name), [x, y], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_evaluate(x, values), _evaluate(y, values))
    raise ValueError(ast.unparse(node))


def _divisor(node: ast.expr) -> int:
    """Take only a positive constant, so that no problem can divide by zero."""
    if not (isinstance(node, ast.Constant) and type(node.value) is int and node.value > 0):
        raise ValueError(ast.unparse(node))
    return node.value
