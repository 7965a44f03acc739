"""Packages from outside the project, each told apart by a digest that is the same on any machine."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from subtile.base.user_code.names import names_in
from subtile.base.user_code.reach import content_digest, is_shared


def package_places(name: str) -> list[Path]:
    """The folders, or the one file, of an installed package or one on `$PYTHONPATH`."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    found = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    places = [Path(place).absolute() for place in found if place]
    return [place for place in places if place.parent not in _entry_point_folders()]


def package_digests(name: str) -> dict[str, str]:
    """Of the package and of those that it needs in turn. It is empty if there is no such package."""
    digests: dict[str, str] = {}
    waiting = [name]
    while waiting:
        name = waiting.pop()
        if name in digests or is_shared(name) or not (places := package_places(name)):
            continue
        parts = []
        for place in places:
            record = _record_of(place)
            parts += _recorded(record, place) if record else _contents(place)
            waiting += _required_by(record) if record else _imported_by(place)
        digests[name] = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    return digests


def _entry_point_folders() -> set[Path]:
    """What doit, `python -m` or a script put before `$PYTHONPATH`. It differs by command, so we skip it."""
    folders = [Path(entry).absolute() for entry in sys.path]
    listed = set(os.environ["PYTHONPATH"].split(os.pathsep)) if os.environ.get("PYTHONPATH") else set()
    standard = next((row for row, folder in enumerate(folders) if folder.match("python3*.zip")), 0)
    start = max(0, standard - len(listed))
    return set(folders[:start]) - set(folders[start:])


def _record_of(place: Path) -> Path | None:
    """An installer's list of a package's files has their digests, which saves reading them all."""
    records = sorted(place.parent.glob("*.dist-info/RECORD"))
    likeliest_first = sorted(records, key=lambda path: not path.parent.name.startswith(f"{place.stem}-"))
    return next((record for record in likeliest_first if _recorded(record, place)), None)


def _recorded(record: Path, place: Path) -> list[str]:
    lines = record.read_text(encoding="utf-8").splitlines()
    starts = f"{place.name}/", f"{place.name},"
    return sorted(line for line in lines if line.startswith(starts) and ".pyc," not in line)


def _required_by(record: Path) -> Iterator[str]:
    from importlib.metadata import Distribution, distributions

    for requirement in Distribution.at(record.parent).requires or ():
        if "extra" not in requirement.partition(";")[2]:
            for needed in distributions(name=re.split(r"[^\w.-]", requirement)[0]):
                tops = {file.parts[0].removesuffix(".py") for file in needed.files or ()}
                yield from sorted(filter(str.isidentifier, tops - {"__pycache__"}))


def _files(place: Path) -> list[Path]:
    files = sorted(place.rglob("[!.]*")) if place.is_dir() else [place]
    return [file for file in files if file.is_file() and "__pycache__" not in file.parts]


def _contents(place: Path) -> list[str]:
    return [f"{file.relative_to(place.parent)} {content_digest(file)}" for file in _files(place)]


def _imported_by(place: Path) -> set[str]:
    sources = (file.read_bytes() for file in _files(place) if file.suffix == ".py")
    imports = (each for source in sources for each in names_in(source).imports)
    return {module.partition(".")[0] for level, module in imports if not level}
