"""The plan stage: read each spec into pieces of about a hundred solutions, and compute their geometries.

A piece is stored under a digest of its own entries, so an edit elsewhere in the file leaves it as it was.
This is the only module of the build that looks into a solution.
"""

import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.build.inputs import SpecFile, check_fragments
from subtile.build.meter import Meter
from subtile.build.options import Options
from subtile.build.sources import code_digest
from subtile.build.storage import Shelf, digest, digest_bytes
from subtile.toolchain import find_toolchain

if TYPE_CHECKING:
    from subtile.build.own_kernels import BuiltSource
    from subtile.contract.kernel import KernelInfo, Preference
    from subtile.contract.solution import Solution
    from subtile.geometry import AnyPlan
    from subtile.spec.entries import SweepEntry
    from subtile.spec.operations import Declared
    from subtile.toolchain.sources import SourceFile

Geometry = tuple[bytes, ...]  # a `Plan`, with each field pickled apart since many solutions share one
Details = dict[tuple[str, str], tuple[bytes, Geometry]]  # by target and name; first, `Planned` pickled
Spread = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]  # like `map`

MEAN_SHARD = 64  # kernels
_MEAN_PIECE = 128  # combinations
_WORTH_ANNOUNCING = 20_000  # combinations


class Outline(NamedTuple):
    """What the text of a spec says, short of its solutions."""

    targets: tuple[str, ...]
    pieces: tuple[str, ...]  # digests; none if the file is only for targets that were not asked for
    fragments: dict[str, int]  # the line that names each file
    operations: tuple[str, ...]
    paths: dict[tuple[str, str], int]  # the line of each `source` and `templates`
    sources: dict[str, tuple[str, ...]]  # of each piece that has some


class Uses(NamedTuple):
    """The files that a kernel is generated from, before following what they include or import."""

    templates: tuple[str, ...]
    fragments: tuple[str, ...]
    folder: str = ""  # of its entry's own templates
    sources: tuple[tuple[str, str], ...] = ()  # each file of its `source`, with a digest


class Summary(NamedTuple):
    """What it takes to assign a kernel to a shard. Every edit loads all of these."""

    name: str
    parameters: str  # a digest of the solution
    twin: str  # the same, but equal for targets that get the same code from our templates
    listing: str  # a digest of what the index says of the kernel
    may_end_shard: bool  # only the name decides, so that a new key or a new generator moves no kernel
    uses: Uses
    table: tuple[str, ...]  # of the index


class Planned(NamedTuple):
    summary: Summary
    prefer_for: tuple["Preference", ...]
    info: "KernelInfo"  # for the index and the verifier


class Piece(NamedTuple):
    kernels: dict[str, list[Summary]]  # by target
    dropped: dict[str, list[str]]  # names, by target
    has_barren_entry: bool  # one that gave no solution here, though it may in another piece
    contradictions: list[tuple["Solution", str, str]]  # of sources: the key to blame, and the rule


class PieceName(NamedTuple):
    library: str
    digest: str


class Planner:
    """Loads the outlines and pieces that are stored, and makes the rest."""

    def __init__(self, options: Options, specs: list[SpecFile], shelf: Shelf, spread: Spread) -> None:
        self._options, self._shelf, self._spread = options, shelf, spread
        self.specs = {spec.library: spec for spec in specs}
        self._texts = {spec.library: digest_bytes(spec.data) for spec in specs}
        self._outlines_key = digest("outlines", code_digest("planner"))
        self._outlines: dict[str, Outline] = shelf.get(self._outlines_key) or {}  # by the text's digest
        self._entries: dict[str, list[SweepEntry]] = {}  # of the pieces in the files that were read
        self.edited = [spec for spec in specs if not self._is_outlined(spec)]

    @cached_property
    def outlines(self) -> dict[str, Outline]:
        """The specs' outlines by library, for the targets being built."""
        self._read(self.edited)
        every = {library: self._outlines[text] for library, text in self._texts.items()}
        return {library: outline for library, outline in every.items() if self._is_wanted(outline)}

    @cached_property
    def fragments(self) -> list[str]:
        named = [(self.specs[library].path, outline.fragments) for library, outline in self.outlines.items()]
        return check_fragments(self._options.project, named)

    @cached_property
    def template_folders(self) -> list[str]:
        def check(folder: str) -> None:
            if not (self._options.project / folder).is_dir():
                raise SubtileError(f"the project has no folder {folder}")

        return sorted(self._read_each("templates", check))

    @cached_property
    def source_digests(self) -> dict[str, str]:
        """By piece that has sources, a digest of their files and of the tools that measure them."""
        held = {
            piece: paths for outline in self.outlines.values() for piece, paths in outline.sources.items()
        }
        tools = held and (code_digest("modeller"), find_toolchain(self._options.llvm).identity)
        files = {path: _digests(source) for path, source in self._sources.items()} if held else {}
        return {piece: digest(tools, [files[path] for path in paths]) for piece, paths in held.items()}

    @cached_property
    def _sources(self) -> dict[str, "SourceFile"]:
        from subtile.toolchain.sources import SourceFile

        return self._read_each("source", partial(SourceFile.read, self._options.project))

    def _read_each(self, wanted: str, read: Callable[[str], Any]) -> dict[str, Any]:
        """Read each path that specs give for a key, and blame the spec's line for a failure."""
        found = {}
        for library, outline in self.outlines.items():
            for (key, path), line in outline.paths.items():
                try:
                    if key == wanted and path not in found:
                        found[path] = read(path)
                except SubtileError as error:
                    raise SubtileError(f"{self.specs[library].path}:{line}: {key}: {error}") from error
        return found

    @cached_property
    def piece_names(self) -> list[PieceName]:
        return [PieceName(library, each) for library, held in self.outlines.items() for each in held.pieces]

    @cached_property
    def identity(self) -> str:
        """A digest of all that a piece depends on besides its entries."""
        return digest(code_digest("planner"), self._declared)

    def pieces(self) -> dict[PieceName, Piece]:
        """Load or plan every piece. Raises the problems of all files together."""
        stored = {name: self._shelf.get(self._key(name.digest)) for name in self.piece_names}
        missing = [name for name, piece in stored.items() if not piece]
        pieces = stored | {name: piece for name, (piece, _) in self._plan(missing)}
        barren = {name.library for name, piece in pieces.items() if piece.has_barren_entry}
        self._raise_problems([spec for spec in self.edited if spec.library in barren])
        outlines = {text: self._outlines[text] for text in self._texts.values()}
        self._shelf.put(self._outlines_key, outlines)
        keys = [self._key(piece) for outline in outlines.values() for piece in outline.pieces]
        self._shelf.keep_only({self._outlines_key, *keys, *(f"{key}.details" for key in keys)})
        return pieces

    def details(self, name: PieceName) -> Details:
        stored: Details | None = self._shelf.get(f"{self._key(name.digest)}.details")
        return dict(self._plan([name]))[name][1] if stored is None else stored

    @cached_property
    def _declared(self) -> dict[str, "Declared"]:
        if not (operations := sorted({each for held in self.outlines.values() for each in held.operations})):
            return {}
        from subtile.spec.operations import declared_arguments

        return declared_arguments(UserFiles(self._options.project, self.fragments), operations)

    def _key(self, piece: str) -> str:
        return digest_bytes(f"{self.identity} {piece} {self.source_digests.get(piece)}".encode())

    def _is_wanted(self, outline: Outline) -> bool:
        return any(map(self._options.includes, outline.targets))

    def _is_outlined(self, spec: SpecFile) -> bool:
        outline = self._outlines.get(self._texts[spec.library])
        return outline is not None and bool(outline.pieces or not self._is_wanted(outline))

    def _read(self, specs: list[SpecFile]) -> None:
        read = partial(read_outline, targets=self._options.targets)
        for spec, found in zip(specs, self._spread(read, [spec.data for spec in specs]), strict=True):
            if not found:
                self._raise_problems(specs)
            self._outlines[self._texts[spec.library]], entries = found
            self._entries |= entries

    def _plan(self, names: list[PieceName]) -> Iterator[tuple[PieceName, tuple[Piece, Details]]]:
        unread = dict.fromkeys(name.library for name in names if name.digest not in self._entries)
        self._read([self.specs[library] for library in unread])
        entries = [self._entries[name.digest] for name in names]
        sizes = [sum(entry.combinations for entry in each) for each in entries]
        if sum(sizes) >= _WORTH_ANNOUNCING:
            print(f"planning {sum(sizes):,} combinations", file=sys.stderr)
        paths = (self.outlines[name.library].sources.get(name.digest, ()) for name in names)
        work = list(zip(entries, ({x: self._sources[x] for x in each} for each in paths), strict=True))
        planned = self._spread(partial(plan_piece, declared=self._declared, llvm=self._options.llvm), work)
        with closing(Meter("plan", sum(sizes), "combinations")) as meter:
            for name, size, (piece, details) in zip(names, sizes, planned, strict=True):
                if piece.contradictions:
                    self._raise_contradictions(self.specs[name.library], piece)
                self._shelf.put(f"{self._key(name.digest)}.details", details)
                self._shelf.put(self._key(name.digest), piece)
                meter.advance(size)
                yield name, (piece, details)

    def _raise_contradictions(self, spec: SpecFile, piece: Piece) -> None:
        from subtile.spec import SpecError
        from subtile.spec.loader import SpecReader

        reader = SpecReader(spec.data, spec.path, self._options.targets)
        raise SpecError(reader.blame(*each) for each in piece.contradictions)

    def _raise_problems(self, specs: list[SpecFile]) -> None:
        if specs:
            from subtile.spec import SpecError
            from subtile.spec.loader import spec_problems

            each = (spec_problems(spec.data, spec.path, self._options.targets) for spec in specs)
            if problems := [problem for found in each for problem in found]:
                raise SpecError(problems)


def read_outline(
    text: bytes, targets: tuple[str, ...]
) -> tuple[Outline, dict[str, list["SweepEntry"]]] | None:
    """Give a spec's outline and each piece's entries, or None if the text has a problem."""
    from subtile.spec import SpecError
    from subtile.spec.loader import SpecReader

    try:
        reader = SpecReader(text, "", targets)
    except SpecError:
        return None
    if reader.problems:
        return None
    pieces = dict(_cut_into_pieces(reader.entries.values()))
    named = (dict(each.sweeps["fragments"][0]).get("operation") for each in reader.entries.values())
    operations = tuple(dict.fromkeys(filter(None, named)))
    paths = {key: {x for each in held for x in each.sweeps.get("source", ())} for key, held in pieces.items()}
    sources = {key: tuple(sorted(each)) for key, each in paths.items() if each}
    lines = reader.fragment_lines, operations, reader.path_lines
    return Outline(reader.targets, tuple(pieces), *lines, sources), pieces


def _cut_into_pieces(entries: Iterable["SweepEntry"]) -> Iterator[tuple[str, list["SweepEntry"]]]:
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


def plan_piece(
    work: tuple[list["SweepEntry"], dict[str, "SourceFile"]],
    declared: Mapping[str, "Declared"],
    llvm: str | None = None,
) -> tuple[Piece, Details]:
    """Compute the geometries of a piece's solutions. A build does so nowhere else."""
    from subtile.geometry import Infeasible, plan

    entries, sources = work
    plans: dict[Solution, AnyPlan | BuiltSource] = {}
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
    contradictions = []
    for solution in [each for each in plans if each.own.source]:
        from subtile.build.own_kernels import Contradiction, build_source

        try:
            file, info = sources[solution.own.source], plans[solution].info
            plans[solution] = build_source(info, file, find_toolchain(llvm))
        except Contradiction as error:
            contradictions.append(error.args)
    summaries: dict[str, list[Summary]] = defaultdict(list)
    details: Details = {}
    for (solution, each), geometry in zip(plans.items(), _geometries(plans.values()), strict=True):
        planned = _planned(each, tuple(sorted(sizes[solution])), sources.get(solution.own.source))
        summaries[solution.target].append(planned.summary)
        details[solution.target, planned.summary.name] = pickle.dumps(planned), geometry
    return Piece(dict(summaries), dict(dropped), has_barren_entry, contradictions), details


def _digests(source: "SourceFile") -> tuple[tuple[str, str], ...]:
    return tuple((name, digest_bytes(data)) for name, data in source.files.items())


def _planned(plan: Any, prefer_for: tuple["Preference", ...], source: "SourceFile | None") -> Planned:
    from subtile.codegen.template_files import templates_of
    from subtile.index.writer import table_key
    from subtile.target.gpus import TWINS

    solution, name, info = plan.solution, plan.solution.name, plan.info
    files = sorted({function.rpartition(":")[0] for _, function in solution.fragments})
    may_end_shard = int(digest_bytes(name.encode())[:8], 16) % MEAN_SHARD == 0
    uses = (
        Uses((), (), "", _digests(source))
        if source
        else Uses(templates_of(plan), tuple(files), solution.templates)
    )
    uses, table = _shared((uses, table_key(solution)))
    twin = digest(solution._replace(target=TWINS[solution.target]))
    summary = Summary(name, digest(solution), twin, digest(info, prefer_for), may_end_shard, uses, table)
    return Planned(summary, prefer_for, info)


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    """Give one object for equal values, which a pickle then holds once."""
    return value


def _geometries(plans: Iterable["AnyPlan | BuiltSource"]) -> list[Geometry]:
    by_identity: dict[int, bytes] = {}

    def pickled(field: object) -> bytes:
        if id(field) not in by_identity:
            by_identity[id(field)] = _shared(pickle.dumps(field))
        return by_identity[id(field)]

    return [tuple(map(pickled, (type(each), *each))) for each in plans]


def restore(geometry: Geometry) -> "AnyPlan | BuiltSource":
    kind, *fields = map(_unpickled, geometry)
    restored: AnyPlan | BuiltSource = kind(*fields)
    return restored


_unpickled = lru_cache(maxsize=4096)(pickle.loads)
