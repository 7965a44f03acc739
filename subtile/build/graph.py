"""The steps as doit tasks. As in Ninja, planning comes first, and the graph is fixed before anything runs.

doit orders the tasks and runs them on threads. Whether one is up to date is ours to say, because doit
trusts timestamps, takes any existing target as good, and records a task's inputs after it has run.
"""

import atexit
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from doit import get_var
from doit.cmd_base import ModuleTaskLoader
from doit.exceptions import TaskFailed
from doit.task import Task

from subtile.base.errors import SubtileError
from subtile.build.clean import clean
from subtile.build.manifest import Shard
from subtile.build.options import MAX_JOBS, Options
from subtile.build.packaging import package
from subtile.build.plain_doit import PlainDoit
from subtile.build.progress import Progress
from subtile.build.reporting import Report
from subtile.build.request import GOALS, Request
from subtile.build.session import Session
from subtile.build.stages import Stages
from subtile.build.steps import BuildStep, build_steps, shard_name, shard_step
from subtile.build.verification import Verification
from subtile.build.views import KINDS, View
from subtile.build.workers import collect_garbage_rarely

STAGES = {
    "plan": "Read the specs, and work out each solution's geometry.",
    "geometry": "Write each solution's geometry, in out/geometry.",
    "asm": "Write each solution's assembly, in out/asm.",
    "generate": "Turn each shard's geometries into machine code.",
    "link": "Link each shard into a code object.",
    "bundle": "Write each fat library.",
    "index": "Write each target's index.",
    "build": "Generate, link and index the kernels, into out/lib and out/fat.",
    "check": "Run each shard's kernels against a NumPy reference.",
    "verify": "Check every kernel, and sum up.",
    "package": "Write tarballs, packages and the hipBLASLt export, into out/dist.",
    "study": "Model the speed of each shard's kernels.",
    "report": "Draw the kernels and their modelled speed, in out/report.html.",
}
_BUILDING = ("generate", "link", "bundle", "index")


class Graph:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.errors: list[SubtileError] = []
        self.notes: list[str] = []  # for the user, once the run is over
        self.views: dict[str, View] = {}
        self._has_built = False

    def run(self, goal: str) -> None:
        """Raises the first task's error."""
        self.session.options.check()
        loader = ModuleTaskLoader(self.namespace(self.session.slots, quiet=True, request=Request([goal])))
        with redirect_stdout(sys.stderr):  # a user's fragment may print, and stdout may be JSON
            status = PlainDoit(loader, config_filenames=()).run(["run", goal])
        sys.stderr.writelines(f"{warning}\n" for warning in self.warnings())
        if self.errors:
            raise self.errors[0]
        if status:
            raise SubtileError("the build stopped on the unexpected error above")

    def totals(self) -> dict[str, int]:
        manifest = self.session.manifest
        return {"kernels": manifest.size, "built": len(self.stages.built), "dropped": manifest.dropped}

    def warnings(self) -> list[str]:
        if self._has_built:
            return self.stages.generation.warnings()
        return [f"warning: {cause}" for view in self.views.values() for cause in sorted(view.warnings)]

    def namespace(self, slots: int, *, quiet: bool, request: Request | None = None) -> dict[str, Any]:
        """What doit looks for in a `dodo.py`. Without a request, it has every step."""
        tasks = self._tasks(request or Request(["--all"]))

        def task_all() -> Iterator[Task]:
            yield from tasks

        config = {
            "default_tasks": ["build"],
            "num_process": slots if slots > 1 else 0,
            "par_type": "thread",
            "reporter": Progress(quiet=quiet),
            "backend": "sqlite3",
            "dep_file": ":memory:",
            "verbosity": 0,
        }
        return {"task_all": task_all, "DOIT_CONFIG": config}

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.session)

    @cached_property
    def verification(self) -> Verification:
        return Verification(self._generated_stages())

    @cached_property
    def report(self) -> Report:
        return Report(self.stages, self.verification)

    def _generated_stages(self) -> Stages:
        if not all(map(self.stages.generation.is_generated, self.session.manifest.shards)):
            raise SubtileError("the kernels are not built yet")
        return self.stages

    def _view(self, folder: str) -> View:
        if folder not in self.views:
            self.views[folder] = View(self.session, folder)
        return self.views[folder]

    def _tasks(self, request: Request) -> list[Task]:
        plan, steps = BuildStep("plan", "", lambda: None, lambda: self.session.plans.were_current, ()), []
        try:
            steps = list(self._steps(request.plain_goals)) if request.needs_steps else []
        except (SubtileError, OSError) as error:
            plan = plan._replace(action=partial(_raise, error), is_current=lambda: False)
            if not request.runs:
                print(f"warning: the steps are unknown: {error}", file=sys.stderr)
        by_stage = {stage: [step.full_name for step in steps if step.stage == stage] for stage in STAGES}
        present = {*STAGES, *(step.full_name for step in steps)}
        tasks = []
        for step in [plan, *steps, *self._stage_steps(by_stage)]:
            targets = [os.path.relpath(self.session.options.out_folder / step.output)] if step.output else []
            is_alone = step.full_name not in GOALS and request.names(step.full_name, targets)
            task = Task(
                step.full_name,
                [self._action(step, publishes=is_alone)],
                task_dep=[name for name in step.after if name in present],
                uptodate=[_Check(step, is_group=is_alone and not step.name)],
                targets=targets,
                subtask_of=step.stage if step.name else None,
                has_subtask=not step.name and bool(by_stage[step.stage]),
                doc=None if step.name else STAGES[step.stage],
                clean=[self._clean] if step.full_name in ("build", *KINDS) else (),
                io={"capture": False},
            )
            tasks.append(task)
        return tasks

    def _steps(self, goals: set[str] | None) -> Iterator[BuildStep]:
        """All of them, or only those that these goals may run: doit spends time even on a current one."""
        shards, _ = self.session.manifest.shards, self.session.slots  # reaches any cluster
        wanted = set(GOALS) if goals is None else goals
        if wanted - {"plan", *KINDS}:
            yield from build_steps(self.stages, only_stale=goals is not None)
        for folder in wanted & KINDS.keys():
            view = cache(partial(self._view, folder))
            if goals:
                view()  # so that a misspelt name is reported once
            yield from _lazy_steps(folder, shards, view, "write", lambda _: ["plan"])

        def after_build(shard: Shard) -> list[str]:
            return [f"link:{shard_name(shard)}", "build"]

        if wanted & {"verify", "package"}:
            yield from _lazy_steps("check", shards, lambda: self.verification, "check", after_build)
        if "report" in wanted:
            yield from _lazy_steps("study", shards, lambda: self.report, "study", after_build)

    def _stage_steps(self, steps: dict[str, list[str]]) -> Iterator[BuildStep]:
        """The task that stands for all of a stage, or that concludes a goal."""

        def goal(
            name: str, action: Callable[[], None], is_current: Callable[[], bool], *after: str
        ) -> BuildStep:
            return BuildStep(name, "", action, is_current, after)

        for stage in (*_BUILDING, "check", "study"):
            yield goal(stage, lambda: None, lambda: True, "plan", *steps[stage])
        for folder in KINDS:
            view = partial(self._view, folder)
            publish, is_published = partial(_call, view, "publish"), partial(_call, view, "is_published")
            yield goal(folder, publish, is_published, "plan", *steps[folder])
        yield goal("build", lambda: self.stages.publish(), self._is_built, "plan", *_BUILDING)
        conclude, is_concluded = (
            lambda: self.verification.conclude(),
            lambda: self.verification.is_concluded(),
        )
        yield goal("verify", conclude, is_concluded, "build", "check")
        yield goal("package", self._package, lambda: False, "verify")
        yield goal("report", lambda: self.notes.append(self.report.write()), lambda: False, "build", "study")

    def _is_built(self) -> bool:
        stages = self.stages
        self._has_built = True
        return stages.is_published()

    def _package(self) -> None:
        self.notes += package(self.stages, self.verification)

    def _clean(self, dryrun: bool) -> None:
        if not dryrun:
            self.session.close()  # it may hold the lock
            clean(self.session.options)

    def _action(self, step: BuildStep, *, publishes: bool) -> Callable[[], TaskFailed | None]:
        """A step that was asked for by name `publishes` its file, since no goal will."""

        def run() -> TaskFailed | None:
            try:
                step.action()
                self._has_built |= step.stage in _BUILDING and bool(step.name)
                if publishes and step.stage in KINDS:
                    self._view(step.stage).publish()
                elif publishes and step.stage in _BUILDING:
                    self.stages.publish_steps()
                elif publishes and step.stage == "check":
                    self.verification.raise_failures()
            except (SubtileError, OSError) as error:
                self.errors.append(error if isinstance(error, SubtileError) else SubtileError(str(error)))
                return TaskFailed(str(error))
            return None

        return run


class _Check:
    """Whether a step is current. `doit info` prints this object as the reason why it is not."""

    def __init__(self, step: BuildStep, *, is_group: bool) -> None:
        self._step, self._is_group = step, is_group

    def __call__(self) -> bool:
        try:
            return not self._is_group and self._step.is_current()
        except (SubtileError, OSError):
            return False  # the action will meet and report it

    def __repr__(self) -> str:
        return "its inputs are new, or its output is missing; `subtile explain` says which"


def _lazy_steps(
    stage: str, shards: list[Shard], owner: Callable[[], Any], work: str, after: Callable[[Shard], list[str]]
) -> Iterator[BuildStep]:
    """Steps of an object that is costly to make, or that can be made only after the build."""
    for shard in shards:
        yield shard_step(
            stage, shard, partial(_call, owner, work), partial(_call, owner, "is_current"), *after(shard)
        )


def _call(owner: Callable[[], Any], method: str, *arguments: Any) -> Any:
    return getattr(owner(), method)(*arguments)


def _raise(error: Exception) -> None:
    raise error


def doit_tasks(dodo: str) -> dict[str, Any]:
    """For the project beside this `dodo.py`. Options come as variables: `doit build target=gfx950`."""
    targets, junit, request = get_var("target", None), get_var("junit", None), Request(sys.argv[1:])
    options = Options(
        project=Path(dodo).absolute().parent,
        targets=tuple(targets.lower().split(",")) if targets else (),
        cache=get_var("cache", None),
        llvm=get_var("llvm", None),
        scheduler=get_var("scheduler", None),
        device=get_var("device", None) or "emulator",
        junit=Path(junit) if junit else None,
        verify_sizes=sizes.split(",") if (sizes := get_var("size", None)) else (),
        verify_seed=get_var("seed", None) or "0",
    )
    options = replace(options, jobs=min(request.jobs or options.jobs, MAX_JOBS))
    collect_garbage_rarely()
    graph = Graph(Session(options, read_only=not request.runs))
    if request.runs:
        atexit.register(lambda: sys.stderr.writelines(f"{line}\n" for line in graph.warnings() + graph.notes))
    atexit.register(graph.session.close)
    return graph.namespace(options.jobs, quiet=False, request=request)
