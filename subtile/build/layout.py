"""Which kernels go in which shard. The result is small enough for every build to load."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.build.planning import KernelGroup, Piece, Uses
from subtile.build.rows import CODE, CUT, KIND, MEAN_SHARD, NAME, with_listing
from subtile.build.storage import digest, digest_bytes

LARGEST_SHARD = 128


class PieceOf(NamedTuple):
    library: str
    piece: str  # its key


class Contents(NamedTuple):
    """A shard, without the details of its kernels."""

    target: str
    library: str
    number: int
    size: int
    names: str  # sorted, one to a line
    code: str  # a digest of its kernels' parameters
    listing: str  # a digest of all that the index says of them
    uses: tuple[int, ...]  # places in `Layout.uses`
    types: tuple[tuple[str, ...], ...]  # of problem
    sources: tuple[int, ...]  # the places in `Layout.sources` that hold its kernels


class Layout(NamedTuple):
    shards: list[Contents]
    # A kernel that several libraries share is in a shard of the first. The others borrow it from there.
    borrowed: dict[tuple[str, str], dict[int, str]]  # by library and target, then the shard's place: names
    sources: list[PieceOf]
    uses: list[Uses]
    fragments: dict[str, tuple[str, ...]]  # the files that each library names
    dropped: int


def lay_out(
    pieces: dict[PieceOf, Piece],
    fragments: dict[str, tuple[str, ...]],
    targets: tuple[str, ...],
    earlier: Layout | None = None,
) -> Layout:
    """`pieces` come in the order of their libraries. An `earlier` layout only saves time."""
    pickled = {key: kind for piece in pieces.values() for key, kind in piece.kinds.items()}
    kinds: dict[str, KernelGroup] = {key: pickle.loads(kind) for key, kind in pickled.items()}
    uses = sorted({kind.uses for kind in kinds.values()})
    layout = Layout([], {}, list(pieces), uses, fragments, _count_dropped(pieces, targets))
    known = {each.listing: each for each in earlier.shards} if earlier and earlier.uses == uses else {}
    present = {target for piece in pieces.values() for target in piece.rows}
    if missing := [target for target in targets if target not in present]:
        raise SubtileError(f"no spec has a solution for {missing[0]}")
    for target in sorted(targets or present):
        rows = [piece.rows[target].split("\n") if target in piece.rows else [] for piece in pieces.values()]
        _Target(layout, kinds, target, rows, known).add_shards()
    return layout


def _count_dropped(pieces: dict[PieceOf, Piece], targets: tuple[str, ...]) -> int:
    names: dict[tuple[str, str], set[str]] = defaultdict(set)
    for source, piece in pieces.items():
        for target, dropped in piece.dropped.items():
            if not targets or target in targets:
                names[source.library, target].update(dropped)
    return sum(map(len, names.values()))


class _Target:
    """Every edit runs this over all kernels, so it does little for one that a single piece holds."""

    def __init__(
        self,
        layout: Layout,
        kinds: dict[str, KernelGroup],
        target: str,
        rows: list[list[str]],
        known: dict[str, Contents],
    ) -> None:
        self._known = known  # by listing
        self._kinds = {key: (layout.uses.index(kind.uses), kind.problem_type) for key, kind in kinds.items()}
        self._layout, self._target, self._rows = layout, target, rows
        self._names = [[row[NAME] for row in each] for each in rows]
        self._holders: dict[str, list[tuple[int, str]]] = {}  # of a repeated name: each source and its row
        every = list(chain.from_iterable(self._names))
        if len(set(every)) < len(every):
            self._holders = {name: [] for name, count in Counter(every).items() if count > 1}
        self._shard_of: dict[str, int] = {}  # for repeated names

    def add_shards(self) -> None:
        by_library: dict[str, list[int]] = defaultdict(list)
        for number, source in enumerate(self._layout.sources):
            by_library[source.library].append(number)
            if self._holders:
                self._set_repeats_aside(number)
        borrowers = self._return_repeats_to_first_holders()
        for library, numbers in by_library.items():
            source_of: dict[str, int] = {}
            for number in numbers:
                source_of |= dict.fromkeys(self._rows[number], number)
            for number, run in enumerate(_runs(sorted(source_of))):
                self._add_shard(library, number, run, set(map(source_of.__getitem__, run)))
        for library, names in borrowers.items():
            by_shard = defaultdict(list)
            for name in sorted(names):
                by_shard[self._shard_of[name]].append(name)
            self._layout.borrowed[library, self._target] = {k: "\n".join(v) for k, v in by_shard.items()}

    def _set_repeats_aside(self, number: int) -> None:
        if not self._holders.keys().isdisjoint(self._names[number]):
            rows, self._rows[number] = self._rows[number], []
            for name, row in zip(self._names[number], rows, strict=True):
                if name in self._holders:
                    self._holders[name].append((number, row))
                else:
                    self._rows[number].append(row)

    def _return_repeats_to_first_holders(self) -> dict[str, list[str]]:
        """Each as one row for all its holders. Gives the names that each other library borrows."""
        borrowers = defaultdict(list)
        for name, holders in self._holders.items():
            (first, row), listed = holders[0], [(self._layout.sources[n].library, row) for n, row in holders]
            if any(other[CODE] != row[CODE] for _, other in holders):
                libraries = " and ".join(dict(listed))
                raise SubtileError(f"two solutions are called {name}, in the specs of {libraries}")
            self._rows[first].append(with_listing(row, digest(listed)))
            for library in list(dict(listed))[1:]:
                borrowers[library].append(name)
        return borrowers

    def _add_shard(self, library: str, number: int, run: list[str], sources: set[int]) -> None:
        listing = digest_bytes("".join([library, *run]).encode())
        contents = self._known.get(listing) or self._contents(library, run, listing)
        for name in self._holders.keys() & contents.names.split("\n") if self._holders else ():
            self._shard_of[name] = len(self._layout.shards)
            sources.update(source for source, _ in self._holders[name])
        self._layout.shards.append(contents._replace(number=number, sources=tuple(sorted(sources))))

    def _contents(self, library: str, run: list[str], listing: str) -> Contents:
        """Without the shard's number and sources, which its rows do not decide."""
        uses, types = zip(*map(self._kinds.__getitem__, {row[KIND] for row in run}), strict=True)
        return Contents(
            self._target,
            library,
            0,
            len(run),
            names="\n".join([row[NAME] for row in run]),
            code=digest_bytes("".join([row[CODE] for row in run]).encode()),
            listing=listing,
            uses=tuple(sorted(set(uses))),
            types=tuple(sorted(set(types))),
            sources=(),
        )


def _runs(rows: list[str]) -> Iterator[list[str]]:
    """Cut where a kernel's own name says so. Adding or removing one then moves no cut but those near it."""
    cuts = [end for end, row in enumerate(rows, 1) if row[-1] == CUT] if len(rows) > MEAN_SHARD else []
    for start, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        for first in range(start, end, LARGEST_SHARD):
            yield rows[first : min(first + LARGEST_SHARD, end)]
