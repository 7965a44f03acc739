"""One GEMM as a file describes it, and all those of one file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from subtile.contract.keys import ANY, Shape
from subtile.contract.problem_type import STATED_KEYS
from subtile.contract.solution import DEFAULTS
from subtile.tune.tables import Record

Keys = tuple[tuple[str, str | bool], ...]


class GemmCall(NamedTuple):
    size: Shape  # column-major, as the kernel has it
    keys: Keys = ()  # the spec keys that the file states
    batch: int = 1
    leading: tuple[int, int, int] | None = None  # of A, B, and C or D
    target: str | None = None
    compute_units: int | None = None


class FileFormat(NamedTuple):
    name: str  # as the user is told
    calls: Callable[[Record], list[GemmCall]]  # raises `Unserved`


@dataclass
class Tally:
    place: str  # of the first row
    rows: int = 0
    calls: int = 0  # that the program made, if the file counts them
    layers: dict[str, None] = field(default_factory=dict)  # a model's, by name and in order

    def include(self, other: "Tally") -> None:
        self.rows, self.calls = self.rows + other.rows, self.calls + other.calls
        self.layers |= other.layers


@dataclass
class Workload:
    formats: set[str] = field(default_factory=set)
    calls: dict[GemmCall, Tally] = field(default_factory=dict)
    unserved: dict[str, Tally] = field(default_factory=dict)  # by reason
    other_lines: int = 0
    unknown_columns: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def add(self, call: GemmCall, place: str = "", calls: int = 0, layer: str = "") -> None:
        self.calls.setdefault(call, Tally(place)).include(
            Tally(place, 1, calls, {layer: None} if layer else {})
        )

    def refuse(self, reason: str, place: str = "", layer: str = "") -> None:
        self.unserved.setdefault(reason, Tally(place)).include(
            Tally(place, 1, 0, {layer: None} if layer else {})
        )


def stated(**keys: str | bool | None) -> Keys:
    """Describe a GEMM that is plain but for these keys. A key that is None is left open."""
    plain = {key: DEFAULTS[key] for key in STATED_KEYS if key in DEFAULTS}
    return tuple(sorted((key, value) for key, value in (plain | keys).items() if value is not None))


def routed(scale: str) -> dict[str, str | bool]:
    """Give the keys that `grouped_linear` asks for. Only `scale: any` has vectors for each expert."""
    return {"grouped": "experts", "column_scale": True, "scale": ANY if scale == "vector" else scale}
