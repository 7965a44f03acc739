"""The modules, files and variables that a Python source spells out."""

import ast
import warnings
from typing import NamedTuple

_LONGEST_NAME = 255


class Names(NamedTuple):
    imports: set[tuple[int, str]]  # the dots of a relative import, and the dotted name
    strings: set[str]
    words: set[str]  # its identifiers and attributes


def names_in(source: str | bytes) -> Names:
    """A source that does not parse names nothing. Running it will say what is wrong."""
    names = Names(set(), set(), set())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return names
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                names.imports.update((0, alias.name) for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                names.words.update(alias.name for alias in aliases)
                names.imports.update((level, f"{module or ''}.{alias.name}".lstrip(".")) for alias in aliases)
            case ast.Constant(str(text)) if 0 < len(text) <= _LONGEST_NAME and text.isprintable():
                names.strings.add(text)
            case ast.Name(word) | ast.Attribute(_, word):
                names.words.add(word)
    if names.words & {"import_module", "__import__", "__all__"}:
        names.imports.update(_spelled_modules(names))
    return names


def _spelled_modules(names: Names) -> set[tuple[int, str]]:
    """Any string may be what `import_module` is given, or a submodule that `__all__` lists."""
    dotted = {(len(text) - len(text.lstrip(".")), text.lstrip(".")) for text in names.strings}
    modules = {(level, name) for level, name in dotted if all(map(str.isidentifier, name.split(".")))}
    siblings = {(1, name) for _, name in modules}
    return modules | siblings if names.words & {"import_module", "__import__"} else siblings
