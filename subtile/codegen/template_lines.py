"""Parses the lines that templates spell out, each once."""

import re
from functools import cache

from subtile.base import memo
from subtile.isa import IsaError, Item, Register, op
from subtile.isa.parser import Parser
from subtile.isa.registers import lds_filled, lds_read, register

# Nearly all lines are plain accesses of memory, which this reads much faster than the parser does.
_OPERAND = r"(?:[vsa]\d{1,3}|[vsa]\[\d{1,3}:\d{1,3}\]|0)"
_PLAIN_ACCESS = re.compile(
    rf" *(ds_read_\w+|ds_write_b\d+|buffer_(?:load|store)_\w+|v_perm_b32) ({_OPERAND}(?:, {_OPERAND})+)"
    r"( offen)?(?: offset:0| (offset:[1-9]\d{0,4}))?( +lds)? *(?:// (\S.*\S))?",
    re.ASCII,
)


def parse_lines(lds_buffer: int | None, text: str) -> list[Item]:
    """Parse text whose lines stand alone. LDS accesses touch `lds_buffer`, unless they name another."""
    return [item for line in text.split("\n") if line for item in _parse_line(lds_buffer, line)]


@memo.per_line
def _parse_line(lds_buffer: int | None, line: str) -> list[Item]:
    if plain := _PLAIN_ACCESS.fullmatch(line):
        try:
            return [_plain_access(lds_buffer, *plain.groups(""))]
        except IsaError:
            pass  # the parser's message says which line
    return Parser(lds_buffer=lds_buffer).parse(line)


def _plain_access(
    lds_buffer: int | None, mnemonic: str, operands: str, offen: str, offset: str, to_lds: str, note: str
) -> Item:
    token = 0
    if lds_buffer is not None and (to_lds or mnemonic.startswith("ds_")):
        token = lds_read(lds_buffer) if mnemonic.startswith("ds_read") else lds_filled(lds_buffer)
    mods = " ".join(f"{offen} {offset} {to_lds}".split())
    return op[mnemonic](*map(_operand, operands.split(", ")), mods=mods, note=note, lds=token)


@cache
def _operand(text: str) -> Register | int:
    if text == "0":
        return 0
    first, *last = map(int, re.findall(r"\d+", text))
    return register(text[0], first, last[0] - first + 1 if last else 1)
