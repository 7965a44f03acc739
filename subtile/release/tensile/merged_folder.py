"""The output of `subtile merge`, in which a later merge replaces only what an earlier one wrote."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_files import digest_file, write_atomically
from subtile.release.tensile import tunableop

RECORD_FILE = "subtile-merge.json"
_SCRATCH = ".merge-"
_LINK = "link"


def write_record(folder: Path, **facts: Any) -> None:
    """Record the facts, and a digest of each file that the folder has by now."""
    record = facts | {"files": _contents(folder)}
    write_atomically(folder / RECORD_FILE, (json.dumps(record, indent=2, sort_keys=True) + "\n").encode())


def recorded_indices(folder: Path) -> set[int]:
    with suppress(LookupError, TypeError, AttributeError):
        return {index for own in _record(folder)["indices"].values() for index in own.values()}
    return set()


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Give an empty folder, whose files take the place of those in `folder` only once all are written.

    `folder` itself stays, since it may be a mount or a shell's current folder.
    """
    is_new = not folder.exists()
    if not is_new:
        _check_replaceable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=_SCRATCH) as scratch:
            yield (new := Path(scratch))
            names = {path.name for path in new.iterdir()}
            for old in folder.iterdir():
                if old.is_dir() and not old.is_symlink() and old != new:
                    shutil.rmtree(old)
                elif old.name not in names and old != new:
                    old.unlink()
            for name in sorted(names):
                (new / name).replace(folder / name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _check_replaceable(folder: Path) -> None:
    if not folder.is_dir():
        raise SubtileError(f"{folder} is not a folder")
    recorded = _record(folder).get("files")
    for name, digest in _contents(folder).items():
        if not isinstance(recorded, dict | list) or name not in recorded:
            raise SubtileError(f"{folder} holds {name}, which no merge wrote; choose another folder")
        if isinstance(recorded, dict):
            is_changed = recorded[name] != digest
        else:  # release 0.1 recorded only names, just after it wrote the text files
            written, listed = ((folder / each).lstat().st_mtime for each in (name, RECORD_FILE))
            is_changed = name.endswith(".txt") and digest != _LINK and written > listed
        if is_changed:
            raise SubtileError(f"{folder / name} has changed since the last merge; move it away first")


def _contents(folder: Path) -> dict[str, str]:
    """Digest all files but the record, and but TunableOp's, whose rows are kept."""
    has_record = (folder / RECORD_FILE).exists()
    contents = {}
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if name == RECORD_FILE or name.startswith(_SCRATCH) or (has_record and path.match(tunableop.PATTERN)):
            continue
        if path.is_symlink() or not path.is_file():
            contents[name] = _LINK if path.is_symlink() else "no file"
        else:
            contents[name] = digest_file(path)
    return contents


def _record(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads((folder / RECORD_FILE).read_bytes()))
    return {}
