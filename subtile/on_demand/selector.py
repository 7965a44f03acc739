"""Selection among kernels that need not exist yet: each type of problem has a shortlist."""

from collections.abc import Callable
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from subtile.base.errors import SubtileError, Unsupported, lacking
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import spell
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import DEFAULTS
from subtile.index import Entry, Index, InvalidIndex, digest
from subtile.index.writer import index_of
from subtile.runtime.family import Family, Refusal
from subtile.runtime.problem import Problem
from subtile.runtime.selection import Basis, Ranked, Selector

if TYPE_CHECKING:
    from subtile.on_demand.cache import KernelCache
    from subtile.on_demand.shortlist import Tuner

# A built kernel is poor if its modelled time is over this factor of ours, plus these microseconds.
_POOR_FACTOR, _POOR_MARGIN = 1.25, 3.0


class OnDemand(Selector):
    """Selects as `built` would, if that had each shortlist. A kernel is made when its code is asked for."""

    has_every_layout = True

    def __init__(self, built: Selector, earlier: "OnDemand | None" = None) -> None:
        target = built.index.target
        empty = Index(built.index.path, index_of(target, []))
        super().__init__(empty, (), built.compute_units, built.calibration, built.batch_invariant)
        self.output_types = built.output_types  # so that a result's type does not depend on who serves it
        self.made: dict[str, Path] = earlier.made if earlier else {}
        self._kernels: dict[str, tuple[Entry, bytes]] = earlier._kernels if earlier else {}
        self._cache: KernelCache | SubtileError = earlier._cache if earlier else _open_cache()

    def beside(self, built: Selector) -> "OnDemand":
        return OnDemand(built, self)

    def improve(self, built: Ranked) -> Ranked:
        if isinstance(self._cache, SubtileError) or built.basis is not Basis.MODELLED:
            return built
        ours = self.choose(built.problem, None)
        if not isinstance(ours, Ranked):
            return built
        is_poor = built.microseconds > ours.microseconds * _POOR_FACTOR + _POOR_MARGIN
        # Narrower scales would serve some numbers of rows, and leave the others to us.
        is_narrow = built.entry.info.solution.epilogue.scale != ours.entry.info.solution.epilogue.scale
        return ours if is_poor or (self.batch_invariant and is_narrow) else built

    def code_object(self, entry: Entry, before_making: Callable[[], object]) -> bytes:
        if not (kernel := self._find_kernel(name := entry.name)):
            before_making()
            assert not isinstance(self._cache, SubtileError)
            make = partial(self._make_kernel, self._cache, entry.info)
            kernel = self._cache.once(self._key(name), partial(self._find_kernel, name), make)
        return kernel[1]

    def _named(self, name: str) -> Entry:
        if kernel := self._find_kernel(name):
            return kernel[0]
        raise Unsupported(f"no {self.index.target} solution named {name!r} was built, or made on demand")

    def _choose(self, problem: Problem, name: str | None = None) -> Ranked | Refusal:
        outcome = super()._choose(problem, name)
        if isinstance(outcome, Ranked) and isinstance(self._cache, SubtileError):
            line = _spec_line(outcome.entry.info.solution.spec_keys)
            raise Unsupported(
                f"no kernel is built for this problem, and none can be made here: {self._cache}. "
                f"Or build a spec for {self.index.target} that has:\n  - {line}"
            )
        return outcome

    def _find_family(self, kind: ProblemType, name: str | None) -> Family:
        if name is None:
            found = self._shortlist(kind)
        else:
            found = Index(self.index.path, index_of(self.index.target, [self.named(name)]))
        index = found if isinstance(found, Index) else self.index
        family = Family(index, kind, name, self.compute_units, self.calibration)
        if isinstance(found, str):
            family.refusal = Refusal(
                0, f"no {index.target} kernel can be {_spec_line(kind.spec_keys)}: {found}"
            )
        return family

    def _shortlist(self, kind: ProblemType) -> Index | str:
        """Give the kernels for a type of problem, or the reason why there can be none."""
        if isinstance(cache := self._cache, SubtileError):
            return self._tune(kind, partial(Index, self.index.path))
        key = self._key(kind, self.compute_units, self.calibration, self.batch_invariant)
        make = partial(self._tune, kind, lambda index: cache.write(key, index, {}))
        return cache.once(key, partial(cache.read, key), make)

    def _tune(self, kind: ProblemType, keep: Callable[[bytes], Index]) -> Index | str:
        from subtile.geometry import Infeasible

        try:
            infos = self._tuner.shortlist(kind)
        except Infeasible as why:
            return f"{why.key}: {why.rule}"
        return keep(index_of(self.index.target, [Entry(info, "", "", 0) for info in infos]))

    @cached_property
    def _tuner(self) -> "Tuner":
        from subtile.on_demand.shortlist import Tuner

        return Tuner(self.index.target, self.compute_units, self.calibration, self.batch_invariant)

    def _find_kernel(self, name: str) -> tuple[Entry, bytes] | None:
        if name in self._kernels or isinstance(self._cache, SubtileError):
            return self._kernels.get(name)
        if (index := self._cache.read(self._key(name))) is None:
            return None
        try:
            return self._keep(index, index.load_code_object(*index.code_objects))
        except InvalidIndex:
            return None

    def _make_kernel(self, cache: "KernelCache", info: KernelInfo) -> tuple[Entry, bytes]:
        from subtile.on_demand.making import verified_code_object

        key, code_object = self._key(info.solution.name), verified_code_object(info, cache.toolchain)
        entry = Entry(info, f"{key}.hsaco", digest(code_object), 0)
        index = cache.write(key, index_of(self.index.target, [entry]), {entry.code_object: code_object})
        return self._keep(index, code_object)

    def _keep(self, index: Index, code_object: bytes) -> tuple[Entry, bytes]:
        [entry] = index
        self.made[entry.name] = index.path.parent / entry.code_object
        return self._kernels.setdefault(entry.name, (entry, code_object))

    def _key(self, *parts: object) -> str:
        assert not isinstance(self._cache, SubtileError)
        return self._cache.key(self.index.target, *parts)


def _open_cache() -> "KernelCache | SubtileError":
    """Open the cache, or give the reason why nothing can be made."""
    try:
        from subtile.on_demand.cache import KernelCache
        from subtile.toolchain import find_toolchain

        return KernelCache(find_toolchain()) if find_spec("jinja2") else lacking("the generator", "jinja2")
    except ModuleNotFoundError as error:
        return lacking("the generator", str(error.name))
    except SubtileError as error:
        return error


def _spec_line(keys: dict[str, object]) -> str:
    stated = (x for x in keys.items() if x not in DEFAULTS.items() and x[0] != "target")
    return "{" + ", ".join(f"{key}: {spell(value)}" for key, value in stated) + "}"
