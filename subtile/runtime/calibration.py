"""The speed model's constants as a file, which `subtile calibrate` writes."""

import json
from pathlib import Path
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most
from subtile.contract.speed_constants import Calibration, Constants, constants_for
from subtile.target import TARGETS

VERSION = 1
_RANGE = 1e-6, 1e6


def calibration_text(calibration: Calibration) -> str:
    constants = {target: each._asdict() for target, each in sorted(calibration.items())}
    return json.dumps({"version": VERSION, "constants": constants}, indent=1) + "\n"


def read_calibration(path: Path) -> Calibration:
    try:
        document = json.loads(read_at_most(path, 1))
    except (ValueError, RecursionError) as error:
        raise SubtileError(f"{path} is not JSON: {error}") from error
    match document:
        case {"version": int(version)} if version > VERSION:
            raise SubtileError(f"{path} was written by a newer subtile (version {version}); upgrade subtile")
        case {"version": int(), "constants": dict(targets)}:
            return {target: _constants(path, target, values) for target, values in targets.items()}
    raise SubtileError(f"{path} is not a file from `subtile calibrate`: it needs `version` and `constants`")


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
