"""A logic file's size table as `prefer_for` lists."""

from collections import Counter, defaultdict
from collections.abc import Container

from pydantic import TypeAdapter, ValidationError

from subtile.base.errors import SubtileError
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.solution import Shape
from subtile.importer.logic import LogicFile

_Row = tuple[list[int], tuple[int, object]]  # [M, N, batch, K, ...], [position of the solution, speed]
_WITHOUT_ROWS = ("freesize", "prediction", "range")


def preferred_sizes(logic: LogicFile, carried: Container[int]) -> tuple[dict[int, list[Shape]], list[str]]:
    """The sizes of each solution in `carried`, by its position in the file, and notes on the rest."""
    kind = (logic.library_type or "").lower()
    if kind in _WITHOUT_ROWS:
        return {}, [f"a {logic.library_type} file has no table of sizes: subtile's model selects"]
    owners: dict[Shape, int] = {}
    fates: Counter[str] = Counter()
    for (m, n, batch, k), position in sorted(_rows(logic), key=lambda row: row[0][2]):
        if position not in carried:
            fates["dropped with their solutions"] += 1
        elif not all(0 < extent < SIZE_LIMIT for extent in (m, n, k)):
            fates["dropped as empty or too large"] += 1
        elif owners.setdefault((m, n, k), position) != position:
            fates["dropped for another row with the same M, N and K"] += 1
        elif batch != 1:
            fates["kept without their batch count"] += 1
    sizes = defaultdict(list)
    for size, position in owners.items():
        sizes[position].append(size)
    notes = [f"size table rows {fate}: {count}" for fate, count in fates.items()]
    if owners and kind != "equality":
        notes.append("the table's sizes select as before; between them, subtile's model selects")
    return sizes, notes


def _rows(logic: LogicFile) -> list[tuple[list[int], int]]:
    form = "a row is [[M, N, batch, K], [solution, speed]]"
    try:
        rows = TypeAdapter(list[_Row]).validate_python(logic.exact_logic or [])
    except ValidationError as error:
        raise SubtileError(f"ExactLogic.{error.errors(include_input=False)[0]['loc'][0]}: {form}") from None
    for number, (sizes, (position, _)) in enumerate(rows):
        if len(sizes) < 4:
            raise SubtileError(f"ExactLogic.{number}: {form}")
        if not 0 <= position < len(logic.solutions):
            raise SubtileError(
                f"ExactLogic.{number}: names solution {position}, but the file has {len(logic.solutions)}"
            )
    return [(sizes[:4], position) for sizes, (position, _) in rows]
