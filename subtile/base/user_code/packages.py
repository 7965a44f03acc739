"""Find the packages outside a project, and give each a digest that is the same on any machine."""

import hashlib
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def outside_path() -> list[str]:
    """Give `sys.path` without what doit, `python -m` or a script put first, which differs by command."""
    listed = set(os.environ["PYTHONPATH"].split(os.pathsep)) if os.environ.get("PYTHONPATH") else set()
    standard = next((row for row, entry in enumerate(sys.path) if Path(entry).match("python3*.zip")), 0)
    return sys.path[max(0, standard - len(listed)) :]


def package_places(name: str, path: list[str]) -> list[Path]:
    """Find the folders, or the one file, of a top-level package."""
    if name == "subtile":
        return [Path(__file__).parents[2]]
    for finder in sys.meta_path:
        if spec := finder.find_spec(name, path if finder is PathFinder else None):
            return [Path(place) for place in spec.submodule_search_locations or [str(spec.origin)]]
    return []


def package_digest(places: list[Path]) -> str:
    lines = (line for place in places for line in _recorded(place) or _hashed(place))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _recorded(place: Path) -> list[str]:
    """Take the files' digests from the installer's list, which saves reading them all."""
    records = sorted(place.parent.glob("*.dist-info/RECORD"))
    starts = f"{place.name}/", f"{place.name},"
    for record in sorted(records, key=lambda path: not path.parent.name.startswith(f"{place.stem}-")):
        lines = record.read_text(encoding="utf-8").splitlines()
        if found := sorted(line for line in lines if line.startswith(starts) and ".pyc," not in line):
            return found
    return []


def _hashed(place: Path) -> list[str]:
    files = sorted(place.rglob("[!.]*")) if place.is_dir() else [place]
    return [
        f"{file.relative_to(place.parent)} {hashlib.sha256(file.read_bytes()).hexdigest()}"
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
    ]
