"""Numbers, lists and formulas as bytes. Every host of an AMD GPU is little-endian."""

import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from subtile.base.branchless import Value
from subtile.base.formula import Formula, Operator

# Bytes with gaps, where a table puts its own number for a word, or for the path of a term.
Section = list[bytes | str | tuple[int, ...]]
_OPERATION = struct.Struct("<4I")


def u32(*values: int) -> bytes:
    return array("I", values).tobytes()


def f64(*values: float) -> bytes:
    return array("d", values).tobytes()


def text(value: str) -> bytes:
    return value.encode() + b"\0"


def listed(items: Iterable[bytes]) -> bytes:
    encoded = list(items)
    return u32(len(encoded)) + b"".join(encoded)


def formula_section(formula: Formula, used: Sequence[Value] = ()) -> tuple[Section, Callable[[Value], int]]:
    """Encode the nodes that a formula's checks, its outputs or `used` need, and map values to them."""
    checked = (x for check in formula.checks for x in (check.is_broken, *check.numbers))
    needed = set(map(formula.place_of, (*used, *checked, *formula.outputs.values())))
    for (_, operands, _), place in reversed(formula.places.items()):
        if place in needed:
            needed.update(operands)
    places = {old: new for new, old in enumerate(sorted(needed))}

    def place_of(value: Value) -> int:
        return places[formula.place_of(value)]

    section: Section = [u32(len(places))]
    for (operation, operands, detail), place in formula.places.items():
        if place not in needed:
            continue
        if operands:
            x, y, z = (operands * 3)[:3]
            section.append(_OPERATION.pack(operation, places[x], places[y], places[z]))
        elif operation in (Operator.TERM, Operator.HAS_WORD):
            section += u32(operation), detail
        else:
            section += u32(operation), f64(detail) if operation is Operator.CONSTANT else text(detail)
    checks = (
        u32(place_of(is_broken), is_a_mistake) + text(message) + listed(u32(place_of(x)) for x in numbers)
        for is_broken, message, numbers, is_a_mistake in formula.checks
    )
    outputs = (text(name) + u32(place_of(value)) for name, value in formula.outputs.items())
    return _joined([*section, listed(checks), listed(outputs)]), place_of


def _joined(section: Section) -> Section:
    joined: Section = []
    for is_bytes, run in groupby(section, lambda piece: isinstance(piece, bytes)):
        pieces: list[Any] = list(run)
        joined += [b"".join(pieces)] if is_bytes else pieces
    return joined
