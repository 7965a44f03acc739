"""The goals that a user asks for, each as the steps that lead to it."""

import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import cached_property

from subtile.base.errors import SubtileError
from subtile.base.user_code import NewInputs
from subtile.build.inputs import stray_specs
from subtile.build.packaging import package
from subtile.build.reporting import Report
from subtile.build.session import Session
from subtile.build.stages import Stages
from subtile.build.steps import BuildStep, library_steps, run_steps, shard_steps
from subtile.build.verification import Verification
from subtile.build.views import KINDS, View

LIBRARY_STAGES = ("generate", "link", "bundle", "index")


class Build:
    """Runs tasks. A task is a goal, such as `verify`, a stage, such as `link`, or one step of a stage."""

    def __init__(
        self, session: Session, *, always: bool = False, on_start: Callable[[str], None] = lambda _: None
    ) -> None:
        self.session, self._always, self._on_start = session, always, on_start
        self.notes: list[str] = []  # for the user, once the run is over
        self.views: dict[str, View] = {}

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.session)

    @cached_property
    def verification(self) -> Verification:
        """The verify stage. Its keys hold the kernels' bytes, so they must be generated first."""
        return Verification(self.stages)

    @cached_property
    def report(self) -> Report:
        return Report(self.stages, self.verification)

    def run(self, task: str) -> None:
        """Run a task for a command, whose stdout may be JSON while a user's fragment may print."""
        with redirect_stdout(sys.stderr):
            try:
                self.reach(task)
            finally:
                sys.stderr.writelines(f"warning: {warning}\n" for warning in self.warnings())

    def reach(self, task: str) -> None:
        while True:
            try:
                return self._reach(task, stage=task.partition(":")[0])
            except NewInputs as new:
                self.session.learn(*new.args)
                for name in ("stages", "verification", "report"):
                    vars(self).pop(name, None)

    def _reach(self, task: str, stage: str) -> None:
        if stage == "plan":
            _ = self.session.manifest
        elif stage in KINDS:
            self._run(self.steps(stage), task)
            self.views[stage].publish()
        elif stage in LIBRARY_STAGES:
            self._run(library_steps(self.stages), task)
            self.stages.publish_steps()
        else:
            self._run(library_steps(self.stages, slots=self.session.slots), always=stage == "build")
            self.stages.publish()
        if stage == "check":
            self._run(self.steps("check"), task)
            self.verification.raise_failures()
        elif stage in ("verify", "package"):
            self._run(self.steps("check"), always=stage == "verify")
            self.verification.conclude()
        elif stage in ("study", "report"):
            self._run(self.steps("study"), task if stage == "study" else None)
        if stage == "package":
            self.notes += package(self.stages, self.verification, verify)
        elif stage == "report":
            self.notes.append(self.report.write())

    def steps(self, stage: str) -> list[BuildStep]:
        shards = self.session.manifest.shards
        if stage in LIBRARY_STAGES:
            return [step for step in library_steps(self.stages) if step.stage == stage]
        if stage in KINDS:
            view = self.views[stage] = View(self.session, stage)
            return shard_steps(stage, shards, view.write, view.is_current)
        if not all(map(self.stages.generation.is_generated, shards)):  # only to list them
            return shard_steps(stage, shards, lambda _: None, lambda _: False)
        if stage == "check":
            return shard_steps(stage, shards, self.verification.check, self.verification.is_current)
        return shard_steps(stage, shards, self.report.study, self.report.is_current)

    def totals(self) -> dict[str, int]:
        manifest = self.session.manifest
        return {"kernels": manifest.size, "built": len(self.session.built), "dropped": manifest.dropped}

    def warnings(self) -> list[str]:
        causes = [cause for view in self.views.values() for cause in sorted(view.warnings)]
        if "manifest" in vars(self.session):
            manifest = self.session.manifest
            strays = *stray_specs(self.session.options.project), *manifest.stray_templates()
            used = {
                f"{x} " for shard in manifest.shards for uses in shard.contents.uses for x, _ in uses.sources
            }
            causes += [cause for cause in strays if not cause.startswith(tuple(used))]
        if "stages" in vars(self):
            causes += self.stages.generation.warnings()
        return causes

    def _run(self, steps: Iterable[BuildStep], task: str | None = None, *, always: bool = True) -> None:
        """Run the steps that `task` names, or all. Only the task's own steps are ever run `always`."""
        listed = list(steps)
        wanted = [step.name for step in listed if task in (None, step.name, step.stage)]
        if task and ":" in task and not wanted:
            raise SubtileError(f"there is no step {task}; `doit list --all` names them")
        run_steps(listed, wanted, self.session.slots, always=always and self._always, on_start=self._on_start)


def verify(session: Session) -> None:
    Build(session).reach("verify")
