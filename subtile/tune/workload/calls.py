"""One GEMM as a file describes it, and all those of one file."""

import csv
from dataclasses import dataclass, field
from typing import NamedTuple

from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.keys import Shape
from subtile.contract.problem_type import STATED_KEYS
from subtile.contract.solution import DEFAULTS

NATIVE_FP8, NATIVE_BF8 = "native fp8", "native bf8"  # FNUZ or OCP, whichever the target has
TORCH_TYPES = {
    **dict.fromkeys(("float", "float32"), "f32"),
    **dict.fromkeys(("half", "float16"), "f16"),
    **dict.fromkeys(("double", "float64"), "f64"),
    "bfloat16": "bf16",
    "tf32": "xf32",
    "int8": "i8",
    "int32": "i32",
    "float8_e4m3fn": "fp8",
    "float8_e5m2": "bf8",
    "float8_e4m3fnuz": "fp8_fnuz",
    "float8_e5m2fnuz": "bf8_fnuz",
}


class Unserved(Exception):
    """A row of a known format that we cannot tune for. Rows with the same message are reported together."""


class Call(NamedTuple):
    size: Shape  # column-major, as the kernel has it
    keys: tuple[tuple[str, str | bool], ...] = ()  # the spec keys that the file states
    batch: int = 1
    leading: tuple[int, int, int] | None = None  # of A, B, and C or D
    target: str | None = None
    compute_units: int | None = None


@dataclass
class Tally:
    place: str  # of the first
    rows: int = 0
    calls: int = 0  # that the program made, if the file counts them


@dataclass
class Workload:
    formats: set[str] = field(default_factory=set)  # as the user is told
    calls: dict[Call, Tally] = field(default_factory=dict)
    unserved: dict[str, Tally] = field(default_factory=dict)  # by reason
    other_lines: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, call: Call, place: str, calls: int = 0) -> None:
        tally = self.calls.setdefault(call, Tally(place))
        tally.rows, tally.calls = tally.rows + 1, tally.calls + calls

    def refuse(self, reason: str, place: str, rows: int = 1) -> None:
        self.unserved.setdefault(reason, Tally(place)).rows += rows


class Row(NamedTuple):
    """What a format makes of a line that is its own."""

    call: Call | None  # None for a header
    calls: int = 0


def stated(**keys: str | bool | None) -> tuple[tuple[str, str | bool], ...]:
    """A plain GEMM, but for these keys. One that is None is left open."""
    plain = {key: DEFAULTS[key] for key in STATED_KEYS if key in DEFAULTS}
    return tuple(sorted((key, value) for key, value in (plain | keys).items() if value is not None))


def count(text: object, what: str, least: int = 1) -> int:
    digits = str(text).strip().removesuffix(".0")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
        raise Unserved(f"its {what} is not a whole number")
    if not least <= int(digits) < SIZE_LIMIT:
        raise Unserved(f"its {what} is not from {least} to {SIZE_LIMIT - 1}")
    return int(digits)


def torch_type(text: str) -> str:
    name = text.strip().lower().removeprefix("torch.")
    if name not in TORCH_TYPES:
        raise Unserved(f"we have no type {text[:40]!a}")
    return TORCH_TYPES[name]


def is_set(text: str | None) -> bool:
    return text is not None and text.strip().lower() not in ("0", "false", "none", "no")


def cells(line: str) -> list[str]:
    """Of a row, as a program or any spreadsheet separates them."""
    delimiter = max(",;\t", key=line.count)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
