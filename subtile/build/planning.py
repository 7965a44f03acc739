"""The plan stage's two jobs: a spec's text to pieces of about a hundred solutions, and a piece to geometries.

A piece is named after its own entries, so an edit anywhere else in the file leaves it as it was.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from subtile.build import rows
from subtile.build.storage import digest
from subtile.contract.kernel import KernelInfo
from subtile.contract.preferences import Preference
from subtile.contract.solution import Solution

if TYPE_CHECKING:
    from subtile.geometry import Plan
    from subtile.spec.entries import SweepEntry
    from subtile.spec.operations import Declared

Geometry = tuple[bytes, ...]  # a `Plan`, with each field pickled apart since many solutions share one
PickledKernels = dict[tuple[str, str], tuple[int, bytes]]  # by target and name: a place, and a `Planned`
_MEAN_PIECE = 128  # combinations


class Uses(NamedTuple):
    """The files that a kernel is generated from, before following what its templates include."""

    templates: tuple[str, ...]
    fragments: tuple[str, ...]


class KernelGroup(NamedTuple):
    """What the layout must know of a kernel, and many have in common."""

    uses: Uses
    problem_type: tuple[str, ...]  # that of its table in the index


class Planned(NamedTuple):
    name: str
    parameters: str  # a digest of the solution
    uses: Uses
    prefer_for: tuple[Preference, ...]
    info: KernelInfo


class Outline(NamedTuple):
    """What the text of a spec says, short of its solutions."""

    targets: tuple[str, ...]
    pieces: tuple[str, ...]  # by key; none if the file is only for targets that were not asked for
    combinations: int
    fragments: tuple[str, ...]
    operations: tuple[str, ...]


class Piece(NamedTuple):
    """What the layout needs. Every edit loads all of these."""

    rows: dict[str, str]  # by target, one to a line
    kinds: dict[str, bytes]  # each `KernelGroup` pickled, as most pieces repeat it, by the digest in rows
    dropped: dict[str, list[str]]  # names, by target
    has_barren_entry: bool  # one that gave no solution here, though it may in another piece


class PlannedPiece(NamedTuple):
    """Each field is stored apart."""

    piece: Piece
    kernels: PickledKernels
    geometries: list[Geometry]  # by place


def outline(text: bytes, targets: tuple[str, ...]) -> tuple[Outline, dict[str, list["SweepEntry"]]] | None:
    """With each piece's entries. None if the text has a problem."""
    from subtile.spec import SpecError
    from subtile.spec.loader import SpecReader

    try:
        reader = SpecReader(text, "", targets)
    except SpecError:
        return None
    if reader.problems:
        return None
    pieces = dict(_pieces(reader.entries.values()))
    combinations = sum(entry.combinations for entry in reader.entries.values())
    named = (dict(each.sweeps["fragments"][0]).get("operation") for each in reader.entries.values())
    fragments, operations = tuple(reader.fragment_lines), tuple(dict.fromkeys(filter(None, named)))
    return Outline(reader.targets, tuple(pieces), combinations, fragments, operations), pieces


def _pieces(entries: Iterable["SweepEntry"]) -> Iterator[tuple[str, list["SweepEntry"]]]:
    """Cut after an entry whose own digest says so. The more combinations it has, the likelier that is."""
    group: list[SweepEntry] = []
    keys: list[str] = []
    for entry in (part for whole in entries for part in whole.slices(_MEAN_PIECE)):
        group.append(entry)
        keys.append(digest(entry))
        if int(keys[-1][:8], 16) % _MEAN_PIECE < entry.combinations or len(group) == 4 * _MEAN_PIECE:
            yield digest(keys), group
            group, keys = [], []
    if group:
        yield digest(keys), group


def plan_piece(entries: list["SweepEntry"], declared: Mapping[str, "Declared"]) -> PlannedPiece:
    """The one place where a build computes geometry."""
    from subtile.geometry import Infeasible, plan
    from subtile.index.writer import table_key

    plans: dict[Solution, Plan] = {}
    sizes: dict[Solution, set[Preference]] = defaultdict(set)
    dropped: dict[str, list[str]] = defaultdict(list)
    has_barren_entry = False
    for entry in entries:
        is_barren = True
        for solution in (each.declaring(declared) for each in entry.solutions()):
            try:
                plans[solution] = plans.get(solution) or plan(solution)
            except Infeasible:
                dropped[solution.target].append(solution.name)
            else:
                sizes[solution].update(entry.prefer_for)
                is_barren = False
        has_barren_entry |= is_barren
    kernels = [_planned(each, tuple(sorted(sizes[solution]))) for solution, each in plans.items()]
    kinds: dict[KernelGroup, str] = {}
    lines: dict[str, list[str]] = defaultdict(list)
    for name, parameters, uses, prefer_for, info in kernels:
        kind = KernelGroup(uses, table_key(info.solution))
        kinds[kind] = kinds.get(kind) or digest(kind)[: rows.KIND_DIGITS]
        lines[info.solution.target].append(rows.row(name, parameters, kinds[kind], digest(info, prefer_for)))
    pickled = {
        (each.info.solution.target, each.name): (k, pickle.dumps(each)) for k, each in enumerate(kernels)
    }
    piece = Piece(
        rows={target: "\n".join(sorted(each)) for target, each in lines.items()},
        kinds={key: pickle.dumps(kind) for kind, key in kinds.items()},
        dropped=dict(dropped),
        has_barren_entry=has_barren_entry,
    )
    return PlannedPiece(piece, pickled, _geometries(plans.values()))


def _planned(planned: "Plan", prefer_for: tuple[Preference, ...]) -> Planned:
    from subtile.codegen.template_files import templates_of

    solution = planned.solution
    files = sorted({function.rpartition(":")[0] for _, function in solution.fragments})
    uses = Uses(templates_of(planned), tuple(files))
    return Planned(solution.name, digest(solution), uses, prefer_for, planned.info)


def _geometries(plans: Iterable["Plan"]) -> list[Geometry]:
    by_identity: dict[int, bytes] = {}
    distinct: dict[bytes, bytes] = {}

    def pickled(field: object) -> bytes:
        if id(field) not in by_identity:
            data = pickle.dumps(field)
            by_identity[id(field)] = distinct.setdefault(data, data)
        return by_identity[id(field)]

    return [tuple(map(pickled, each)) for each in plans]


def restore(geometry: Geometry) -> "Plan":
    from subtile.geometry import Plan

    return Plan(*map(_field, geometry))


_field = lru_cache(maxsize=4096)(pickle.loads)
