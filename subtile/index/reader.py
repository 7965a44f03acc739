"""Index bytes to entries, one table at a time and only on demand."""

import json
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.contract.kernel import IterationTime, KernelInfo, Limits, Resources, TileTime, Tiling
from subtile.contract.solution import DEFAULTS, KEYS, Solution
from subtile.index.format import (
    FORMAT_VERSION,
    INDEX_FILE,
    MAGIC,
    PREAMBLE,
    PREFER_FOR_UNITS,
    SPEED,
    TABLE_KEYS,
    WORD,
    Entry,
    InvalidIndex,
    digest,
)
from subtile.target import TARGETS

_REMEDY = "rebuild or reinstall the library"
_WHEN_ABSENT: dict[str, Any] = {f"solution.{key}": value for key, value in DEFAULTS.items()}
_WHEN_ABSENT[PREFER_FOR_UNITS] = ()


class Column(NamedTuple):
    values: list[Any]  # distinct, as JSON gives them
    codes: memoryview | None  # a little-endian u32 per row; None when all rows share one value

    def at(self, row: int) -> Any:
        code = 0 if self.codes is None else WORD.unpack_from(self.codes, row * WORD.size)[0]
        return _frozen(self.values[code])


class IndexTable:
    """Solutions of one problem type, in order of name."""

    def __init__(self, index: "Index", record: dict[str, Any], body: memoryview) -> None:
        self.type: dict[str, str] = {key: record[key] for key in TABLE_KEYS}
        self.rows: int = record["rows"]
        self._index = index
        self._stream = body[record["offset"] : record["offset"] + record["size"]]

    def column(self, name: str) -> Column:
        if name not in self._columns and name in _WHEN_ABSENT:
            return Column([_WHEN_ABSENT[name]], None)
        with _decoding(self._index.path):
            return self._columns[name]

    def has_column(self, name: str) -> bool:
        return name in self._columns

    @property
    def names(self) -> list[str]:
        return self.column("name").values

    def row_of(self, name: str) -> int | None:
        row = bisect_left(self.names, name)
        return row if self.names[row : row + 1] == [name] else None

    def entry(self, row: int) -> Entry:
        with _decoding(self._index.path):
            cells = {name: column.at(row) for name, column in self._columns.items()}
            keys = {name[9:]: cell for name, cell in cells.items() if name.startswith("solution.")}
            cells["solution"] = Solution.of(**keys)
            cells["limits"] = _record(Limits, cells, "limits.")
            cells["resources"] = _record(Resources, cells, "resources.")
            cells["iteration"] = _record(IterationTime, cells, SPEED) if cells.get("trip") else None
            cells["tile_time"] = _record(TileTime, cells, SPEED) if cells.get("ends") else None
            cells |= {key: Tiling(*cells[key]) for key in ("tiling_a", "tiling_b") if cells.get(key)}
            cells["info"] = _record(KernelInfo, cells)
            cells["prefer_for"] = tuple(sorted(cells["prefer_for"] + cells.get(PREFER_FOR_UNITS, ())))
            cells["digest"] = self._index.code_objects[cells["code_object"]]
            entry: Entry = _record(Entry, cells)
        return entry

    @cached_property
    def _columns(self) -> dict[str, Column]:
        with _decoding(self._index.path):
            head, codes = _framed(memoryview(zlib.decompress(self._stream)))
            size = self.rows * WORD.size
            columns = {
                name: Column(column["values"], codes[column["codes"] :][:size] if "codes" in column else None)
                for name, column in json.loads(bytes(head)).items()
            }
        for record, _, key in (name.partition(".") for name in columns):
            # An unknown key or limit may change what a kernel computes, or for which problems.
            known = {"solution": ("target", *KEYS), "limits": Limits._fields}.get(record)
            if known and key not in known:
                raise InvalidIndex(
                    f"{self._index.path} was written by a newer subtile: it uses `{key}`; upgrade subtile"
                )
        return columns


class Index:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self._preamble = path, data[: PREAMBLE.size]
        head, body = _framed(_checked_content(path, data))
        with _decoding(path):
            directory = json.loads(zlib.decompress(head))
            self.target: str = directory["target"]
            self.code_objects: dict[str, str] = directory["code_objects"]  # file name to digest
            self.tables = [IndexTable(self, record, body) for record in directory["tables"]]

    def __len__(self) -> int:
        return sum(table.rows for table in self.tables)

    def __iter__(self) -> Iterator[Entry]:
        return (table.entry(row) for table in self.tables for row in range(table.rows))

    def names(self) -> list[str]:
        return [name for table in self.tables for name in table.names]

    def find(self, name: str) -> Entry | None:
        for table in self.tables:
            if (row := table.row_of(name)) is not None:
                return table.entry(row)
        return None

    def successor(self) -> "Index | None":
        """Read the index that a build has since put in this one's place, if there is one."""
        try:
            present = read_index(self.path.parent, self.target)
        except InvalidIndex:
            return None
        return None if present._preamble == self._preamble else present

    def load_code_object(self, file: str) -> bytes:
        """Read a code object, and check that it is the one that this index describes."""
        path = self.path.parent / file
        data = _read(path, "code object")
        if digest(data) != self.code_objects[file]:
            raise InvalidIndex(f"{path} is damaged, or from another build than the open index; {_REMEDY}")
        return data


def read_index(folder: Path, target: str | None = None) -> Index:
    """Open the index in one target's folder, and check that it is for `target` if that is given."""
    path = folder / INDEX_FILE
    index = Index(path, _read(path, "index"))
    if target is not None and processor_of(target) != index.target:
        raise InvalidIndex(f"{path} is an index for {index.target}, not {target}")
    return index


def _read(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidIndex(f"cannot read the {what} {path}: {error.strerror}; {_REMEDY}") from error


def _checked_content(path: Path, data: bytes) -> memoryview:
    if len(data) < PREAMBLE.size or not data.startswith(MAGIC):
        raise InvalidIndex(f"{path} is damaged, or not a subtile index; {_REMEDY}")
    _, version, checksum = PREAMBLE.unpack_from(data)
    if version > FORMAT_VERSION:
        raise InvalidIndex(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this release reads; "
            "upgrade subtile"
        )
    content = memoryview(data)[PREAMBLE.size :]
    if version == 0 or zlib.crc32(content) != checksum:
        raise InvalidIndex(f"{path} is damaged: it fails its checksum; {_REMEDY}")
    return content


def _framed(data: memoryview) -> tuple[memoryview, memoryview]:
    """Split off a part that is preceded by its size."""
    end = WORD.size + int.from_bytes(data[: WORD.size], "little")
    return data[WORD.size : end], data[end:]


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except (zlib.error, ValueError, LookupError, TypeError) as error:
        raise InvalidIndex(f"{path} is damaged: {error!r}; {_REMEDY}") from error


def _record(kind: Any, cells: dict[str, Any], prefix: str = "") -> Any:
    return kind(**{field: cells[prefix + field] for field in kind._fields if prefix + field in cells})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def targets_in(path: Path) -> list[str]:
    return sorted(index.parent.name for index in path.glob(f"*/{INDEX_FILE}"))


def open_index(path: Path, target: str | None) -> Index:
    """Find a target's index in `out/lib`, in an installed `lib/subtile`, or in that target's own folder."""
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
