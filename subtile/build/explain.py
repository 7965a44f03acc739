"""What the next build would do, and why, without doing any of it."""

from collections.abc import Iterator
from typing import NamedTuple

from subtile.build.manifest import Kernel
from subtile.build.session import Session
from subtile.build.stages import Stages


class Change(NamedTuple):
    action: str
    subject: str
    reason: str


def explain(session: Session) -> list[Change]:
    stages = Stages(session)
    ledger, kernels = session.ledger, session.manifest.kernels.values()
    changed = {kernel: why for kernel in kernels if (why := _why_stale(session, kernel))}
    changes = [
        Change("fetch" if session.cache.has(kernel.key) else "generate", kernel.label, why)
        for kernel, why in changed.items()
    ]
    changes += [
        Change("remove", label, "no spec has it")
        for label in sorted(ledger.kernels.keys() - {kernel.label for kernel in kernels})
        if stages.is_in_scope(label.partition("/")[0])
    ]
    return changes + list(_file_changes(stages, changed))


def _why_stale(session: Session, kernel: Kernel) -> str | None:
    generated = session.ledger.kernels.get(kernel.label)
    if generated is None:
        return f"new in library {kernel.libraries[0]}"
    if generated.key == kernel.key:
        return None
    before, now = (session.ledger.contexts.get(key, {}) for key in (generated.context, kernel.context))
    parts = [part for part in now | before if before.get(part) != now.get(part)]
    return f"{', '.join(parts or ['its parameters'])} changed"


def _file_changes(stages: Stages, changed: dict[Kernel, str]) -> Iterator[Change]:
    outputs, manifest = stages.outputs, stages.manifest
    damaged = {
        written.key: name
        for name, written in list(stages.ledger.files.items())
        if not outputs.is_intact(name)
    }

    def change(action: str, subject: str, key: str | None) -> Iterator[Change]:
        if key is None:
            yield Change(action, subject, "its kernels may change")
        elif key in damaged:
            yield Change(action, subject, f"{damaged[key]} is missing or was altered")
        elif not outputs.find(key):
            yield Change(action, subject, "it was last made from other inputs, or never")

    def are_settled(kernels: list[Kernel]) -> bool:
        return changed.keys().isdisjoint(kernels)

    for shard in manifest.shards:
        key = stages.link_key(shard) if are_settled(shard.kernels) else None
        yield from change("link", f"{shard.target}/{shard.library}, part {shard.number}", key)
    for target in manifest.targets:
        settled = all(are_settled(shard.kernels) for shard in stages.shards_of(target))
        yield from change("index", target, stages.index_key(target) if settled else None)
    for library in stages.fat_libraries:
        settled = all(map(are_settled, manifest.libraries[library].values()))
        yield from change("bundle", library, stages.bundle_key(library) if settled else None)
    for name in sorted(stages.ledger.files.keys() - {f"fat/{library}.co" for library in manifest.libraries}):
        if name.startswith("fat/"):
            yield Change("remove", name, "its spec file is gone")
