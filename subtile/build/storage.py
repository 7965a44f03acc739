"""Digests, and files that are either whole or recognisably not."""

import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import zstandard

from subtile.base.user_files import write_atomically

_CHECKSUM_SIZE = 16


def digest(*parts: object) -> str:
    """Take 128 bits of SHA-256 over values whose `repr` is the same in every process."""
    return digest_bytes(repr(parts).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def seal(key: str, payload: bytes) -> bytes:
    """Compress, and add a checksum that also ties the result to its key."""
    compressed = zstandard.compress(payload, level=1)
    return _checksum(key, compressed) + compressed


def unseal(key: str, sealed: bytes | None) -> bytes | None:
    """Give the payload, or None if the data is absent, damaged or was stored under another key."""
    if not sealed or sealed[:_CHECKSUM_SIZE] != _checksum(key, sealed[_CHECKSUM_SIZE:]):
        return None
    return zstandard.decompress(sealed[_CHECKSUM_SIZE:])


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()[:_CHECKSUM_SIZE]


def read_if_possible(path: Path | str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return None


class Shelf:
    """Values by key, as sealed files in a folder of their own. If `read_only`, new ones stay in memory."""

    def __init__(self, folder: Path, *, read_only: bool) -> None:
        self._folder, self._read_only = folder, read_only
        self._unsaved: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        """Give the value, or None if it is absent or damaged."""
        if key in self._unsaved:
            return self._unsaved[key]
        payload = unseal(key, read_if_possible(f"{self._folder}/{key}"))
        return payload and pickle.loads(payload)

    def put(self, key: str, value: object) -> None:
        if self._read_only:
            self._unsaved[key] = value
        else:
            write_atomically(self._folder / key, seal(key, pickle.dumps(value)))

    def keep_only(self, keys: set[str]) -> None:
        if not self._read_only and self._folder.is_dir():
            for name in set(os.listdir(self._folder)) - keys:  # noqa: PTH208
                (self._folder / name).unlink()


def remove_empty_folders(folder: Path, top: Path) -> None:
    """Remove `folder` and then its parents below `top`, for as long as they are empty."""
    with suppress(OSError):
        while top in folder.parents:
            folder.rmdir()
            folder = folder.parent
