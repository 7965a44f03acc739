"""One run over one project: its inputs as they were at the start, and the state that stages share."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from subtile.base.errors import SubtileError
from subtile.base.user_code import Input, UserFiles
from subtile.base.user_files import TEMPORARY_SUFFIX, writing
from subtile.build.cache import Cache
from subtile.build.inputs import SpecFile, Templates, read_specs
from subtile.build.jobs import Requirement
from subtile.build.ledger import Ledger
from subtile.build.manifest import Manifest
from subtile.build.meter import Meter
from subtile.build.names import recognise
from subtile.build.options import Options
from subtile.build.outputs import Outputs
from subtile.build.planning import Planner
from subtile.build.sources import code_digest
from subtile.build.storage import Shelf, digest
from subtile.build.workers import LocalWorkers, Threads
from subtile.toolchain import Toolchain, find_toolchain

if TYPE_CHECKING:
    from subtile.build.cluster import ClusterWorkers

_JOBS_WORTH_SPREADING = 8


class Session:
    """Everything is read on first use. Unless `read_only`, it holds the lock on `out/` until closed."""

    def __init__(self, options: Options, *, read_only: bool = False) -> None:
        self.options = options
        self._read_only = read_only
        self._closing = ExitStack()
        self._restarts = 0
        self.built: set[tuple[str, str]] = set()  # the kernels that were generated, by target and name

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
    def planner(self) -> Planner:
        return Planner(self.options, self.specs, self.shelf("plans"), self._spread_planning)

    @cached_property
    def manifest(self) -> Manifest:
        options, planner = self.options, self.planner
        known, folders = self.ledger.template_references, ["", *planner.template_folders]
        templates = {folder: Templates(options.project, known, folder) for folder in folders}
        fragments = UserFiles(options.project, planner.fragments, self._known_inputs)
        shelf, toolchain = self.shelf("manifest"), self.toolchain.identity
        manifest = Manifest(planner, options.targets, shelf, templates, fragments, toolchain)
        self.ledger.template_references = {
            k: v for each in templates.values() for k, v in each.references.items()
        }
        self.ledger.contexts |= manifest.contexts
        return manifest

    def learn(self, inputs: dict[str, set[Input]]) -> None:
        """Log what the project's Python files were found to read, and derive every key again."""
        before = self.manifest.snapshot.fragments
        for path, new in inputs.items():
            self.shelf("inputs").put(digest(path, before[path]), {*before.inputs[path], *new})
        for name in ("planner", "manifest", "outputs"):
            vars(self).pop(name, None)
        self._restarts += 1
        if self.manifest.snapshot.fragments.inputs == before.inputs or self._restarts > 20 * len(before):
            path, new = min(inputs.items())
            raise SubtileError(
                f"{path} reads {min(new)}, which keeps changing, or differs where the kernels are made"
            )

    def _known_inputs(self, path: str, text: str) -> Iterable[Input]:
        return self.shelf("inputs").get(digest(path, text)) or ()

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
        return self._closing.enter_context(closing(Meter(stage, kernels)))

    def _spread_planning(self, job: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
        """Send a large plan to the processes that will generate its kernels next."""
        if len(items) < _JOBS_WORTH_SPREADING or self.options.scheduler:
            return map(job, items)
        workers, need = self.workers, Requirement("planner", code_digest("planner"))
        return self.threads.map(lambda item: workers.run(need, job, item, brief=False), items)

    def _lock(self) -> None:
        """Lock `out/`. The system releases the lock however its holder ends."""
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


def clean(options: Options, only: tuple[str, ...] = ()) -> None:
    """Remove what builds made and nothing else: all but a shared cache, or `only` outputs that start so."""
    out = options.out_folder
    if not out.is_dir():
        return
    with Session(options) as session:
        session.outputs.remove([name for name in session.ledger.files if name.startswith(only or "")])
        if only:
            return
        session.cache.local.trim(0)
        session.ledger.save()  # so that closing has nothing to add
        shutil.rmtree(options.state_folder)
    for folder in (out / "cache", out):
        with suppress(OSError):
            folder.rmdir()
