"""A grid's file: a spec that gives only types of problem, with a range of sizes and the loss to accept."""

from math import log2
from random import Random
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ValidationError

from subtile.base.errors import SubtileError
from subtile.contract.problem_type import STATED_KEYS, ProblemType
from subtile.spec import model
from subtile.spec.loader import SpecReader
from subtile.spec.problems import SpecError
from subtile.spec.values import Count
from subtile.target import TARGETS
from subtile.tune.search import Size

_SIGNIFICANT_BITS = 4
_MOST_TYPES = 20_000

_Percent = Annotated[int, Count(0, 10_000)]


class Scope(BaseModel, strict=True, frozen=True):
    """The keys that a grid has and a spec lacks."""

    smallest: model.Size = (1, 1, 64)
    largest: model.Size = (32768, 32768, 65536)
    batches: model.Sweep[Annotated[int, Count(1, 1 << 20)]] = (1,)
    usual_loss: _Percent = 20  # against the best candidate, for nine problems in ten
    worst_loss: _Percent = 70

    def sizes(self, count: int, seed: int) -> list[Size]:
        """Spread sizes evenly on a logarithmic scale, and round them as people do."""
        draw = Random(seed)

        def between(least: int, most: int) -> int:
            size = round(2 ** draw.uniform(log2(least), log2(most)))
            spare = max(size.bit_length() - _SIGNIFICANT_BITS, 0)
            return max(size >> spare << spare, min(least, most))

        drawn = (map(between, self.smallest, self.largest) for _ in range(count))
        return [(m, n, k, draw.choice(self.batches)) for m, n, k in drawn]


class Member(NamedTuple):
    """One type of problem on one target."""

    target: str
    kind: ProblemType


class Grid(NamedTuple):
    scope: Scope
    entries: dict[int, list[Member]]  # by line


def read_grid(data: bytes, file: str) -> Grid:
    reader = _GridReader(data, file)
    if reader.problems:
        raise SpecError(reader.problems)
    if sum(entry.combinations for entry in reader.entries.values()) > _MOST_TYPES:
        raise SubtileError(f"{file} has over {_MOST_TYPES:,} types of problem, with each target counted")
    entries: dict[int, list[Member]] = {}
    for index, entry in reader.entries.items():
        members = entries.setdefault(reader.line_of(index), [])
        members += (Member(each.target, each.problem) for each in entry.solutions())
    return Grid(reader.scope, entries)


class _GridReader(SpecReader):
    scope = Scope()

    def line_of(self, index: int) -> int:
        return self._root.line_of(("solutions", index))

    def _as_spec(self, document: dict[str, Any]) -> dict[str, Any]:
        """Take the scope's keys out, and fill in what a spec needs besides."""
        try:
            self.scope = Scope.model_validate(document)
        except ValidationError as error:
            self.problems += map(self._explain, error.errors(include_url=False))
        rest = {key: value for key, value in document.items() if key not in Scope.model_fields}
        return {"targets": list(TARGETS)} | rest

    def _is_complete(self, index: int, keys: dict[str, Any]) -> bool:
        for key in sorted(keys.keys() - {*STATED_KEYS, "only_on"}):
            place = ("solutions", index) if key in self._root.value["solutions"][index] else ("defaults",)
            self.problems.append(self._problem((*place, key), "a grid says only what is computed"))
        keys |= {"tile": ((1, 1, 1),), "waves": ((1, 1),)}
        return super()._is_complete(index, keys)
