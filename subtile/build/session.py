"""One run over one project: its inputs as they were at the start, and the state that stages share."""

import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from subtile.base.errors import SubtileError
from subtile.base.user_files import TEMPORARY_SUFFIX, writing
from subtile.build.cache import Cache
from subtile.build.inputs import SpecFile, Templates, read_specs
from subtile.build.jobs import Requirement
from subtile.build.layout import Layout
from subtile.build.ledger import Ledger
from subtile.build.manifest import Manifest, read_fragments
from subtile.build.meter import Meter
from subtile.build.names import recognise
from subtile.build.options import Options
from subtile.build.outputs import Outputs
from subtile.build.plans import Plans
from subtile.build.sources import code_digest
from subtile.build.storage import Shelf
from subtile.build.threads import Threads
from subtile.build.workers import LocalWorkers
from subtile.toolchain import Toolchain, find_toolchain

if TYPE_CHECKING:
    from subtile.build.cluster import ClusterWorkers
    from subtile.spec.operations import Declared

_JOBS_WORTH_SPREADING = 8


class Session:
    """Everything is read on first use. Unless `read_only`, it holds the lock on `out/` until closed."""

    def __init__(self, options: Options, *, read_only: bool = False) -> None:
        self.options = options
        self._read_only = read_only
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.close()

    @cached_property
    def ledger(self) -> Ledger:
        if not self._read_only:
            self._lock()
        ledger = Ledger(self.options.state_folder / "ledger")
        if not self._read_only:
            self._closing.callback(_save_if_possible, ledger)
        return ledger

    @cached_property
    def outputs(self) -> Outputs:
        outputs = Outputs(self.options.out_folder, self.options.state_folder / "scratch", self.ledger)
        if not self._read_only:
            outputs.discard_scratch()
            self._closing.callback(outputs.discard_scratch)
        if self.ledger.was_lost:
            self.ledger.files |= recognise(self.options)
        return outputs

    @cached_property
    def specs(self) -> list[SpecFile]:
        self.options.check()
        if not self._read_only and (self.options.project / "specs").is_dir():
            _ = self.ledger  # wait for any other build first, so that ours is of the later files
        return read_specs(self.options.project)

    @cached_property
    def plans(self) -> Plans:
        return Plans(
            self.shelf("plans"), self.specs, self.options.targets, self._spread_planning, self._declare
        )

    def _declare(self, layout: Layout, operations: tuple[str, ...]) -> dict[str, "Declared"]:
        from subtile.spec.operations import declared_arguments

        return declared_arguments(
            read_fragments(self.options.project, self.specs, layout.fragments), operations
        )

    @cached_property
    def manifest(self) -> Manifest:
        project, plans = self.options.project, self.plans
        templates = Templates(project, self.ledger.template_references)
        manifest = Manifest(project, self.specs, plans, templates, self.toolchain.identity)
        for name in templates.strays():
            print(f"warning: templates/{name} overrides none of ours, and none includes it", file=sys.stderr)
        self.ledger.template_references = templates.references
        self.ledger.contexts |= manifest.contexts
        return manifest

    @cached_property
    def toolchain(self) -> Toolchain:
        return find_toolchain(self.options.llvm)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.options)

    @cached_property
    def workers(self) -> "LocalWorkers | ClusterWorkers":
        workers: LocalWorkers | ClusterWorkers
        if self.options.scheduler:
            from subtile.build import cluster

            workers = cluster.ClusterWorkers(self.options.scheduler)
        else:
            workers = LocalWorkers()
        self._closing.callback(workers.close)
        return workers

    @cached_property
    def slots(self) -> int:
        """How many tasks to run at once."""
        jobs = self.options.jobs
        return jobs if isinstance(self.workers, LocalWorkers) else max(jobs, self.workers.slots)

    @cached_property
    def threads(self) -> Threads:
        threads = Threads(self.slots)
        self._closing.callback(threads.close)
        return threads

    def shelf(self, name: str) -> Shelf:
        return Shelf(self.options.state_folder / name, read_only=self._read_only)

    def meter(self, stage: str, kernels: int) -> Meter:
        return self._closing.enter_context(Meter(stage, kernels))

    def _spread_planning(self, job: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
        """Much work goes to the processes that will generate its kernels next."""
        if len(items) < _JOBS_WORTH_SPREADING or self.options.scheduler:
            return map(job, items)
        workers, need = self.workers, Requirement("planner", code_digest("planner"))
        return self.threads.map(lambda item: workers.run(need, job, item, brief=False), items)

    def _lock(self) -> None:
        """The system releases the lock however its holder ends."""
        path = self.options.state_folder / "lock"
        while True:
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                file = self._closing.enter_context(path.open("a"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"waiting for another build of {self.options.out_folder}", file=sys.stderr)
                fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:  # or else `clean` removed it while we waited
                break
        for leftover in path.parent.glob(f"*{TEMPORARY_SUFFIX}"):
            leftover.unlink()


def _save_if_possible(ledger: Ledger) -> None:
    """Publishing has saved all that matters. Failing to add to it must not hide why a build stopped."""
    with suppress(SubtileError):
        ledger.save()
