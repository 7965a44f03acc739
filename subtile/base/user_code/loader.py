"""Load the functions that specs name, and turn their errors into messages."""

import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_code.inputs import Input, UserFiles, file_input
from subtile.base.user_code.recorder import PROJECT_PACKAGE, Recorder, SourceLoader

_running = threading.RLock()  # `sys.path` and `sys.modules` are the whole process's
_used: dict[tuple["UserCode", str], tuple[Recorder, dict[Input, str]]] = {}  # in this job, with known inputs


class NewInputs(Exception):
    """A job read inputs that its keys do not cover. The argument lists them, by the project's file."""


@contextmanager
def only_known_inputs() -> Iterator[None]:
    """Run a job, and raise `NewInputs` if a project's code read what `UserFiles.inputs` does not hold."""
    _used.clear()
    try:
        yield
    except SubtileError:
        _check_reads()  # on another machine, an unknown file is a missing one
        raise
    _check_reads()


def _check_reads() -> None:
    new: dict[str, set[Input]] = {}
    for (_, path), (recorder, known) in _used.items():
        for each, digest in recorder.reads.items():
            is_edited = each.kind == "file" and each.digest(recorder.root) != digest
            if is_edited or known.get(each) != digest:
                new.setdefault(path, set()).add(each)
    if new:
        raise NewInputs(new)


class UserCode:
    """Runs `UserFiles`, or a plain mapping of paths to texts. A `reference` is `path/in/project.py:name`."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._recorders: dict[str, Recorder] = {}
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def using(self, reference: str) -> Iterator[Any]:
        """Give the named object. Call it inside this block, which turns its errors into `SubtileError`s."""
        path, _, name = reference.rpartition(":")
        try:
            with _running, self._recorder(path).running():
                function = getattr(self._module(path), name, None)
                if not callable(function):
                    raise SubtileError(f"the file has no function `{name}`")
                yield function
        except (Exception, SystemExit) as error:
            raise SubtileError(self._explain(reference, error)) from error

    @cached_property
    def root(self) -> Path:
        """Find the project, or make a copy where this machine lacks the files that the build read."""
        files, copies = self._files, {path: text.encode() for path, text in self._files.items()}
        if isinstance(files, UserFiles):
            for name, value in files.variables.items():
                os.environ.pop(name, None) if value is None else os.environ.update({name: value})
            known = (item for inputs in files.inputs.values() for item in inputs.items())
            if all(each.digest(files.project) == digest for each, digest in known if each.kind == "file"):
                return files.project
            copies |= files.copies
        self._copy = tempfile.TemporaryDirectory(prefix="subtile-")
        for name, data in copies.items():
            Path(self._copy.name, name).parent.mkdir(parents=True, exist_ok=True)
            Path(self._copy.name, name).write_bytes(data)
        return Path(self._copy.name).resolve()

    def _recorder(self, path: str) -> Recorder:
        if path not in self._recorders:
            self._recorders[path] = Recorder(self.root, (self.root / path).parent)
            self._recorders[path].record(*file_input(path))
        if isinstance(self._files, UserFiles) and path in self._files.inputs:
            _used[self, path] = self._recorders[path], self._files.inputs[path]
        return self._recorders[path]

    def _module(self, path: str) -> ModuleType:
        if path not in self._modules:
            name = ".".join([PROJECT_PACKAGE, *Path(path).parent.parts, Path(path).stem.replace(".", "_")])
            loader = SourceLoader(name, str(self.root / path))
            spec = spec_from_loader(name, loader)
            assert spec
            module = sys.modules[name] = module_from_spec(spec)
            loader.exec_module(module)
            self._modules[path] = module
        return self._modules[path]

    def _explain(self, reference: str, error: BaseException) -> str:
        """Name the innermost line of the project's that the error passed through."""
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        problem = str(error) if isinstance(error, SubtileError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
            problem = f"{type(error).__name__}: {error.msg}"
        reads = {each for recorder in self._recorders.values() for each in recorder.reads}
        for file, line in reversed(places):
            if (each := file_input(file.removeprefix(f"{self.root}/"))) in reads:
                return f"{each}:{line}: {problem}"
        return f"{reference}: {problem}"
