"""What one of a project's Python files can reach, and where its imports look."""

import hashlib
import posixpath
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple


class Reach(NamedTuple):
    """Paths are relative to the project, unless the code itself spells an absolute one."""

    sources: dict[str, str]  # the text of the file, and of the project's modules that it imports
    folders: tuple[str, ...]  # that it adds to `sys.path`
    files: dict[str, str]  # a digest of each other file that it names
    packages: dict[str, str]  # a digest of each package that it imports from outside the project
    variables: dict[str, str | None]  # of the environment
    subtile_modules: tuple[str, ...]


class UserFiles(dict[str, str]):
    """The text of each file that specs name, with its reach. It goes wherever fragments' texts are taken."""

    def __init__(self, project: Path, reaches: Mapping[str, Reach]) -> None:
        super().__init__({path: reach.sources[path] for path, reach in reaches.items()})
        self.project, self.reaches = project, dict(reaches)


def is_shared(module: str) -> bool:
    """Python's modules and ours, which no file of a project can stand in for."""
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names or top == "subtile"


def import_folders(importer: str, level: int, added: Iterable[str]) -> list[str]:
    """Where a file's import looks, in order. `level` counts the dots of a relative import."""
    own = posixpath.dirname(importer)
    return [joined(own, *[".."] * (level - 1))] if level else [*added, "", own]


def module_files(stem: str) -> tuple[str, str]:
    """The files that may hold the module at this path. A package comes first, as it does for Python."""
    return joined(stem, "__init__.py"), f"{stem}.py"


def joined(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
