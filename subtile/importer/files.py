"""Where imported specs go, and getting them there without harming what is already there."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.importer.convert import Conversion, convert
from subtile.importer.document import LIMITS
from subtile.spec import load_spec

MAX_BYTES = LIMITS.mebibytes << 20


def spec_paths(sources: Iterable[Path], folder: Path) -> dict[Path, Path]:
    """A spec is named after its source, and where sources share a name, after their folders too."""
    # Unlike `Path.resolve`, this does not raise for a link to itself, which is reported when it is read.
    resolved = {Path(os.path.realpath(source)): source for source in sources}
    stems = Counter(source.stem.lower() for source in resolved.values())
    top = Path(os.path.commonpath([path.parent for path in resolved]))
    paths = {}
    for path, source in resolved.items():
        folders = path.parent.relative_to(top).parts if stems[source.stem.lower()] > 1 else ()
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", "_".join((*folders, source.stem))).strip("_-")
        paths[source] = folder / f"{name or 'imported'}.yaml"
    return paths


def import_file(source: Path, destination: Path) -> Conversion:
    conversion = convert(_read(source), source.name)
    content = conversion.spec.encode()
    load_spec(content, destination.name)  # a spec has limits of its own, such as its size
    try:
        if not destination.exists():
            _write(destination, content)
        elif destination.read_bytes().splitlines() != content.splitlines():
            raise SubtileError(f"{destination} exists with other content: remove it, or import elsewhere")
    except OSError as error:
        raise SubtileError(f"cannot write {destination}: {error.strerror}") from error
    return conversion


def _read(source: Path) -> bytes:
    try:
        with source.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SubtileError(f"cannot read it: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise SubtileError(f"a logic file holds at most {MAX_BYTES >> 20} MiB")
    return data


def _write(destination: Path, content: bytes) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".import-{os.getpid()}.tmp")
    try:
        partial.write_bytes(content)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)
