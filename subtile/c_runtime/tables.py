"""The part of an index that is for C. `src/index.c` reads it, and docs/index-format.md describes it."""

import zlib
from collections.abc import Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from subtile.c_runtime.capabilities import TYPE_KEYS, problem_keys, word
from subtile.c_runtime.encoding import Section, f64, listed, text, u32
from subtile.c_runtime.rules import Kernel
from subtile.c_runtime.specialisations import Path, specialisation_of, specialisation_section, speed_section
from subtile.contract.launch import grid_of
from subtile.contract.speed_terms import terms_of
from subtile.index import Entry
from subtile.index.format import TABLE_KEYS
from subtile.index.writer import EncodedTable, encode_table, join_tables
from subtile.target import TARGETS

MAGIC = b"SUBTILEC"
_LEVEL = 3  # zlib's usual 6 would be a fifth of an index's time


class BothTables(NamedTuple):
    """The same solutions as Python reads them, and as C does."""

    for_python: EncodedTable
    stream: bytes
    inflated_size: int
    version: int  # 2 if a grid has several axes, which an older runtime would take for one


def encode_for_both(entries: Iterable[Entry]) -> BothTables:
    rows = sorted(entries, key=lambda entry: entry.name)
    content = _Table(rows).encode()
    version = 1 + any(entry.info.solution.own.grid for entry in rows)
    return BothTables(encode_table(rows), zlib.compress(content, _LEVEL), len(content), version)


def join_for_both(target: str, digests: dict[str, str], tables: Sequence[BothTables]) -> bytes:
    """Join the tables for Python and for C into one index."""

    def appendix(start: int) -> bytes:
        body, records = bytearray(), []
        for table, stream, inflated_size, _ in tables:
            types = dict(zip(TABLE_KEYS, table.key, strict=True))
            place = u32(start + len(body), len(stream), inflated_size)
            records.append(listed(text(word(key, types[key])) for key in TYPE_KEYS) + place)
            body += stream
        directory = text(target) + u32(TARGETS[target].compute_units)
        directory += listed(map(text, problem_keys())) + listed(records)
        stream, version = zlib.compress(directory), max((each.version for each in tables), default=1)
        return bytes(body) + stream + u32(start + len(body), len(stream), len(directory), version) + MAGIC

    return join_tables(target, digests, (table.for_python for table in tables), appendix)


class _Table:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._kernels = [Kernel(x.info, grid_of(x.info), terms_of(x.info)) for x in entries]
        self._words: dict[str, int] = {}
        self._terms: dict[tuple[float, ...], int] = {}
        self._places: dict[Path, int] = {}

    def encode(self) -> bytes:
        target = self._entries[0].info.solution.target
        specialisations: dict[Hashable, tuple[int, bytes]] = {}
        schedules: dict[str, int] = {}
        files: dict[tuple[str, str], int] = {}
        rows = []
        for entry, kernel in zip(self._entries, self._kernels, strict=True):
            specialisation = specialisation_of(entry.info)
            if specialisation not in specialisations:
                speed = schedules.setdefault(specialisation.schedule, len(schedules))
                section = self._filled(specialisation_section(specialisation, kernel))
                specialisations[specialisation] = len(specialisations), u32(speed) + section
            file = files.setdefault((entry.code_object, entry.digest), len(files))
            rows.append(text(entry.name) + u32(specialisations[specialisation][0], file))
        speeds = listed(self._filled(speed_section(target, schedule)) for schedule in schedules)
        preferences = (
            u32(row) + f64(*(*size, 0)[:4])
            for row, entry in enumerate(self._entries)
            for size in sorted(set(entry.prefer_for))
        )
        return b"".join(
            (
                listed(map(text, self._words)),
                u32(len(rows)) + listed(f64(*column) for column in self._terms),
                speeds,
                listed(encoded for _, encoded in specialisations.values()),
                listed(text(file) + text(digest) for file, digest in files),
                listed(rows),
                listed(preferences),
            )
        )

    def _filled(self, section: Section) -> bytes:
        return b"".join(
            piece if isinstance(piece, bytes) else u32(self._place_of(piece)) for piece in section
        )

    def _place_of(self, reference: str | Path) -> int:
        if isinstance(reference, str):
            return self._words.setdefault(reference, len(self._words))
        if reference not in self._places:
            self._places[reference] = self._terms.setdefault(self._column(reference), len(self._terms))
        return self._places[reference]

    def _column(self, path: Path) -> tuple[float, ...]:
        """Collect one parameter of every row. A row that lacks it never reads it."""
        cells: Sequence[Any] = self._kernels
        for place in path:
            try:
                cells = list(map(itemgetter(place), cells))
            except TypeError:
                cells = [cell and cell[place] for cell in cells]
        return tuple([cell or 0 for cell in cells])
