"""The arguments, outputs and registers that a user's operation declares in its Python file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode
from subtile.contract.operation import REDUCTIONS

Declared = dict[str, Any]  # values of the keys of `contract.operations.own`

MOST_ARGUMENTS = 8  # and as many outputs
_MOST_REGISTERS = {"vgprs": 128, "sgprs": 20}
_LONGEST_TABLE = 1 << 24
_RESERVED = ("rows", "columns")  # a reference can ask for these
_FLOAT = "f32|bf16|f16"
_SCALAR = re.compile(r"(scalar)(?: (f32|i32|u32))?")
_ARRAY = re.compile(rf"(m|n|matrix|pointer [1-9][0-9]{{0,8}})(?: ({_FLOAT}|i32))?")
_OUTPUT = re.compile(rf"(?:matrix|(m|n) ({'|'.join(REDUCTIONS)}))(?: ({_FLOAT}))?")


def declared_arguments(files: Mapping[str, str], references: Iterable[str]) -> dict[str, Declared]:
    """Read what each `path.py:function` declares."""
    code, found = UserCode(files), {}
    for reference in references:
        with code.using(reference) as function:
            found[reference] = _declared(function)
    return found


def _declared(function: object) -> Declared:
    arguments = tuple(_argument(*each) for each in _kinds(function, "arguments"))
    outputs = tuple(_output(*each) for each in _kinds(function, "outputs"))
    if both := {each[0] for each in arguments} & {each[0] for each in outputs}:
        raise SubtileError(f"{min(both)} names both an argument and an output")
    if outputs and not callable(getattr(function, "reference", None)):
        raise SubtileError("an operation with `outputs` needs a `reference`, which says what they are")
    declared: Declared = {"own_arguments": arguments, "own_outputs": outputs}
    for name, most in _MOST_REGISTERS.items():
        declared[f"own_{name}"] = count = getattr(function, name, 0)
        if type(count) is not int or not 0 <= count <= most:
            raise SubtileError(f"`{name}` is {count!r}, and must be a count of registers, up to {most}")
    return declared


def _kinds(function: object, attribute: str) -> Iterator[tuple[str, str]]:
    kinds = getattr(function, attribute, {})
    if not isinstance(kinds, Mapping) or len(kinds) > MOST_ARGUMENTS:
        raise SubtileError(f"`{attribute}` must map up to {MOST_ARGUMENTS} names to their kinds")
    for name, kind in kinds.items():
        if not isinstance(name, str) or not re.fullmatch(r"(?a)[A-Za-z]\w{0,39}", name) or name in _RESERVED:
            raise SubtileError(
                f"{name!r} cannot name an argument: use letters, digits and `_`, and not `rows` or `columns`"
            )
        yield name, " ".join(kind.lower().split()) if isinstance(kind, str) else repr(kind)


def _argument(name: str, kind: str) -> tuple[str, str | int, str]:
    if not (match := _SCALAR.fullmatch(kind) or _ARRAY.fullmatch(kind)):
        raise SubtileError(
            f'the argument {name} is {kind!r}, and must be "scalar" with f32, i32 or u32, '
            'or "m", "n", "matrix" or "pointer LENGTH" with f32, bf16, f16 or i32'
        )
    extent, _, length = match[1].partition(" ")
    if length and int(length) > _LONGEST_TABLE:
        raise SubtileError(f"the argument {name} points to {length} items, and the most is {_LONGEST_TABLE}")
    return name, int(length) if length else extent, match[2] or "f32"


def _output(name: str, kind: str) -> tuple[str, str, str, str]:
    if not (match := _OUTPUT.fullmatch(kind)):
        raise SubtileError(
            f'the output {name} is {kind!r}, and must be "matrix", or "m" or "n" and one of '
            f'{", ".join(REDUCTIONS)}, with f32, bf16 or f16, as in "n sum f32"'
        )
    return name, match[1] or "matrix", match[3] or "f32", match[2] or ""
