"""The plan stage: from the spec files to their layout, redoing only the pieces that an edit touched."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from subtile.build.inputs import SpecFile
from subtile.build.layout import Layout, Source, lay_out
from subtile.build.meter import Meter
from subtile.build.planning import Outline, Piece, outline, plan_piece
from subtile.build.sources import code_digest
from subtile.build.storage import Shelf, digest, digest_bytes

if TYPE_CHECKING:
    from subtile.spec.entries import Entry

Spread = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]  # like `map`
_WORTH_ANNOUNCING = 20_000  # combinations


class Plans:
    """Outlines, pieces and the layout, each stored under a digest of everything that it depends on."""

    def __init__(self, shelf: Shelf, specs: list[SpecFile], targets: tuple[str, ...], spread: Spread) -> None:
        self._shelf, self._targets, self._spread = shelf, targets, spread
        self._specs = {spec.library: spec for spec in specs}
        self._planner = code_digest("planner")
        self._texts = {spec.library: self._key(digest_bytes(spec.data)) for spec in specs}
        key = self._key(digest(self._texts, sorted(targets)))
        stored = shelf.get(key)
        self.were_current = stored is not None
        self.layout: Layout = stored or self._lay_out(key)

    def piece(self, source: Source) -> Piece:
        """Planned again if its file has since been lost."""
        piece: Piece | None = self._shelf.get(self._key(source.piece))
        if piece is None:
            read = outline(self._specs[source.library].data, ())
            assert read
            piece = plan_piece(read[1][source.piece])
            self._shelf.put(self._key(source.piece), piece)
        return piece

    def _key(self, content: str) -> str:
        return digest_bytes(f"{self._planner} {content}".encode())

    def _lay_out(self, key: str) -> Layout:
        outlines: dict[str, Outline] = {}
        pieces: dict[str, Piece] = {}
        for library, text in self._texts.items():
            if (stored := self._shelf.get(text)) and self._load_pieces(stored, pieces):
                outlines[library] = stored
        outlines |= self._plan(
            [spec for spec in self._specs.values() if spec.library not in outlines], pieces
        )
        wanted = {library: outlines[library] for library in self._specs if self._wants(outlines[library])}
        layout = lay_out(
            {
                Source(library, piece): pieces[piece]
                for library, each in wanted.items()
                for piece in each.pieces
            },
            {library: each.fragments for library, each in wanted.items()},
            self._targets,
        )
        self._shelf.put(key, layout)
        held = (self._key(piece) for each in outlines.values() for piece in each.pieces)
        self._shelf.keep_only({key, *self._texts.values(), *held})
        return layout

    def _wants(self, outline: Outline) -> bool:
        return not self._targets or not set(self._targets).isdisjoint(outline.targets)

    def _load_pieces(self, outline: Outline, pieces: dict[str, Piece]) -> bool:
        """Whether all that this build needs of a stored outline is there."""
        if not self._wants(outline):
            return True
        return bool(outline.pieces) and all(self._load_piece(key, pieces) for key in outline.pieces)

    def _load_piece(self, key: str, pieces: dict[str, Piece]) -> bool:
        if key not in pieces and (piece := self._shelf.get(self._key(key))):
            pieces[key] = piece
        return key in pieces

    def _plan(self, specs: list[SpecFile], pieces: dict[str, Piece]) -> dict[str, Outline]:
        """Raises the problems of all these files together."""
        reads = list(self._spread(partial(outline, targets=self._targets), [spec.data for spec in specs]))
        if not all(reads):
            self._raise_problems(specs)
        outlines = {spec.library: read[0] for spec, read in zip(specs, reads, strict=True)}
        entries = {key: each for _, held in reads for key, each in held.items()}
        self._plan_pieces({key: entries[key] for key in entries if not self._load_piece(key, pieces)}, pieces)
        self._raise_problems(
            [
                spec
                for spec in specs
                if any(pieces[key].has_barren_entry for key in outlines[spec.library].pieces)
            ]
        )
        for library, each in outlines.items():
            self._shelf.put(self._texts[library], each)
        return outlines

    def _plan_pieces(self, missing: dict[str, list["Entry"]], pieces: dict[str, Piece]) -> None:
        sizes = {key: sum(entry.combinations for entry in entries) for key, entries in missing.items()}
        total = sum(sizes.values())
        if total >= _WORTH_ANNOUNCING:
            print(f"planning {total:,} combinations", file=sys.stderr)
        with Meter("plan", total, "combinations") as meter:
            for key, piece in zip(missing, self._spread(plan_piece, list(missing.values())), strict=True):
                self._shelf.put(self._key(key), piece)
                pieces[key] = piece
                meter.advance(sizes[key])

    def _raise_problems(self, specs: list[SpecFile]) -> None:
        if specs:
            from subtile.spec import SpecError
            from subtile.spec.loader import spec_problems

            if problems := [p for spec in specs for p in spec_problems(spec.data, spec.path, self._targets)]:
                raise SpecError(problems)
