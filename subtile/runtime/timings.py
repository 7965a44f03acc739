"""Measured times, which `subtile bench` writes and which then override selection."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.base.user_files import read_at_most, write_output

VERSION = 1
_MOST_MEBIBYTES = 128  # over half a million timings
_LIMIT = 1 << 53  # of any number, so that a double holds it


class Timing(NamedTuple):
    target: str
    solution: str
    m: int
    n: int
    k: int
    batch: int
    microseconds: float
    compute_units: int | None = None  # of the GPU that was timed; None holds for any


def timings_text(timings: Iterable[Timing]) -> str:
    document = {"version": VERSION, "timings": [timing._asdict() for timing in timings]}
    return json.dumps(document, indent=1) + "\n"


def write_timings(path: Path, timings: Iterable[Timing]) -> None:
    write_output(path, timings_text(timings).encode())


def read_timings(path: Path) -> list[Timing]:
    return parse_timings(read_at_most(path, _MOST_MEBIBYTES), path)


def parse_timings(data: str | bytes, path: Path) -> list[Timing]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise SubtileError(f"{path} is not JSON: {error}") from error
    match document:
        case {"version": int(version)} if version > VERSION:
            raise SubtileError(f"{path} was written by a newer subtile (version {version}); upgrade subtile")
        case {"version": int(), "timings": list(records)}:
            return [_timing(path, number, record) for number, record in enumerate(records, 1)]
    raise SubtileError(f"{path} is not a file from `subtile bench`: it needs `version` and `timings`")


def _timing(path: Path, number: int, record: Any) -> Timing:
    record = record if isinstance(record, dict) else {}
    kinds = Timing.__annotations__ | {"compute_units": int}
    for field, kind in kinds.items():
        value = record.get(field)
        if value is None and field in Timing._field_defaults:
            continue
        is_number = type(value) is int or type(value) is kind
        if not (isinstance(value, str) if kind is str else is_number and 0 <= value < _LIMIT):
            wanted = {str: "text", int: "a whole number", float: "a time"}[kind]
            raise SubtileError(f"{path}: timing {number} needs {wanted} for `{field}`, not {value!r:.40}")
    return Timing(processor_of(record["target"]), *(record.get(field) for field in Timing._fields[1:]))
