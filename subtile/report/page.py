"""The page: fixed markup, style and script around one block of JSON. Only that block holds users' text."""

import base64
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

from subtile.contract.kernel import KernelInfo
from subtile.report.studies import headline

MOST_STUDIED = 200
_SCRIPTS = (
    "elements.js",
    "tile.js",
    "banks.js",
    "timeline.js",
    "roofline.js",
    "listing.js",
    "detail.js",
    "table.js",
)

_Item = TypeVar("_Item")


class Row(NamedTuple):
    info: KernelInfo
    code_bytes: int
    libraries: tuple[str, ...]
    verified: bool | None  # None if it has not been run
    study: bytes | None  # from `study`; None leaves the kernel without model figures and pictures


def sample(items: Sequence[_Item]) -> list[_Item]:
    """Choose as many items as are worth studying for one page, evenly spread."""
    count = min(len(items), MOST_STUDIED)
    return [items[index * len(items) // count] for index in range(count)]


def render(rows: Iterable[Row]) -> str:
    ordered = sorted(rows, key=lambda row: (row.info.solution.name, row.info.solution.target))
    # With no `<` in it, nothing in the data can end its element.
    data = json.dumps(list(map(_cells, ordered)), separators=(",", ":")).replace("<", "\\u003c")
    before, after = _asset("page.html").split("<!--data-->")
    before = before.replace("/*style*/", _asset("page.css"))
    return before + data + after.replace("/*script*/", "\n".join(map(_asset, _SCRIPTS)))


def _cells(row: Row) -> list[Any]:
    """List a row's cells in the order of COLUMNS in table.js, and then the study."""
    solution, resources = row.info.solution, row.info.resources
    return [
        solution.name,
        solution.target,
        ", ".join(row.libraries),
        resources.vgprs,
        resources.agprs,
        resources.lds_bytes,
        resources.occupancy,
        row.code_bytes,
        {True: "passed", False: "failed", None: "not run"}[row.verified],
        *headline(row.study),
        row.study and base64.b64encode(row.study).decode(),
    ]


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
