"""Finds all that a project's Python files can reach, without running them."""

import os
import posixpath
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_code.names import Names, names_in
from subtile.base.user_code.packages import package_digests
from subtile.base.user_code.reach import (
    Reach,
    UserFiles,
    content_digest,
    import_folders,
    is_shared,
    joined,
    module_files,
)
from subtile.base.user_files import read_text_at_most

SOURCE_MEBIBYTES = 8
DATA_MEBIBYTES = 256


def survey(project: Path, paths: Iterable[str]) -> UserFiles:
    """Where a name could mean several files, all of them count."""
    surveyor = _Surveyor(project.absolute())
    return UserFiles(project.absolute(), {path: surveyor.reach(path) for path in sorted(paths)})


class _Surveyor:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._text = cache(lambda path: read_text_at_most(project / path, SOURCE_MEBIBYTES))
        self._names = cache(lambda path: names_in(self._text(path)))
        self._package_digests = cache(package_digests)

    def reach(self, entry: str) -> Reach:
        modules, folders = {entry: self._names(entry)}, list[str]()
        while True:
            folders = sorted({each for item in modules.items() for each in self._added_folders(*item)})
            imported = {each for item in modules.items() for each in self._imported(*item, folders)}
            if imported <= modules.keys():
                break
            modules = {path: self._names(path) for path in sorted(imported | modules.keys())}
        absolute = sorted({name for names in modules.values() for level, name in names.imports if not level})
        tops = sorted({name.partition(".")[0] for name in absolute})
        files = sorted({each for item in modules.items() for each in self._named_files(*item)})
        return Reach(
            sources={path: self._text(path) for path in modules},
            folders=tuple(folders),
            files={path: self._data_digest(path) for path in files},
            packages=dict(sorted(item for top in tops for item in self._package_digests(top).items())),
            variables={name: os.environ.get(name) for name in _variables(modules.values())},
            subtile_modules=tuple(name for name in absolute if name.partition(".")[0] == "subtile"),
        )

    def _imported(self, importer: str, names: Names, added: list[str]) -> set[str]:
        stems = {
            joined(folder, *name.split(".")[:length])
            for level, name in names.imports
            if level or not is_shared(name)
            for folder in import_folders(importer, level, added)
            for length in range(0 if level else 1, name.count(".") + 2)
        }
        paths = {path for stem in stems for path in module_files(stem)}
        return {path for path in paths if os.path.lexists(self._project / path)}

    def _added_folders(self, path: str, names: Names) -> set[str]:
        if not {"sys", "path"} <= names.words:
            return set()
        return {each for each in _paths(path, names) if os.path.isdir(self._project / each)}  # noqa: PTH112

    def _named_files(self, path: str, names: Names) -> set[str]:
        """`Path(__file__).parent / "tables" / "limits.json"` names a folder and a file apart."""
        paths = _paths(path, names)
        folders = [each for each in paths if each != "/" and os.path.isdir(self._project / each)]  # noqa: PTH112
        paths |= {joined(folder, text) for folder in folders for text in names.strings}
        return {each for each in paths if os.path.isfile(self._project / each)}  # noqa: PTH113

    def _data_digest(self, path: str) -> str:
        if (self._project / path).stat().st_size > DATA_MEBIBYTES << 20:
            raise SubtileError(f"a fragment names {path}, which holds more than {DATA_MEBIBYTES} MiB")
        return content_digest(self._project / path)


def _paths(path: str, names: Names) -> set[str]:
    """Each string, as a path from the project's top and from beside its file."""
    return {joined(folder, text) for folder in ("", posixpath.dirname(path)) for text in names.strings}


def _variables(modules: Iterable[Names]) -> list[str]:
    readers = (names for names in modules if names.words & {"environ", "getenv"})
    return sorted({text for names in readers for text in names.strings if text.isidentifier()})
