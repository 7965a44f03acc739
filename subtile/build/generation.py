"""The generate stage: each shard's geometries to encoded kernels, in the cache."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import msgpack

from subtile.base.errors import SubtileError
from subtile.build import jobs
from subtile.build.ledger import Finished
from subtile.build.manifest import Kernel, Shard
from subtile.build.meter import Meter
from subtile.build.session import Session
from subtile.build.sources import code_digest
from subtile.build.storage import digest_bytes
from subtile.target import TARGETS
from subtile.toolchain.encoder import Encoded

_BRIEF = 4  # kernels that take no longer to generate than a worker takes to start
_BATCHES_PER_SLOT = 3


class Generated(NamedTuple):
    key: str
    context: str
    content: str  # a digest of the encoded kernel
    code_bytes: int
    warnings: tuple[str, ...]


class Generation:
    """Generates shards. The ledger has a line for each, and a shelf has the records of its kernels."""

    def __init__(self, session: Session) -> None:
        self._session, self._manifest, self._cache = session, session.manifest, session.cache
        self._finished, self._shelf = session.ledger.shards, session.shelf("shards")
        self._records: dict[Shard, dict[str, Generated]] = {}
        self.stale = [shard for shard in self._manifest.shards if not self.is_current(shard)]
        wanted = {shard.key for shard in self._manifest.shards}
        self._replaced = {
            key: finished
            for key, finished in self._finished.items()
            if key not in wanted and session.options.includes(finished.target)
        }

    def is_generated(self, shard: Shard) -> bool:
        return shard.key in self._finished

    def is_current(self, shard: Shard) -> bool:
        """Count a shard as stale until the shared cache has been offered its kernels."""
        return shard.key in self._finished and self._was_shared(self._finished[shard.key])

    def content(self, shard: Shard) -> str:
        return self._finished[shard.key].content

    def record(self, kernel: Kernel) -> Generated:
        return self.records(kernel.shard)[kernel.name]

    def records(self, shard: Shard) -> dict[str, Generated]:
        """Give the records of a generated shard's kernels, by name."""
        if shard not in self._records:
            if stored := self._shelf.get(shard.key):
                self._records[shard] = {name: Generated(*row) for name, row in stored.items()}
            else:
                self._finish(shard, {each.name: _record(each, self._payload(each)) for each in shard.kernels})
        return self._records[shard]

    @cached_property
    def earlier(self) -> dict[str, tuple[Generated, Finished]]:
        """The kernels of the shards that this build replaces, by label."""
        return {
            f"{finished.target}/{name}": (Generated(*row), finished)
            for key, finished in self._replaced.items()
            for name, row in (self._shelf.get(key) or {}).items()
        }

    def generate(self, shard: Shard) -> None:
        """Generate a shard's stale kernels, or all if it is current, as under `doit --always-execute`."""
        afresh = self.is_current(shard)
        found = {} if afresh else {each.name: known for each in shard.kernels if (known := self._find(each))}
        missing = [kernel for kernel in shard.kernels if kernel.name not in found]
        self._meter.advance(len(found))
        # Neighbours share most of their code, so batches are as large as keeping all workers busy allows.
        expected, slots = len(missing) * max(1, len(self.stale)), self._session.slots
        size = max(_BRIEF, expected // (_BATCHES_PER_SLOT * slots) if slots > 1 else len(missing))
        batches = [missing[start : start + size] for start in range(0, len(missing), size)]
        run = partial(self._run_generator, brief=expected <= _BRIEF)
        for batch, payloads in zip(batches, self._session.threads.map(run, batches), strict=True):
            found |= {
                each.name: _record(each, payload) for each, payload in zip(batch, payloads, strict=True)
            }
            self._meter.advance(len(batch))
        self._finish(shard, found)

    def encoded(self, kernels: Iterable[Kernel]) -> Iterator[Encoded]:
        for kernel in kernels:
            record = _record(kernel, payload := self._payload(kernel))
            if record != self.record(kernel):  # lost, and a fragment gave other code this time
                self._finish(kernel.shard, self.records(kernel.shard) | {kernel.name: record})
            yield from jobs.unpack(payload.packed)

    def warnings(self) -> list[str]:
        """Give one warning for each cause, whenever its kernels were generated."""
        causes: dict[str, tuple[str, int]] = {}
        for shard in filter(self.is_generated, self._manifest.shards):
            for cause, (name, count) in self._finished[shard.key].warnings.items():
                first, before = causes.get(cause, (f"{shard.target}/{name}", 0))
                causes[cause] = first, before + count
        return [
            f"{cause} (in {first}{f' and {count - 1:,} more' * (count > 1)})"
            for cause, (first, count) in causes.items()
        ]

    def forget_replaced(self) -> None:
        for key in self._replaced:
            self._finished.pop(key, None)
        self._shelf.keep_only(set(self._finished))

    @cached_property
    def _meter(self) -> Meter:
        return self._session.meter("generate", sum(len(shard.names) for shard in self.stale))

    def _was_shared(self, finished: Finished) -> bool:
        return self._cache.sharing_with in (None, finished.shared_with)

    def _find(self, kernel: Kernel) -> Generated | None:
        if kernel.label in self.earlier:
            record, finished = self.earlier[kernel.label]
            if record.key == kernel.key and self._was_shared(finished):
                return record
        payload = self._cached(kernel, share=True)
        return _record(kernel, payload) if payload else None

    def _cached(self, kernel: Kernel, *, share: bool = False) -> jobs.Made | None:
        entry = self._cache.get(kernel.key, share=share)
        return jobs.Made(*msgpack.unpackb(entry)) if entry else None

    def _payload(self, kernel: Kernel) -> jobs.Made:
        """Fetch a kernel from the cache, or generate it again if the entry is lost or damaged."""
        return self._cached(kernel) or self._run_generator([kernel], brief=False)[0]

    def _run_generator(self, kernels: list[Kernel], *, brief: bool) -> list[jobs.Made]:
        session, llvm = self._session, self._session.toolchain.prefix
        need = jobs.Requirement("generator", code_digest("generator"), llvm, session.toolchain.identity)
        geometries, arch = [kernel.geometry for kernel in kernels], TARGETS[kernels[0].target].arch.name
        payloads, failure = session.workers.run(
            need, jobs.generate_planned, self._manifest.snapshot, llvm, geometries, brief=brief, topic=arch
        )
        for kernel, payload in zip(kernels, payloads, strict=False):
            self._cache.put(kernel.key, msgpack.packb(payload))
            session.built.add((kernel.target, kernel.name))
        if failure:
            kernel = kernels[len(payloads)]
            raise SubtileError(f"cannot generate {kernel.label}, of library {kernel.libraries[0]}: {failure}")
        return payloads

    def _finish(self, shard: Shard, records: dict[str, Generated]) -> None:
        records = self._records[shard] = {name: records[name] for name in shard.names}
        self._shelf.put(shard.key, {name: tuple(record) for name, record in records.items()})
        warnings: dict[str, tuple[str, int]] = {}
        for name, record in records.items():
            for cause in record.warnings:
                first, count = warnings.get(cause, (name, 0))
                warnings[cause] = first, count + 1
        content = digest_bytes("".join(record.content for record in records.values()).encode())
        self._finished[shard.key] = Finished(
            shard.target, content, shard.contexts, warnings, self._cache.sharing_with
        )


def _record(kernel: Kernel, payload: jobs.Made) -> Generated:
    content = digest_bytes(payload.packed)
    return Generated(kernel.key, kernel.context, content, payload.code_bytes, tuple(payload.warnings))
