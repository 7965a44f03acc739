"""The code that each stage runs: its first module, all of ours that this imports, and some libraries.

The imports are read from the source text, since a build with nothing to do has no time to import them.
"""

import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from subtile import _LAZY as _LAZY_NAMES
from subtile.build.storage import digest, digest_bytes


class StageCode(NamedTuple):
    modules: tuple[str, ...]
    libraries: tuple[str, ...] = ()  # whose release could change a result


STAGES = {
    "planner": StageCode(("subtile.build.planning", "subtile.build.layout"), ("pydantic",)),
    "generator": StageCode(("subtile.codegen.generator", "subtile.toolchain.encoder"), ("jinja2",)),
    "linker": StageCode(("subtile.toolchain.linker", "subtile.toolchain.merge"), ("zstandard",)),
    "indexer": StageCode(("subtile.index", "subtile.build.indexing"), ("zstandard",)),
    "verifier": StageCode(("subtile.verify",), ("numpy", "ml_dtypes")),
    "modeller": StageCode(("subtile.report",), ("numpy", "ml_dtypes")),
}

_TOP = Path(__file__).parents[2]
_FOR_TYPES_ONLY = re.compile(r"if TYPE_CHECKING:\n(?: +.*\n|\n)*")
_FROM_IMPORT = re.compile(r"from (subtile[\w.]*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(r"import (subtile[\w.]*)")
_COMPUTED_IMPORT = re.compile(r"import_module\(|iter_modules\(")
_INTERFACE = ("subtile/__init__.py",)


class _Source(NamedTuple):
    digest: str
    uses: list[str]  # paths


def source_files(modules: tuple[str, ...]) -> list[str]:
    """As paths from the folder that holds our package."""
    found: set[str] = set()
    waiting = [path for module in modules for path in _files_of(module)]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _source(path).uses
    return sorted(found)


@cache
def modules_digest(modules: tuple[str, ...]) -> str:
    return digest([(path, _source(path).digest) for path in source_files(modules)])


@cache
def code_digest(stage: str) -> str:
    """Fixed at first use, as the modules that this process imports are."""
    return digest(modules_digest(STAGES[stage].modules), list(map(_release, STAGES[stage].libraries)))


def is_unchanged_on_disk(stage: str) -> bool:
    paths = source_files(STAGES[stage].modules)
    return all(digest_bytes((_TOP / path).read_bytes()) == _source(path).digest for path in paths)


@cache
def _source(path: str) -> _Source:
    data = (_TOP / path).read_bytes()
    if not path.endswith(".py") or path in _INTERFACE:
        return _Source(digest_bytes(data), [])
    text, folder = _FOR_TYPES_ONLY.sub("", data.decode()), path.rpartition("/")[0]
    modules = _PLAIN_IMPORT.findall(text)
    for package, names in _FROM_IMPORT.findall(text):
        modules += [f"{package}.{name}" for name in re.findall(r"\w+", names)]
    uses = [file for module in modules for file in _files_of(module)]
    if path.endswith("/__init__.py"):
        uses += _files_below(folder, with_modules=False)
    if _COMPUTED_IMPORT.search(text):
        uses += _files_below(folder, with_modules=True)
    return _Source(digest_bytes(data), uses)


@cache
def _files_of(module: str) -> list[str]:
    """What importing this dotted name runs. Its last parts may be names within a module."""
    package, _, name = module.rpartition(".")
    files = _files_of(package) if package else []
    if name in _LAZY_NAMES and package == "subtile":
        return _files_of(_LAZY_NAMES[name])
    folder = package.replace(".", "/")
    if package and not (files and files[-1] == f"{folder}/__init__.py"):
        return files
    if not package or name in _listing(folder):
        is_package = "__init__.py" in _listing(module.replace(".", "/"))
        return [*files, f"{module.replace('.', '/')}/__init__.py"] if is_package else files
    return [*files, f"{folder}/{name}.py"] if f"{name}.py" in _listing(folder) else files


def _files_below(folder: str, *, with_modules: bool) -> list[str]:
    """A package's data files, or all of its files. Templates have digests of their own."""
    files = []
    for name in _listing(folder):
        path = f"{folder}/{name}"
        if name.endswith(".py"):
            files += [path] * with_modules
        elif "." in name or not (_TOP / path).is_dir():
            files += [path] * (_TOP / path).is_file()
        elif with_modules or "__init__.py" not in _listing(path):
            files += _files_below(path, with_modules=with_modules)
    return files


@cache
def _listing(folder: str) -> frozenset[str]:
    names = os.listdir(_TOP / folder)  # noqa: PTH208
    return frozenset(name for name in names if name != "__pycache__" and name[0] != "." and name[-1] != "~")


def _release(library: str) -> str | None:
    spec = find_spec(library)
    folder = Path(spec.origin).parents[1] if spec and spec.origin else _TOP
    records = (name for name in _listing(str(folder)) if name.endswith("-info"))
    return min((name.lower() for name in records if name.lower().startswith(f"{library}-")), default=None)
