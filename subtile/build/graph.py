"""The tasks that a project's `dodo.py` offers, beside the user's own.

Each of our tasks reads the project when it runs, and runs the steps that it needs as a doit graph of their
own. It holds no lock and shares no state with the next, so the user's tasks may come between, write specs or
call `subtile`, and any `DOIT_CONFIG` works.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from doit import get_var
from doit.cmd_base import NamespaceTaskLoader
from doit.exceptions import InvalidCommand, TaskFailed
from doit.loader import generate_tasks
from doit.task import Task

from subtile.base.errors import SubtileError
from subtile.build.goals import LIBRARY_STAGES, Build
from subtile.build.options import MAX_JOBS, Options, processors
from subtile.build.packaging import package_inputs
from subtile.build.session import Session, clean
from subtile.build.sources import code_digest
from subtile.build.steps import BuildStep
from subtile.build.storage import digest
from subtile.build.workers import free_memory_rarely
from subtile.toolchain.llvm import ENVIRONMENT_VARIABLE

# name: (the task before it, how the names of its files in `out/` start, its description)
TASKS = {
    "plan": (None, (), "Read the specs, and work out each solution's geometry."),
    "geometry": ("plan", ("geometry/",), "Write each solution's geometry, in out/geometry."),
    "asm": ("plan", ("asm/",), "Write each solution's assembly, in out/asm."),
    "generate": ("plan", (), "Turn each shard's geometries into machine code."),
    "link": ("plan", (), "Link each shard into a code object."),
    "bundle": ("plan", (), "Write each fat library."),
    "index": ("plan", (), "Write each target's index."),
    "build": ("plan", ("lib/", "fat/"), "Generate, link and index the kernels, into out/lib and out/fat."),
    "check": ("build", (), "Run each shard's kernels against a NumPy reference."),
    "verify": ("build", (), "Check every kernel, and sum up."),
    "package": ("verify", ("dist/",), "Write tarballs, packages and the exports, into out/dist."),
    "study": ("build", (), "Model the speed of each shard's kernels."),
    "report": ("build", ("report.html",), "Draw the kernels and their modelled speed, in out/report.html."),
}
_STAGES = ("geometry", "asm", *LIBRARY_STAGES, "check", "study")  # the tasks that have steps
VARIABLES = ("target", "cache", "llvm", "scheduler", "device", "junit", "size", "seed")


def doit_tasks(dodo: str) -> dict[str, Any]:
    """Give the globals for a project's `dodo.py`. Options come as variables: `doit build target=gfx950`."""
    given = {name: get_var(name, None) or "" for name in VARIABLES}
    options = Options(
        project=Path(dodo).absolute().parent,
        targets=tuple(filter(None, given["target"].lower().split(","))),
        cache=given["cache"] or None,
        llvm=given["llvm"] or None,
        scheduler=given["scheduler"] or None,
        device=given["device"].lower() or "emulator",
        jobs=1 if given["device"].lower() == "hip" else processors(),
        junit=Path(given["junit"]) if given["junit"] else None,
        verify_sizes=tuple(filter(None, given["size"].split(","))),
        verify_seed=given["seed"] or "0",
    )
    if options.llvm:  # for the emulator and the exports. This process is doit's alone
        os.environ[ENVIRONMENT_VARIABLE] = options.llvm
    free_memory_rarely()
    NamespaceTaskLoader.load_tasks = _load_and_connect
    config = sys._getframe(1).f_globals.get("DOIT_CONFIG", {})
    return {"subtile_tasks": ProjectTasks(options, Path(dodo)), "DOIT_CONFIG": config}


def _load_and_connect(
    loader: Any, cmd: Any, pos_args: Any, load: Any = NamespaceTaskLoader.load_tasks
) -> Any:
    """Wrap doit's loader, since doit shows a task's creator neither the other tasks nor its own flags."""
    tasks = load(loader, cmd, pos_args)
    for ours in loader.namespace.values():
        if isinstance(ours, ProjectTasks):
            ours.connect(tasks, cmd, sys._getframe(1).f_locals.get("params", {}))
    return tasks


class ProjectTasks:
    def __init__(self, options: Options, dodo: Path) -> None:
        self._options, self._dodo, self._always = options, dodo.absolute(), False
        self._made_by_them: set[str] = set()
        self._listed: dict[str, BuildStep] = {}  # so that a command that runs nothing reads the project once

    def create_doit_tasks(self) -> Iterator[Task]:
        for name, (before, outputs, doc) in TASKS.items():
            cleaning = [(clean, [self._options, () if name == "build" else outputs])] if outputs else []
            yield self._task(name, task_dep=[before] if before else [], doc=doc, clean=cleaning)

    def connect(self, tasks: list[Task], command: Any, flags: Mapping[str, Any]) -> None:
        """Take doit's flags, and add the edges between our tasks and the user's."""
        self._refuse_unknown_variables()
        self._always = bool(flags.get("always"))
        if jobs := flags.get("num_process"):
            self._options = replace(self._options, jobs=min(jobs, MAX_JOBS))
        by_name = {task.name: task for task in tasks}
        theirs = [task for task in tasks if task.name not in TASKS]
        if command.sel_tasks is None:
            command.sel_tasks = ["build", *(task.name for task in theirs if not task.subtask_of)]
        self._made_by_them = {os.path.realpath(path) for task in theirs for path in task.targets}
        if self._made_by_them:
            is_input = self._input_test()
            by_name["plan"].task_dep += [task.name for task in theirs if any(map(is_input, task.targets))]
        for task in theirs:
            self._order_after_ours(task)
        named = [*command.sel_tasks, *(y for x in theirs for y in x.task_dep + x.wild_dep + x.setup_tasks)]
        is_late = any(task.calc_dep for task in theirs)  # doit then finds our files by our steps' targets
        if flags.get("subtasks") or is_late or any(name not in by_name for name in named):
            tasks += self._step_tasks(by_name, runs=command.execute_tasks)

    def _order_after_ours(self, task: Task) -> Task:
        """Make a user's task wait for the goals whose files it reads, and so too any that it creates."""
        read = (path for path in task.file_dep if os.path.realpath(path) not in self._made_by_them)
        task.task_dep += sorted(set(filter(None, map(self._maker_of, read))) - set(task.task_dep))
        if loader := task.loader:
            name, creator = task.name, loader.creator

            def create(**parameters: Any) -> Iterator[Task]:
                yield from map(self._order_after_ours, generate_tasks(name, creator(**parameters)))

            loader.creator = create
        return task

    def _task(self, name: str, **settings: Any) -> Task:
        checks = [_UpToDate(self._is_current)]
        return Task(name, [self._run], uptodate=checks, verbosity=2, io={"capture": False}, **settings)

    def _run(self, task: Task) -> dict[str, Any] | TaskFailed:
        def show(step: str) -> None:
            if task.verbosity == 2 and step != task.name and not sys.stderr.isatty():  # a terminal has a bar
                print(f".  {step}\n", end="", flush=True)

        try:
            with Session(self._options) as session:
                build = Build(session, always=self._always, on_start=show)
                build.reach(task.name)
                if TASKS[task.subtask_of or task.name][0] == "plan":  # the others come after `build`
                    sys.stderr.writelines(f"warning: {warning}\n" for warning in build.warnings())
                sys.stderr.writelines(f"{note}\n" for note in build.notes)
                return build.totals() | {"state": _state(session, task.name)}
        except (SubtileError, OSError) as error:
            return TaskFailed(str(error))

    def _is_current(self, task: Task, values: Mapping[str, Any]) -> bool:
        """Ask a step whether it is current. Compare a goal's state with the one that doit stored."""
        if task.name in self._listed:
            return self._listed[task.name].is_current()
        with Session(self._options, read_only=True) as session:
            if session.planner.edited or task.name == "plan":
                return not session.planner.edited
            build, stage = Build(session), task.subtask_of or task.name
            if task.subtask_of or (stage in _STAGES and not TASKS[stage][1]):
                steps = [step for step in build.steps(stage) if task.name in (step.name, stage)]
                return bool(steps) and all(step.is_current() for step in steps)
            is_outside = self._options.junit or self._options.device == "hip"
            if task.name == "report" or (task.name in ("verify", "package") and is_outside):
                return False  # their results depend on more than the project
            if task.name == "build" and (build.stages.generation.stale or build.warnings()):
                return False
            return bool(values.get("state") == _state(session, task.name))

    def _step_tasks(self, by_name: dict[str, Task], *, runs: bool) -> list[Task]:
        """Make a task for each step. One that runs takes earlier steps along, so edges are only for show."""
        try:
            build = Build(Session(self._options, read_only=True))
            steps = [step for stage in _STAGES for step in build.steps(stage)]
        except (SubtileError, OSError) as error:
            print(f"warning: the steps are unknown: {error}", file=sys.stderr)
            return []
        tasks = []
        for step in steps:
            edges = [TASKS[step.stage][0], *(() if runs else step.after)]
            targets = [os.path.relpath(self._options.out_folder / step.output)] if step.output else []
            tasks.append(self._task(step.name, task_dep=edges, targets=targets, subtask_of=step.stage))
            if not runs:
                self._listed[step.name] = step
                by_name[step.stage].task_dep.append(step.name)
                by_name[step.stage].has_subtask = True
        return tasks

    def _maker_of(self, path: str) -> str | None:
        name = os.path.relpath(os.path.realpath(path), self._options.out_folder.resolve())
        return next((task for task, (_, outputs, _) in TASKS.items() if name.startswith(outputs)), None)

    def _input_test(self) -> Callable[[str], bool]:
        """Tell a spec, a template, a file that a spec names, and a file that a fragment was found to read."""
        project, texts, read = self._options.project, b"", set()
        with suppress(SubtileError, OSError), Session(self._options, read_only=True) as session:
            read = {part for parts in session.ledger.contexts.values() for part in parts}
            texts = b"".join(spec.data for spec in session.specs)

        def is_input(path: str) -> bool:
            name = os.path.relpath(path, project)
            is_named = name.endswith(".py") and os.fsencode(f"{name}:") in texts
            return name.split("/")[0] in ("specs", "templates") or name in read or is_named

        return is_input

    def _refuse_unknown_variables(self) -> None:
        """Refuse a misspelt variable: one that neither we nor the project's loaded Python files name."""
        given = {word.partition("=")[0] for word in sys.argv[1:] if "=" in word}
        for name in sorted(each for each in given.difference(VARIABLES) if get_var(each) is not None):
            spaces = (getattr(each, "__dict__", {}) for each in list(sys.modules.values()))
            users = (x for x in spaces if x.keys() & {"doit", "get_var"} and x.get("__package__") != "doit")
            files = {self._dodo, *(Path(each["__file__"]) for each in users if each.get("__file__"))}
            if not any(f"{q}{name}{q}" in file.read_text(errors="replace") for file in files for q in "'\""):
                raise InvalidCommand(f"unknown variable {name!r}: subtile's are {', '.join(VARIABLES)}")


class _UpToDate:
    """`doit info` prints this object as the reason why a task will run."""

    def __init__(self, is_current: Callable[[Task, Mapping[str, Any]], bool]) -> None:
        self._is_current = is_current

    def __call__(self, task: Task, values: Mapping[str, Any]) -> bool:
        try:
            return self._is_current(task, values)
        except (SubtileError, OSError):
            return False  # the action will meet the error, and report it

    def __repr__(self) -> str:
        return "its inputs are new, or its output is missing; `subtile explain` says which"


def _state(session: Session, task: str) -> str:
    """Digest what a task depends on and has written. doit stores it, so `forget` and `result_dep` work."""
    starts = TASKS[task.partition(":")[0]][1]
    names = [name for name in session.ledger.files if name.startswith(starts)]
    return digest(
        code_digest("everything"),
        replace(session.options, jobs=1),
        session.manifest.libraries,
        [(shard.key, shard.contents.listing) for shard in session.manifest.shards],
        sorted(
            (name, session.ledger.files[name].digest) for name in names if session.outputs.is_intact(name)
        ),
        package_inputs(session.options) if task == "package" else None,
    )
