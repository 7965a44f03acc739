"""Record the files, folders, variables and packages that one of a project's Python files reads.

This catches mistakes. It is no sandbox: the code is trusted.
"""

import builtins
import importlib
import os
import site
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_code.inputs import Input
from subtile.base.user_code.packages import outside_path, package_digest, package_places

PROJECT_PACKAGE = "subtile_project"  # holds the files that specs name, so that their relative imports work
_READS = {"open": "file", "os.stat": "file", "os.listdir": "folder", "os.scandir": "folder"}
_UNRECORDABLE = {
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec"), "runs a program"),
    "socket.connect": "uses the network",
    "sqlite3.connect": "opens a database",
    "ctypes.dlopen": "loads a shared library",
    "os.environ.__iter__": "reads the whole environment",
}
# Python has no audit event for these, or none for a module that is already loaded.
_WATCHED: dict[str, tuple[Any, str]] = {
    "os.stat": (os, "stat"),
    "os.environ.__getitem__": (type(os.environ), "__getitem__"),
    "os.environ.__iter__": (type(os.environ), "__iter__"),
    "__import__": (builtins, "__import__"),
    "import_module": (importlib, "import_module"),
}
_active: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)
_loaded: dict[Input, str] = {}  # the packages that projects' code has loaded, which Python cannot unload


class Recorder:
    """The project's modules are imported as usual, but are in `sys.modules` only while `running`."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root = root
        self.reads: dict[Input, str] = {}
        self._outside = outside_path()
        self._path = [*self._outside, str(root), str(folder)]
        self._own = {PROJECT_PACKAGE}  # top-level names
        self._modules = {PROJECT_PACKAGE: ModuleType(PROJECT_PACKAGE)}
        self._modules[PROJECT_PACKAGE].__path__ = [str(root)]
        self._hidden: dict[str, ModuleType] = {}
        # Packages count as wholes, and what the code itself wrote is no input.
        self._unrecorded = tuple(each for each in _system_folders() if not f"{root}/".startswith(each))
        importlib.invalidate_caches()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as undo:
            for event, (owner, name) in _WATCHED.items():
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, _watched(event, getattr(owner, name)))
            undo.callback(self._leave, sys.path)
            for name in self._own:
                self._hide(name)
            sys.modules.update(self._modules)
            sys.path = self._path
            sys.meta_path.insert(0, self)
            undo.callback(_active.reset, _active.set(self))
            yield

    def _leave(self, path: list[str]) -> None:
        self._modules = {name: module for top in self._own for name, module in _take_modules(top).items()}
        sys.modules.update(self._hidden)
        self._hidden, self._path, sys.path = {}, sys.path, path
        sys.meta_path.remove(self)

    def _hide(self, top: str) -> None:
        """Set aside the copy of a module that the process itself imported, as a `dodo.py` may."""
        self._hidden |= _take_modules(top)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """Record every file that could hold a module of the project's: a new one may hide the old."""
        if _active.get() is not self:
            return None
        with _paused():
            top, stem = name.partition(".")[0], name.rpartition(".")[2]
            if top not in self._own:
                if name == top and top not in sys.stdlib_module_names:
                    self._record_package(top, if_absent=False)
                return None
            folders = [str(self.root / each) for each in path or sys.path]
            for folder in set(folders).difference(self._outside):
                for ending in ("", ".py", "/__init__.py", EXTENSION_SUFFIXES[0]):
                    self.record("file", f"{folder}/{stem}{ending}")
            spec = PathFinder.find_spec(name, folders)
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = SourceLoader(name, spec.loader.path)
            return spec

    def record(self, kind: str, name: str) -> None:
        each = Input(kind, name if kind == "variable" else name.removeprefix(f"{self.root}/"))
        if each not in self.reads:
            self.reads[each] = each.digest(self.root)

    def on_event(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        if event in ("__import__", "import_module"):
            is_absolute = not any(arguments[4:5]) and not arguments[0].startswith(".")
            if is_absolute and _top_of(frame) in self._own:
                self._on_import(arguments[0])
            return
        while frame and _top_of(frame) in sys.stdlib_module_names:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return
            frame = frame.f_back
        is_own = _top_of(frame) in self._own
        if event in _READS:
            self._on_path(event, arguments, is_own)
        elif is_own and event in _UNRECORDABLE:
            raise SubtileError(f"it {_UNRECORDABLE[event]}, which a build cannot record: read a file instead")
        elif is_own:
            self.record("variable", os.fsdecode(arguments[1]))

    def _on_import(self, name: str) -> None:
        top = name.partition(".")[0]
        is_in_every_key = top in sys.stdlib_module_names or name.startswith("subtile.isa")
        if is_in_every_key or top in self._own or top == "__main__":
            return
        outside = self._record_package(top, if_absent=True)
        if not outside or outside != package_places(top, [str(self.root / each) for each in sys.path]):
            self._own.add(top)
            self._hide(top)

    def _record_package(self, top: str, *, if_absent: bool) -> list[Path]:
        package, places = Input("package", top), package_places(top, self._outside)
        if package not in self.reads and (places or if_absent):
            self.reads[package] = package_digest(places)
            self._unrecorded += tuple(f"{place}/" for place in places)
            if places and (top not in sys.modules or package in _loaded):
                _loaded.setdefault(package, self.reads[package])
                self.reads |= _loaded  # a package that is loaded already does not import its own again
        return places

    def _on_path(self, event: str, arguments: tuple[Any, ...], is_own: bool) -> None:
        if not arguments or isinstance(arguments[0], int):
            return
        given = os.fsdecode(arguments[0] or ".")
        path = os.path.normpath(self.root / given)
        if event == "open" and arguments[2] & (os.O_TRUNC | os.O_EXCL):
            self._unrecorded += (f"{path}/",)
        is_write = event == "open" and arguments[2] & os.O_ACCMODE == os.O_WRONLY
        if is_write or f"{path}/".startswith(self._unrecorded):
            return
        if path.startswith(("/dev/", "/proc/", "/sys/")) and not path.startswith(f"{self.root}/"):
            if is_own and event == "open" and path != os.devnull:
                raise SubtileError(f"it reads {path}, which a build cannot record")
        elif given.startswith("/") or Path.cwd() == self.root:
            self.record(_READS[event], path)
        elif event == "open" and (Path(path).is_file() or Path(given).is_file()):
            raise SubtileError(f"it reads {given} from the current folder: start the path from `__file__`")
        elif is_own and (Path(path).exists() or Path(given).exists()):
            raise SubtileError(f"it looks for {given} in the current folder: start the path from `__file__`")
        elif is_own:
            self.record(_READS[event], path)


class SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Ignore cached bytecode, which misses an edit that keeps the file's size and second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _take_modules(top: str) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.startswith(f"{top}.")] if top in sys.modules else []
    return {name: sys.modules.pop(name) for name in (top, *names) if name in sys.modules}


def _top_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__", PROJECT_PACKAGE)).partition(".")[0] if frame else ""


@contextmanager
def _paused() -> Iterator[None]:
    token = _active.set(None)
    try:
        yield
    finally:
        _active.reset(token)


def _notify(event: str, arguments: tuple[Any, ...]) -> None:
    if (recorder := _active.get()) and (event in _READS or event in _UNRECORDABLE or event in _WATCHED):
        frame = sys._getframe(1)
        with _paused():
            recorder.on_event(event, arguments, frame.f_back if event in _WATCHED else frame)


def _watched(event: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*arguments: Any, **keywords: Any) -> Any:
        if arguments and not keywords.get("level"):
            _notify(event, arguments)
        return function(*arguments, **keywords)

    return watched


@cache
def _system_folders() -> tuple[str, ...]:
    """Also install the audit hook. Python cannot remove one, so only a process that needs it gets it."""
    sys.addaudithook(_notify)
    folders = Path(__file__).parents[2], Path(os.__file__).parent, site.getusersitepackages()
    return tuple(f"{folder}/" for folder in (*folders, *site.getsitepackages()))
