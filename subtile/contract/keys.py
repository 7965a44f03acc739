"""How a spec key is declared. Its validation, its part in a name and its column in an index follow."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_type_hints

Shape = tuple[int, int, int]

ANY = "any"  # as the value of a key: the kernel reads it from its arguments
SWITCH = (False, True)
LARGEST = 4096  # of any size or count; the hardware's own limits are lower
REQUIRED = ...


class Sides(NamedTuple):
    """The values of a key that is written as `128x128x64`."""

    form: str  # such as "MxNxK"
    words: tuple[str, ...] = ()  # that may stand in place of a shape


class Word(NamedTuple):
    """The values of a key that takes any lower-case text of a pattern. By default, that is a user's name."""

    pattern: str = "[a-z][a-z0-9_]{0,31}"
    form: str = "a name (a letter, then up to 31 letters, digits and `_`)"
    words: tuple[str, ...] = ()  # that may stand in its place


class Key(NamedTuple):
    """One key. If its default is None, geometry derives a value, which a spec may ask for with `auto`."""

    description: str
    values: Sequence[Any] | Sides | Word | None  # words, `SWITCH` or a range. None if no sweep can give it
    name_part: str = ""  # stands before a value other than the default in a kernel's name
    default: Any = REQUIRED


def switch(description: str, name_part: str) -> Key:
    return Key(description, SWITCH, name_part, False)


def choice(description: str, words: Sequence[str], name_part: str) -> Key:
    """Declare a key whose default is its first word."""
    return Key(description, tuple(words), name_part, words[0])


def keys_of(record: Any) -> dict[str, Key]:
    """Collect the keys that annotate the fields of a named tuple, with those fields' defaults."""
    return {
        name: hint.__metadata__[0]._replace(default=record._field_defaults.get(name, REQUIRED))
        for name, hint in get_type_hints(record, include_extras=True).items()
        if hasattr(hint, "__metadata__")
    }


def spell(value: object) -> str:
    """Write a value as specs do: (128, 128, 64) is `128x128x64`, and True is `true`."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
