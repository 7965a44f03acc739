"""The files of measurements: times from `subtile bench`, which then override selection, and the speed
model's constants from `subtile calibrate`.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.base.user_files import read_at_most
from subtile.contract.speed_constants import Calibration, Constants, constants_for
from subtile.target import TARGETS

VERSION = 1
_MOST_MEBIBYTES = 128  # over half a million timings
_LIMIT = 1 << 53  # of any number, so that a double holds it
_RANGE = 1e-6, 1e6  # of a constant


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


def read_timings(path: Path) -> list[Timing]:
    return parse_timings(read_at_most(path, _MOST_MEBIBYTES), path)


def parse_timings(data: str | bytes, path: Path) -> list[Timing]:
    records = _content(data, path, "bench", "timings", list)
    return [_timing(path, number, record) for number, record in enumerate(records, 1)]


def _content(data: str | bytes, path: Path, command: str, key: str, kind: type) -> Any:
    """Check the version of a command's file, and give what it holds under `key`."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise SubtileError(f"{path} is not JSON: {error}") from error
    match document:
        case {"version": int(version)} if version > VERSION:
            raise SubtileError(f"{path} was written by a newer subtile (version {version}); upgrade subtile")
        case {"version": int()} if isinstance(document.get(key), kind):
            return document[key]
    raise SubtileError(f"{path} is not a file from `subtile {command}`: it needs `version` and `{key}`")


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


def calibration_text(calibration: Calibration) -> str:
    constants = {target: each._asdict() for target, each in sorted(calibration.items())}
    return json.dumps({"version": VERSION, "constants": constants}, indent=1) + "\n"


def read_calibration(path: Path) -> Calibration:
    targets = _content(read_at_most(path, 1), path, "calibrate", "constants", dict)
    return {target: _constants(path, target, values) for target, values in targets.items()}


def _constants(path: Path, target: str, values: Any) -> Constants:
    """Check a target's constants. One that is left out keeps its default."""
    if target not in TARGETS:
        raise SubtileError(f"{path}: {target[:40]!a} is not a target; we have {', '.join(TARGETS)}")
    if not isinstance(values, dict):
        raise SubtileError(f"{path}: {target} needs constants by name")
    for name, value in values.items():
        if name not in Constants._fields:
            raise SubtileError(f"{path}: the speed model has no constant {name[:40]!a}")
        if type(value) not in (int, float) or not _RANGE[0] <= value <= _RANGE[1]:
            wanted = f"a number from {_RANGE[0]:g} to {_RANGE[1]:g}"
            raise SubtileError(f"{path}: `{name}` of {target} needs {wanted}, not {value!r:.40}")
    return constants_for(target)._replace(**values)
