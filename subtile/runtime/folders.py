"""Finding a target's index in `out/lib`, in an installed `lib/subtile`, or in that target's own folder."""

from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.index import INDEX_FILE, Index, InvalidIndex, read_index
from subtile.target import TARGETS


def targets_in(path: Path) -> list[str]:
    return sorted(index.parent.name for index in path.glob(f"*/{INDEX_FILE}"))


def open_index(path: Path, target: str | None) -> Index:
    target = target and processor_of(target)
    path = path.absolute()  # code objects are read later, perhaps after a change of directory
    try:
        is_one_targets = (path / INDEX_FILE).exists()
    except OSError as error:
        raise InvalidIndex(f"cannot open {path}: {error.strerror}") from error
    if not is_one_targets:
        present = targets_in(path)
        if not present:
            raise InvalidIndex(
                f"{path} holds no library: it has no <target>/{INDEX_FILE}; run `subtile build`"
            )
        if target is None and len(present) > 1:
            raise SubtileError(f"{path} has libraries for {' and '.join(present)}; name the target")
        if target is not None and target not in present:
            raise InvalidIndex(f"{path} has no library for {target}, only for {', '.join(present)}")
        target = target or present[0]
        path /= target
    index = read_index(path, target)
    if index.target not in TARGETS:
        raise InvalidIndex(
            f"{index.path} is for {index.target}, which this release does not know; upgrade subtile"
        )
    return index
