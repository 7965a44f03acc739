"""The steps from planned kernels to libraries: generate, link, bundle, index and publish."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import zstandard

from subtile.base.errors import SubtileError
from subtile.build import jobs
from subtile.build.ledger import Generated, Written
from subtile.build.manifest import Kernel, Shard
from subtile.build.outputs import DIGEST_IN_NAME
from subtile.build.session import Session
from subtile.build.sources import code_digest
from subtile.build.storage import digest, digest_bytes, writing
from subtile.toolchain.bundle import write_bundle
from subtile.toolchain.encoder import Encoded
from subtile.toolchain.linker import link

_BRIEF = 4  # kernels that take no longer to generate than a worker takes to start
_BATCHES_PER_SLOT = 3


class Stages:
    """A step's key covers the content of its inputs, so an input that came out the same stops a rebuild."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.manifest, self.ledger, self.outputs = session.manifest, session.ledger, session.outputs
        self._cache = session.cache
        self.built: set[Kernel] = set()
        self.stale = {kernel for kernel in self.manifest.kernels.values() if not self._is_current(kernel)}

    @property
    def fat_libraries(self) -> list[str]:
        """A build of some targets leaves these to a full one."""
        return [] if self.session.options.targets else list(self.manifest.libraries)

    def batches(self, shard: Shard) -> list[list[Kernel]]:
        """Neighbours share most of their code, so batches are as large as keeping all workers busy allows."""
        stale = [kernel for kernel in shard.kernels if kernel in self.stale]
        size = max(_BRIEF, len(self.stale) // (_BATCHES_PER_SLOT * self.session.slots))
        return [stale[start : start + size] for start in range(0, len(stale), size)]

    def generate(self, shard: Shard, kernels: list[Kernel]) -> None:
        missing = []
        for kernel in kernels:
            if payload := self._cache.get(kernel.key, share=True):
                self._record(kernel, payload)
            else:
                missing.append(kernel)
        self._run_generator(missing, brief=len(self.stale) <= _BRIEF)

    def link_key(self, shard: Shard) -> str:
        return digest("link", shard.library, self._contents(shard.kernels))

    def link(self, shard: Shard) -> None:
        file = self._link(shard.kernels, shard.target)
        stem = re.sub(r"[^\w.-]", "_", shard.library, flags=re.ASCII)[:64]
        self.outputs.stage(
            self.link_key(shard),
            file,
            lambda digest: f"lib/{shard.target}/{stem}-{digest[:DIGEST_IN_NAME]}.co",
            holds={shard.target: ""},
        )

    def code_object(self, shard: Shard) -> tuple[str, Written]:
        found = self.outputs.find(self.link_key(shard))
        if found is None:
            raise SubtileError(f"a code object of {shard.library} changed during the build: run it again")
        return found

    def read_code_object(self, shard: Shard) -> bytes:
        """Once it is published."""
        return (self.session.options.out_folder / self.code_object(shard)[0]).read_bytes()

    def bundle_key(self, library: str) -> str:
        return digest("bundle", zstandard.ZSTD_VERSION, library, self._holdings(library))

    def bundle(self, library: str) -> None:
        linked = {
            target: self._link(kernels, target)
            for target, kernels in self.manifest.libraries[library].items()
        }
        file = self.outputs.scratch_file()
        with writing(self.session.options.out_folder / _fat_name(library)), file.open("wb") as output:
            write_bundle(linked, output)
        for path in linked.values():
            path.unlink()
        self.outputs.stage(
            self.bundle_key(library), file, lambda _: _fat_name(library), self._holdings(library)
        )

    def index_key(self, target: str) -> str:
        shards = self.shards_of(target)
        rows = [(kernel.prefer_for, kernel.libraries) for shard in shards for kernel in shard.kernels]
        parameters = "".join(kernel.parameters for shard in shards for kernel in shard.kernels)
        links = list(map(self.link_key, shards))
        return digest("index", code_digest("indexer"), zstandard.ZSTD_VERSION, links, parameters, rows)

    def index(self, target: str) -> None:
        from subtile.index import INDEX_FILE, Entry, encode_index

        entries = []
        for shard in self.shards_of(target):
            name, written = self.code_object(shard)
            for kernel in shard.kernels:
                entry = Entry(
                    kernel.info,
                    code_object=name.rpartition("/")[2],
                    digest=written.digest,
                    code_bytes=self.ledger.kernels[kernel.label].code_bytes,
                    prefer_for=kernel.prefer_for,
                    libraries=kernel.libraries,
                )
                entries.append(entry)
        name, file = f"lib/{target}/{INDEX_FILE}", self.outputs.scratch_file()
        with writing(self.session.options.out_folder / name):
            file.write_bytes(encode_index(target, entries))
        self.outputs.stage(self.index_key(target), file, lambda _: name, holds={target: ""})

    def is_published(self) -> bool:
        return not (self.stale or self.outputs.has_staged or self._obsolete()) and self._is_complete()

    def publish(self) -> None:
        if not self._is_complete():
            raise SubtileError("a step was skipped, or an output changed during the build: run it again")
        self.outputs.publish(self._obsolete())
        self.stale.clear()
        wanted = {kernel.label for kernel in self.manifest.kernels.values()}
        for label in self.ledger.kernels.keys() - wanted:
            if self.is_in_scope(label.partition("/")[0]):
                del self.ledger.kernels[label]
        self._cache.enforce_limit()

    def shards_of(self, target: str) -> list[Shard]:
        return [shard for shard in self.manifest.shards if shard.target == target]

    def is_in_scope(self, target: str) -> bool:
        return not self.session.options.targets or target in self.session.options.targets

    @cached_property
    def _file_keys(self) -> list[str]:
        """Of every file that this build gives. They are settled once every step has run."""
        return [
            *map(self.link_key, self.manifest.shards),
            *map(self.index_key, self.manifest.targets),
            *map(self.bundle_key, self.fat_libraries),
        ]

    def _is_complete(self) -> bool:
        return all(map(self._is_generated, self.stale)) and all(map(self.outputs.find, self._file_keys))

    def _obsolete(self) -> list[str]:
        """Our files, of the targets being built, that a clean build would not give."""
        wanted = {found[0] for found in map(self.outputs.find, self._file_keys) if found}
        fat = {_fat_name(library): library for library in self.manifest.libraries}
        obsolete = []
        for name, written in self.ledger.files.items():
            holds = {target: part for target, part in written.holds.items() if self.is_in_scope(target)}
            if name.startswith("lib/"):
                is_obsolete = bool(holds) and name not in wanted
            elif name in fat:
                is_kept = holds == self._holdings(fat[name]) and self.outputs.is_intact(name)
                is_obsolete = not (self.fat_libraries or is_kept)
            else:
                is_obsolete = name.startswith("fat/")
            if is_obsolete:
                obsolete.append(name)
        return obsolete

    def _is_generated(self, kernel: Kernel) -> bool:
        generated = self.ledger.kernels.get(kernel.label)
        return generated is not None and generated.key == kernel.key

    def _is_current(self, kernel: Kernel) -> bool:
        """A shared cache that is new to us is offered what we already have."""
        shared = self._cache.sharing_with
        return self._is_generated(kernel) and (
            not shared or shared == self.ledger.kernels[kernel.label].shared_with
        )

    def _run_generator(self, kernels: list[Kernel], *, brief: bool) -> list[bytes]:
        if not kernels:
            return []
        session, llvm = self.session, self.session.toolchain.prefix
        need = jobs.Requirement("generator", code_digest("generator"), llvm, session.toolchain.identity)
        solutions = [kernel.info.solution for kernel in kernels]
        payloads, failure = session.workers.run(
            need, jobs.generate, self.manifest.snapshot, llvm, solutions, brief=brief
        )
        for kernel, payload in zip(kernels, payloads, strict=False):
            self._cache.put(kernel.key, payload)
            self._record(kernel, payload)
            self.built.add(kernel)
        if failure:
            kernel = kernels[len(payloads)]
            raise SubtileError(f"cannot generate {kernel.label}, of library {kernel.libraries[0]}: {failure}")
        return payloads

    def _record(self, kernel: Kernel, payload: bytes) -> None:
        size = len(jobs.unpack(payload)[0].code)
        generated = Generated(
            kernel.key, kernel.context, digest_bytes(payload), size, self._cache.sharing_with
        )
        self.ledger.kernels[kernel.label] = generated

    def _link(self, kernels: list[Kernel], target: str) -> Path:
        file = self.outputs.scratch_file()
        with writing(file):
            link(self._encoded(kernels), target, self.session.toolchain, file)
        return file

    def _encoded(self, kernels: Iterable[Kernel]) -> Iterator[Encoded]:
        """From the cache, or made again if it has since lost or damaged them."""
        for kernel in kernels:
            payload = self._cache.get(kernel.key) or self._run_generator([kernel], brief=False)[0]
            if digest_bytes(payload) != self.ledger.kernels[kernel.label].content:
                self._record(kernel, payload)
            yield from jobs.unpack(payload)

    def _contents(self, kernels: list[Kernel]) -> str:
        generated = self.ledger.kernels
        contents = "".join(generated[kernel.label].content for kernel in kernels)
        return digest_bytes(f"{kernels[0].target} {self._linker} {contents}".encode())

    def _holdings(self, library: str) -> dict[str, str]:
        by_target = self.manifest.libraries[library]
        return {target: self._contents(by_target[target]) for target in sorted(by_target)}

    @cached_property
    def _linker(self) -> str:
        return digest(code_digest("linker"), self.session.toolchain.identity)


def _fat_name(library: str) -> str:
    return f"fat/{library}.co"
