"""Measured times, each with the kernel that the speed model is asked about."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.base.user_files import read_text_at_most
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.operations.scales import BLOCK
from subtile.contract.problem_type import LAYOUTS
from subtile.contract.schedules import TileSchedule, schedule_of
from subtile.contract.solution import Solution
from subtile.contract.speed import Terms, terms_of
from subtile.contract.unit import Sizes
from subtile.geometry import Infeasible, plan
from subtile.index import Index
from subtile.runtime.timings import Timing
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS, TARGETS

COLUMNS = ("target", "a", "d", "layout", "m", "n", "k", "tile", "microseconds")
_WAVES = ((2, 2), (4, 1), (1, 4), (2, 1), (1, 2), (1, 1), (4, 2), (2, 4))
_USUAL_DEPTH = 1024  # bits
_LONGEST_SIDE = 4096


class Sample(NamedTuple):
    target: str
    compute_units: int
    schedule: TileSchedule
    terms: Terms
    sizes: Sizes
    microseconds: float


class _Foreign(TileSchedule):
    """Other libraries add the parts of a split K within one launch, mostly with atomics."""

    adds_parts = adds_in_memory = True


_FOREIGN = _Foreign()


def timed(timings: Iterable[Timing], open_index: Callable[[str], Index]) -> Iterator[Sample]:
    """From `subtile bench`. `open_index` gives the library of a target."""
    index_of = cache(open_index)
    find = cache(lambda target, name: index_of(target).find(name))
    for target, name, m, n, k, batch, microseconds, units in timings:
        if (entry := find(target, name)) is None:
            raise SubtileError(f"the timings name {name}, which is not in the library; rerun `subtile bench`")
        sizes = Sizes(m, n, k, batch)
        if 0 < microseconds < inf and 0 < min(sizes[:4]) <= max(sizes) < SIZE_LIMIT:
            schedule, units = schedule_of(entry.info.solution), units or TARGETS[target].compute_units
            yield Sample(target, units, schedule, terms_of(entry.info), sizes, microseconds)


def tabulated(path: Path) -> tuple[list[Sample], Counter[str]]:
    """From a table of anyone's kernels. Also gives why rows were left out, and how many."""
    text = read_text_at_most(path, 128).lstrip()
    rows = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    samples, skipped = [], Counter[str]()
    try:
        names = [name.strip().lower() for name in next(rows, [])]
        if missing := [name for name in COLUMNS if name not in names]:
            raise SubtileError(
                f"{path} is neither a file from `subtile bench` nor a table of times: "
                f"it has no column `{missing[0]}`"
            )
        for cells in (cells for cells in rows if "".join(cells).strip()):
            row = dict.fromkeys(names, "") | dict(
                zip(names, (x.strip().lower() for x in cells), strict=False)
            )
            sample = _sample(row)
            if isinstance(sample, str):
                skipped[sample] += 1
            else:
                samples.append(sample)
    except (ValueError, csv.Error) as error:
        raise SubtileError(f"{path}:{rows.line_num}: {error}") from None
    return samples, skipped


def _sample(row: Mapping[str, str]) -> Sample | str:
    """Or why there is none. Our own kernel with the row's tile stands in for the one that was timed."""
    target, a, b, layout = (
        processor_of(row["target"]),
        row["a"],
        row.get("b") or row["a"],
        row["layout"].upper(),
    )
    sizes = Sizes(_count(row, "m"), _count(row, "n"), _count(row, "k"), _count(row, "batch", 1))
    parts, microseconds = _count(row, "split_k", 1), _time(row["microseconds"])
    if target not in TARGETS:
        return "another GPU"
    if not ({a, b} <= ELEMENTS.keys() and row["d"] in OUTPUT_ELEMENTS and layout in LAYOUTS):
        return "a type or layout that we lack"
    if not row["tile"]:
        return "no tile"
    scale = BLOCK if row.get("scale", "").startswith(BLOCK) else "none"
    terms = _stand_in(target, a, b, row["d"], layout, row["tile"], scale)
    if terms is None:
        return "a tile that we cannot make"
    units = _count(row, "cu_count", TARGETS[target].compute_units)
    terms = terms._replace(parts=parts, workspace_per_tile=parts * 4 * terms.tile_m * terms.tile_n)
    return Sample(target, units, _FOREIGN, terms, sizes, microseconds)


@cache
def _stand_in(target: str, a: str, b: str, d: str, layout: str, tile: str, scale: str) -> Terms | None:
    """The fastest of ours with the tile, which is made shallower until its loads overlap its multiplies."""
    sides = [int(side) if side.isdecimal() else 0 for side in tile.split("x")]
    if len(sides) not in (2, 3) or not 0 < min(sides) <= max(sides) <= _LONGEST_SIDE:
        raise ValueError(f"`tile` needs MxN or MxNxK, not {tile[:40]!a}")
    m, n, k = (*sides, _USUAL_DEPTH // ELEMENTS[a].bits)[:3]
    best = None
    for depth in filter(None, (k, k // 2, k // 4)):
        found = []
        for waves in _WAVES:
            with suppress(Infeasible):
                solution = Solution.of(target, a, b, d, layout, (m, n, depth), waves, scale=scale)
                found.append(terms_of(plan(solution).info))
        best = min(found, key=lambda terms: terms.alone, default=best)
        if best and best.ahead >= 1:
            break
    return best


def _count(row: Mapping[str, str], name: str, default: int | None = None) -> int:
    text = row.get(name, "")
    if not text and default:
        return default
    if not (text.isdecimal() and len(text) < 12 and 0 < int(text) < SIZE_LIMIT):
        raise ValueError(f"`{name}` needs a whole number above 0, not {text[:40]!a}")
    return int(text)


def _time(text: str) -> float:
    with suppress(ValueError):
        if 0 < (time := float(text.replace(",", "."))) < inf:
            return time
    raise ValueError(f"`microseconds` needs a time above 0, not {text[:40]!a}")
