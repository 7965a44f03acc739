"""The things that a project's Python code can read, and their state when a build starts."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from subtile.base.user_code.packages import outside_path, package_digest, package_places
from subtile.base.user_files import digest_file, read_text_at_most

_SOURCE_MEBIBYTES = 8
_LARGEST_COPY = 8 << 20  # of a file that travels with each job


class Input(NamedTuple):
    kind: str  # file, folder, variable or package
    name: str  # a path is relative to the project, if it lies in it

    def __str__(self) -> str:
        return self.name if self.kind == "file" else f"the {self.kind} {self.name}"

    def digest(self, project: Path) -> str:
        path = project / self.name
        if self.kind == "package":
            return package_digest(package_places(self.name, outside_path()))
        if self.kind == "variable":
            return hashlib.sha256(ascii(os.environ.get(self.name)).encode()).hexdigest()
        try:
            if self.kind == "folder":
                names = sorted({each.name for each in path.iterdir()} - {"__pycache__"})
                return hashlib.sha256(ascii(names).encode()).hexdigest()
            if not path.is_file():
                return "no file" if path.exists() else "absent"
            return digest_file(path)
        except OSError as error:
            return type(error).__name__


class UserFiles(dict[str, str]):
    """The text of each Python file that specs name. Given a `log`, it also holds each one's known inputs."""

    def __init__(
        self, project: Path, paths: Iterable[str], log: Callable[[str, str], Iterable[Input]] | None = None
    ) -> None:
        project = self.project = project.resolve()
        super().__init__({path: read_text_at_most(project / path, _SOURCE_MEBIBYTES) for path in paths})
        self.inputs = {
            path: {each: each.digest(project) for each in sorted({file_input(path), *log(path, text)})}
            for path, text in self.items()
            if log
        }
        # A worker on another machine has neither the project nor its environment.
        every = {each for inputs in self.inputs.values() for each in inputs}
        self.variables = {name: os.environ.get(name) for kind, name in every if kind == "variable"}
        self.copies = {
            name: path.read_bytes()
            for kind, name in every
            if kind == "file" and not name.startswith("/")
            if (path := project / name).is_file() and path.stat().st_size <= _LARGEST_COPY
        }
        self.token = os.urandom(8) if self else b""  # so that no cache of loaded code outlives one build


def file_input(path: str) -> Input:
    return Input("file", os.path.normpath(path))
