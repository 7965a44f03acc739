"""The graph's nodes and edges, as plain data: for each stage, a step for each shard, library or target."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from subtile.build.manifest import Shard
from subtile.build.names import fat_name, index_name
from subtile.build.stages import Stages
from subtile.target import TARGETS


class BuildStep(NamedTuple):
    stage: str
    name: str
    action: Callable[[], None]
    is_current: Callable[[], bool]
    after: Sequence[str]  # steps and goals, by full name
    output: str | None = None  # within `out/`

    @property
    def full_name(self) -> str:
        return f"{self.stage}:{self.name}" if self.name else self.stage


def shard_name(shard: Shard) -> str:
    return f"{shard.target}/{quote(shard.library)}/{shard.number}"


def shard_step(
    stage: str, shard: Shard, work: Callable[[Shard], None], is_current: Callable[[Shard], bool], *after: str
) -> BuildStep:
    return BuildStep(stage, shard_name(shard), partial(work, shard), partial(is_current, shard), after)


def build_steps(stages: Stages, *, only_stale: bool) -> Iterator[BuildStep]:
    """With `only_stale`, it leaves out those that are known to be current already."""
    generation, manifest, find = stages.generation, stages.manifest, stages.outputs.find

    def file_step(
        stage: str, name: str, make: Callable[[Any], None], key: Callable[[Any], str | None], item: Any
    ) -> BuildStep:
        def action() -> None:
            list(stages.session.threads.map(make, [item]))

        return BuildStep(stage, name, action, lambda: find(key(item)) is not None, ())

    # Targets of one architecture share nearly all code. Taken in turn, they find it in the same worker.
    latest: dict[tuple[str, str, int], list[str]] = {}
    for shard in generation.stale if only_stale else manifest.shards:
        twins = TARGETS[shard.target].arch.name, shard.library, shard.number
        after = latest.get(twins, []) if only_stale else []
        yield (
            step := shard_step("generate", shard, generation.generate, generation.is_current, "plan", *after)
        )
        latest[twins] = [step.full_name]
    for shard in manifest.shards:
        if not ((found := find(stages.link_key(shard))) and only_stale):
            step = file_step("link", shard_name(shard), stages.link, stages.link_key, shard)
            yield step._replace(after=[f"generate:{step.name}"], output=found[0] if found else None)
    for library in stages.fat_libraries:
        if not (only_stale and find(stages.bundle_key(library))):
            step = file_step("bundle", quote(library), stages.bundle, stages.bundle_key, library)
            after = [f"link:{shard_name(shard)}" for shard in stages.shards_in(library)]
            yield step._replace(after=after, output=fat_name(library))
    for target in manifest.targets:
        shards = stages.shards_of(target)
        if not (
            only_stale and find(stages.index_key(target)) and all(map(find, map(stages.link_key, shards)))
        ):
            step = file_step("index", target, stages.index, stages.index_key, target)
            after = [f"link:{shard_name(shard)}" for shard in shards]
            yield step._replace(after=after, output=index_name(target))
