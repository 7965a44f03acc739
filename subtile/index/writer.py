"""Entries to index bytes. The result depends on the set of entries and not on their order."""

import json
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from subtile.contract.kernel import Limits
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import DEFAULTS, Solution
from subtile.contract.speed_terms import terms_of
from subtile.index.format import (
    FORMAT_VERSION,
    MAGIC,
    PREAMBLE,
    PREFER_FOR_UNITS,
    SCHEDULE,
    SPEED,
    TABLE_KEYS,
    WORD,
    Entry,
)

Columns = dict[str, Sequence[Any]]
Appendix = Callable[[int], bytes]  # what follows the tables, given its offset in the file


class EncodedTable(NamedTuple):
    key: tuple[str, ...]  # the values of `TABLE_KEYS`
    rows: int
    stream: bytes


def table_key(solution: Solution) -> tuple[str, ...]:
    return tuple(solution.key(key) for key in TABLE_KEYS)


def encode_table(entries: Iterable[Entry]) -> EncodedTable:
    """Encode entries that have the same `table_key`."""
    group = {entry.name: entry for entry in entries}
    key = table_key(next(iter(group.values())).info.solution)
    return EncodedTable(key, len(group), zlib.compress(_encode_table(_columns(group))))


def join_tables(
    target: str, digests: dict[str, str], encoded: Iterable[EncodedTable], appendix: Appendix | None = None
) -> bytes:
    """Make the index of these tables, whose code objects have these digests."""
    tables, body = [], bytearray()
    for key, rows, stream in encoded:
        place = {"rows": rows, "offset": len(body), "size": len(stream)}
        tables.append(dict(zip(TABLE_KEYS, key, strict=True)) | place)
        body += stream
    directory = zlib.compress(_json({"target": target, "code_objects": digests, "tables": tables}))
    content = WORD.pack(len(directory)) + directory + body
    if appendix:
        content += appendix(PREAMBLE.size + len(content))
    return PREAMBLE.pack(MAGIC, FORMAT_VERSION, zlib.crc32(content)) + content


def index_of(target: str, entries: Sequence[Entry]) -> bytes:
    """Make the index of a few entries that have the same `table_key`, without the C runtime's tables."""
    digests = {entry.code_object: entry.digest for entry in entries}
    return join_tables(target, digests, [encode_table(entries)] if entries else [])


def _columns(group: dict[str, Entry]) -> Columns:
    names = sorted(group)
    columns = _transpose([group[name] for name in names])
    del columns["digest"]  # the directory has it, once per file
    infos = columns.pop("info")
    columns |= _transpose(infos) | _transpose(list(map(terms_of, infos)), SPEED)
    columns[SCHEDULE] = [schedule_of(info.solution).name for info in infos]
    # The figures of an iteration, and of a tile's ends, are among the terms.
    columns["trip"] = [each is not None for each in columns.pop("iteration")]
    columns["ends"] = [each is not None for each in columns.pop("tile_time")]
    keys = [solution.spec_keys for solution in columns.pop("solution")]
    columns |= {f"solution.{key}": [each[key] for each in keys] for key in keys[0]}
    for record in ("limits", "resources"):
        columns |= _transpose(columns.pop(record), f"{record}.")
    # Leaving out unused keys keeps an index readable by releases from before the key.
    for record, defaults in (("solution", DEFAULTS), ("limits", Limits._field_defaults)):
        for key, default in defaults.items():
            if set(columns[f"{record}.{key}"]) == {default}:
                del columns[f"{record}.{key}"]
    if not any(columns["argument_bytes"]):
        del columns["argument_bytes"]
    for unordered in ("prefer_for", "libraries"):
        columns[unordered] = [tuple(sorted(set(values))) for values in columns[unordered]]
    preferences = columns["prefer_for"]
    columns["prefer_for"] = [tuple(size for size in row if len(size) == 3) for row in preferences]
    with_units = [tuple(size for size in row if len(size) == 4) for row in preferences]
    if any(with_units):
        columns[PREFER_FOR_UNITS] = with_units
    return columns | {"name": names}


def _transpose(records: Sequence[Any], prefix: str = "") -> Columns:
    names = [prefix + field for field in records[0]._fields]
    return dict(zip(names, zip(*records, strict=True), strict=True))


def _encode_table(columns: Columns) -> bytes:
    described: dict[str, dict[str, object]] = {}
    codes = bytearray()
    for name, cells in sorted(columns.items()):
        code_of = {value: code for code, value in enumerate(dict.fromkeys(cells))}
        described[name] = {"values": list(code_of)}
        if len(code_of) > 1:
            described[name]["codes"] = len(codes)
            codes += struct.pack(f"<{len(cells)}I", *map(code_of.__getitem__, cells))
    head = _json(described)
    head += b" " * (-len(head) % WORD.size)
    return WORD.pack(len(head)) + head + codes


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
