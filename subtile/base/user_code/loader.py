"""Runs a project's Python files from their texts.

Their imports of each other never touch `sys.path` or the disk, so they resolve alike under every command,
in a worker, and on a machine that does not have the project.
"""

import builtins
import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_code.guard import ReadGuard, guarded
from subtile.base.user_code.packages import package_digests, package_places
from subtile.base.user_code.reach import Reach, UserFiles, import_folders, is_shared, joined, module_files

_NOT_FOUND = (
    "No module named {!r}. The build looks for names that the source spells out: in the project's top "
    "folder, beside the importing file, and among the installed packages"
)
_imported_packages: dict[str, str] = {}  # the digest that each had when this process first used it


class UserCode:
    """A `reference` is `path/in/project.py:name`.

    Given the build's `UserFiles`, the code is held to what the survey found. A plain mapping of paths to
    texts is not: nothing is cached by it.
    """

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._programs: dict[str, _Program] = {}

    @contextmanager
    def using(self, reference: str) -> Iterator[Any]:
        """Gives the named object. Call it inside this block, which turns its errors into `SubtileError`s."""
        path, _, name = reference.rpartition(":")
        try:
            if path not in self._programs:
                self._programs[path] = _Program(self._files, path)
            program = self._programs[path]
            with guarded(program.guard):
                module = program.run(path)
                if not callable(getattr(module, name, None)):
                    raise SubtileError(f"the file has no function `{name}`")
                yield getattr(module, name)
        except (Exception, SystemExit) as error:
            raise SubtileError(self._explain(reference, error)) from error

    def _explain(self, reference: str, error: BaseException) -> str:
        """Names the innermost line of the project's that the error passed through."""
        program = self._programs.get(reference.rpartition(":")[0])
        paths = program.sources if program else {}
        if isinstance(error, SyntaxError) and error.filename in paths:
            return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
        problem = str(error) if isinstance(error, SubtileError) else f"{type(error).__name__}: {error}"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        return (
            f"{frames[-1].filename}:{frames[-1].lineno}: {problem}" if frames else f"{reference}: {problem}"
        )


class _Program:
    """One file that a spec names, with its own copy of each module that it imports from the project."""

    def __init__(self, files: Mapping[str, str], entry: str) -> None:
        self._project, self._reach, self.guard = Path(), None, None
        if isinstance(files, UserFiles):
            self._project, self._reach = files.project, files.reaches[entry]
            _match_surroundings(self._reach)
            self.guard = ReadGuard(self._project, self._reach)
        self.sources = self._reach.sources if self._reach else files
        self._modules: dict[str, ModuleType] = {}

    def run(self, path: str) -> ModuleType:
        if path in self._modules:
            return self._modules[path]
        module = self._modules[path] = ModuleType(f"subtile_fragment:{path}")
        sys.modules[module.__name__] = module  # dataclasses and the like look their module up by name
        if path in self.sources:  # or else it is a folder without `__init__.py`
            own_builtins = vars(builtins) | {"__import__": partial(self._import, path)}
            vars(module).update(__file__=str(self._project / path), __builtins__=own_builtins)
            try:
                exec(compile(self.sources[path], path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del self._modules[path]
                raise
        return module

    def _import(
        self,
        importer: str,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Python's `__import__`, for one of the project's files."""
        if fromlist == []:  # only C code passes a list, for a module of its own
            return self._import_outside(importer, name, fromlist)
        parts = name.split(".") if name else []
        folder = self._folder_with(importer, name, level)
        if folder is None:
            if self._reach and not (is_shared(name) or parts[0] in self._reach.packages):
                raise ModuleNotFoundError(_NOT_FOUND.format(name), name=name)
            return self._import_outside(importer, name, fromlist)
        chain = [self._submodule(None, folder)] if level else []
        for length in range(1, len(parts) + 1):
            chain.append(self._submodule(chain[-1] if chain else None, joined(folder, *parts[:length])))
        for item in getattr(chain[-1], "__all__", ()) if fromlist == ("*",) else fromlist or ():
            if not hasattr(chain[-1], item) and self._exists(stem := joined(folder, *parts, item)):
                self._submodule(chain[-1], stem)
        return chain[-1] if fromlist else chain[0]

    def _import_outside(self, importer: str, name: str, fromlist: Sequence[str] | None) -> ModuleType:
        with guarded(None):
            module = builtins.__import__(name, fromlist=fromlist or ())
        if module is not importlib:
            return module
        copy = ModuleType(module.__name__)
        vars(copy).update(vars(module), import_module=partial(self._import_module, importer))
        return copy

    def _import_module(self, importer: str, name: str, package: str | None = None) -> ModuleType:
        dotted = name.lstrip(".")
        return self._import(importer, dotted, fromlist=("__name__",), level=len(name) - len(dotted))

    def _folder_with(self, importer: str, name: str, level: int) -> str | None:
        folders = import_folders(importer, level, self._reach.folders if self._reach else ())
        if level:
            return folders[0]
        top = name.partition(".")[0]
        found = next((each for each in folders if self._exists(joined(each, top))), None)
        if found is None or is_shared(name):
            return None
        # A file called rocisa.py that imports `rocisa` means the package.
        return None if f"{joined(found, top)}.py" == importer and package_places(top) else found

    def _exists(self, stem: str) -> bool:
        return not stem or any(path == f"{stem}.py" or path.startswith(f"{stem}/") for path in self.sources)

    def _submodule(self, parent: ModuleType | None, stem: str) -> ModuleType:
        if not self._exists(stem):
            raise ModuleNotFoundError(_NOT_FOUND.format(stem.replace("/", ".")))
        package, plain = module_files(stem)
        path = plain if plain in self.sources and package not in self.sources else package
        is_new, name = path not in self._modules, stem.rpartition("/")[2]
        module = self.run(path)
        if parent and (is_new or not hasattr(parent, name)):
            setattr(parent, name, module)
        return module


def _match_surroundings(reach: Reach) -> None:
    """A worker on another machine has an environment and packages of its own."""
    for name, value in reach.variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    found: dict[str, str] = {}
    for name, digest in reach.packages.items():
        found |= {} if name in found else package_digests(name)
        if found.get(name) != digest or _imported_packages.setdefault(name, digest) != digest:
            raise SubtileError(f"the package {name} is not, in this process, the one that the build found")
