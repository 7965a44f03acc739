"""The plan stage: from the spec files to their layout, redoing only the pieces that an edit touched."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from subtile.build.inputs import SpecFile
from subtile.build.layout import Layout, PieceOf, lay_out
from subtile.build.meter import Meter
from subtile.build.planning import Geometry, Outline, PickledKernels, Piece, PlannedPiece, outline, plan_piece
from subtile.build.sources import code_digest
from subtile.build.splitting import Excerpt, split, unsplit
from subtile.build.storage import Shelf, digest, digest_bytes

if TYPE_CHECKING:
    from subtile.spec import Mistake
    from subtile.spec.entries import SweepEntry
    from subtile.spec.operations import Declared

Spread = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]  # like `map`
Declare = Callable[[Layout, tuple[str, ...]], dict[str, "Declared"]]  # reads the operations that are named
_DECLARED = digest("the arguments of operations")
_OUTLINES = "the outlines of the latest texts"
_WORTH_ANNOUNCING = 20_000  # combinations


class Plans:
    """Outlines, pieces and the layout, each stored under a digest of everything that it depends on."""

    def __init__(
        self, shelf: Shelf, specs: list[SpecFile], targets: tuple[str, ...], spread: Spread, declare: Declare
    ) -> None:
        self._shelf, self._targets, self._spread = shelf, targets, spread
        self._specs = {spec.library: spec for spec in specs}
        self.were_current = True
        # Only the specs say which operations there are, so the arguments of the last build are tried first.
        self.layout, operations = self._plan(shelf.get(_DECLARED) or {})
        if (declared := declare(self.layout, operations) if operations else {}) != self._declared:
            self.layout, _ = self._plan(declared)
            shelf.put(_DECLARED, declared)

    def _plan(self, declared: dict[str, "Declared"]) -> tuple[Layout, tuple[str, ...]]:
        self._declared, self._planner = declared, digest(code_digest("planner"), declared)
        texts = [(library, digest_bytes(spec.data)) for library, spec in self._specs.items()]
        key = self._key(digest(texts, sorted(self._targets)))
        stored = self._shelf.get(key)
        self.were_current &= stored is not None
        return stored or self._lay_out(key)

    def kernels(self, source: PieceOf) -> PickledKernels:
        stored: PickledKernels | None = self._shelf.get(f"{self._key(source.piece)}.kernels")
        return self._plan_again(source).kernels if stored is None else stored

    def geometries(self, source: PieceOf) -> list[Geometry]:
        stored: list[Geometry] | None = self._shelf.get(f"{self._key(source.piece)}.geometries")
        return self._plan_again(source).geometries if stored is None else stored

    def _plan_again(self, source: PieceOf) -> PlannedPiece:
        """For a piece that has lost a file."""
        data = self._specs[source.library].data
        reads = (outline(excerpt.text(), ()) for excerpt in [*split(data), unsplit(data)])
        entries = next(read[1][source.piece] for read in reads if read and source.piece in read[1])
        planned = plan_piece(entries, self._declared)
        _store(self._shelf, self._key(source.piece), planned)
        return planned

    def _key(self, content: str) -> str:
        return digest_bytes(f"{self._planner} {content}".encode())

    def _lay_out(self, key: str) -> tuple[Layout, tuple[str, ...]]:
        planning = _Planning(self._shelf, self._key, self._targets, self._spread, self._declared)
        outlines = planning.outlines(list(self._specs.values()))
        wanted = {
            library: [each for each in held if planning.wants(each)] for library, held in outlines.items()
        }
        pieces = {
            PieceOf(library, piece): planning.pieces[piece]
            for library, held in wanted.items()
            for each in held
            for piece in each.pieces
        }
        fragments = {
            library: tuple(dict.fromkeys(path for each in held for path in each.fragments))
            for library, held in wanted.items()
        }
        latest = self._key("the key of the latest layout")
        earlier = self._shelf.get(self._shelf.get(latest) or key)
        layout = lay_out(pieces, fragments, self._targets, earlier[0] if earlier else None)
        operations = tuple(sorted({x for held in wanted.values() for each in held for x in each.operations}))
        self._shelf.put(key, (layout, operations))
        self._shelf.put(latest, key)
        held_pieces = (piece for held in outlines.values() for each in held for piece in each.pieces)
        parts = (f"{key}.{part}" for key in map(self._key, held_pieces) for part in PlannedPiece._fields)
        self._shelf.keep_only({key, latest, _DECLARED, self._key(_OUTLINES), *parts})
        return layout, operations


def _store(shelf: Shelf, key: str, planned: PlannedPiece) -> None:
    for part, value in planned._asdict().items():
        shelf.put(f"{key}.{part}", value)


class _Text(NamedTuple):
    spec: SpecFile
    excerpt: Excerpt
    key: str


class _Planning:
    """Loads the outlines and pieces that are stored, and makes the rest."""

    def __init__(
        self,
        shelf: Shelf,
        key: Callable[[str], str],
        targets: tuple[str, ...],
        spread: Spread,
        declared: dict[str, "Declared"],
    ) -> None:
        self._plan_piece = partial(plan_piece, declared=declared)
        self._shelf, self._key, self._targets, self._spread = shelf, key, targets, spread
        self.pieces: dict[str, Piece] = {}
        self._stored: dict[str, Outline] = shelf.get(key(_OUTLINES)) or {}  # by the text's key
        self._outlines: dict[str, Outline | None] = {}  # by the text's key; None for one with a problem
        self._entries: dict[str, list[SweepEntry]] = {}  # of the pieces in the texts that were read
        self._read_texts: list[_Text] = []

    def outlines(self, specs: list[SpecFile]) -> dict[str, list[Outline]]:
        """Of each library's excerpts. Raises the problems of all files together."""
        texts = {spec.library: self._texts(spec, split(spec.data)) for spec in specs}
        self._load([text for each in texts.values() for text in each])
        whole = {
            spec.library: self._texts(spec, [unsplit(spec.data)])
            for spec in specs
            if self._was_cut_badly(texts[spec.library])
        }
        self._load([text for each in whole.values() for text in each])
        texts |= whole
        self._read_texts = [text for text in self._read_texts if text in texts[text.spec.library]]
        if not all(self._outlines[text.key] for text in self._read_texts):
            self._raise_problems(self._read_texts)
        self._plan_pieces()
        self._raise_problems([text for text in self._read_texts if self._may_have_barren_entry(text)])
        latest = {text.key: self._outline(text) for each in texts.values() for text in each}
        self._shelf.put(self._key(_OUTLINES), latest)
        return {library: list(map(self._outline, each)) for library, each in texts.items()}

    def wants(self, outline: Outline) -> bool:
        return not self._targets or not set(self._targets).isdisjoint(outline.targets)

    def _texts(self, spec: SpecFile, excerpts: list[Excerpt]) -> list[_Text]:
        return [_Text(spec, excerpt, self._key(digest_bytes(excerpt.text()))) for excerpt in excerpts]

    def _outline(self, text: _Text) -> Outline:
        found = self._outlines[text.key]
        assert found
        return found

    def _load(self, texts: list[_Text]) -> None:
        missing = []
        for text in texts:
            if (stored := self._stored.get(text.key)) and self._load_pieces(stored):
                self._outlines[text.key] = stored
            else:
                missing.append(text)
        reads = self._spread(
            partial(outline, targets=self._targets), [text.excerpt.text() for text in missing]
        )
        for text, read in zip(missing, reads, strict=True):
            self._outlines[text.key], entries = read or (None, {})
            self._entries |= entries
        self._read_texts += missing

    def _load_pieces(self, outline: Outline) -> bool:
        """Whether all that this build needs of a stored outline is there."""
        return not self.wants(outline) or (
            bool(outline.pieces) and all(map(self._load_piece, outline.pieces))
        )

    def _load_piece(self, key: str) -> bool:
        if key not in self.pieces and (piece := self._shelf.get(f"{self._key(key)}.piece")):
            self.pieces[key] = piece
        return key in self.pieces

    def _was_cut_badly(self, texts: list[_Text]) -> bool:
        """Or has a problem that only the whole file shows rightly: with its syntax, or with its size."""
        if len(texts) == 1:
            return False
        from subtile.spec.loader import MAX_COMBINATIONS

        outlines = [self._outlines[text.key] for text in texts]
        broken = (text for text, found in zip(texts, outlines, strict=True) if not found)
        is_unreadable = any(not problem.key for text in broken for problem in self._problems(text))
        return is_unreadable or sum(found.combinations for found in outlines if found) > MAX_COMBINATIONS

    def _plan_pieces(self) -> None:
        keys = dict.fromkeys(key for text in self._read_texts for key in self._outline(text).pieces)
        missing = {key: self._entries[key] for key in keys if not self._load_piece(key)}
        sizes = {key: sum(entry.combinations for entry in entries) for key, entries in missing.items()}
        total = sum(sizes.values())
        if total >= _WORTH_ANNOUNCING:
            print(f"planning {total:,} combinations", file=sys.stderr)
        with Meter("plan", total, "combinations") as meter:
            for key, planned in zip(
                missing, self._spread(self._plan_piece, list(missing.values())), strict=True
            ):
                _store(self._shelf, self._key(key), planned)
                self.pieces[key] = planned.piece
                meter.advance(sizes[key])

    def _may_have_barren_entry(self, text: _Text) -> bool:
        return any(self.pieces[key].has_barren_entry for key in self._outline(text).pieces)

    def _problems(self, text: _Text) -> list["Mistake"]:
        from subtile.spec.loader import spec_problems

        return spec_problems(text.excerpt.text(same_lines=True), text.spec.path, self._targets)

    def _raise_problems(self, texts: list[_Text]) -> None:
        if problems := [problem for text in texts for problem in self._problems(text)]:
            from subtile.spec import SpecError

            raise SpecError(problems)
