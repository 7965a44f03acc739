"""DPP: an instruction's first source comes from another lane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import Array
from subtile.emulator.ops.vector_engine import Enable
from subtile.emulator.ops.vector_operands import Registers, Source, with_raw
from subtile.emulator.syntax import Statement

_LANE = np.arange(64)
_ROW, _COLUMN = _LANE & 48, _LANE & 15
_NONE = -1

# The lane that each lane reads, from the control's number.
_CONTROLS: dict[str, Callable[[int], Any]] = {
    "row_shl": lambda n: np.where(_COLUMN + n < 16, _LANE + n, _NONE),
    "row_shr": lambda n: np.where(n <= _COLUMN, _LANE - n, _NONE),
    "row_ror": lambda n: _ROW + (_COLUMN - n) % 16,
    "wave_shl": lambda n: np.where(_LANE < 63, _LANE + 1, _NONE),
    "wave_shr": lambda n: _LANE - 1,
    "wave_rol": lambda n: (_LANE + 1) % 64,
    "wave_ror": lambda n: (_LANE - 1) % 64,
    "row_mirror": lambda n: _LANE ^ 15,
    "row_half_mirror": lambda n: _LANE ^ 7,
    "row_bcast": lambda n: (_ROW if n == 15 else _LANE & 32) - 1,
    "row_newbcast": lambda n: _ROW + n,
    "row_share": lambda n: _ROW + n,
    "row_xmask": lambda n: _LANE ^ n,
}


def _source_lanes(statement: Statement) -> Array:
    if "quad_perm" in statement.modifiers:
        lanes: Array = (_LANE & ~3) + np.tile(statement.numbers("quad_perm"), 16)
        return lanes
    if "dpp8" in statement.modifiers:
        return np.asarray((_LANE & ~7) + np.tile(statement.numbers("dpp8"), 8))
    for name, control in _CONTROLS.items():
        if name in statement.modifiers:
            return np.asarray(control(int(statement.word(name) or 0)))
    raise Unmodelled("this DPP control")


def apply(statement: Statement, source: Source) -> tuple[Source, Enable]:
    """The shuffled source, and the lanes that are written."""
    wave_size = statement.architecture.wave_size
    is_dpp8 = "dpp8" in statement.modifiers
    origin = _source_lanes(statement)[:wave_size]
    rows, banks = statement.number("row_mask", 15), statement.number("bank_mask", 15)
    selected = (rows >> _LANE // 16 & banks >> _COLUMN // 4 & 1).astype(bool)[:wave_size]
    zero_if_missing = statement.flag("bound_ctrl") or is_dpp8
    reads_inactive = statement.flag("fi")

    def present(file: Registers) -> Array:
        exists: Array = origin != _NONE
        return exists if file.lanes is None or reads_inactive else exists & file.lanes[:, origin]

    def enable(file: Registers) -> Array:
        lanes: Array = selected if zero_if_missing else selected & present(file)
        return lanes if file.lanes is None else lanes & file.lanes

    return with_raw(source, lambda file: source.raw(file)[:, origin] * present(file)), enable
