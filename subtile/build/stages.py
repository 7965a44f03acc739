"""The steps from generated kernels to libraries: link, bundle, index and publish."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path

import zstandard

from subtile.base.errors import SubtileError
from subtile.base.user_files import writing
from subtile.build.generation import Generation
from subtile.build.ledger import Written
from subtile.build.manifest import Shard
from subtile.build.names import code_object_name, fat_name, index_name
from subtile.build.session import Session
from subtile.build.sources import code_digest
from subtile.build.storage import digest, digest_bytes
from subtile.toolchain.bundle import write_bundle
from subtile.toolchain.encoder import Encoded
from subtile.toolchain.linker import kernels_in, link

_LIBRARY_FOLDERS = ("lib/", "fat/")


class Stages:
    """A step's key covers the content of its inputs, so an input that came out the same stops a rebuild.

    A key is None until all the step's kernels are generated.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.manifest, self.ledger, self.outputs = session.manifest, session.ledger, session.outputs
        self.generation = Generation(session)
        self._linker = digest(code_digest("linker"), session.toolchain.identity)
        self._link_key = cache(lambda *parts: digest_bytes(" ".join(["link", self._linker, *parts]).encode()))
        self._shards_by_target: dict[str, list[Shard]] = defaultdict(list)
        self._shards_by_library: dict[str, list[Shard]] = defaultdict(list)
        for shard in self.manifest.shards:
            self._shards_by_target[shard.target].append(shard)
            for library in (shard.library, *shard.contents.borrowers):
                self._shards_by_library[library].append(shard)

    @property
    def fat_libraries(self) -> list[str]:
        """A build of only some targets leaves the fat libraries to a full one."""
        return [] if self.session.options.targets else self.manifest.libraries

    def link_key(self, shard: Shard) -> str | None:
        if not self.generation.is_generated(shard):
            return None
        return self._link_key(shard.target, self.generation.content(shard), shard.library)

    def link(self, shard: Shard) -> None:
        file = self._link(self.generation.encoded(shard.kernels), shard.target)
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

    def shards_in(self, library: str) -> list[Shard]:
        """List the shards that hold any of a library's kernels, its own first."""
        return sorted(self._shards_by_library[library], key=lambda shard: shard.library != library)

    def bundle_key(self, library: str) -> str | None:
        holdings = self._holdings(library)
        return None if holdings is None else digest("bundle", zstandard.ZSTD_VERSION, library, holdings)

    def bundle(self, library: str) -> None:
        holdings = self._holdings(library) or {}
        linked = {target: self._link_library(library, target) for target in holdings}
        file = self.outputs.scratch_file()
        with writing(self.session.options.out_folder / fat_name(library)), file.open("wb") as output:
            write_bundle(linked, output)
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

    def publish(self) -> None:
        self.outputs.look_again()
        if None in (names := self._file_names()):
            raise SubtileError("a step was skipped, or an output changed during the build: run it again")
        obsolete = self._obsolete(names)
        self.generation.stale.clear()
        self.generation.forget_replaced()
        self.outputs.publish(obsolete, _LIBRARY_FOLDERS)
        self.session.cache.enforce_limit()

    def publish_steps(self) -> None:
        """Publish what single steps made. A target's old code objects go only once it has its new index."""
        done = (target for target in self.manifest.targets if self.outputs.find(self.index_key(target)))
        folders = tuple(f"lib/{target}/" for target in done)
        obsolete = [name for name in self._obsolete(self._file_names()) if name.startswith(folders)]
        self.outputs.publish(obsolete, _LIBRARY_FOLDERS)

    def shards_of(self, target: str) -> list[Shard]:
        return self._shards_by_target[target]

    def _file_names(self) -> set[str | None]:
        """Name every file that this build gives, with None for any that is not ready."""
        keys = [
            *map(self.link_key, self.manifest.shards),
            *map(self.index_key, self.manifest.targets),
            *map(self.bundle_key, self.fat_libraries),
        ]
        return {found[0] if found else None for found in map(self.outputs.find, keys)}

    def _obsolete(self, wanted: set[str | None]) -> list[str]:
        """List our files, of the targets being built, that a clean build would not give."""
        others = [item for item in self.ledger.files.copy().items() if item[0] not in wanted]
        kept_fat = {fat_name(each): each for each in self.manifest.libraries if not self.fat_libraries}
        obsolete, options = [], self.session.options
        for name, written in others:
            holds = {target: part for target, part in written.holds.items() if options.includes(target)}
            if name in kept_fat:
                is_obsolete = holds != self._holdings(kept_fat[name]) or not self.outputs.is_intact(name)
            else:
                is_obsolete = name.startswith("fat/") or (name.startswith("lib/") and bool(holds))
            if is_obsolete:
                obsolete.append(name)
        return obsolete

    def _link(self, kernels: Iterable[Encoded], target: str) -> Path:
        file = self.outputs.scratch_file()
        with writing(file):
            link(kernels, target, self.session.toolchain, file)
        return file

    def _link_library(self, library: str, target: str) -> Path:
        """Link the library's own shards, and then the kernels that it borrows, into one code object."""

        def kernels_of(shard: Shard) -> Iterable[Encoded]:
            if shard.library == library:
                return kernels_in(self.read_code_object(shard))
            return self.generation.encoded(each for each in shard.kernels if library in each.libraries)

        shards = [shard for shard in self.shards_in(library) if shard.target == target]
        if [shard.library for shard in shards] == [library]:
            return self._path_of(shards[0])
        return self._link(chain.from_iterable(map(kernels_of, shards)), target)

    def _path_of(self, shard: Shard) -> Path:
        return self.outputs.path(self.code_object(shard)[0])

    def _holdings(self, library: str) -> dict[str, str] | None:
        """Give a digest of the library's kernels for each of its targets."""
        holdings: dict[str, str] = {}
        for shard in self.shards_in(library):
            if not self.generation.is_generated(shard):
                return None
            before = holdings.get(shard.target, self._linker)
            borrowed = shard.contents.borrowers.get(library)
            holdings[shard.target] = digest(before, self.generation.content(shard), borrowed)
        return holdings


def _settled(key: str | None) -> str:
    assert key, "the step ran before its kernels were generated"
    return key
