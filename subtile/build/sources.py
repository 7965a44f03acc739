"""Digests of the code that each stage runs: whole packages of ours, and the releases of some libraries."""

import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from subtile.build.storage import digest, digest_bytes, read_if_possible

_PACKAGE = Path(__file__).parents[1]
_COMMON = "base target isa contract geometry"
_RUNNING = f"{_COMMON} toolchain index emulator runtime"
_TEMPLATES = "templates" if (_PACKAGE / "templates").is_dir() else "../templates"  # in a wheel, or a checkout

# stage: (its packages and files, the libraries whose release could change its result)
STAGES = {
    "planner": (f"{_COMMON} spec index codegen toolchain build/planning.py build/manifest.py", "pydantic"),
    "generator": (f"{_COMMON} codegen toolchain build/jobs.py build/own_kernels.py", "jinja2"),
    "linker": ("base contract toolchain", "zstandard"),
    "indexer": (f"{_COMMON} index runtime c_runtime build/indexing.py", "zstandard"),
    "verifier": (f"{_RUNNING} verify", "numpy ml_dtypes"),
    "modeller": (
        f"{_RUNNING} spec codegen cycles debug verify tune report build/own_kernels.py",
        "numpy ml_dtypes",
    ),
    "on_demand": (f"{_RUNNING} codegen verify tune on_demand {_TEMPLATES}", "jinja2 numpy ml_dtypes"),
    "everything": (".", "pydantic jinja2 zstandard numpy ml_dtypes"),
}


@cache
def code_digest(stage: str) -> str:
    """Digest the code of a stage, once: the modules that this process imports are fixed too."""
    parts, libraries = STAGES[stage]
    return digest([_digest_at_start(part) for part in parts.split()], list(map(_release, libraries.split())))


def is_unchanged_on_disk(stage: str) -> bool:
    return all(_part_digest(part) == _digest_at_start(part) for part in STAGES[stage][0].split())


def _part_digest(part: str) -> str:
    files = ((name, digest_bytes(read_if_possible(f"{_PACKAGE}/{name}") or b"")) for name in _files(part))
    return digest(sorted(files))


_digest_at_start = cache(_part_digest)


def _files(part: str) -> Iterator[str]:
    if part.endswith(".py"):
        yield part
        return
    for entry in os.scandir(f"{_PACKAGE}/{part}"):
        if entry.name != "__pycache__" and not entry.name.startswith(".") and not entry.name.endswith("~"):
            yield from _files(f"{part}/{entry.name}") if entry.is_dir() else [f"{part}/{entry.name}"]


def _release(library: str) -> str | None:
    """Read a library's version off its installer's folder, since `importlib.metadata` is slow to import."""
    spec = find_spec(library)
    names = _names_in(Path(spec.origin).parents[1]) if spec and spec.origin else []
    return min((name for name in names if name.startswith(f"{library}-")), default=None)


@cache
def _names_in(folder: Path) -> list[str]:
    return [name.lower() for name in os.listdir(folder)]  # noqa: PTH208
