"""What a build is to make: the planned kernels in shards, each with a key.

Every build loads the list of shards. It loads a shard's kernels only when it works on them.
"""

import pickle
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import translate
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.build.inputs import Snapshot, Templates
from subtile.build.planning import MEAN_SHARD, Geometry, Piece, PieceName, Planner, Summary, Uses
from subtile.build.sources import code_digest
from subtile.build.storage import Shelf, digest, digest_bytes

if TYPE_CHECKING:
    from subtile.contract.kernel import KernelInfo, Preference

LARGEST_SHARD = 128
_MOST_COMPARED = 20_000  # names, in search of the nearest


class Contents(NamedTuple):
    """A shard, as it is stored between builds."""

    target: str
    library: str
    number: int
    names: tuple[str, ...]  # sorted
    parameters: str  # a digest of its kernels'
    listing: str  # a digest of all that the index says of its kernels
    uses: tuple[Uses, ...]
    tables: tuple[tuple[str, ...], ...]  # of the index
    pieces: tuple[int, ...]  # the places in `Planner.piece_names` that hold its kernels
    borrowers: dict[str, list[str]]  # the later libraries that have some of its kernels too, and which


@dataclass(slots=True, eq=False)
class Kernel:
    target: str
    name: str
    label: str  # its name in messages
    info: "KernelInfo"
    summary: Summary
    geometry: Geometry
    context: str  # a digest of all that it depends on besides its parameters
    key: str
    shard: "Shard"
    prefer_for: tuple["Preference", ...] = ()
    libraries: tuple[str, ...] = ()


class Shard:
    """The kernels of one code object."""

    def __init__(self, manifest: "Manifest", contents: Contents, contexts: tuple[str, ...]) -> None:
        self._manifest, self.contents, self.contexts = manifest, contents, contexts
        self.target, self.library, self.number, self.names = contents[:4]
        self.key = digest_bytes(" ".join([contents.parameters, *contexts]).encode())
        self._kernels: list[Kernel] = []

    @property
    def kernels(self) -> list[Kernel]:
        with self._manifest.loading:
            self._kernels = self._kernels or self._manifest.load_kernels(self)
        return self._kernels


class Manifest:
    def __init__(
        self,
        planner: Planner,
        targets: tuple[str, ...],
        shelf: Shelf,
        templates: dict[str, Templates],  # by an entry's folder, or ""
        fragments: UserFiles,
        toolchain: str,
    ) -> None:
        key = digest(planner.identity, planner.source_digests, planner.piece_names, sorted(targets))
        stored = None if planner.edited else shelf.get(key)
        if not stored:
            pieces = planner.pieces()
            shelf.put(key, stored := (assign_shards(pieces, targets), _count_dropped(pieces, targets)))
            shelf.keep_only({key})
        self.dropped: int = stored[1]
        self._has_some_targets = bool(targets)  # so the tags of the other targets are not known
        self._planner, self._details = planner, cache(planner.details)
        self.templates, self._toolchain = templates, toolchain
        variants = {folder: each.texts for folder, each in templates.items()}
        self.snapshot = Snapshot(variants.pop(""), fragments, variants)
        self.contexts: dict[str, dict[str, str]] = {}  # each context's parts, by what `explain` calls them
        self._context_of, self._is_ours = cache(self._add_context), cache(self._has_only_our_code)
        self.shards = [Shard(self, each, tuple(map(self._context_of, each.uses))) for each in stored[0]]
        self.libraries = list(planner.specs)
        self.targets = sorted({shard.target for shard in self.shards})
        self.size = sum(len(shard.names) for shard in self.shards)
        self.loading = threading.Lock()

    @cached_property
    def kernels(self) -> dict[tuple[str, str], Kernel]:
        """Load every kernel, by target and name. That takes long in a large project."""
        return {(kernel.target, kernel.name): kernel for shard in self.shards for kernel in shard.kernels}

    def select(self, patterns: tuple[str, ...]) -> list[Kernel]:
        """Find the kernels whose names match any shell pattern, or all if there is none."""
        if not patterns:
            return list(self.kernels.values())
        names = {name for shard in self.shards for name in shard.names}
        found: set[str] = set()
        for pattern in patterns:
            if not (matching := set(filter(re.compile(translate(pattern), re.IGNORECASE).match, names))):
                raise SubtileError(f"no solution is called {pattern}; {_hint(pattern, names)}")
            found |= matching
        shards = (shard for shard in self.shards if not found.isdisjoint(shard.names))
        return [kernel for shard in shards for kernel in shard.kernels if kernel.name in found]

    def load_kernels(self, shard: Shard) -> list[Kernel]:
        wanted = {(shard.target, name) for name in shard.names}
        kernels: dict[str, Kernel] = {}
        for piece in map(self._planner.piece_names.__getitem__, shard.contents.pieces):
            details = self._details(piece)
            for target, name in details.keys() & wanted:
                pickled, geometry = details[target, name]
                summary, prefer_for, info = pickle.loads(pickled)
                context = self._context_of(summary.uses)
                solution = summary.twin if self._is_ours(summary.uses) else summary.parameters
                key = digest_bytes(f"{context} {solution}".encode())
                new = Kernel(target, name, f"{target}/{name}", info, summary, geometry, context, key, shard)
                kernel = kernels.setdefault(name, new)
                kernel.prefer_for = tuple(sorted({*kernel.prefer_for, *prefer_for}))
                kernel.libraries = tuple(dict.fromkeys([*kernel.libraries, piece.library]))
        return [kernels[name] for name in shard.names]

    def stray_templates(self) -> list[str]:
        """Describe the templates that nothing uses. An entry's folder may lie within the project's."""
        opened = {name for shard in self.shards for uses in shard.contents.uses for name in uses.templates}
        folders = tuple(f"{folder}/" for folder in self.templates if folder)
        strays = {
            path: message
            for folder, each in self.templates.items()
            for path, message in each.strays([*opened, *each.tags()] if self._has_some_targets else opened)
            if folder or not path.startswith(folders)
        }
        return list(strays.values())

    def fragment_inputs(self, uses: Uses) -> dict[str, str]:
        """Give a digest of each thing that a kernel's fragments read, by what `explain` calls it."""
        inputs = self.snapshot.fragments.inputs
        return {str(each): value for path in uses.fragments for each, value in inputs[path].items()}

    def _has_only_our_code(self, uses: Uses) -> bool:
        """Tell whether a kernel has none of the user's code, which may ask for the target's name."""
        return not (uses.fragments or uses.sources) and self.templates[uses.folder].are_ours(uses.templates)

    def _add_context(self, uses: Uses) -> str:
        parts = {"the generator": code_digest("generator"), "the toolchain": self._toolchain}
        templates = self.templates[uses.folder]
        for name in templates.closure(uses.templates):
            parts[templates.path_of(name)] = templates.digests.get(name, "absent")
        parts |= self.fragment_inputs(uses) | dict(uses.sources)
        self.contexts[digest(parts)] = parts
        return digest(parts)


def assign_shards(pieces: dict[PieceName, Piece], targets: tuple[str, ...]) -> list[Contents]:
    """`pieces` come in the order of their libraries. A kernel goes to the first library that lists it."""
    present = {target for piece in pieces.values() for target in piece.kernels}
    if missing := [target for target in targets if target not in present]:
        raise SubtileError(f"no spec has a solution for {missing[0]}")
    shards = []
    for target in sorted(targets or present):
        mentions: dict[str, list[_Mention]] = defaultdict(list)  # by name
        for place, (source, piece) in enumerate(pieces.items()):
            for summary in piece.kernels.get(target, ()):
                mentions[summary.name].append((source.library, place, summary))
        by_library = defaultdict(list)
        for each in mentions.values():
            by_library[each[0][0]].append(each[0][2])
        for library, kernels in by_library.items():
            for number, run in enumerate(_cut_into_shards(sorted(kernels))):
                shards.append(_contents(target, library, number, run, mentions))
    return shards


_Mention = tuple[str, int, Summary]  # a library, and the place of its piece that has the kernel


def _cut_into_shards(kernels: list[Summary]) -> Iterator[list[Summary]]:
    """Cut where a kernel's own name says so. Adding or removing one then moves no cut but those near it."""
    cuts = [end for end, each in enumerate(kernels, 1) if each.may_end_shard and len(kernels) > MEAN_SHARD]
    for start, end in zip([0, *cuts], [*cuts, len(kernels)], strict=True):
        for first in range(start, end, LARGEST_SHARD):
            yield kernels[first : min(first + LARGEST_SHARD, end)]


def _contents(
    target: str, library: str, number: int, kernels: list[Summary], mentions: dict[str, list[_Mention]]
) -> Contents:
    listings, pieces = list[str](), set[int]()
    borrowers: dict[str, list[str]] = {}
    for kernel in kernels:
        for holder, piece, same in mentions[kernel.name]:
            if same.parameters != kernel.parameters:
                raise SubtileError(f"two solutions are called {same.name}, in {library} and {holder}")
            if holder != library:
                borrowers.setdefault(holder, []).append(kernel.name)
            listings += holder, same.listing
            pieces.add(piece)
    return Contents(
        target,
        library,
        number,
        names=tuple(kernel.name for kernel in kernels),
        parameters=digest_bytes("".join(kernel.parameters for kernel in kernels).encode()),
        listing=digest_bytes("\n".join(listings).encode()),
        uses=tuple(sorted({kernel.uses for kernel in kernels})),
        tables=tuple(sorted({kernel.table for kernel in kernels})),
        pieces=tuple(sorted(pieces)),
        borrowers=borrowers,
    )


def _count_dropped(pieces: dict[PieceName, Piece], targets: tuple[str, ...]) -> int:
    names: dict[tuple[str, str], set[str]] = defaultdict(set)
    for source, piece in pieces.items():
        for target, dropped in piece.dropped.items():
            if not targets or target in targets:
                names[source.library, target].update(dropped)
    return sum(map(len, names.values()))


def _hint(pattern: str, names: set[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(pattern, sorted(names)[:_MOST_COMPARED], n=1)
    return f"the nearest is {nearest[0]}" if nearest else "`subtile list` names them"
