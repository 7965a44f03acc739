"""Results by key: one compressed, checksummed file each, in `out/cache` and perhaps in a shared place."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_files import TEMPORARY_SUFFIX, write_atomically
from subtile.build.options import Options
from subtile.build.storage import read_if_possible, remove_empty_folders, seal, unseal

_SUFFIX = ".subtile"
_OURS = re.compile(rf"[0-9a-f]{{32}}\{_SUFFIX}(\.[0-9a-f]+\{TEMPORARY_SUFFIX})?")
_BUCKETS = 256  # folders, named by the start of a key
_SAMPLE = 512  # entries
_ABANDONED_AFTER = 3600  # seconds without a write to a temporary file


class CacheEntry(NamedTuple):
    used: float
    size: int
    path: str


class Usage(NamedTuple):
    entries: int
    size: int
    removed: int


class Store:
    location: str

    def read(self, key: str) -> bytes | None:
        raise NotImplementedError

    def write(self, key: str, sealed: bytes) -> None:
        raise NotImplementedError

    def entries(self) -> Iterator[CacheEntry]:
        """List only the files that are named like ours: the place may hold others."""
        raise NotImplementedError

    def remove(self, path: str) -> None:
        raise NotImplementedError

    def trim(self, limit: float) -> Usage:
        """Remove what was used longest ago, until the rest fits."""
        kept = size = removed = 0
        for entry in sorted(self.entries(), reverse=True):
            if entry.path.endswith(TEMPORARY_SUFFIX):
                if not limit or entry.used < time.time() - _ABANDONED_AFTER:
                    self.remove(entry.path)
            elif removed or not limit or size + entry.size > limit:
                self.remove(entry.path)
                removed += 1
            else:
                kept, size = kept + 1, size + entry.size
        return Usage(kept, size, removed)


def _relative_path(key: str) -> str:
    return f"{key[:2]}/{key}{_SUFFIX}"


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self.location = str(self._folder)
        if folder.exists() and not folder.is_dir():
            raise SubtileError(f"the cache {folder} is a file, not a folder")

    def read(self, key: str) -> bytes | None:
        path = self._folder / _relative_path(key)
        with suppress(OSError):
            os.utime(path)
        return read_if_possible(path)

    def write(self, key: str, sealed: bytes) -> None:
        write_atomically(self._folder / _relative_path(key), sealed)

    def entries(self) -> Iterator[CacheEntry]:
        for bucket in self._buckets():
            yield from self._entries_in(bucket)

    def may_exceed(self, limit: float) -> bool:
        """Keys are digests, so a few buckets tell the size of all. It errs towards yes."""
        sample: list[CacheEntry] = []
        for bucket in self._buckets():
            sample += self._entries_in(bucket)
            if len(sample) >= _SAMPLE:
                return sum(entry.size for entry in sample) * _BUCKETS / (bucket + 1) > limit / 2
        return True  # and it is small enough to look through

    def _buckets(self) -> list[int]:
        """List the buckets that exist, in order."""
        names = {path.name for path in self._folder.glob("??")}
        return [bucket for bucket in range(_BUCKETS) if f"{bucket:02x}" in names]

    def _entries_in(self, bucket: int) -> Iterator[CacheEntry]:
        # Another build may be trimming.
        with suppress(OSError), os.scandir(f"{self._folder}/{bucket:02x}") as files:
            for file in files:
                if _OURS.fullmatch(file.name):
                    yield CacheEntry(file.stat().st_mtime, file.stat().st_size, file.path)

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)
        remove_empty_folders(Path(path).parent, self._folder)


class UrlStore(Store):
    """A store on any fsspec file system. A half-written entry fails its checksum, so none is renamed."""

    def __init__(self, url: str) -> None:
        self._url, self._of_thread = url, threading.local()
        self.location = re.sub(r"(?<=://)[^/]*@", "", url)  # we print and store this: no password
        self._root = self._open().rstrip("/")

    @property
    def _files(self) -> Any:
        """The thread's own file system, since one for FTP or SFTP is a single connection."""
        if not hasattr(self._of_thread, "files"):
            self._open()
        return self._of_thread.files

    def _open(self) -> str:
        import fsspec

        try:
            self._of_thread.files, root = fsspec.core.url_to_fs(self._url, skip_instance_cache=True)
        except Exception as error:  # each file system has errors of its own
            raise SubtileError(f"cannot open the cache {self.location}: {error}") from error
        return str(root)

    def read(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError, PermissionError):  # S3 denies a missing key unless one may list
            return bytes(self._files.cat_file(f"{self._root}/{_relative_path(key)}"))
        return None

    def write(self, key: str, sealed: bytes) -> None:
        """Make folders only where they are needed, and never the top one: that may be a mistyped bucket."""
        path = f"{self._root}/{_relative_path(key)}"
        try:
            self._files.pipe_file(path, sealed)
        except Exception:  # each file system has errors of its own
            if not self._files.exists(path[: path.index("/", 1)]):
                raise
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(path, sealed)

    def entries(self) -> Iterator[CacheEntry]:
        for path, details in self._files.find(self._root, maxdepth=2, detail=True).items():
            if _OURS.fullmatch(path.rpartition("/")[2]):
                stamp = details.get("mtime") or self._files.modified(path).timestamp()
                used = stamp if isinstance(stamp, int | float) else stamp.timestamp()
                yield CacheEntry(used, details["size"], path)

    def remove(self, path: str) -> None:
        self._files.rm_file(path)


class Cache:
    """The project's own store, in front of a shared one. A build goes on without a shared one that fails."""

    def __init__(self, options: Options) -> None:
        self.local = FolderStore(options.out_folder / "cache")
        self.shared: Store | None = None
        if place := options.shared_cache:
            self.shared = UrlStore(place) if "://" in place else FolderStore(Path(place).expanduser())
        self._limit = options.cache_size
        self._failed: set[str] = set()
        self._has_grown = False

    @property
    def sharing_with(self) -> str | None:
        return self.shared.location if self.shared and not self._failed else None

    def get(self, key: str, *, share: bool = False) -> bytes | None:
        """Fetch an entry. With `share`, offer it to the shared store if only we have it."""
        sealed = self.local.read(key)
        if sealed and (payload := unseal(key, sealed)) is not None:
            if share and self._read_shared(key) != sealed:
                self._write_shared(key, sealed)
            return payload
        sealed = self._read_shared(key)
        if sealed and (payload := unseal(key, sealed)) is not None:
            self._write_local(key, sealed)
            return payload
        return None

    def has(self, key: str) -> bool:
        return (unseal(key, self.local.read(key)) or unseal(key, self._read_shared(key))) is not None

    def put(self, key: str, payload: bytes) -> None:
        sealed = seal(key, payload)
        self._write_local(key, sealed)
        self._write_shared(key, sealed)

    def enforce_limit(self) -> None:
        """Listing a remote store is slow, so only `subtile cache` trims one."""
        if self._has_grown:
            self._has_grown = False
            if self.local.may_exceed(self._limit):
                self.local.trim(self._limit)
            if isinstance(self.shared, FolderStore) and self.shared.may_exceed(self._limit):
                with suppress(OSError):
                    self.shared.trim(self._limit)

    def _write_local(self, key: str, sealed: bytes) -> None:
        self.local.write(key, sealed)
        self._has_grown = True

    def _read_shared(self, key: str) -> bytes | None:
        try:
            return self.shared.read(key) if self.shared and "read" not in self._failed else None
        except Exception as error:
            self._give_up("read", error)
            return None

    def _write_shared(self, key: str, sealed: bytes) -> None:
        try:
            if self.shared and not self._failed:
                self.shared.write(key, sealed)
                self._has_grown = True
        except Exception as error:
            self._give_up("write", error)

    def _give_up(self, action: str, error: Exception) -> None:
        if self.shared and action not in self._failed:
            self._failed.add(action)
            print(f"warning: cannot {action} the cache {self.shared.location}: {error}", file=sys.stderr)
