"""The selection trees: which shard a problem goes to, and which kernel it gets there.

A shard is one of our code objects, unchanged, so hipBLASLt launches the bytes that were verified.
A size table can only name its own shard's kernels. So where several shards hold kernels for one problem,
the master's predicates send each size to the shard that has the winner.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.keys import ANY, Shape
from subtile.contract.solution import Solution
from subtile.index import Entry
from subtile.release.hipblaslt import predicates
from subtile.release.hipblaslt.predicates import SIZE_AXES, Node, all_of, any_of, check
from subtile.release.hipblaslt.profiles import Profile
from subtile.release.hipblaslt.sizes import (
    GRID_DEPTHS,
    GRID_SIDES,
    grid_winners,
    other_compute_units,
    preferred_sizes,
)
from subtile.target import TARGETS

Key = TypeVar("Key", bound=Hashable)
Routes = Callable[[Sequence[Entry], Profile, int], list[Node]]

_SIZE_PROPERTIES = [check(kind, index=0) for kind in ("FreeSizeA", "FreeSizeB", "BatchSize", "BoundSize")]
_UNREACHABLE = (SIZE_LIMIT, SIZE_LIMIT, SIZE_LIMIT)


def shard_stem(entry: Entry) -> str:
    return PurePath(entry.code_object).stem


def grouped(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def by_hardware(target: str, other_counts: Iterable[int], tree: Callable[[int], Node]) -> list[Node]:
    """Make a tree for each count of compute units that chooses otherwise, and one for the rest."""
    whole = tree(TARGETS[target].compute_units)
    trees = {units: own for units in other_counts if (own := tree(units)) != whole}
    rows = [_row(predicates.processor(target, units), own) for units, own in trees.items()]
    others = predicates.processor_without(target, trees)
    return [*rows, _row(others, whole)]


def master_rows(entries: Sequence[Entry], profile: Profile) -> list[Node]:
    """Route every request that one target's shards serve to its shard."""
    return _master_rows(entries, profile, _routes)


def tuned_rows(entries: Sequence[Entry], profile: Profile) -> list[Node]:
    """Route only the sizes that a `prefer_for` names."""
    return _master_rows(entries, profile, _tuned_routes)


def _master_rows(entries: Sequence[Entry], profile: Profile, routes: Routes) -> list[Node]:
    def tree(compute_units: int) -> Node:
        rows = defaultdict(list)
        for members in grouped(entries, _problem).values():
            solution = members[0].info.solution
            if onward := routes(members, profile, compute_units):
                guard = all_of(predicates.type_checks(solution, profile))
                rows[predicates.operation(solution)].append(_row(guard, _first_of(onward)))
        return {
            "type": "ProblemMap",
            "property": check("OperationIdentifier"),
            "map": {operation: _first_of(typed) for operation, typed in rows.items()},
        }

    return by_hardware(entries[0].info.solution.target, other_compute_units(entries), tree)


def shard_tree(
    entries: Sequence[Entry], indices: Mapping[Solution, int], profile: Profile, compute_units: int
) -> Node:
    exact, nearest = [], []
    for family in families(entries):
        solution = family[0].info.solution
        guard = all_of(
            predicates.type_checks(solution, profile) + predicates.epilogue_checks(solution, profile)
        )
        if preferred := preferred_sizes(family, compute_units):
            # The 6.4 host reads past the end of an exact table when a size sorts after its last key.
            table = _size_table("Equality", [*preferred.items(), (_UNREACHABLE, family[0])], indices)
            exact.append(_row(guard, _first_of([_row(check("EqualityMatching"), table)])))
        winners = grid_winners(family, compute_units)
        # Kernels that win nowhere come next: for their wider limits, and for applications that time them all.
        winning = {entry.name for entry in winners.values()}
        others = [(entry.info.solution.tuning.tile, entry) for entry in family if entry.name not in winning]
        tables = [_size_table("GridBased", rows, indices) for rows in (winners.items(), others) if rows]
        nearest.append(_row(guard, _first_of(_row(check("TruePred"), table) for table in tables)))
    return _first_of(exact + nearest)


def _routes(entries: Sequence[Entry], profile: Profile, compute_units: int) -> list[Node]:
    """Route one layout and set of types to the shards that hold its kernels."""
    if len(grouped(entries, shard_stem)) == 1:
        return [_row(check("TruePred"), _placeholder(shard_stem(entries[0])))]
    nearest = [
        _row(_epilogue_guard(family, profile), _first_of(_grid_routes(family, compute_units)))
        for family in families(entries)
    ]
    return _tuned_routes(entries, profile, compute_units) + nearest


def _tuned_routes(entries: Sequence[Entry], profile: Profile, compute_units: int) -> list[Node]:
    return [
        _row(
            _epilogue_guard(family, profile),
            _first_of(_row(where, _placeholder(stem)) for stem, where in won),
        )
        for family in families(entries)
        if (won := _regions(preferred_sizes(family, compute_units), _exactly))
    ]


def _epilogue_guard(family: Sequence[Entry], profile: Profile) -> Node:
    return all_of(predicates.epilogue_checks(family[0].info.solution, profile))


def _grid_routes(family: Sequence[Entry], compute_units: int) -> list[Node]:
    stems = grouped(family, shard_stem)
    won = dict(_regions(grid_winners(family, compute_units), _cell)) if len(stems) > 1 else {}
    # The other shards come next, for when the winner's limits rule it out.
    others = {stem: check("Not", won[stem]) if stem in won else check("TruePred") for stem in stems}
    return [_row(where, _placeholder(stem)) for stem, where in (*won.items(), *others.items())]


def _regions(winners: Mapping[Shape, Entry], region: Callable[[Shape], Node]) -> list[tuple[str, Node]]:
    """List each shard that has winners, with a predicate for the sizes that they win."""
    regions = defaultdict(list)
    for size, entry in winners.items():
        regions[shard_stem(entry)].append(region(size))
    return [(stem, any_of(parts)) for stem, parts in regions.items()]


def _exactly(size: Shape) -> Node:
    extents = [check("SizeEqual", extent, index=axis) for axis, extent in zip(SIZE_AXES, size, strict=True)]
    return all_of([*extents, check("BatchSizeEqual", 1, index=0)])


def _cell(size: Shape) -> Node:
    """Bound the sizes that the host's grid lookup takes to this point: M and N round up, K to the nearest."""
    midpoints = [(low + high - 1) // 2 for low, high in itertools.pairwise(GRID_DEPTHS)]
    axes = ((GRID_SIDES, GRID_SIDES[:-1]), (GRID_SIDES, GRID_SIDES[:-1]), (GRID_DEPTHS, midpoints))
    bounds = []
    for axis, extent, (points, largest) in zip(SIZE_AXES, size, axes, strict=True):
        step = points.index(extent)
        if step > 0:
            bounds.append(check("SizeGreaterThan", largest[step - 1], index=axis))
        if step < len(largest):
            bounds.append(check("SizeLessThan", largest[step] + 1, index=axis))
    return all_of(bounds)


def _problem(entry: Entry) -> tuple[Hashable, ...]:
    solution = entry.info.solution
    return (
        solution.problem.a,
        solution.problem.b,
        solution.problem.d,
        solution.problem.layout,
        solution.problem.grouped,
        solution.problem.tiled_a,
        solution.problem.tiled_b,
    )


def _epilogue(entry: Entry) -> tuple[int, str]:
    """Order epilogues by size, in which a kind that is read at run time counts twice."""
    keys = entry.info.solution.epilogue.keys_in_use
    return sum(1 + (value == ANY) for value in keys.values()), repr(keys)


def families(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Kernels that accept the same requests. Those with the least epilogue come first."""
    groups = grouped(entries, lambda entry: (_problem(entry), _epilogue(entry))).values()
    return sorted(groups, key=lambda family: _epilogue(family[0]))


def _size_table(distance: str, rows: Iterable[tuple[Shape, Entry]], indices: Mapping[Solution, int]) -> Node:
    table = [{"key": [m, n, 1, k], "index": indices[entry.info.solution]} for (m, n, k), entry in rows]
    return {"type": "Matching", "properties": _SIZE_PROPERTIES, "distance": distance, "table": table}


def _first_of(rows: Iterable[Node]) -> Node:
    return {"type": "Problem", "rows": list(rows)}


def _row(predicate: Node, library: Node) -> Node:
    return {"predicate": predicate, "library": library}


def _placeholder(stem: str) -> Node:
    return {"type": "Placeholder", "value": stem}
