"""The solutions that serve one kind of problem, found column by column, and why the rest do not."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subtile.contract.kernel import sizes_preferred_on
from subtile.contract.keys import Shape, spell
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import DEFAULTS, changes_result
from subtile.contract.speed_constants import Calibration, constants_for
from subtile.contract.speed_terms import Terms, fused_by
from subtile.index import Entry, Index
from subtile.index.format import PREFER_FOR_UNITS, SCHEDULE, SPEED, TABLE_KEYS
from subtile.index.reader import IndexTable
from subtile.runtime.cost import SCHEDULE_NUMBERS, CostModel
from subtile.runtime.problem import Need, needs
from subtile.target import TARGETS

Rows = NDArray[np.intp]


class Refusal(NamedTuple):
    needs_met: int  # the nearest miss makes the most useful message
    message: str


class _Part(NamedTuple):
    table: IndexTable
    rows: Rows | None = None  # None is all of them, known without inflating the table

    def numbers(self) -> Rows:
        return np.arange(self.table.rows) if self.rows is None else self.rows

    def codes(self, name: str) -> tuple[list[Any], Rows]:
        values, codes = self.table.column(name)
        rows = self.numbers()
        if codes is None:
            return values, np.zeros_like(rows)
        return values, np.frombuffer(codes, "<u4")[rows].astype(np.intp)

    def mapped(self, name: str, function: Callable[[Any], Any], dtype: type) -> NDArray[Any]:
        values, codes = self.codes(name)
        return np.array([function(value) for value in values], dtype).take(codes, axis=0)

    def having(self, key: str, accepts: Callable[[Any], bool]) -> "_Part | None":
        if key in self.table.type:
            return self if accepts(self.table.type[key]) else None
        rows = self.numbers()[self.mapped(f"solution.{key}", accepts, bool)]
        return _Part(self.table, rows) if rows.size else None

    def values(self, key: str) -> set[str]:
        if key in self.table.type:
            return {self.table.type[key]}
        values, codes = self.codes(f"solution.{key}")
        return {spell(values[code]) for code in set(codes.tolist())}


def count_misfits(index: Index, kind: ProblemType) -> dict[Need, int]:
    """Count the solutions that each need rules out, without inflating tables of other types."""
    parts, counts = [_Part(table) for table in index.tables], {}
    for need in sorted(needs(kind), key=lambda need: need.key not in TABLE_KEYS):
        before, parts = parts, _having(parts, need.key, need.accepts)
        counts[need] = _count(before) - _count(parts)
    return counts


def _count(parts: list[_Part]) -> int:
    return sum(len(part.numbers()) for part in parts)


class Family:
    """The solutions of one problem type, numbered from 0. If there are none, `refusal` says why."""

    def __init__(
        self,
        index: Index,
        kind: ProblemType,
        name: str | None = None,
        compute_units: int | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        self._index, self._calibration, self._used = index, calibration, kind.epilogue
        self._gpu = TARGETS[index.target].with_compute_units(compute_units)
        self._entries: dict[int, Entry] = {}
        if name is None:
            self._parts = [_Part(table) for table in index.tables]
        else:
            rows = ((table, table.row_of(name)) for table in index.tables)
            self._parts = [_Part(table, np.array([row])) for table, row in rows if row is not None]

        candidates, wanted = self._parts, needs(kind)
        # Keys that whole tables share go first, so that the other tables are never inflated.
        for need in sorted(wanted, key=lambda need: need.key not in TABLE_KEYS):
            self._parts = _having(self._parts, need.key, need.accepts)
        if name is None:
            self._parts = _having(self._parts, "fragments", lambda fragments: not changes_result(fragments))
        self.refusal = None if self._parts else self._refusal(candidates, wanted, name)

    @property
    def size(self) -> int:
        return _count(self._parts)

    def entry(self, member: int) -> Entry:
        if member not in self._entries:
            position = member
            for part in self._parts:
                rows = part.numbers()
                if position < len(rows):
                    self._entries[member] = part.table.entry(int(rows[position]))
                    break
                position -= len(rows)
        return self._entries[member]

    @cached_property
    def members(self) -> dict[str, int]:
        names: list[str] = []
        for part in self._parts:
            names += map(part.table.names.__getitem__, part.numbers().tolist())
        return {name: member for member, name in enumerate(names)}

    @cached_property
    def preferred(self) -> dict[Shape, list[int]]:
        members: dict[Shape, list[int]] = defaultdict(list)
        first = 0
        for part in self._parts:
            for column in ("prefer_for", PREFER_FOR_UNITS):
                values, codes = part.codes(column)
                places = np.flatnonzero(part.mapped(column, bool, bool))
                for place, code in zip(places.tolist(), codes[places].tolist(), strict=True):
                    for size in sizes_preferred_on(self._gpu.compute_units, map(tuple, values[code])):
                        members[size].append(first + place)
            first += len(codes)
        return dict(members)

    @cached_property
    def model(self) -> CostModel:
        columns = [SPEED + name for name in Terms._fields]
        if not all(part.table.has_column(x) for part in self._parts for x in columns):  # an older release's
            infos = [part.table.entry(row).info for part in self._parts for row in part.numbers().tolist()]
            return CostModel.of(infos, self._gpu.compute_units, self._calibration, self._used)
        schedules = self._column(SCHEDULE, SCHEDULE_NUMBERS.__getitem__, np.intp)
        terms = np.array([self._column(name, float, np.float64) for name in columns])
        terms[Terms._fields.index("fused")] = fused_by(self._used)
        return CostModel(self._gpu, schedules, terms, constants_for(self._gpu.name, self._calibration))

    def _column(self, name: str, function: Callable[[Any], Any], dtype: type) -> NDArray[Any]:
        return np.concatenate([part.mapped(name, function, dtype) for part in self._parts])

    def _refusal(self, parts: list[_Part], wanted: list[Need], name: str | None) -> Refusal:
        for met, need in enumerate(wanted):
            kept = _having(parts, need.key, need.accepts)
            if not kept:
                have = ", ".join(sorted({value for part in parts for value in part.values(need.key)}))
                return Refusal(met, self._lacking(need, have or "none", wanted[:met], name))
            parts = kept
        message = "the only solutions that fit have an epilogue fragment; ask for one with `solution=`"
        return Refusal(len(wanted), message)

    def _lacking(self, need: Need, have: str, met: list[Need], name: str | None) -> str:
        if name is not None:
            return f"{name} has `{need.key}: {have}`, but the problem needs `{need.description}`"
        described = ", ".join(
            earlier.description for earlier in met if earlier.wanted != DEFAULTS.get(earlier.key)
        )
        among = f" with `{described}`" if met else ""
        return f"no {self._index.target} solution{among} has `{need.description}` (the library has: {have})"


def _having(parts: list[_Part], key: str, accepts: Callable[[Any], bool]) -> list[_Part]:
    return [kept for part in parts if (kept := part.having(key, accepts))]
