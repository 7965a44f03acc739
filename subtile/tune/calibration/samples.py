"""Measured times, each with the kernel that the speed model is asked about."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple, TextIO

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.operations.scales import BLOCK, SCALES
from subtile.contract.problem_type import LAYOUTS
from subtile.contract.schedules import TileSchedule, schedule_of
from subtile.contract.solution import Solution
from subtile.contract.speed_terms import Terms, terms_of
from subtile.contract.unit import Sizes
from subtile.geometry import Infeasible, plan
from subtile.index import Index
from subtile.runtime.timings import Timing, parse_timings
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS, TARGETS
from subtile.target.timing import SIMDS
from subtile.tune import tables
from subtile.tune.tables import Record, Schema, TableReader, Unserved
from subtile.tune.type_names import element_named, element_on

_TIMES = Schema(
    "target a d layout m n k tile microseconds",
    "b batch split_k cu_count scale",
    "source backend",
    {
        "target": "gfx arch gpu",
        "microseconds": "us time_us",
        "batch": "batch_count",
        "cu_count": "cu_num cus compute_units",
        **{name: f"{name}_type" for name in "abd"},
    },
)
_WAVES = ((2, 2), (4, 1), (1, 4), (2, 1), (1, 2), (1, 1), (4, 2), (2, 4))
_USUAL_DEPTH = 1024  # bits
_LONGEST_SIDE = 4096
_MOST_ROWS = 500_000


class Stated(NamedTuple):
    """What a table says of a kernel."""

    target: str
    a: str
    b: str
    d: str
    layout: str
    tile: str
    scale: str


class Sample(NamedTuple):
    target: str
    compute_units: int
    schedule: TileSchedule
    terms: Terms
    sizes: Sizes
    microseconds: float
    stated: Stated | None = None


@dataclass
class SampleFile:
    samples: list[Sample] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # rows, by what they have
    unknown_columns: set[str] = field(default_factory=set)

    def add(self, sample: Sample | str, row: str) -> None:
        if isinstance(sample, str):
            self.left_out.setdefault(sample, []).append(row)
        else:
            self.samples.append(sample)


class _Foreign(TileSchedule):
    """Other libraries add the parts of a split K within one launch, mostly with atomics."""

    adds_parts = adds_in_memory = True


FOREIGN = _Foreign()


def read_samples(path: Path, open_index: Callable[[str], Index] | None = None) -> SampleFile:
    """Read a table of anyone's kernels, or a file of `subtile bench`, whose library `open_index` gives."""
    with tables.open_text(path) as text:
        if open_index and tables.starts_as_json(text):
            return _timed(parse_timings(text.read(tables.MEBIBYTES << 20), path), cache(open_index))
        return _tabulated(text, path)


def _timed(timings: Iterable[Timing], index_of: Callable[[str], Index]) -> SampleFile:
    found, find = SampleFile(), cache(lambda target, name: index_of(target).find(name))
    for target, name, m, n, k, batch, microseconds, units in timings:
        sizes = Sizes(m, n, k, batch)
        if (entry := find(target, name)) is None:
            found.add("a kernel that is not in the library", name)
        elif microseconds > 0 and 0 < min(sizes[:4]) <= max(sizes) < SIZE_LIMIT:
            schedule, units = schedule_of(entry.info.solution), units or TARGETS[target].compute_units
            found.add(Sample(target, units, schedule, terms_of(entry.info), sizes, microseconds), name)
        else:
            found.add("no time, or a size that no kernel runs", name)
    return found


def _tabulated(text: TextIO, path: Path) -> SampleFile:
    found, table, rows = SampleFile(), TableReader([_TIMES]), dict[int, Record]()
    number, missing = 0, _TIMES.required
    try:
        for number, line in tables.lines(text):
            if row := table.record(line):
                rows[number] = row
            elif not table.take_header(line) and table.schema:
                found.add("no sizes", f"line {number}")
            elif not rows:
                missing = min(missing, _TIMES.missing_from(tables.cells(line)), key=len)
            if number > _MOST_ROWS:
                raise Unserved(f"a table holds at most {_MOST_ROWS:,} lines")
        mark = tables.decimal_mark(list(rows.values()), "microseconds")
        for number, row in rows.items():
            row.check()
            found.add(_sample(row, _time(row, mark)), f"line {number}")
            found.unknown_columns.update(row.unknown)
    except Unserved as why:
        raise SubtileError(f"{path}:{number}: {why}") from None
    if missing:
        raise SubtileError(
            f"{path} is neither a file from `subtile bench` nor a table of times: "
            f"it has no column `{missing[0]}`"
        )
    return found


def _time(row: Record, mark: str | None) -> float:
    text = row.get("microseconds", "")
    readings = {time for each in mark or ".," if (time := tables.number(text, each))}
    if len(readings) > 1:
        low, high = (f"{float(each):g}" for each in sorted(readings))
        raise Unserved(
            f"its `microseconds`, {text}, could be {low} or {high}: "
            "use commas between cells, and only a decimal point within numbers"
        )
    if not readings or max(readings) > 1e12:
        raise Unserved(f"its `microseconds` is not a time above 0, written like the others: {text[:40]!a}")
    return float(readings.pop())


def _sample(row: Record, microseconds: float) -> Sample | str:
    """Make a sample, or say why not. Our kernel with the row's tile stands in for the timed one."""
    target, layout = processor_of(row.get("target", "")), row.get("layout", "").upper()
    sizes = Sizes(row.count("m"), row.count("n"), row.count("k"), row.count("batch", 1))
    parts = max(row.count("split_k", 1, least=0), 1)
    if target not in TARGETS:
        return "another GPU"
    try:
        a, b, d = (element_on(target, element_named(row.get(key) or row["a"])) for key in "abd")
    except (Unserved, KeyError):
        a = b = d = ""
    if "d" not in row or d not in OUTPUT_ELEMENTS or layout not in LAYOUTS:
        return "a type or layout that we lack"
    if "tile" not in row:
        return "no tile"
    scale = next((each for each in (BLOCK, *SCALES) if row.get("scale", "").startswith(each)), "none")
    if (terms := stand_in(stated := Stated(target, a, b, d, layout, row["tile"], scale))) is None:
        return "a tile that we cannot make"
    units = row.count("cu_count", TARGETS[target].compute_units)
    return Sample(target, units, FOREIGN, split_in(parts, terms), sizes, microseconds, stated)


def split_in(parts: int, terms: Terms) -> Terms:
    return terms._replace(parts=parts, workspace_per_tile=parts * 4 * terms.tile_m * terms.tile_n)


@cache
def stand_in(stated: Stated) -> Terms | None:
    """Find our fastest kernel with the tile, made shallower until its loads overlap its multiplies."""
    target, a, b, d, layout, tile, scale = stated
    sides = [int(x) if x.isdecimal() and len(x) < 9 else 0 for x in map(str.strip, tile.split("x"))]
    if len(sides) not in (2, 3) or not 0 < min(sides) <= max(sides) <= _LONGEST_SIDE:
        raise Unserved(f"its `tile` is not MxN or MxNxK: {tile[:40]!a}")
    m, n, k = (*sides, _USUAL_DEPTH // ELEMENTS[a].bits)[:3]
    best = None
    for depth in filter(None, (k, k // 2, k // 4)):
        found = []
        for waves in _WAVES:
            with suppress(Infeasible):
                solution = Solution.of(target, a, b, d, layout, (m, n, depth), waves, scale=scale)
                found.append(terms_of(plan(solution).info))
        best = min(found, key=lambda terms: (terms.waves < SIMDS, terms.alone), default=best)
        if best and best.ahead >= 1:
            break
    # Others' kernels take B's block scales transposed, which wastes no cache lines.
    return best._replace(fetched_b=best.stored_b) if best and scale == BLOCK else best
