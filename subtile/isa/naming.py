"""Prints finished code for people, with names in place of register numbers.

    .set sums, 16                                        // v[16:31]
      v_add_f32 v[sums+4], v[sums+4], v1

The assembler gives the same bytes for it as for the code with numbers.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from subtile.isa.instruction import NOTE_COLUMN
from subtile.isa.registers import IsaError, Register, register
from subtile.target.arch import BANK

_REGISTER = re.compile(r"(?<![\w.$])([vas])(?:(\d+)|\[(\d+)(-\d+|)(?::(\d+)\4)?\])(?![\w$])")
_SYMBOL = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class RegisterName(NamedTuple):
    """A name holds from its place on, until a later place names any of its registers or reuses the name."""

    name: str
    register: Register
    since: str | int = 0  # a label's name, a heading's title, or a line's number from 0
    meaning: str = ""  # for the legend


def with_register_names(code: str, names: Iterable[RegisterName]) -> str:
    """Give each operand the narrowest name that covers it. Names of a missing place are unused."""
    lines = code.split("\n")
    rows = {_place(line): row for row, line in reversed(list(enumerate(lines)))}
    starting = defaultdict[int | None, list[RegisterName]](list)
    for entry in names:
        if not _SYMBOL.fullmatch(entry.name):
            raise IsaError(f"`{entry.name}` cannot name {entry.register}: use letters, digits and `_`")
        starting[entry.since if isinstance(entry.since, int) else rows.get(entry.since)].append(entry)
    holding: list[RegisterName] = []
    printed = []
    for row, line in enumerate(lines):
        legend = []
        if new := starting.get(row):
            holding, legend = _replace(holding, new), list(map(_definition, new))
        printed += [line, *legend] if _place(line) else [*legend, _renamed(line, holding)]
    return "\n".join(printed)


def with_banks(line: str) -> str:
    """Subtract from each VGPR above 255 the first of its bank, as in `v[300-256]`."""

    def in_bank(match: re.Match[str]) -> str:
        first, last = _ends(match)
        ends = (f"{each}-{first - first % BANK}" for each in dict.fromkeys((first, last)))
        return f"v[{':'.join(ends)}]" if first >= BANK else match[0]

    code, slashes, note = line.partition("//")
    return _REGISTER.sub(in_bank, code) + slashes + note


def _ends(match: re.Match[str]) -> tuple[int, int]:
    return int(match[2] or match[3]), int(match[2] or match[5] or match[3])


def _place(line: str) -> str | None:
    match = re.fullmatch(r"\.L(\S+):|// ---- (.+)", line)
    return match and (match[1] or match[2])


def _replace(holding: list[RegisterName], new: list[RegisterName]) -> list[RegisterName]:
    registers: dict[str, Register] = {}
    for entry in new:
        if registers.setdefault(entry.name, entry.register) is not entry.register:
            raise IsaError(f"`{entry.name}` names both {registers[entry.name]} and {entry.register}")
    kept = [
        old
        for old in holding
        if old.name not in registers and not any(old.register.mask & each.mask for each in registers.values())
    ]
    return sorted(kept + new, key=lambda entry: entry.register.count)


def _definition(entry: RegisterName) -> str:
    note = " ".join(f"{entry.register} {entry.meaning}".split())
    return f"{f'.set {entry.name}, {entry.register.index}':<{NOTE_COLUMN}} // {note}"


def _renamed(line: str, names: list[RegisterName]) -> str:
    """Rename a line's registers, and a wait's comment. In other comments `a0` may mean anything."""
    code, _, note = line.partition("//")
    if not code.strip():
        return line
    code = _REGISTER.sub(lambda match: _operand(match, names), code.rstrip())
    if note.startswith(" for "):
        note = _REGISTER.sub(lambda match: _operand(match, names), note)
    return f"{code:<{NOTE_COLUMN}} //{note}" if note else code


def _operand(match: re.Match[str], names: list[RegisterName]) -> str:
    first, last = _ends(match)
    mask = register(match[1], first, last - first + 1).mask
    entry = next((each for each in names if not mask & ~each.register.mask), None)
    if entry is None and "op_sel_hi" in match.string:  # it may take only the first of a pair
        entry = next((each for each in names if each.register.mask & mask & -mask), None)
    if entry is None:
        return match[0]
    offsets = dict.fromkeys((first - entry.register.index, last - entry.register.index))
    ends = (f"{entry.name}+{each}" if each else entry.name for each in offsets)
    return f"{match[1]}[{':'.join(end + (match[4] or '') for end in ends)}]"
