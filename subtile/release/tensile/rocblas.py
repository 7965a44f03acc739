"""Which kernels rocBLAS gets. Its ABI is not the default, so they take the tiles of a library's own."""

from collections import defaultdict
from typing import NamedTuple

from subtile.contract.abi import ROCBLAS
from subtile.contract.epilogue import Epilogue
from subtile.contract.kernel import Preference
from subtile.contract.solution import Solution
from subtile.geometry import Infeasible, plan
from subtile.index import Entry, Index
from subtile.release.tensile.export import LeftOut, left_out_row
from subtile.release.tensile.profiles import ROCBLAS_7_2
from subtile.release.tensile.tree import families, grid_winners
from subtile.target import TARGETS


class Derived(NamedTuple):
    solutions: dict[Solution, set[Preference]]
    left_out: LeftOut


def derive(library: Index, has_project: bool) -> Derived:
    """Choose the tiles that a size prefers, and those that are fastest somewhere in either form of batch."""
    candidates: dict[Solution, Entry] = {}
    sizes: dict[Solution, set[Preference]] = defaultdict(set)
    origins: dict[str, Solution | str] = {}  # by name, what each solution became, or why nothing
    for entry in library:
        solution, plain = entry.info.solution, _plain(entry.info.solution)
        origins[entry.name] = _obstacle(plain, has_project) or plain
        if origins[entry.name] is not plain:
            continue
        kept = plain.with_keys(pointer_array=solution.problem.pointer_array)
        sizes[kept].update(entry.prefer_for if kept.with_keys(abi=solution.abi) == solution else ())
        is_same = plain.with_keys(abi=solution.abi) == solution
        try:
            if is_same or plain not in candidates:
                info = entry.info._replace(solution=plain) if is_same else plan(plain).info
                candidates[plain] = entry._replace(info=info)
        except Infeasible as error:
            origins[entry.name] = f"without its epilogue or schedule: {error}"

    chosen = {solution: own for solution, own in sizes.items() if own}
    units = TARGETS[library.target].compute_units
    for family in families(sorted(candidates.values(), key=lambda entry: entry.name)):
        pointing = [x._replace(info=x.info._replace(solution=_pointing(x.info.solution))) for x in family]
        for entry in (*grid_winners(family, units).values(), *grid_winners(pointing, units).values()):
            chosen.setdefault(entry.info.solution, set())
    reasons = {
        name: origin if isinstance(origin, str) else "other tiles are faster at every size of the table"
        for name, origin in sorted(origins.items())
        if isinstance(origin, str) or not chosen.keys() & {origin, _pointing(origin)}
    }
    return Derived(chosen, [left_out_row(library.target, *each) for each in reasons.items()])


def _plain(solution: Solution) -> Solution:
    problem = solution.problem._replace(epilogue=Epilogue(), pointer_array=False)
    return solution._replace(problem=problem).with_keys(abi=ROCBLAS.name, split_k=1, stream_k=False)


def _pointing(solution: Solution) -> Solution:
    return solution.with_keys(pointer_array=True)


def _obstacle(solution: Solution, has_project: bool) -> str | None:
    if conflict := ROCBLAS.obstacle(solution):
        return conflict.rule
    tags = (value for key, value in solution.spec_keys.items() if "_tag" in key)
    if not has_project and (solution.fragments or solution.templates or any(tags)):
        return "it needs its project's fragments or templates, so merge from the project"
    return ROCBLAS_7_2.obstacle(solution)
