"""The graph's nodes and edges as plain data, and doit's run of them on threads.

Each step says whether it is current, because doit trusts timestamps, takes any existing target as good, and
records a task's inputs only after it has run.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple
from urllib.parse import quote

from subtile.base.rounding import ceil_div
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


def library_steps(stages: Stages, *, slots: int = 0) -> Iterator[BuildStep]:
    """List the steps to the libraries. Given the `slots` that will run them, stale shards queue in lanes."""
    generation, shards = stages.generation, stages.manifest.shards

    def is_made(key: Callable[..., str | None], subject: object) -> bool:
        return stages.outputs.find(key(subject)) is not None

    generating = shard_steps("generate", shards, generation.generate, generation.is_current)
    waiting = dict(zip(shards, generating, strict=True))
    for lane in _lanes(generation.stale, slots) if slots else ():
        steps = list(map(waiting.pop, lane))
        yield steps[0]
        yield from (step._replace(after=[before.name]) for before, step in pairwise(steps))
    yield from waiting.values()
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


def _lanes(shards: list[Shard], slots: int) -> list[list[Shard]]:
    """Queue shards, the longest lane first. A worker that stays with one architecture finds most parts made.

    Each architecture gets twice its share of the slots, so that none idles while a lane ends.
    """
    by_arch: dict[str, dict[tuple[str, int], list[Shard]]] = defaultdict(lambda: defaultdict(list))
    for shard in shards:  # its targets share nearly all code, so their like shards follow one another
        by_arch[TARGETS[shard.target].arch.name][shard.library, shard.number].append(shard)
    total, lanes = sum(map(len, by_arch.values())), list[list[Shard]]()
    for groups in (list(each.values()) for each in by_arch.values()):
        count = min(ceil_div(2 * slots * len(groups), total), len(groups)) if slots > 1 else 1
        lanes += (list(chain(*groups[first::count])) for first in range(count))
    return sorted(lanes, key=lambda lane: -len({name for shard in lane for name in shard.names}))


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
