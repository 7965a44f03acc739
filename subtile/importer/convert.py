"""One logic file as the text of a spec, with its size table, and an account of what changed on the way."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.keys import Shape, spell
from subtile.importer.fit import Fit, Fitter, Shaping
from subtile.importer.logic import LogicFile, read_logic
from subtile.importer.problem import Inexpressible, SpecDefaults, read_defaults

_WIDTH = 100
_TUNING_NOTE = "Tensile's other tuning (prefetch, LDS padding, size multiples) is not kept"
_WITHOUT_ROWS = ("freesize", "prediction", "range", "decisiontree")


class Conversion(NamedTuple):
    spec: str
    exact: int  # solutions that keep their tile, waves, instruction and way of splitting K
    approximated: int
    changes: Counter[str]  # solutions by what was approximated
    lost: Counter[str]  # solutions by the reason why they were left out
    notes: list[str]  # about the whole file

    @property
    def report(self) -> list[str]:
        return [
            *self.notes,
            *(f"approximated in {count}: {change}" for change, count in self.changes.most_common()),
            *(f"left out {count}: {reason}" for reason, count in self.lost.most_common()),
        ]


def convert(data: bytes, source: str) -> Conversion:
    """Convert a logic file. Raise `Inexpressible` if it is sound but no solution can be carried over."""
    return convert_logic(read_logic(data), source)


def convert_logic(logic: LogicFile, source: str) -> Conversion:
    defaults = read_defaults(logic)
    fits, lost = _fit_all(logic, defaults)
    if not fits:
        raise Inexpressible(list(lost) or ["the file has no solutions"], len(logic.solutions))
    sizes, notes = preferred_sizes(logic, fits)
    notes += _hardware_notes(logic)
    notes += (f"ignored the unknown key {key[:60]!r}" for key in logic.unknown_keys())
    changes = Counter(change for fit in fits.values() for change in fit.changes)
    exact = sum(not fit.changes for fit in fits.values())
    result = Conversion("", exact, len(fits) - exact, changes, lost, [*defaults.notes, *notes, _TUNING_NOTE])
    lines = [
        *_comment(f"Imported from {source}. Solutions are numbered by their position there."),
        *(line for note in result.report for line in _comment(f"- {note}")),
        *_defaults(defaults, logic.compute_units),
        *_entries(fits, sizes),
    ]
    return result._replace(spec="\n".join(lines) + "\n")


def _hardware_notes(logic: LogicFile) -> Iterator[str]:
    if logic.compute_units:
        yield f"tuned for {logic.compute_units} compute units: its sizes select only on such a {logic.target}"
    if logic.is_apu is not None:
        yield f"tuned for {'an APU' if logic.is_apu else 'a discrete GPU'} (IsAPU), which a spec cannot say"


def _fit_all(logic: LogicFile, defaults: SpecDefaults) -> tuple[dict[int, Fit], Counter[str]]:
    fitter, fits, lost = Fitter(defaults), {}, Counter[str]()
    for position in range(len(logic.solutions)):
        try:
            fits[position] = fitter.fit(logic.solution(position))
        except SubtileError as error:
            lost[str(error)] += 1
    return fits, lost


def _defaults(defaults: SpecDefaults, compute_units: int | None) -> Iterator[str]:
    base = defaults.base.problem
    yield f"targets: [{defaults.base.target}]"
    yield "defaults:"
    yield f"  a: {base.a}"
    if base.b != base.a:
        yield f"  b: {base.b}"
    yield f"  d: {base.d}"
    yield f"  layout: {base.layout}"
    for key, value in defaults.features.items():
        yield f"  {key}: {spell(value)}"
    if compute_units:
        yield f"  compute_units: {compute_units}"


def _entries(fits: dict[int, Fit], sizes: dict[int, list[Shape]]) -> Iterator[str]:
    """Write one entry for all the solutions that differ only in tuning that specs do not have."""
    merged: dict[Shaping, list[int]] = defaultdict(list)
    for position, fit in fits.items():
        merged[fit.shaping].append(position)
    yield "solutions:"
    for shaping in sorted(merged, key=lambda shaping: (shaping.tile, shaping.waves, shaping.split_k)):
        origins: dict[str, list[int]] = defaultdict(list)
        for position in merged[shaping]:
            origins["; ".join(fits[position].changes.values())].append(position)
        for changes, positions in origins.items():
            label = f"From {', '.join(map(str, positions))}"
            yield from _comment(f"{label}: {changes}" if changes else label, indent="  ")
        yield f"  - tile: {spell(shaping.tile)}"
        yield f"    waves: {spell(shaping.waves)}"
        if shaping.mfma:
            yield f"    mfma: {spell(shaping.mfma)}"
        if shaping.split_k > 1:
            yield f"    split_k: {shaping.split_k}"
        for key, value in shaping.techniques:
            yield f"    {key}: {spell(value)}"
        if preferred := sorted(size for position in merged[shaping] for size in sizes.get(position, ())):
            text = f"prefer_for: [{', '.join(map(spell, preferred))}]"
            yield from textwrap.wrap(text, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 6)


def _comment(text: str, indent: str = "") -> Sequence[str]:
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return textwrap.wrap(
        printable,
        _WIDTH,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}#   ",
        break_long_words=False,
    )


class SizeRow(NamedTuple):
    batch: int
    size: Shape
    position: int  # of its solution in the file's list, whatever that one's `SolutionIndex` says


def read_rows(logic: LogicFile) -> list[SizeRow]:
    if logic.selection.lower() in _WITHOUT_ROWS:
        return []
    return [_row(number, row, logic) for number, row in enumerate(logic.exact_logic or [])]


def _row(number: int, row: Any, logic: LogicFile) -> SizeRow:
    match row:
        case [[int(m), int(n), int(k), *_], [int(position), _]] if not logic.problem_type.batched:
            batch = 1
        case [[int(m), int(n), int(batch), int(k), *_], [int(position), _]]:  # leading dimensions may follow
            pass
        case _:
            raise SubtileError(f"ExactLogic.{number}: a row is [[M, N, batch, K], [solution, speed]]")
    if not 0 <= position < len(logic.solutions):
        raise SubtileError(
            f"ExactLogic.{number}: names solution {position}, but the file has {len(logic.solutions)}"
        )
    return SizeRow(batch, (m, n, k), position)


def preferred_sizes(logic: LogicFile, carried: Container[int]) -> tuple[dict[int, list[Shape]], list[str]]:
    """Give the sizes of each solution in `carried`, by its position in the file, and notes on the rest."""
    owners: dict[Shape, int] = {}
    fates: Counter[str] = Counter()
    for batch, size, position in sorted(read_rows(logic), key=lambda row: row.batch):
        if position not in carried:
            fates["dropped with their solutions"] += 1
        elif not all(0 < extent < SIZE_LIMIT for extent in size):
            fates["dropped as empty or too large"] += 1
        elif owners.setdefault(size, position) != position:
            fates["dropped for another row with the same M, N and K"] += 1
        elif batch != 1:
            fates["kept without their batch count"] += 1
    sizes = defaultdict(list)
    for size, position in owners.items():
        sizes[position].append(size)
    notes = [f"size table rows {fate}: {count}" for fate, count in fates.items()]
    if logic.selection.lower() in _WITHOUT_ROWS:
        notes.append(f"a {logic.selection} file has no table of sizes: subtile's model selects")
    elif owners and logic.selection.lower() != "equality":
        notes.append("the table's sizes select as before; between them, subtile's model selects")
    if logic.range_logic:
        notes.append("dropped the ranges of sizes (RangeLogic), which Tensile no longer reads either")
    return sizes, notes
