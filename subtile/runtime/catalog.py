"""Where a library's kernels come from: a built index first, and then perhaps a maker."""

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from subtile.base.errors import Unsupported
from subtile.contract.keys import Shape
from subtile.contract.solution import Solution
from subtile.index import Entry
from subtile.runtime.invariance import TooLarge
from subtile.runtime.selection import Ranked, Selector

How = TypeVar("How")
Choose = Callable[[Selector], tuple[How, Ranked]]
_MOST_SIZES = 1 << 12  # for one solution, so that a server with ever new sizes does not grow without end


class BuiltSolution(NamedTuple):
    """One of a library's solutions."""

    name: str
    code_object: Path


class Maker(Protocol):
    """A `Selector` that makes what it selects. It lies above the runtime, which `_above` alone imports."""

    made: dict[str, Path]  # each kernel's code object, by name

    def beside(self, built: Selector) -> "Maker":
        """Make the maker for another index or GPU. The two share their kernels."""

    def improve(self, built: Ranked) -> Ranked:
        """Replace a built kernel that is poor for its problem."""

    def code_object(self, entry: Entry, before_making: Callable[[], object]) -> bytes: ...


class Catalog:
    def __init__(self, built: Selector, maker: Maker | None = None) -> None:
        self.built, self.maker = built, maker
        self._served: dict[tuple[Solution, int], set[Shape]] = {}  # by solution and compute units
        self._code_objects: dict[str, bytes] = {}  # by digest

    @classmethod
    def on_demand(cls, built: Selector) -> "Catalog":
        return cls(built, _above("selector").OnDemand(built))

    def with_built(self, built: Selector) -> "Catalog":
        """Make the catalog of a later build or another GPU, which shares what was made and served."""
        other = Catalog(built, self.maker and self.maker.beside(built))
        other._served = self._served
        return other

    def selector_for(self, name: str) -> Selector:
        return cast(Selector, self.maker) if self.maker and not self.built.index.find(name) else self.built

    def choose(self, choose: Choose[How], name: str | None) -> tuple[How, Ranked]:
        if self.maker is None or name is not None:
            return choose(self.built if name is None else self.selector_for(name))
        try:
            how, choice = choose(self.built)
        except TooLarge:
            raise
        except Unsupported:
            pass
        else:
            return how, self.maker.improve(choice)
        return choose(cast(Selector, self.maker))

    def code_object(self, entry: Entry, before_making: Callable[[], object]) -> bytes:
        index = self.built.index
        if self.maker and entry.code_object not in index.code_objects:
            return self.maker.code_object(entry, before_making)
        if entry.digest not in self._code_objects:
            self._code_objects[entry.digest] = index.load_code_object(entry.code_object)
        return self._code_objects[entry.digest]

    def listed(self, entry: Entry) -> BuiltSolution:
        """Name a kernel and its code object, which may have to be made."""
        if self.maker and entry.code_object not in self.built.index.code_objects:
            self.maker.code_object(entry, lambda: None)
            return BuiltSolution(entry.name, self.maker.made[entry.name])
        return _built(self.built.index.path, entry.info.solution, entry.code_object)

    def note(self, choice: Ranked, is_named: bool) -> None:
        """Remember a kernel that served, and the size if selection chose it for that."""
        sizes = self._served.setdefault((choice.entry.info.solution, self.built.compute_units), set())
        if not is_named and len(sizes) < _MOST_SIZES and all(size := choice.problem[1:4]):
            sizes.add(size)

    def write_spec(self, path: Path) -> None:
        _above("used_spec").write_used_spec(path, {key: set(x) for key, x in self._served.copy().items()})


@lru_cache(1024)  # spelling a name and a path would take a third as long as choosing for a new size
def _built(index: Path, solution: Solution, code_object: str) -> BuiltSolution:
    return BuiltSolution(solution.name, index.parent / code_object)


def _above(module: str) -> Any:
    return import_module(f"subtile.on_demand.{module}")
