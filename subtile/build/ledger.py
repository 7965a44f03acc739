"""What earlier builds made. Losing it costs time, never correctness."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from subtile.build.storage import read_if_possible, seal, unseal, write_atomically

_FORMAT = "ledger 1"


class Generated(NamedTuple):
    key: str
    context: str
    content: str  # a digest of the encoded kernel: later stages depend on this, not on the key
    code_bytes: int
    shared_with: str | None  # the shared cache that was offered it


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
        self.kernels = {label: Generated(*row) for label, row in stored.get("kernels", {}).items()}
        self.files = {name: Written(*row) for name, row in stored.get("files", {}).items()}
        self.contexts: dict[str, dict[str, str]] = stored.get("contexts", {})
        self.template_references: dict[str, list[str | None]] = stored.get("template_references", {})

    def save(self) -> None:
        with self._saving:
            kernels = self.kernels.copy()  # after an interrupt, other threads may still be adding to it
            used = {generated.context for generated in kernels.values()}
            payload = msgpack.packb(
                {
                    "kernels": kernels,
                    "files": self.files.copy(),
                    "contexts": {key: parts for key, parts in self.contexts.items() if key in used},
                    "template_references": self.template_references,
                }
            )
            if payload != self._saved:
                write_atomically(self._path, seal(_FORMAT, payload))
                self._saved = payload
