"""Digests, and files that are either whole or recognisably not."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import zstandard

from subtile.base.errors import SubtileError

TEMPORARY_SUFFIX = ".tmp"
_CHECKSUM_SIZE = 16


def digest(*parts: object) -> str:
    """128 bits of SHA-256 over values whose `repr` is the same in every process."""
    return digest_bytes(repr(parts).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(key: str, payload: bytes) -> bytes:
    """Compress, and add a checksum that also ties the result to its key."""
    compressed = zstandard.compress(payload)
    return _checksum(key, compressed) + compressed


def unseal(key: str, sealed: bytes | None) -> bytes | None:
    """The payload, or None if the data is absent, damaged or was stored under another key."""
    if not sealed or sealed[:_CHECKSUM_SIZE] != _checksum(key, sealed[_CHECKSUM_SIZE:]):
        return None
    return zstandard.decompress(sealed[_CHECKSUM_SIZE:])


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()[:_CHECKSUM_SIZE]


def read_if_possible(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in the error, which the system does not do for a full disk."""
    try:
        yield
    except OSError as error:
        raise SubtileError(f"cannot write {path}: {error.strerror or error}") from error


def write_atomically(path: Path, data: bytes) -> None:
    temporary = path.with_name(f"{path.name}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(data)
            temporary.replace(path)
        except BaseException:
            with suppress(OSError):
                temporary.unlink()
            raise


def remove_empty_folders(folder: Path, top: Path) -> None:
    """Remove `folder` and then its parents below `top`, for as long as they are empty."""
    with suppress(OSError):
        while top in folder.parents:
            folder.rmdir()
            folder = folder.parent
