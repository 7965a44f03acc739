"""`out/geometry` and `out/asm`: a text file for each solution, for people and tools to read."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import compress
from typing import NamedTuple

from subtile.base.user_files import writing
from subtile.build import jobs
from subtile.build.inputs import Snapshot
from subtile.build.manifest import Kernel, Shard
from subtile.build.meter import Meter
from subtile.build.names import view_name
from subtile.build.planning import Geometry
from subtile.build.session import Session
from subtile.build.sources import code_digest
from subtile.build.storage import digest

_BATCH = 16


class ViewFormat(NamedTuple):
    stage: str  # whose code makes the text
    job: Callable[[Snapshot, list[Geometry]], list[tuple[str, list[str]]]]
    inputs: Callable[[Kernel], str]


KINDS = {
    "geometry": ViewFormat(
        "planner", jobs.describe, lambda kernel: digest(kernel.summary.parameters, kernel.info)
    ),
    "asm": ViewFormat("generator", jobs.spell_out, lambda kernel: digest(kernel.key, kernel.target)),
}


class View:
    def __init__(self, session: Session, folder: str) -> None:
        self._session, self._outputs = session, session.outputs
        self.folder, self._kind = folder, KINDS[folder]
        self.kernels = session.manifest.select(session.options.kernels)
        self.written: set[Kernel] = set()  # in this run
        self.warnings: set[str] = set()
        self._by_shard: dict[Shard, list[Kernel]] = defaultdict(list)
        for kernel in self.kernels:
            self._by_shard[kernel.shard].append(kernel)

    def is_current(self, shard: Shard) -> bool:
        return all(map(self._is_written, self._by_shard.get(shard, ())))

    def write(self, shard: Shard) -> None:
        kernels = self._by_shard.get(shard, [])
        kernels = [kernel for kernel in kernels if not self._is_written(kernel)] or kernels
        batches = [kernels[start : start + _BATCH] for start in range(0, len(kernels), _BATCH)]
        meter = self._meter  # which counts what is missing, before any is written
        for count in self._session.threads.map(self._write, batches):
            meter.advance(count)

    def publish(self) -> None:
        self._outputs.publish(self._obsolete(), (f"{self.folder}/",))

    @cached_property
    def _meter(self) -> Meter:
        return self._session.meter(self.folder, sum(not self._is_written(kernel) for kernel in self.kernels))

    def _key(self, kernel: Kernel) -> str:
        return digest(self.folder, code_digest(self._kind.stage), self._kind.inputs(kernel))

    def _is_written(self, kernel: Kernel) -> bool:
        return self._outputs.find(self._key(kernel)) is not None

    def _write(self, kernels: list[Kernel]) -> int:
        manifest, (stage, job, _) = self._session.manifest, self._kind
        texts = self._session.workers.run(
            jobs.Requirement(stage, code_digest(stage)),
            job,
            manifest.snapshot,
            [kernel.geometry for kernel in kernels],
            brief=len(self.kernels) <= _BATCH,
        )
        for kernel, (text, warnings) in zip(kernels, texts, strict=True):
            self._stage(kernel, text)
            self.warnings.update(warnings)
        return len(kernels)

    def _stage(self, kernel: Kernel, text: str) -> None:
        name, file = view_name(self.folder, kernel.target, kernel.name), self._outputs.scratch_file()
        with writing(self._session.options.out_folder / name):
            file.write_text(text, encoding="utf-8")
        self._outputs.stage(self._key(kernel), file, lambda _: name, holds={kernel.target: ""})
        self.written.add(kernel)

    def _obsolete(self) -> list[str]:
        """List the files of solutions that are gone, or that have changed and were not written again."""
        files = {
            name
            for name, written in self._session.ledger.files.copy().items()
            if name.startswith(f"{self.folder}/") and all(map(self._session.options.includes, written.holds))
        }
        for shard in self._session.manifest.shards:
            names = [view_name(self.folder, shard.target, name) for name in shard.names]
            if not files.isdisjoint(names):
                files.difference_update(compress(names, map(self._is_written, shard.kernels)))
        return sorted(files)
