"""The selection trees: which shard a problem goes to, and which kernel it gets there.

A shard is one of our code objects, so the host launches the words that were verified.
A size table can only name its own shard's kernels. So where several shards hold kernels for one problem,
the master's predicates send each size to the shard that has the winner.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from subtile.contract.epilogue import Epilogue
from subtile.contract.kernel import SIZE_LIMIT, sizes_preferred_on
from subtile.contract.keys import ANY, Shape
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.index import Entry
from subtile.release.tensile import predicates
from subtile.release.tensile.predicates import (
    SIZE_AXES,
    Node,
    all_of,
    any_of,
    check,
    epilogue_checks,
    type_checks,
)
from subtile.release.tensile.profiles import Profile
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS

Key = TypeVar("Key", bound=Hashable)
Routes = Callable[[Sequence[Entry], Profile, int], list[Node]]

_SIZE_PROPERTIES = [check(kind, index=0) for kind in ("FreeSizeA", "FreeSizeB", "BatchSize", "BoundSize")]
_UNREACHABLE = (SIZE_LIMIT, SIZE_LIMIT, SIZE_LIMIT)
GRID_SIDES = tuple(16 << step for step in range(10))  # of M and N; larger sizes use the last
GRID_DEPTHS = (64, 1024)  # a K that the prologue and epilogue dominate, and one that the loop does
_USUAL_POINTERS = 32  # the batch that a table for arrays of pointers is made for: the heads of an attention


def shard_stem(entry: Entry) -> str:
    return PurePath(entry.code_object).stem


def group_by(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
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
        # A kernel for pointers may take a strided batch too, but is the slower for that.
        for members in group_by(sorted(entries, key=_takes_pointers), _problem).values():
            solution = members[0].info.solution
            if onward := routes(members, profile, compute_units):
                # One shard has the records for factors of either width.
                guard = all_of(
                    x for x in type_checks(solution, profile) if x["type"] != "HighPrecisionAccumulate"
                )
                rows[predicates.operation(solution)].append(_row(guard, _first_of(onward)))
        by_layout = {
            "type": "ProblemMap",
            "property": check("OperationIdentifier"),
            "map": {operation: _first_of(typed) for operation, typed in rows.items()},
        }
        # The host's list of all kernels ignores a row's predicate, and its ranking does not.
        return by_layout if profile.ranks_ours else _first_of([_row(check("FalsePred"), by_layout)])

    return by_hardware(entries[0].info.solution.target, other_compute_units(entries), tree)


def shard_tree(
    entries: Sequence[Entry], indices: Mapping[Solution, int], profile: Profile, compute_units: int
) -> Node:
    exact, nearest = [], []
    for family in families(entries):
        solution = family[0].info.solution
        guard = all_of(type_checks(solution, profile) + epilogue_checks(solution, profile))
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
    if len(group_by(entries, shard_stem)) == 1:
        return _to_shards([(shard_stem(entries[0]), check("TruePred"))])
    nearest = [
        _row(_epilogue_guard(family, profile), _first_of(_grid_routes(family, compute_units)))
        for family in families(entries)
    ]
    return _tuned_routes(entries, profile, compute_units) + nearest


def _tuned_routes(entries: Sequence[Entry], profile: Profile, compute_units: int) -> list[Node]:
    return [
        _row(_epilogue_guard(family, profile), _first_of(_to_shards(won)))
        for family in families(entries)
        if (won := _regions(preferred_sizes(family, compute_units), _exactly))
    ]


def _epilogue_guard(family: Sequence[Entry], profile: Profile) -> Node:
    return all_of(epilogue_checks(family[0].info.solution, profile))


def _grid_routes(family: Sequence[Entry], compute_units: int) -> list[Node]:
    stems = group_by(family, shard_stem)
    won = dict(_regions(grid_winners(family, compute_units), _cell)) if len(stems) > 1 else {}
    # The other shards come next, for when the winner's limits rule it out.
    others = {stem: check("Not", won[stem]) if stem in won else check("TruePred") for stem in stems}
    return _to_shards([*won.items(), *others.items()])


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


def _problem(entry: Entry) -> ProblemType:
    return entry.info.solution.problem._replace(epilogue=Epilogue())


def _takes_pointers(entry: Entry) -> bool:
    return entry.info.solution.problem.pointer_array


def _epilogue(entry: Entry) -> tuple[int, str]:
    """Order epilogues by size, in which a kind that is read at run time counts twice."""
    keys = entry.info.solution.epilogue.keys_in_use
    return sum(1 + (value == ANY) for value in keys.values()), repr(keys)


def families(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group the kernels that accept the same requests. Those with the least epilogue come first."""
    groups = group_by(entries, lambda entry: (_problem(entry), _epilogue(entry))).values()
    return sorted(groups, key=lambda family: (_takes_pointers(family[0]), _epilogue(family[0])))


def _size_table(distance: str, rows: Iterable[tuple[Shape, Entry]], indices: Mapping[Solution, int]) -> Node:
    table = [{"key": [m, n, 1, k], "index": indices[entry.info.solution]} for (m, n, k), entry in rows]
    return {"type": "Matching", "properties": _SIZE_PROPERTIES, "distance": distance, "table": table}


def _first_of(rows: Iterable[Node]) -> Node:
    return {"type": "Problem", "rows": list(rows)}


def _row(predicate: Node, library: Node) -> Node:
    return {"predicate": predicate, "library": library}


def _to_shards(regions: Iterable[tuple[str, Node]]) -> list[Node]:
    return [_row(where, {"type": "Placeholder", "value": stem}) for stem, where in regions]


def other_compute_units(entries: Sequence[Entry]) -> list[int]:
    """List the other counts of compute units that products have, or that sizes were tuned for."""
    target = TARGETS[entries[0].info.solution.target]
    tuned = {units for entry in entries for size in entry.prefer_for for units in size[3:]}
    return sorted({*target.other_compute_units, *tuned} - {target.compute_units})


def grid_winners(family: Sequence[Entry], compute_units: int) -> dict[Shape, Entry]:
    grid = itertools.product(GRID_SIDES, GRID_SIDES, GRID_DEPTHS)
    if len(family) == 1:
        return dict.fromkeys(grid, family[0])
    model = CostModel.of([entry.info for entry in family], compute_units)
    batch = _USUAL_POINTERS if _takes_pointers(family[0]) else 1
    return {size: family[model.fastest(*size, batch)[0]] for size in grid}


def preferred_sizes(family: Sequence[Entry], compute_units: int) -> dict[Shape, Entry]:
    """Map each `prefer_for` size to its kernel. The model decides between several."""
    claims = defaultdict(list)
    for member, entry in enumerate(family):
        for size in sizes_preferred_on(compute_units, entry.prefer_for):
            claims[size].append(member)
    if not claims:
        return {}
    model = CostModel.of([entry.info for entry in family], compute_units)
    return {
        size: family[members[model.microseconds(*size)[members].argmin()] if members[1:] else members[0]]
        for size, members in sorted(claims.items())
    }
