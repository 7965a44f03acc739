"""A file of any of our formats, told apart by its content. A log, however long, is never held whole."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.keys import Shape
from subtile.spec.values import BadValue, Dimensions
from subtile.tune import tables
from subtile.tune.tables import Record, TableReader, Unserved
from subtile.tune.workload import aiter, blas, tunableop
from subtile.tune.workload.calls import FileFormat, GemmCall, Workload
from subtile.tune.workload.model_config import ModelOptions, read_config

PLAIN = "a list of sizes"
_SIZE = Dimensions("MxNxK", SIZE_LIMIT - 1)
_MOST_PROBLEMS = 100_000
_FORMATS = (
    "one MxNxK to a line, a table with columns M, N and K, a log of hipBLASLt's or rocBLAS's, "
    "a table of TunableOp's or AITER's, or a config.json"
)


def parse_size(text: str, place: str = "") -> Shape:
    try:
        m, n, k = _SIZE.parse(text)
    except BadValue as error:
        hint = f"; did you mean {error.nearest}?" if error.nearest else ""
        raise SubtileError(f"{place}bad size: {error.rule}{hint}") from None
    return m, n, k


def read_workload(path: Path, element: str | None, model: ModelOptions) -> Workload:
    """Read a file's calls. `element` is the inputs' type if it has none, and replaces a model's own."""
    with tables.open_text(path) as text:
        fault = None
        if tables.starts_as_json(text):  # as a server's log may too
            try:
                config = json.loads(text.read(tables.MEBIBYTES << 20))
            except (ValueError, RecursionError) as error:
                fault = SubtileError(f"{path} is not valid JSON: {error}")
            else:
                if "function" not in config:
                    return read_config(config, str(path), element, model)
        workload = _RowReader(path, element).read(tables.lines(text))
        if fault and not workload.formats:
            raise fault
        return workload if workload.formats else _read_plain(tables.lines(text), path)


class _RowReader:
    def __init__(self, path: Path, element: str | None) -> None:
        self._path, self._workload = path, Workload()
        gemms: Callable[..., list[GemmCall]] = partial(aiter.gemm_calls, file_name=path.name, element=element)
        self._formats = {
            **dict.fromkeys(blas.SCHEMAS, FileFormat("a table with BLAS's transposes and sizes", blas.calls)),
            aiter.EXPERTS: FileFormat("AITER's table of MoE layers", aiter.expert_calls),
            aiter.GEMMS: FileFormat("a table like AITER's, whose M and N trade places", gemms),
        }
        self._table = TableReader(list(self._formats))
        self._tunableop_target: str | None = None
        self._logged = lru_cache(maxsize=1 << 14)(self._read_logged)  # a log repeats few lines very often

    def read(self, lines: Iterator[tuple[int, str]]) -> Workload:
        workload = self._workload
        for number, line in lines:
            try:
                found = self._logged(line) or self._read_row(line)
                calls, count = found or ([], 0)
                for call in calls:
                    workload.add(call, f"{self._path}:{number}", count)
                workload.other_lines += not found
            except Unserved as why:
                workload.refuse(str(why), f"{self._path}:{number}")
            _check_size(workload, self._path)
        return workload

    def _read_logged(self, line: str) -> tuple[list[GemmCall], int] | None:
        found = blas.logged(line)
        return found and self._calls(FileFormat(found[0], blas.calls), found[1])

    def _read_row(self, line: str) -> tuple[list[GemmCall], int] | None:
        if row := tunableop.logged(line):
            if row.get("validator") == "gcn_arch_name":
                self._tunableop_target = processor_of(row.get("value", ""))
            calls = partial(tunableop.calls, target=self._tunableop_target)
            return self._calls(FileFormat("TunableOp's table", calls if "operator" in row else _none), row)
        if self._table.take_header(line) and self._table.schema:
            self._workload.formats.add(self._formats[self._table.schema].name)
            return [], 0
        row = self._table.record(line)
        return self._calls(self._formats[row.schema], row) if row else None

    def _calls(self, kind: FileFormat, record: Record) -> tuple[list[GemmCall], int]:
        """Give a record's GEMMs, and how often the program made them, or 0 if the file does not say."""
        self._workload.formats.add(kind.name)
        calls, count = kind.calls(record), 0
        record.check()
        self._workload.unknown_columns.update(record.unknown)
        with suppress(Unserved):
            count = record.count("call_count", 0)
        return calls, count


def _none(_: Record) -> list[GemmCall]:
    return []


def _read_plain(lines: Iterator[tuple[int, str]], path: Path) -> Workload:
    workload = Workload({PLAIN})
    for number, line in lines:
        text = line.partition("#")[0].strip().strip('",;')  # as a spreadsheet saves one column
        try:
            workload.add(GemmCall(parse_size(text, f"{path}:{number}: ")), f"{path}:{number}")
        except SubtileError as error:
            hint = "" if workload.calls else f"\nA file of sizes is {_FORMATS}."
            raise SubtileError(f"{error}{hint}") from None
        _check_size(workload, path)
    return workload


def _check_size(workload: Workload, path: Path) -> None:
    if len(workload.calls) + len(workload.unserved) + len(workload.unknown_columns) > _MOST_PROBLEMS:
        raise SubtileError(f"{path} has more than {_MOST_PROBLEMS:,} different problems")
