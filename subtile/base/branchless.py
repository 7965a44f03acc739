"""Arithmetic that serves numbers, NumPy arrays and traced values alike.

Launch values, limits and the speed formula are written with operators and these functions, and never branch
on a size. The build runs them once on traced values (`formula.py`), and the index stores what they
did for the C runtime to repeat. It works in doubles, so whole numbers must stay below 2^53.
"""

import math
from functools import reduce
from typing import Any

Value = Any  # a number, an array of float64 or a traced value


def floor(value: Value) -> Value:
    return (_namespace(value) or math).floor(value)


def ceil(value: Value) -> Value:
    return (_namespace(value) or math).ceil(value)


def sqrt(value: Value) -> Value:
    return (_namespace(value) or math).sqrt(value)


def minimum(*values: Value) -> Value:
    namespace = _namespace(*values)
    return reduce(namespace.minimum, values) if namespace else min(values)


def maximum(*values: Value) -> Value:
    namespace = _namespace(*values)
    return reduce(namespace.maximum, values) if namespace else max(values)


def where(condition: Value, then: Value, otherwise: Value) -> Value:
    """Choose one of two values. Both have been computed by now, so neither may divide by zero."""
    if namespace := _namespace(condition):
        return namespace.where(condition, then, otherwise)
    return then if condition else otherwise


_namespaces: dict[type, Any] = {}  # NumPy takes as long to name itself as to add two small arrays


def _namespace(*values: Value) -> Any:
    """Find NumPy for an array, without importing it: a build has no time for that."""
    for value in values:
        if (kind := type(value)) not in _namespaces:
            _namespaces[kind] = value.__array_namespace__() if hasattr(value, "__array_namespace__") else None
        if namespace := _namespaces[kind]:
            return namespace
    return None
