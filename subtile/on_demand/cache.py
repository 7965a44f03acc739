"""The user's cache of shortlists and verified kernels. Each entry is an index, sealed with its key."""

import fcntl
import gc
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from threading import Lock
from typing import TypeVar

from subtile.base.errors import SubtileError
from subtile.base.user_files import write_atomically
from subtile.build.sources import code_digest, is_unchanged_on_disk
from subtile.build.storage import digest, read_if_possible, seal, unseal
from subtile.index import Index
from subtile.toolchain import Toolchain
from subtile.toolchain.native import cache_folder

_STAGE = "on_demand"
_Found = TypeVar("_Found")
_making = Lock()  # the planner and the generator memoize
_collection = ExitStack()  # resumes the garbage collector


def _unlock() -> None:
    """Give a forked child a lock of its own, since it lacks the thread that may hold its parent's."""
    global _making
    _making = Lock()
    _collection.close()


os.register_at_fork(after_in_child=_unlock)


def _without_collecting() -> ExitStack:
    """Pause the garbage collector. Planning makes enough objects to set off a pass over all others."""
    if gc.isenabled():
        _collection.callback(gc.enable)
        gc.disable()
    return _collection


class KernelCache:
    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain, self._identity = toolchain, (code_digest(_STAGE), toolchain.identity)
        named = os.environ.get("SUBTILE_CACHE", "").removeprefix("file://")
        if named and "://" not in named:  # a code object needs a path, which a remote cache cannot give
            self.folder = Path(named, "kernels").expanduser().absolute()
        elif own := cache_folder("kernels"):
            self.folder = own
        else:
            raise SubtileError(f"neither your home nor {gettempdir()} can hold a cache: set $SUBTILE_CACHE")

    def key(self, *parts: object) -> str:
        """Digest `parts`, with all the code and tools that a result depends on."""
        return digest(self._identity, parts)

    def read(self, key: str) -> Index | None:
        """Give None for an entry that is absent, damaged or another key's."""
        data = unseal(key, read_if_possible(self.folder / key))
        return Index(self.folder / key, data) if data else None

    def write(self, key: str, index: bytes, files: dict[str, bytes]) -> Index:
        """Store the files that an index names, and then the index. A failure costs only a later process."""
        if not is_unchanged_on_disk(_STAGE):
            raise SubtileError("subtile's files have changed since this process started: restart it")
        try:
            for name, data in (files | {key: seal(key, index)}).items():
                write_atomically(self.folder / name, data)
        except SubtileError as error:
            warnings.warn(f"{error}; the next process will make the same kernels again", stacklevel=1)
        return Index(self.folder / key, index)

    def once(self, key: str, find: Callable[[], _Found | None], make: Callable[[], _Found]) -> _Found:
        """Find a thing, or else make it while the threads and processes that want it too wait."""
        if (found := find()) is None:
            with _making, self._locked(key), _without_collecting():
                found = find()
                return make() if found is None else found
        return found

    @contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        """Hold a lock that ends with its process. It only saves work, so a file system may lack it."""
        with ExitStack() as stack:
            with suppress(OSError):
                self.folder.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context((self.folder / f"{key}.lock").open("ab"))
                fcntl.flock(file, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child keeps the file open
            yield
