"""A file of any of our formats, told apart by its content. A log, however long, is never held whole."""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most
from subtile.tune.files import parse_size
from subtile.tune.workload import hipblaslt, model_config
from subtile.tune.workload.aiter import Aiter
from subtile.tune.workload.calls import Call, Row, Unserved, Workload
from subtile.tune.workload.tunableop import TunableOp

PLAIN = "a list of sizes"
_MEBIBYTES = 64  # of what is read whole: a pipe, which may have no end, or a config
_LONGEST_LINE = 1 << 16
_MOST_PROBLEMS = 100_000
_FORMATS = (
    "one MxNxK to a line, a log of hipBLASLt's, a table of TunableOp's or AITER's GEMMs, or a config.json"
)


class Format(Protocol):
    name: str

    def read(self, line: str) -> Row | None:
        """None for a line that is not its own. Raises `Unserved` for one that we cannot tune for."""


def read_workload(
    path: Path,
    element: str | None = None,
    tokens: Sequence[int] = model_config.DEFAULT_TOKENS,
    ranks: int = 1,
) -> Workload:
    """`element` is the inputs' type if the file has none. `tokens` and `ranks` are for a config."""
    with path.open("rb") if path.is_file() else io.BytesIO(read_at_most(path, _MEBIBYTES)) as file:
        text = _decoded(file)
        if text.read(_LONGEST_LINE).lstrip().startswith("{"):
            text.seek(0)
            with suppress(ValueError, RecursionError):
                return model_config.read_config(
                    json.loads(text.read(_MEBIBYTES << 20)), str(path), tokens, ranks, element
                )
        text.seek(0)
        formats: list[Format] = [
            hipblaslt.BenchCommands(),
            hipblaslt.Profile(),
            TunableOp(),
            hipblaslt.Results(),
        ]
        workload = _read_rows(_lines(text), [*formats, Aiter(path.name, element)], path)
        if workload.formats:
            return workload
        text.seek(0)
        return _read_plain(_lines(text), path)


def _decoded(file: BinaryIO) -> io.TextIOWrapper:
    """Other programs write to the same log, so a byte that is not text spoils only its own line."""
    is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    file.seek(0)
    return io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", errors="replace")


def _lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers. As in a shell, a backslash joins the next."""
    number, joined, first = 1, "", 1
    while piece := text.readline(_LONGEST_LINE):
        line = joined + piece.strip()
        number += piece.endswith("\n")
        if line.endswith("\\") and len(line) < _LONGEST_LINE:
            joined = f"{line[:-1]} "
            continue
        if line.strip(",;\0"):
            yield first, line.replace("\0", "")
        joined, first = "", number
    if joined:
        yield first, joined


def _read_rows(lines: Iterator[tuple[int, str]], formats: list[Format], path: Path) -> Workload:
    workload = Workload()
    for number, line in lines:
        for each in () if line.startswith("#") else formats:
            try:
                if (row := each.read(line)) is None:
                    continue
                if row.call:
                    workload.add(row.call, f"{path}:{number}", row.calls)
            except Unserved as why:
                workload.refuse(str(why), f"{path}:{number}")
            workload.formats.add(each.name)
            break
        else:
            workload.other_lines += 1
        _check_size(workload, path)
    return workload


def _read_plain(lines: Iterator[tuple[int, str]], path: Path) -> Workload:
    workload = Workload({PLAIN})
    for number, line in lines:
        try:
            if text := line.partition("#")[0].strip():
                workload.add(Call(parse_size(text, f"{path}:{number}: ")), f"{path}:{number}")
        except SubtileError as error:
            raise SubtileError(
                f"{error}\nA file of sizes is {_FORMATS}." if not workload.calls else error
            ) from None
        _check_size(workload, path)
    return workload


def _check_size(workload: Workload, path: Path) -> None:
    if len(workload.calls) + len(workload.unserved) > _MOST_PROBLEMS:
        raise SubtileError(f"{path} has more than {_MOST_PROBLEMS:,} different problems")
