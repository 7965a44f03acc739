"""A logic file's size table as `prefer_for` lists."""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.keys import Shape
from subtile.importer.logic import LogicFile

_WITHOUT_ROWS = ("freesize", "prediction", "range", "decisiontree")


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
