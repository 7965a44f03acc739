"""Read and write files that a user names. Each may be a folder, a link, a pipe or a device without end."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from subtile.base.errors import SubtileError

TEMPORARY_SUFFIX = ".tmp"
_PIECE = 1 << 20


def read_at_most(path: Path, mebibytes: int) -> bytes:
    """Read the whole file, or raise an error that names it."""
    pieces: list[bytes] = []
    try:
        with path.open("rb") as file:
            while len(pieces) <= mebibytes and (piece := file.read(_PIECE)):
                pieces.append(piece)
    except OSError as error:
        is_dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        why = f"it is a link to {path.readlink()}, which does not exist" if is_dangling else error.strerror
        raise SubtileError(f"cannot read {path}: {why}") from None
    if len(pieces) > mebibytes:
        raise SubtileError(f"{path} holds more than the limit of {mebibytes} MiB")
    return b"".join(pieces)


def read_text_at_most(path: Path, mebibytes: int) -> str:
    """Read UTF-8 text, without a byte-order mark and with `\\n` ending each line."""
    try:
        text = read_at_most(path, mebibytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SubtileError(f"{path}:{line}: not UTF-8 text: {error.reason}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_output(path: Path, data: bytes) -> None:
    """Write a file that the user named, as `>` would, but never leave an ordinary one half written."""
    with writing(path):
        real = Path(os.path.realpath(path))
        is_replaceable = not os.path.lexists(real) or (
            real.is_file()
            and real.stat().st_nlink == 1
            and all(os.access(each, os.W_OK) for each in (real, real.parent))
        )
        if is_replaceable and path.absolute().parts[1:2] not in [("dev",), ("proc",)]:
            write_atomically(real, data)
        else:
            with path.open("wb") as file:
                file.write(data)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in the error, which the system does not do for a full disk."""
    try:
        yield
    except OSError as error:
        raise SubtileError(f"cannot write {path}: {error.strerror or error}") from error


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace `path` by a whole file. If `durable`, even a power failure leaves the old or the new."""
    temporary = path.with_name(f"{path.name[:60]}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
    with writing(path):
        try:
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(data)
            with suppress(OSError):
                shutil.copymode(path, temporary)
            if durable:
                with temporary.open("rb") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
        except BaseException:
            with suppress(OSError):
                temporary.unlink()
            raise


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
