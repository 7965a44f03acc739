"""The stages as doit tasks.

doit orders the tasks and runs them on threads. Whether one is up to date is ours to say, because doit
trusts timestamps, takes any existing target as good, and records a task's inputs after it has run.
"""

import atexit
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from doit import create_after, get_var
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain
from doit.exceptions import TaskFailed

from subtile.base.errors import SubtileError
from subtile.build.clean import clean
from subtile.build.manifest import Kernel, Shard
from subtile.build.options import Options
from subtile.build.packaging import package
from subtile.build.progress import Progress
from subtile.build.reporting import Report
from subtile.build.session import Session
from subtile.build.stages import Stages
from subtile.build.verification import Verification
from subtile.build.workers import collect_garbage_rarely

Task = dict[str, Any]


class Graph:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.errors: list[SubtileError] = []
        self.notes: list[str] = []  # for the user, once the run is over
        self._is_planned = False

    def run(self, goal: str) -> None:
        """Raises the first task's error."""
        self.session.options.check()
        loader = ModuleTaskLoader(self.namespace(self.session.slots, quiet=True))
        with redirect_stdout(sys.stderr):  # a user's fragment may print, and stdout may be JSON
            status = DoitMain(loader, config_filenames=()).run(["run", goal])
        if self.errors:
            raise self.errors[0]
        if status:
            raise SubtileError("the build stopped on the unexpected error above")

    def totals(self) -> dict[str, int]:
        manifest = self.stages.manifest
        return {
            "kernels": len(manifest.kernels),
            "built": len(self.stages.built),
            "dropped": manifest.dropped,
        }

    def namespace(self, slots: int, *, quiet: bool) -> dict[str, Any]:
        """What doit looks for in a `dodo.py`."""
        creators = {name: getattr(self, name) for name in vars(Graph) if name.startswith("task_")}
        config = {
            "default_tasks": ["build"],
            "num_process": slots if slots > 1 else 0,
            "par_type": "thread",
            "reporter": Progress(quiet=quiet),
            "backend": "sqlite3",
            "dep_file": ":memory:",
            "verbosity": 0,
        }
        return {**creators, "DOIT_CONFIG": config}

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.session)

    @cached_property
    def verification(self) -> Verification:
        return Verification(self.stages)

    @cached_property
    def report(self) -> Report:
        return Report(self.stages, self.verification)

    def task_plan(self) -> Task:
        """Read the specs, and work out each solution's geometry."""

        def is_current() -> bool:
            if self.session.plans.are_stored():
                self._plan()
            return self._is_planned

        return self._task(self._plan, is_current)

    @create_after("plan")  # type: ignore[untyped-decorator]
    def task_build(self) -> Iterator[Task]:
        """Generate, link and index the kernels, into out/lib and out/fat."""
        last = self._task(lambda: self.stages.publish(), lambda: self.stages.is_published(), ["plan"])
        return self._goal("build", self._build_steps, last | {"clean": [self._clean]})

    @create_after("build")  # type: ignore[untyped-decorator]
    def task_verify(self) -> Iterator[Task]:
        """Run every kernel on the emulator against a NumPy reference."""
        last = self._task(
            lambda: self.verification.conclude(), lambda: self.verification.is_concluded(), ["build"]
        )
        return self._goal("verify", self._verify_steps, last)

    def task_package(self) -> Task:
        """Write tarballs, packages and the hipBLASLt export, into out/dist."""
        return self._task(
            lambda: self.notes.extend(package(self.stages, self.verification)), after=["verify"]
        )

    @create_after("build")  # type: ignore[untyped-decorator]
    def task_report(self) -> Iterator[Task]:
        """Model the kernels' speed and draw them, in out/report.html."""
        last = self._task(lambda: self.notes.append(self.report.write()), after=["build"])
        return self._goal("report", self._report_steps, last)

    def _goal(self, name: str, make_steps: Callable[[], Iterator[Task]], last: Task) -> Iterator[Task]:
        """A goal's steps, and then its own task. `doit list` and `doit clean` ask before there is a plan."""
        steps: list[Task] = []
        with suppress(SubtileError, OSError):  # the goal's own task will meet and report it
            if self._is_planned and (name == "build" or not self.stages.stale):
                steps = list(make_steps())
        last["task_dep"] += map(_full_name, steps)
        yield from steps
        yield last | {"basename": name, "doc": getattr(self, f"task_{name}").__doc__}

    def _build_steps(self) -> Iterator[Task]:
        stages = self.stages
        generated: dict[str, list[str]] = {}  # by library that owns the kernels
        for shard in stages.manifest.shards:
            batches = list(self._batches("generate", shard, stages.batches(shard), stages.generate))
            yield from batches
            after = list(map(_full_name, batches))
            generated.setdefault(shard.library, []).extend(after)
            yield self._file_step("link", _name(shard), stages.link, stages.link_key, shard, after)
        for library in stages.fat_libraries:
            parts = stages.manifest.libraries[library].values()
            owners = sorted({kernel.libraries[0] for kernels in parts for kernel in kernels})
            after = [task for owner in owners for task in generated[owner]]
            yield self._file_step("bundle", quote(library), stages.bundle, stages.bundle_key, library, after)
        for target in stages.manifest.targets:
            after = [f"link:{_name(shard)}" for shard in stages.shards_of(target)]
            yield self._file_step("index", target, stages.index, stages.index_key, target, after)

    def _verify_steps(self) -> Iterator[Task]:
        verification = self.verification
        for shard in self.stages.manifest.shards:
            yield from self._batches("check", shard, verification.batches(shard), verification.check)

    def _report_steps(self) -> Iterator[Task]:
        for shard in self.stages.manifest.shards:
            yield from self._batches("study", shard, self.report.batches(shard), self.report.study)

    def _plan(self) -> None:
        _ = self.stages, self.session.slots  # reaches any cluster too, while an error can be reported
        self._is_planned = True

    def _clean(self, dryrun: bool) -> None:
        if not dryrun:
            clean(self.session.options)

    def _file_step(
        self,
        stage: str,
        name: str,
        make: Callable[[Any], None],
        key: Callable[[Any], str],
        item: Any,
        after: list[str],
    ) -> Task:
        def is_current() -> bool:
            return self.session.outputs.find(key(item)) is not None

        return self._task(partial(make, item), is_current, after) | {"basename": stage, "name": name}

    def _batches(
        self,
        stage: str,
        shard: Shard,
        batches: list[list[Kernel]],
        work: Callable[[Shard, list[Kernel]], None],
    ) -> Iterator[Task]:
        for number, batch in enumerate(batches):
            names = {"basename": stage, "name": f"{_name(shard)}.{number}", "meta": {"kernels": len(batch)}}
            yield self._task(partial(work, shard, batch)) | names

    def _task(
        self,
        action: Callable[[], None],
        is_current: Callable[[], bool] = lambda: False,
        after: list[str] | None = None,
    ) -> Task:
        def run() -> Any:
            try:
                action()
            except (SubtileError, OSError) as error:
                self.errors.append(error if isinstance(error, SubtileError) else SubtileError(str(error)))
                return TaskFailed(str(error))
            return None

        def check() -> bool:
            try:
                return is_current()
            except (SubtileError, OSError):
                return False  # the action will meet and report it

        return {"actions": [run], "uptodate": [check], "task_dep": after or [], "io": {"capture": False}}


def _name(shard: Shard) -> str:
    return f"{shard.target}/{quote(shard.library)}/{shard.number}"


def _full_name(step: Task) -> str:
    return f"{step['basename']}:{step['name']}"


def doit_tasks(dodo: str) -> dict[str, Any]:
    """For the project beside this `dodo.py`. Options come as variables: `doit build target=gfx950`."""
    targets, junit = get_var("target", None), get_var("junit", None)
    options = Options(
        project=Path(dodo).absolute().parent,
        targets=tuple(targets.lower().split(",")) if targets else (),
        cache=get_var("cache", None),
        llvm=get_var("llvm", None),
        scheduler=get_var("scheduler", None),
        device=get_var("device", None) or "emulator",
        junit=Path(junit) if junit else None,
    )
    collect_garbage_rarely()
    graph = Graph(Session(options))
    atexit.register(lambda: sys.stderr.writelines(f"{note}\n" for note in graph.notes))
    atexit.register(graph.session.close)
    return graph.namespace(options.jobs, quiet=False)
