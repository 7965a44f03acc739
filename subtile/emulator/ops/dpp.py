"""DPP: an instruction's first source comes from another lane."""

import struct
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.records import Table, table_of
from subtile.emulator.syntax import Statement

_NONE = -1
_TABLE = struct.Struct("<64bQII")

# The lane that a lane reads, given the control's number.
_CONTROLS: dict[str, Callable[[int, int], int]] = {
    "row_shl": lambda lane, n: lane + n if lane % 16 + n < 16 else _NONE,
    "row_shr": lambda lane, n: lane - n if n <= lane % 16 else _NONE,
    "row_ror": lambda lane, n: lane & 48 | (lane - n) % 16,
    "wave_shl": lambda lane, n: lane + 1 if lane < 63 else _NONE,
    "wave_shr": lambda lane, n: lane - 1,
    "wave_rol": lambda lane, n: (lane + 1) % 64,
    "wave_ror": lambda lane, n: (lane - 1) % 64,
    "row_mirror": lambda lane, n: lane ^ 15,
    "row_half_mirror": lambda lane, n: lane ^ 7,
    "row_bcast": lambda lane, n: (lane & (48 if n == 15 else 32)) - 1,
    "row_newbcast": lambda lane, n: lane & 48 | n,
    "row_share": lambda lane, n: lane & 48 | n,
    "row_xmask": lambda lane, n: lane ^ n,
}


def _origins(statement: Statement) -> list[int]:
    for name, group in (("quad_perm", 4), ("dpp8", 8)):
        if name in statement.modifiers:
            chosen = statement.numbers(name)
            return [lane - lane % group + chosen[lane % group] for lane in range(64)]
    for name, control in _CONTROLS.items():
        if name in statement.modifiers:
            number = int(statement.word(name) or 0)
            return [control(lane, number) for lane in range(64)]
    raise Unmodelled("this DPP control")


def table(statement: Statement) -> Table:
    """Pack the `Dpp` of core/vector.c."""
    is_dpp8, origins = "dpp8" in statement.modifiers, _origins(statement)
    rows, banks = statement.number("row_mask", 15), statement.number("bank_mask", 15)
    selected = sum((rows >> lane // 16 & banks >> lane % 16 // 4 & 1) << lane for lane in range(64))
    return table_of(
        _TABLE.pack(*origins, selected, statement.flag("bound_ctrl") or is_dpp8, statement.flag("fi"))
    )
