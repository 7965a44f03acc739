"""What the next build would do, and why, without doing any of it."""

from collections.abc import Iterator
from typing import NamedTuple

from subtile.build.manifest import Kernel
from subtile.build.names import fat_name
from subtile.build.session import Session
from subtile.build.stages import Stages


class Change(NamedTuple):
    action: str
    subject: str
    reason: str


def explain(session: Session) -> list[Change]:
    stages = Stages(session)
    generation, shards = stages.generation, session.manifest.shards
    kernels = (kernel for shard in shards if not generation.is_generated(shard) for kernel in shard.kernels)
    changes = [
        Change("fetch" if session.cache.has(kernel.key) else "generate", kernel.label, why)
        for kernel in kernels
        if (why := _why_stale(stages, kernel))
    ]
    if generation.earlier:
        present = {f"{shard.target}/{name}" for shard in shards for name in shard.names}
        gone = sorted(generation.earlier.keys() - present)
        changes += [Change("remove", label, "no spec has it") for label in gone]
    return changes + list(_file_changes(stages))


def _why_stale(stages: Stages, kernel: Kernel) -> str | None:
    if kernel.label not in stages.generation.earlier:
        return f"new in library {kernel.libraries[0]}"
    generated, _ = stages.generation.earlier[kernel.label]
    if generated.key == kernel.key:
        return None
    before, now = (stages.ledger.contexts.get(key, {}) for key in (generated.context, kernel.context))
    # An edited fragment's other inputs are unknown until it has run, and so seem to be gone.
    parts = [part for part in now if before.get(part) != now[part]] or sorted(before.keys() - now.keys())
    return f"{', '.join(parts or ['its parameters'])} changed"


def _file_changes(stages: Stages) -> Iterator[Change]:
    outputs, manifest, files = stages.outputs, stages.manifest, stages.ledger.files.copy()
    damaged = {written.key: name for name, written in files.items() if not outputs.is_intact(name)}

    def change(action: str, subject: str, key: str | None) -> Iterator[Change]:
        if key is None:
            yield Change(action, subject, "its kernels may change")
        elif key in damaged:
            yield Change(action, subject, f"{damaged[key]} is missing or was altered")
        elif not outputs.find(key):
            yield Change(action, subject, "it was last made from other inputs, or never")

    for shard in manifest.shards:
        part = f"{shard.target}/{shard.library}, part {shard.number}"
        yield from change("link", part, stages.link_key(shard))
    for target in manifest.targets:
        yield from change("index", target, stages.index_key(target))
    for library in stages.fat_libraries:
        yield from change("bundle", library, stages.bundle_key(library))
    for name in sorted(stages.ledger.files.keys() - set(map(fat_name, manifest.libraries))):
        if name.startswith("fat/"):
            yield Change("remove", name, "its spec file is gone")
