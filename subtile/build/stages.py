"""The steps from generated kernels to libraries: link, bundle, index and publish."""

from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

import zstandard

from subtile.base.errors import SubtileError
from subtile.base.user_files import writing
from subtile.build.generation import Generation
from subtile.build.ledger import Written
from subtile.build.manifest import Kernel, Shard
from subtile.build.names import code_object_name, fat_name, index_name
from subtile.build.session import Session
from subtile.build.sources import code_digest
from subtile.build.storage import digest, digest_bytes
from subtile.toolchain.bundle import Stream, write_bundle
from subtile.toolchain.linker import link

_LIBRARY_FOLDERS = ("lib/", "fat/")


class Stages:
    """A step's key covers the content of its inputs, so an input that came out the same stops a rebuild.

    A key is None until all the step's kernels are generated.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.manifest, self.ledger, self.outputs = session.manifest, session.ledger, session.outputs
        self.generation = Generation(session)
        self.built = self.generation.built
        self._linker = digest(code_digest("linker"), session.toolchain.identity)
        self._link_key = cache(lambda *parts: digest_bytes(" ".join(["link", self._linker, *parts]).encode()))
        self._borrowings: dict[str, str] = {}  # those of the ledger's that this build has needed

    @property
    def fat_libraries(self) -> list[str]:
        """A build of some targets leaves these to a full one."""
        return [] if self.session.options.targets else self.manifest.libraries

    def link_key(self, shard: Shard) -> str | None:
        if not self.generation.is_generated(shard):
            return None
        return self._link_key(shard.target, self.generation.content(shard), shard.library)

    def link(self, shard: Shard) -> None:
        file = self._link(shard.kernels, shard.target)
        self.outputs.stage(
            _settled(self.link_key(shard)),
            file,
            lambda digest: code_object_name(shard.target, shard.library, digest),
            holds={shard.target: ""},
        )

    def code_object(self, shard: Shard) -> tuple[str, Written]:
        found = self.outputs.find(self.link_key(shard))
        if found is None:
            raise SubtileError(f"a code object of {shard.library} changed during the build: run it again")
        return found

    def read_code_object(self, shard: Shard) -> bytes:
        return self._path_of(shard).read_bytes()

    def shards_in(self, library: str) -> Iterator[Shard]:
        """Those that hold any of its kernels."""
        for target in self.manifest.targets:
            yield from self.manifest.own_shards(library, target)
            yield from self.manifest.borrowed(library, target)

    def bundle_key(self, library: str) -> str | None:
        holdings = self._holdings(library)
        return None if holdings is None else digest("bundle", zstandard.ZSTD_VERSION, library, holdings)

    def bundle(self, library: str) -> None:
        linked = {target: self._join(library, target) for target in self._holdings(library) or ()}
        file = self.outputs.scratch_file()
        with writing(self.session.options.out_folder / fat_name(library)), file.open("wb") as output:
            write_bundle(linked, output)
        holdings = self._holdings(library) or {}
        self.outputs.stage(_settled(self.bundle_key(library)), file, lambda _: fat_name(library), holdings)

    def index_key(self, target: str) -> str | None:
        shards = self.shards_of(target)
        if not all(links := list(map(self.link_key, shards))):
            return None
        listings = [shard.contents.listing for shard in shards]
        return digest("index", code_digest("indexer"), zstandard.ZSTD_VERSION, links, listings)

    def index(self, target: str) -> None:
        from subtile.build import indexing

        def code_object(shard: Shard) -> tuple[str, str]:
            name, written = self.code_object(shard)
            return name.rpartition("/")[2], written.digest

        shelf = self.session.shelf(f"tables/{target}")
        data = indexing.encode(self.shards_of(target), self.generation, code_object, shelf)
        name, file = index_name(target), self.outputs.scratch_file()
        with writing(self.session.options.out_folder / name):
            file.write_bytes(data)
        self.outputs.stage(_settled(self.index_key(target)), file, lambda _: name, holds={target: ""})

    def is_published(self) -> bool:
        if self.generation.stale or self.outputs.has_staged(_LIBRARY_FOLDERS):
            return False
        names = self._file_names()
        return None not in names and not self._obsolete(names)

    def publish(self) -> None:
        self.outputs.look_again()
        if None in (names := self._file_names()):
            raise SubtileError("a step was skipped, or an output changed during the build: run it again")
        obsolete = self._obsolete(names)
        self.generation.stale.clear()
        self.generation.forget_replaced()
        if self.fat_libraries:
            self.ledger.borrowings = self._borrowings
        self.outputs.publish(obsolete, _LIBRARY_FOLDERS)
        self.session.cache.enforce_limit()

    def publish_steps(self) -> None:
        """What single steps have made. A target's old code objects go only once it has its new index."""
        done = (target for target in self.manifest.targets if self.outputs.find(self.index_key(target)))
        folders = tuple(f"lib/{target}/" for target in done)
        obsolete = [name for name in self._obsolete(self._file_names()) if name.startswith(folders)]
        self.outputs.publish(obsolete, _LIBRARY_FOLDERS)

    def shards_of(self, target: str) -> list[Shard]:
        return self._shards_by_target[target]

    def is_in_scope(self, target: str) -> bool:
        return self.session.options.includes(target)

    @cached_property
    def _shards_by_target(self) -> dict[str, list[Shard]]:
        shards = self.manifest.shards
        return {
            target: [each for each in shards if each.target == target] for target in self.manifest.targets
        }

    def _file_names(self) -> set[str | None]:
        """Of every file that this build gives, with None for any that is not ready."""
        keys = [
            *map(self.link_key, self.manifest.shards),
            *map(self.index_key, self.manifest.targets),
            *map(self.bundle_key, self.fat_libraries),
        ]
        return {found[0] if found else None for found in map(self.outputs.find, keys)}

    def _obsolete(self, wanted: set[str | None]) -> list[str]:
        """Our files, of the targets being built, that a clean build would not give."""
        others = [item for item in self.ledger.files.copy().items() if item[0] not in wanted]
        kept_fat = {
            fat_name(library): library for library in self.manifest.libraries if not self.fat_libraries
        }
        obsolete = []
        for name, written in others:
            holds = {target: part for target, part in written.holds.items() if self.is_in_scope(target)}
            if name in kept_fat:
                is_obsolete = holds != self._holdings(kept_fat[name]) or not self.outputs.is_intact(name)
            else:
                is_obsolete = name.startswith("fat/") or (name.startswith("lib/") and bool(holds))
            if is_obsolete:
                obsolete.append(name)
        return obsolete

    def _link(self, kernels: list[Kernel], target: str) -> Path:
        file = self.outputs.scratch_file()
        with writing(file):
            link(self.generation.encoded(kernels), target, self.session.toolchain, file)
        return file

    def _join(self, library: str, target: str) -> Path | Stream:
        """One code object of the library's own shards, and then of the kernels that it borrows."""
        from subtile.toolchain.merge import Part, UnknownLayout, merge

        own = self.manifest.own_shards(library, target)
        borrowed = {
            shard: [kernel for kernel in shard.kernels if library in kernel.libraries]
            for shard in self.manifest.borrowed(library, target)
        }
        parts = [Part(self._path_of(shard)) for shard in own]
        parts += [Part(self._path_of(shard), _symbols(kernels)) for shard, kernels in borrowed.items()]
        if len(own) == len(parts) == 1:
            return parts[0].path
        try:
            return merge(parts, target)
        except UnknownLayout:
            lists = [*(shard.kernels for shard in own), *borrowed.values()]
            return self._link([kernel for kernels in lists for kernel in kernels], target)

    def _path_of(self, shard: Shard) -> Path:
        return self.outputs.path(self.code_object(shard)[0])

    def _holdings(self, library: str) -> dict[str, str] | None:
        """For each of its targets, a digest of the library's kernels."""
        holdings, generation = {}, self.generation
        for target in self.manifest.targets:
            own, borrowed = self.manifest.own_shards(library, target), self.manifest.borrowed(library, target)
            if not all(map(generation.is_generated, [*own, *borrowed])):
                return None
            if own or borrowed:
                contents = [self._linker, *map(generation.content, own), self._borrowing(borrowed)]
                holdings[target] = digest_bytes(" ".join(contents).encode())
        return holdings

    def _borrowing(self, borrowed: dict[Shard, str]) -> str:
        """A digest of only these kernels of other libraries' shards, remembered by those shards' content."""
        if not borrowed:
            return ""
        key = digest([(self.generation.content(shard), names) for shard, names in borrowed.items()])
        if key not in self.ledger.borrowings:
            records = (
                self.generation.records(shard)[name]
                for shard in borrowed
                for name in borrowed[shard].split("\n")
            )
            self.ledger.borrowings[key] = digest([record.content for record in records])
        self._borrowings[key] = self.ledger.borrowings[key]
        return self._borrowings[key]


def _symbols(kernels: list[Kernel]) -> set[str]:
    from subtile.contract.launch import roles

    return {kernel.name + role.suffix for kernel in kernels for role in roles(kernel.info.solution)}


def _settled(key: str | None) -> str:
    assert key, "the step ran before its kernels were generated"
    return key
