"""Questions about a dense problem that run nothing: which solution it gets, and how long that takes."""

import operator
from functools import lru_cache
from typing import Any

from subtile.base.errors import Unsupported
from subtile.runtime.bench import dense_problem
from subtile.runtime.catalog import BuiltSolution, Catalog
from subtile.runtime.problem import InvalidArgument, Problem, broken_limit, named_type, oversized
from subtile.runtime.selection import Ranked, Selector

_named_type = lru_cache(256)(named_type)


def select(catalog: Catalog, m: int, n: int, k: int, batch: int, *types: Any, **keys: Any) -> BuiltSolution:
    problem = Problem.dense(_named_type(*types, **keys), *_sizes(m, n, k, batch))

    def choose(selector: Selector) -> tuple[None, Ranked]:
        if not isinstance(outcome := selector.choose_output(problem)[1], Ranked):
            raise Unsupported(outcome.message)
        return None, outcome

    choice = catalog.choose(choose, None)[1]
    catalog.note(choice, is_named=False)
    return catalog.listed(choice.entry)


def estimate(catalog: Catalog, name: str | None, *given: int) -> float:
    sizes = _sizes(*given)
    if name is None:
        raise InvalidArgument("an estimate needs a solution; `select` gives one")
    selector = catalog.selector_for(name)
    info = selector.named(name).info
    problem = dense_problem(info, *sizes)
    if reason := oversized(problem) or broken_limit(info, problem):
        raise Unsupported(f"{name} cannot run the problem: {reason}")
    return selector.estimate(name, *sizes)


def _sizes(*given: int) -> tuple[int, int, int, int]:
    try:
        m, n, k, batch = map(operator.index, given)
    except TypeError as error:
        raise InvalidArgument(f"sizes must be integers: {error}") from error
    if min(m, n, k, batch) < 0:
        raise InvalidArgument(f"sizes cannot be negative: {m}x{n}x{k}, batch {batch}")
    return m, n, k, batch
