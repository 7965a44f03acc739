"""The arguments that a user's operation declares in its Python file."""

import re
from collections.abc import Iterable, Mapping

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode
from subtile.contract.operations.bias import BIAS_TYPES

Declared = tuple[tuple[str, str, str], ...]  # as `Solution.own_arguments`

MOST_ARGUMENTS = 8
_RESERVED = ("rows", "columns")  # a reference can ask for these
_KIND = re.compile(rf"(scalar)|(m|n|matrix)(?: +({'|'.join(BIAS_TYPES)}))?")


def declared_arguments(files: Mapping[str, str], references: Iterable[str]) -> dict[str, Declared]:
    """Read the arguments that each `path.py:function` declares."""
    code, found = UserCode(files), {}
    for reference in references:
        with code.using(reference) as function:
            arguments = getattr(function, "arguments", {})
            if not isinstance(arguments, Mapping) or len(arguments) > MOST_ARGUMENTS:
                raise SubtileError(f"`arguments` must map up to {MOST_ARGUMENTS} names to their kinds")
            found[reference] = tuple(_argument(*each) for each in arguments.items())
    return found


def _argument(name: object, kind: object) -> tuple[str, str, str]:
    if not isinstance(name, str) or not re.fullmatch(r"(?a)[A-Za-z]\w{0,39}", name) or name in _RESERVED:
        raise SubtileError(
            f"{name!r} cannot name an argument: use letters, digits and `_`, and not `rows` or `columns`"
        )
    if not isinstance(kind, str) or not (match := _KIND.fullmatch(kind.strip().lower())):
        kinds = f'"scalar", or "m", "n" or "matrix" with one of {", ".join(BIAS_TYPES)}'
        raise SubtileError(f"the argument {name} is {kind!r}, and must be {kinds}")
    return name, match[1] or match[2], match[3] or "f32"
