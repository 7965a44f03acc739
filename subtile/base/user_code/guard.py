"""While a project's code runs, refuses to open any file that the build's keys do not cover.

This catches mistakes. It is no sandbox: the code is trusted.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_code.packages import package_places
from subtile.base.user_code.reach import Reach, content_digest

_check: ContextVar[Callable[[Path], None] | None] = ContextVar("check", default=None)


class ReadGuard:
    def __init__(self, project: Path, reach: Reach) -> None:
        self._digests = {(project / path).resolve(): digest for path, digest in reach.files.items()}
        packages = (place for name in reach.packages for place in package_places(name))
        sources = (project / path for path in reach.sources)  # Python quotes them in warnings
        self._allowed = [path.resolve() for path in (*_system_folders(), *packages, *sources)]

    def __call__(self, path: Path) -> None:
        if path in self._digests:
            if content_digest(path) != self._digests[path]:
                raise SubtileError(f"{path} changed during the build: run it again")
        elif not any(map(path.is_relative_to, self._allowed)):
            if path.suffix == ".pyc":
                raise FileNotFoundError(path)  # Python then reads the source
            raise SubtileError(
                f"it reads {path}, which the build cannot see: write the file's name out as one string, "
                "relative to the project or to the Python file"
            )


@contextmanager
def guarded(check: Callable[[Path], None] | None) -> Iterator[None]:
    """`check` is called with each file that this thread opens to read."""
    if check:
        _install_hook()
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


@cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so only a process that runs a project's code gets one."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (check := _check.get()):
        return
    name, _, flags = arguments
    if isinstance(name, int) or flags & os.O_ACCMODE == os.O_WRONLY:
        return
    with guarded(None):
        if (path := Path(os.fsdecode(name))).is_file():
            check(path.resolve())


def _system_folders() -> list[Path]:
    import site

    ours, standard = Path(__file__).parents[2], Path(os.__file__).parent
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    return [ours, standard, *map(Path, installed), Path("/proc"), Path("/sys")]
