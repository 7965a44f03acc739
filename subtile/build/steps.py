"""The graph's nodes and edges as plain data, and doit's run of them on threads.

Each step says whether it is current, because doit trusts timestamps, takes any existing target as good, and
records a task's inputs only after it has run.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from subtile.build.manifest import Shard
from subtile.build.names import fat_name, index_name
from subtile.build.stages import Stages
from subtile.target import TARGETS


class BuildStep(NamedTuple):
    name: str  # STAGE:SUBJECT
    run: Callable[[], None]
    is_current: Callable[[], bool]
    after: Sequence[str] = ()  # steps that come before it in their list
    output: str | None = None  # within `out/`

    @property
    def stage(self) -> str:
        return self.name.partition(":")[0]


def step_name(stage: str, shard: Shard) -> str:
    return f"{stage}:{shard.target}/{quote(shard.library)}/{shard.number}"


def shard_steps(
    stage: str, shards: list[Shard], run: Callable[[Shard], None], is_current: Callable[[Shard], bool]
) -> list[BuildStep]:
    return [
        BuildStep(step_name(stage, each), partial(run, each), partial(is_current, each)) for each in shards
    ]


def library_steps(stages: Stages, *, in_turn: bool = False) -> Iterator[BuildStep]:
    """Targets of one architecture share nearly all code. Taken `in_turn`, they find it in the same worker."""
    generation, shards = stages.generation, stages.manifest.shards

    def is_made(key: Callable[..., str | None], subject: object) -> bool:
        return stages.outputs.find(key(subject)) is not None

    latest: dict[tuple[str, str, int], list[str]] = {}
    generating = shard_steps("generate", shards, generation.generate, generation.is_current)
    for shard, step in zip(shards, generating, strict=True):
        alike = TARGETS[shard.target].arch.name, shard.library, shard.number
        yield step._replace(after=latest.get(alike, []))
        latest[alike] = [step.name] * in_turn
    linking = shard_steps("link", shards, stages.link, partial(is_made, stages.link_key))
    for shard, step in zip(shards, linking, strict=True):
        found = stages.outputs.find(stages.link_key(shard))
        yield step._replace(after=[step_name("generate", shard)], output=found[0] if found else None)
    for library in stages.fat_libraries:
        after = [step_name("link", shard) for shard in stages.shards_in(library)]
        run, is_current = partial(stages.bundle, library), partial(is_made, stages.bundle_key, library)
        yield BuildStep(f"bundle:{quote(library)}", run, is_current, after, fat_name(library))
    for target in stages.manifest.targets:
        after = [step_name("link", shard) for shard in stages.shards_of(target)]
        run, is_current = partial(stages.index, target), partial(is_made, stages.index_key, target)
        yield BuildStep(f"index:{target}", run, is_current, after, index_name(target))


def run_steps(
    steps: list[BuildStep], wanted: list[str], slots: int, *, always: bool, on_start: Callable[[str], None]
) -> None:
    """Run the `wanted` steps after those that they need, and raise the first error."""
    stale: dict[str, BuildStep] = {}  # doit spends time even on a current task, so it gets none
    for step in steps:
        if always or not stale.keys().isdisjoint(step.after) or not step.is_current():
            stale[step.name] = step
    if stale.keys().isdisjoint(wanted):
        return

    from doit.control import TaskControl
    from doit.dependency import Dependency, SqliteDB
    from doit.reporter import ZeroReporter
    from doit.runner import MThreadRunner, Runner
    from doit.task import Task

    errors: list[Exception] = []

    def action(step: BuildStep) -> bool:
        on_start(step.name)
        try:
            step.run()
        except Exception as error:
            errors.append(error)
            return False
        return True

    tasks = [
        Task(
            step.name,
            [(action, [step])],
            task_dep=[name for name in step.after if name in stale],
            uptodate=[step.is_current],
            io={"capture": False},
        )
        for step in stale.values()
    ]
    control = TaskControl(tasks)
    control.process([name for name in wanted if name in stale])
    settings = Dependency(SqliteDB, ":memory:"), ZeroReporter(None, {}), False, always
    runner = MThreadRunner(*settings, num_process=slots) if slots > 1 else Runner(*settings)
    runner.run_all(control.task_dispatcher())
    if errors:
        raise errors[0]
