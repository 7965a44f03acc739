"""What earlier builds made. Losing it costs time, never correctness."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from subtile.base.user_files import write_atomically
from subtile.build.storage import read_if_possible, seal, unseal

_FORMAT = "ledger 1"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Finished(NamedTuple):
    """A shard whose kernels have all been generated."""

    target: str
    content: str  # a digest of the encoded kernels: later stages depend on this, not on the key
    contexts: tuple[str, ...]
    warnings: dict[str, tuple[str, int]]  # for each cause, its first kernel and how many it has
    shared_with: str | None  # the shared cache that was offered them


class Written(NamedTuple):
    """A file in `out/` that is ours."""

    key: str
    digest: str
    holds: dict[str, str]  # for each target in it, a digest of its kernels
    signature: tuple[int, ...] = ()  # of its status when it last had this digest


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._saving = threading.Lock()
        self._saved = unseal(_FORMAT, read_if_possible(path))
        stored: dict[str, Any] = msgpack.unpackb(self._saved, use_list=False) if self._saved else {}
        self.was_lost = not stored
        self._boot = read_if_possible(_BOOT_ID)
        # After a power failure, a file may have its old status and yet not its data.
        fields = None if stored.get("boot") == self._boot else Written._fields.index("signature")
        self.files = {name: Written(*row[:fields]) for name, row in stored.get("files", {}).items()}
        self.shards = {key: Finished(*row) for key, row in stored.get("shards", {}).items()}
        self.contexts: dict[str, dict[str, str]] = stored.get("contexts", {})
        self.template_references: dict[str, list[str | None]] = stored.get("template_references", {})

    def save(self) -> None:
        with self._saving:
            shards = self.shards.copy()  # after an interrupt, other threads may still be adding to it
            used = {context for finished in shards.values() for context in finished.contexts}
            payload = msgpack.packb(
                {
                    "boot": self._boot,
                    "files": self.files.copy(),
                    "shards": shards,
                    "contexts": {key: parts for key, parts in self.contexts.items() if key in used},
                    "template_references": self.template_references,
                }
            )
            if payload != self._saved:
                write_atomically(self._path, seal(_FORMAT, payload), durable=True)
                self._saved = payload
