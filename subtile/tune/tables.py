"""The one reader of tables and logs, as programs write them and as people and spreadsheets save them.

A row, a command line and a line of YAML all become a `Record`, whose `Schema` says which names are known.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from subtile.base.user_files import read_at_most
from subtile.contract.kernel import SIZE_LIMIT

MEBIBYTES = 128  # of what is read whole, such as a pipe, which may have no end
_LONGEST_LINE = 1 << 16
_DELIMITERS = " ,;\t|"  # a space counts only where there is no other
_NOISE = re.compile(r"\x1b\[[0-9;]*m|[\0\x1a\ufeff\n]")  # a terminal's colours, and what joining files leaves
# Blank lines, rules, Excel's `sep=` and comments, but not a cell such as `#N/A` or `#`.
_SKIPPED = re.compile(r'[\s,;|":-]*$|"?sep=|[\s"]*#(?![A-Z/0#]*[!?]?[,;\t])')
_JSON_START = re.compile(r"(\s*(```|//).*\n)*\s*\{")  # a fence or comment is then named as the mistake
_NUMBERS = {  # by decimal mark: whole part, fraction and exponent
    mark: re.compile(
        rf"\+?([0-9]{{1,19}}|[1-9][0-9]{{0,2}}(?:[{other}'\u2019_\s][0-9]{{3}}){{1,5}})"
        rf"(?:[{mark}]([0-9]{{0,30}}))?(e[-+]?[0-9]{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


class Unserved(Exception):
    """A row of a known format that we cannot use. Rows with the same message are reported together."""


class Schema:
    """The columns of a format. Case, spaces and punctuation are no part of a name."""

    def __init__(self, required: str, optional: str, ignored: str, aliases: Mapping[str, str]) -> None:
        """Take lists of names between spaces. The `ignored` ones cannot change the problem."""
        self.required = required.split()
        names = {name.lower(): name for name in f"{ignored} {optional} {required}".split()}
        names |= {alias.lower(): name for name, others in aliases.items() for alias in others.split()}
        self._names = {_bare(spelling): name for spelling, name in names.items()} | names

    def name_of(self, spelling: str) -> str | None:
        """Look a column up. An exact spelling comes first, which tells `dtype` from `d_type`."""
        return self._names.get(spelling.lower()) or self._names.get(_bare(spelling))

    def missing_from(self, header: Iterable[str]) -> list[str]:
        names = set(map(self.name_of, header))
        return [name for name in self.required if name not in names]


class Record(dict[str, str]):
    """The cells that are not empty, in lower case, by the schema's names."""

    def __init__(self, schema: Schema, pairs: Iterable[tuple[str, str]], delimiter: str = ",") -> None:
        self.schema, self.delimiter = schema, delimiter
        self.unknown: list[str] = []  # as the file spells them
        self.repeated: list[str] = []  # names that have two values
        for spelling, text in pairs:
            if text and (name := schema.name_of(spelling)):
                if self.setdefault(name, text.lower()) != text.lower():
                    self.repeated.append(name)
            elif text and _bare(spelling) not in ("", "unnamed0"):  # pandas' index
                self.unknown.append(spelling)

    def count(self, name: str, default: int | None = None, least: int = 1) -> int:
        if name not in self and default is not None:
            return default
        text = self.get(name, "")
        found = [int(x) for x in (number(text, mark) for mark in ".,") if x is not None and x == int(x)]
        if not found:
            raise Unserved(f"its `{name}` is not a whole number")
        if found[0] != found[-1] and self.delimiter == ";":
            raise Unserved(f"its `{name}`, {text}, could be {min(found)} or {max(found)}: write only digits")
        if not least <= found[0] < SIZE_LIMIT:
            raise Unserved(f"its `{name}` is not from {least} to {SIZE_LIMIT - 1}")
        return found[0]

    def is_set(self, name: str) -> bool:
        text = self.get(name, "0")
        if text in ("0", "0.0", "false", "no", "n", "none", "off"):
            return False
        if text in ("1", "1.0", "true", "yes", "y", "on"):
            return True
        raise Unserved(f"its `{name}` is neither true nor false")

    def check(self) -> None:
        """Refuse a record in which one name has two values."""
        if self.repeated:
            raise Unserved(f"it has two values for `{self.repeated[0]}`")


class TableReader:
    """A reader of the rows under a header, among other lines. A later header starts a new table."""

    def __init__(self, schemas: Sequence[Schema]) -> None:
        self._schemas, self._delimiter = schemas, ","
        self._header: list[str] = []
        self.schema: Schema | None = None  # the first that the latest header fits

    def take_header(self, line: str) -> bool:
        header = cells(line, delimiter := delimiter_of(line))
        schema = next((each for each in self._schemas if not each.missing_from(header)), None)
        if schema:
            self.schema, self._header, self._delimiter = schema, header, delimiter
        return bool(schema)

    def record(self, line: str) -> Record | None:
        """Read a row. Any other line gives None."""
        if not self.schema:
            return None
        values = cells(line, self._delimiter)
        record = Record(self.schema, zip(self._header, values, strict=False), self._delimiter)
        if len(values) < 3 or not any(record.get(name, "")[:1].isdigit() for name in self.schema.required):
            return None
        if any(values[len(self._header) :]):
            raise Unserved("it has more cells than the header")
        return record


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file or a pipe, to be read twice. A byte that is not text spoils only its own line."""
    with path.open("rb") if path.is_file() else io.BytesIO(read_at_most(path, MEBIBYTES)) as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        yield io.TextIOWrapper(file, encoding, errors="replace")


def starts_as_json(text: TextIO) -> bool:
    start = text.read(_LONGEST_LINE)
    text.seek(0)
    return bool(_JSON_START.match(start))


def lines(text: TextIO) -> Iterator[tuple[int, str]]:
    """Number the lines that are not blank or comments. As in a shell, a backslash joins the next line."""
    text.seek(0)
    number, joined, first = 1, "", 1
    while piece := text.readline(_LONGEST_LINE):
        # Spaces and digits become ASCII's. Tabs stay, since one may end an empty cell.
        line = joined + unicodedata.normalize("NFKC", _NOISE.sub("", piece)).strip(" ")
        number += piece.endswith("\n")
        if line.endswith("\\") and len(line) < _LONGEST_LINE:
            joined = f"{line[:-1]} "
            continue
        if not _SKIPPED.match(line):
            yield first, line
        joined, first = "", number
    if joined:
        yield first, joined


def delimiter_of(line: str) -> str:
    return max(_DELIMITERS, key=lambda each: 0 if each == " " else line.count(each))


def cells(line: str, delimiter: str | None = None) -> list[str]:
    row = next(csv.reader([line], delimiter=delimiter or delimiter_of(line), skipinitialspace=True))
    return [cell.strip() for cell in row]


def number(text: str, decimal_mark: str) -> Decimal | None:
    """Read a number whose thousands may be set apart by the other mark, a space or an apostrophe."""
    if not (found := _NUMBERS[decimal_mark].fullmatch(text)):
        return None
    return Decimal(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}{found[3] or ''}")


def decimal_mark(records: Sequence[Record], name: str) -> str | None:
    """Find the mark that a column's numbers have, or None if both fit and give different values."""
    texts = [record.get(name, "") for record in records]
    if not any("," in text for text in texts) and all(record.delimiter != ";" for record in records):
        return "."
    points, commas = ([number(text, mark) for text in texts] for mark in ".,")
    if points.count(None) == commas.count(None) and points != commas:
        return None
    return "." if points.count(None) <= commas.count(None) else ","


@lru_cache(maxsize=1 << 12)
def _bare(name: str) -> str:
    """Reduce a name to its letters and digits. hipblaslt-bench puts `[0]:` before a header."""
    return re.sub(r"^\[\d+\]|[\W_]", "", name.casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))
