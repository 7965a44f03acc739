"""The format of the opcode tables. A family is opcodes with the same effects, and has rows such as

    cdna3 cdna4 rdna4 | V2 x | v_cvt_pk_f32_{fp8,bf8}

The first column names the opcode sets that have them (`Arch.opcode_sets`). For a matrix instruction each
comes with its passes, as in `cdna3=4`. The second has a word for each operand, and the third has names.
A line without `|` goes on with more names.

An operand is a letter and a width in registers: `v4`, `v4/8` for either width, or `v` for one register.
A capital is written, `&` before it means read as well, and `?` after it that it may be left out.

    v  VGPR      d  VGPR or AGPR          x  VGPR, scalar or constant    m  lane mask or constant
    a  AGPR      z  the same, or constant c  scalar or constant          i  constant
    s  scalar                                                            l  label
"""

import re
from itertools import product
from typing import NamedTuple


class OpcodeFamily(NamedTuple):
    traits: int
    rows: str
    reads: str = ""  # special registers that no operand names
    writes: str = ""


class Opcode(NamedTuple):
    name: str
    family: OpcodeFamily
    forms: tuple[str, ...]  # the operands of each row that names it
    sets: dict[str, int]  # that have it, each with its passes or 0


def expand(patterns: str) -> list[str]:
    """List the names that words with braces stand for, as in a shell."""
    return [
        "".join(parts)
        for pattern in patterns.split()
        for parts in product(*(choices.split(",") for choices in re.split("[{}]", pattern)))
    ]


def read_families(*families: OpcodeFamily) -> dict[str, Opcode]:
    table: dict[str, Opcode] = {}
    for family in families:
        for row in re.split(r"\n(?=.*\|)", family.rows.strip()):
            where, form, names = (column.strip() for column in row.split("|"))
            sets = {name: int(passes or 0) for name, passes in re.findall(r"([\w.]+)=?(\d*)", where)}
            for name in expand(names):
                known = table.get(name) or Opcode(name, family, (), {})
                assert known.family is family, f"{name} is in two families"
                table[name] = Opcode(name, family, (*known.forms, form), known.sets | sets)
    return table
