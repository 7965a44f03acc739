"""The stages as doit tasks.

doit orders the tasks and runs them on threads. Whether one is up to date is ours to say, because doit
trusts timestamps, takes any existing target as good, and records a task's inputs after it has run.
"""

import atexit
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from doit import create_after, get_var
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain
from doit.exceptions import TaskFailed

from subtile.build import deliverables
from subtile.build.clean import clean
from subtile.build.manifest import Shard
from subtile.build.options import Options
from subtile.build.progress import Progress
from subtile.build.session import Session
from subtile.build.stages import Stages
from subtile.build.verification import Verification
from subtile.errors import SubtileError

Task = dict[str, Any]


class Graph:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.errors: list[SubtileError] = []
        self.notes: list[str] = []  # for the user, once the run is over
        self.stages: Stages | None = None  # once planned
        self._is_built = False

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
        assert self.stages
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
    def verification(self) -> Verification:
        assert self.stages
        return Verification(self.stages)

    def task_plan(self) -> Task:
        """Read the specs, and work out each solution's geometry."""

        def is_current() -> bool:
            if self.session.plans.are_stored():
                self._plan()
            return self.stages is not None

        return self._task(self._plan, is_current)

    @create_after("plan")  # type: ignore[untyped-decorator]
    def task_build(self) -> Iterator[Task]:
        """Generate, link and index the kernels, into out/lib and out/fat."""
        steps = list(self._build_steps(self.stages)) if self.stages else []
        last = self._task(self._publish, self._is_published, ["plan", *map(_full_name, steps)])
        yield from steps
        yield last | {"basename": "build", "doc": self.task_build.__doc__, "clean": [self._clean]}

    @create_after("build")  # type: ignore[untyped-decorator]
    def task_verify(self) -> Iterator[Task]:
        """Run every kernel on the emulator against a NumPy reference."""
        steps = list(self._verify_steps(self.stages)) if self.stages and self._is_built else []
        last = self._task(
            lambda: self.verification.conclude(),
            lambda: self._is_built and self.verification.is_concluded(),
            ["build", *map(_full_name, steps)],
        )
        yield from steps
        yield last | {"basename": "verify", "doc": self.task_verify.__doc__}

    def task_package(self) -> Task:
        """Write tarballs, packages and the hipBLASLt export, into out/dist."""
        return self._task(self._package, after=["verify"])

    def _build_steps(self, stages: Stages) -> Iterator[Task]:
        generated: dict[str, list[str]] = {}  # by library that owns the kernels
        for shard in stages.manifest.shards:
            batches = [
                self._step("generate", f"{_name(shard)}.{number}", partial(stages.generate, batch))
                | {"meta": {"kernels": len(batch)}}
                for number, batch in enumerate(stages.batches(shard))
            ]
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

    def _verify_steps(self, stages: Stages) -> Iterator[Task]:
        try:
            verification = self.verification
        except (SubtileError, OSError):
            return  # the verify task itself will meet and report it
        for shard in stages.manifest.shards:
            for number, batch in enumerate(verification.batches(shard)):
                step = self._step(
                    "check", f"{_name(shard)}.{number}", partial(verification.check, shard, batch)
                )
                yield step | {"meta": {"kernels": len(batch)}}

    def _plan(self) -> None:
        self.stages = Stages(self.session)
        _ = self.session.slots  # connects to any cluster, where an error can still be reported

    def _is_published(self) -> bool:
        self._is_built = self.stages is not None and self.stages.is_published()
        return self._is_built

    def _publish(self) -> None:
        assert self.stages
        self.stages.publish()
        self._is_built = True

    def _package(self) -> None:
        assert self.stages
        self.notes += deliverables.package(self.stages, self.verification)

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

    def _step(self, stage: str, name: str, action: Callable[[], None]) -> Task:
        return self._task(action) | {"basename": stage, "name": name}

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
    graph = Graph(Session(options))
    atexit.register(lambda: sys.stderr.writelines(f"{note}\n" for note in graph.notes))
    atexit.register(graph.session.close)
    return graph.namespace(options.jobs, quiet=False)
